#!/bin/sh
# Stands in for an access system behind approval.vsm: it notes each grant in a log.
set -eu

data=${VSM_EXAMPLE_DATA:-data}
# Status 65 tells vsm that nothing happened.
mkdir -p "$data" || exit 65
cat >>"$data/grants.jsonl"
