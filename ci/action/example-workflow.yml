# From another repository, write `uses: OWNER/turnspec/ci/action@REF`.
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
      - uses: actions/checkout@v4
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
      - uses: actions/checkout@v4
      - uses: ./ci/action
        with:
          paths: logs
