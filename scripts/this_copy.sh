#!/bin/sh
# Run `whentoask` from the copy of the project that holds this script, and not from the installed
# one. `dvc exp run --temp` and `--queue` make such a copy, and change its config.
set -eu
copy=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONPATH="$copy/src${PYTHONPATH:+:$PYTHONPATH}"
exec whentoask "$@"
