#!/bin/sh
# Stands in for a shop behind team_budget.vsm: it notes each purchase in a log.
set -eu

data=${VSM_EXAMPLE_DATA:-data}
# Status 65 tells vsm that nothing happened.
mkdir -p "$data" || exit 65
cat >>"$data/purchases.jsonl"
