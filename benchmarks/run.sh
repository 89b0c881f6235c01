#!/bin/sh
# Makes one release build of vsm and its peers, and runs the benchmarks that are named, or else all of them.
set -eu
cd "$(dirname "$0")/.."

[ -d tests/clients/node_modules/xstate ] || npm ci --prefix tests/clients --ignore-scripts --no-audit --no-fund >&2
cargo build --release --package vsm --package benchmarks --package steps --features benchmarks/stateright
[ "$#" -gt 0 ] || set -- all
exec "${CARGO_TARGET_DIR:-target}/release/benchmarks" "$@"
