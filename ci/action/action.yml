name: turnspec
description: Check logs, or gate a host, against the stream-json and Managed Agents protocols.

inputs:
  paths:
    description: Logs or folders to check, one to a line.
    default: ""
  host:
    description: The host's command, one word to a line. With neither this nor `paths`, turnspec.toml names it.
    default: ""
  args:
    description: Further flags, one word to a line, such as `--adapter` or `--baseline=known.json`.
    default: ""
  artifact-name:
    description: The name under which the reports are uploaded. It must be unique in the workflow run.
    default: turnspec

outputs:
  reports:
    description: The folder with junit.xml, report.html and, for a host, each scenario's capture.
    value: ${{ steps.run.outputs.reports }}

runs:
  using: composite
  steps:
    - id: fetch
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run" fetch'
      env:
        RELEASE: ${{ github.server_url }}/${{ github.action_repository }}/releases/download/${{ github.action_ref }}
    - id: key
      if: steps.fetch.outputs.fetched != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run" key'
    - id: cache
      if: steps.fetch.outputs.fetched != 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/turnspec-install
        key: ${{ steps.key.outputs.key }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/run" install'
    # Saved at once, since a cache is not saved at the end of a job that has failed.
    - if: steps.fetch.outputs.fetched != 'true' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/turnspec-install
        key: ${{ steps.key.outputs.key }}
    - id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run" judge'
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_HOST: ${{ inputs.host }}
        INPUT_ARGS: ${{ inputs.args }}
    - if: ${{ !cancelled() && steps.run.outputs.reports != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.run.outputs.reports }}
