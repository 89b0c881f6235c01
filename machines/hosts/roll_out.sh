#!/bin/sh
# Stands in for a deployment tool behind deploy.vsm: it notes each plan in a log.
set -eu

data=${VSM_EXAMPLE_DATA:-data}
IFS= read -r arguments
# Status 65 tells vsm that nothing happened.
mkdir -p "$data" || exit 65
printf '%s\t%s\n' "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$arguments" >>"$data/roll_outs.tsv"
