name: ci
on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, ci/full]
    runs-on: ubuntu-24.04
    # The scripts install system packages, as root.
    container: rust:1.95
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v2
      - run: apt-get update && apt-get install --yes python3-venv && rustup component add clippy rustfmt
      - run: git config --global --add safe.directory "$PWD" && ${{ matrix.script }}
