#!/bin/sh
# Makes one release build of vsm and its peers, and runs the benchmarks that are named, or else all of them.
set -eu
cd "$(dirname "$0")/.."

[ -d tests/clients/node_modules/xstate ] || npm ci --prefix tests/clients --ignore-scripts --no-audit --no-fund >&2
# Debian's z3 is years old.
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
[ -x "$target/z3/bin/z3" ] || { python3 -m venv "$target/z3" && "$target/z3/bin/pip" install --quiet z3-solver; } >&2
PATH=$target/z3/bin:$PATH
cargo build --release --package vsm --package benchmarks --package steps --features benchmarks/stateright
# Dogwood has hundreds of dependencies, so it is a workspace of its own and is built only when it is needed.
case ${1:-all} in all | policies)
    cargo build --release --locked --manifest-path benchmarks/dogwood/Cargo.toml --target-dir "$target/dogwood"
    cp "$target/dogwood/release/dogwood-benchmark" "$target/release/"
    ;;
esac
[ "$#" -gt 0 ] || set -- all
exec "$target/release/benchmarks" "$@"
