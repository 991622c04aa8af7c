#!/usr/bin/env bash
# Rebuild all that git holds and that follows from the outcomes in results/reference. Run it after
# a run or a merge there, or a change to the report. Its arguments go to `whentoask report`.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/this_copy.sh report --from results/reference --to results/reference "$@"
dvc repro reference
python scripts/write_tables.py
