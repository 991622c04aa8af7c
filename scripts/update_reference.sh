#!/usr/bin/env bash
# Rebuild what git holds of the reference report. Each argument is a study's folder of outcomes,
# such as results/laptop/outcomes/bace, and first replaces that study's reference results.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)

for outcomes in "$@"; do
    [ -f "$outcomes/index.json" ] || { echo "Error: $outcomes has no index.json." >&2; exit 1; }
    kept=$project/results/reference/outcomes/$(basename "$outcomes")
    rm -rf "$kept.new"
    cp -r "$outcomes" "$kept.new"
    rm -rf "$kept" "$kept.new"/*.key # the key only tells the workflow that the folder is current
    mv "$kept.new" "$kept"
done

cd "$project"
dvc repro reference
cp results/report/{metrics.csv,claims.csv,.outcomes.json} results/reference/
python scripts/write_tables.py
