name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.script }}
    runs-on: ubuntu-latest
    # Debian, as root, with the oldest Rust that the crates support.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, .ci/installs --debug]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: apt-get update -qq && apt-get install -y -qq python3-venv
      - run: rustup component add clippy rustfmt
      - run: git config --global --add safe.directory "$PWD"
      - run: ${{ matrix.script }}
      - name: Keep the examples' exported proofs
        if: matrix.script == '.ci/run'
        uses: actions/upload-artifact@v4
        with:
          name: proofs
          path: target/tmp/proofs/outputs/machines
          if-no-files-found: error
