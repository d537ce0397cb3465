# Builds the packages for each platform, and keeps them as artifacts. It publishes nothing.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: rustup default stable
      - run: ci/package dist
      - run: pip install dist/*.whl && turnspec test && turnspec host -- claude -p Hi --output-format stream-json --verbose
      - if: runner.os == 'Linux'
        run: ci/shipped/check dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.os }}
          path: dist/turnspec-*

  gather:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: parts
      - run: mkdir dist && cp --update parts/*/* dist && cd dist && sha256sum turnspec-* >SHA256SUMS
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: dist
