# In another repository, `uses` names the place of this folder: a submodule, or a repository and a ref.
name: conformance
on: [pull_request]

jobs:
  host:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v6
      - uses: ./ci/action
        with:
          host: |
            node
            adapter.mjs
          args: |
            --adapter
            --shard=${{ matrix.shard }}/2
          artifact-name: turnspec-${{ matrix.shard }}

  logs:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: ./ci/action
        with:
          paths: logs
