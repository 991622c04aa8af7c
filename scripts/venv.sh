# Sourced by ./reproduce and ./check. `ensure_venv EXTRAS` makes .venv if needed, installs the
# pinned packages unless it already has, and puts .venv/bin on the PATH.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$project/.venv

fail() {
    echo "Error: $*" >&2
    exit 1
}

find_python() {
    local name
    for name in ${PYTHON:-python3 python3.11 python3.12 python3.13 python3.14 python}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    fail "whentoask needs Python 3.11 or newer. Install it, or set PYTHON to its path."
}

ensure_venv() {
    local extras=$1 python pins
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python) || exit 1
        "$python" -m venv "$venv" ||
            fail "$python could not make $venv. On Debian or Ubuntu, install python3-venv."
    fi
    pins="$project $(cat "$project/pyproject.toml" "$project/constraints.txt" | cksum)"
    if [ "$(cat "$venv/installed-$extras" 2>/dev/null)" != "$pins" ]; then
        echo "Installing the pinned packages into $venv. This takes a few minutes, once." >&2
        (cd "$project" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --constraint constraints.txt --editable ".[$extras]") ||
            fail "pip failed, for the reason above. It needs a package index and up to 8 GB of disk."
        echo "$pins" >"$venv/installed-$extras"
    fi
    export PATH="$venv/bin:$PATH"
}
