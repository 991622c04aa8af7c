# Sourced by ./reproduce and ./check. `ensure_venv EXTRAS` makes .venv if needed, installs the
# pinned packages unless it already has, and puts .venv/bin on the PATH. If the Python that makes
# .venv already has a torch for GPUs, that torch is used.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$project/.venv

fail() {
    echo "Error: $*" >&2
    exit 1
}

# Prints why the pins cannot be installed with this Python, or nothing if they can.
python_problem() {
    "$1" - 2>/dev/null <<'END' || echo "it does not run"
import os, shutil, sys, sysconfig
version = tuple(sys.version_info[:2])
if not (3, 11) <= version <= (3, 14):
    print("it is Python %d.%d" % version)
elif version == (3, 14):
    compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc").split()[0]
    header = os.path.join(sysconfig.get_path("include"), "Python.h")
    if not (shutil.which(compiler) and os.path.exists(header)):
        print("on Python 3.14, pip must compile `immutables` for Snakemake, which needs "
              "%s and Python.h (on Debian or Ubuntu, gcc and python3-dev)" % compiler)
END
}

find_python() {
    local name problem problems= names=(python3 python3.11 python3.12 python3.13 python3.14 python)
    if [ -n "${PYTHON:-}" ]; then
        names=("$PYTHON")
    fi
    for name in "${names[@]}"; do
        command -v "$name" >/dev/null || continue
        problem=$(python_problem "$name")
        if [ -z "$problem" ]; then
            echo "$name"
            return
        fi
        problems+=$'\n'"  Not $name: $problem."
    done
    fail "whentoask needs Python 3.11, 3.12 or 3.13, or 3.14 with a C compiler." \
        "Install one, or set PYTHON to its path.$problems"
}

# Prints the folder that holds this Python's torch, if it is a build for GPUs and new enough.
gpu_torch_folder() {
    "$1" - 2>/dev/null <<'END'
import importlib.util, pathlib, runpy
package = pathlib.Path(importlib.util.find_spec("torch").origin).parent
build = runpy.run_path(str(package / "version.py"))  # much quicker than importing torch
release = tuple(map(int, build["__version__"].split(".")[:2]))
if (build.get("cuda") or build.get("hip")) and release >= (2, 11):
    print(package.parent)
END
}

# A GPU machine's torch suits its driver, and takes gigabytes. Only torch and its GPU libraries
# are linked, so every other package is still the pinned one.
borrow_torch() {
    local folder entry packages
    folder=$(gpu_torch_folder "$1") && [ -n "$folder" ] || return 0
    echo "Using the torch in $folder. For the pinned one, delete $venv and set TORCH=pinned." >&2
    mkdir -p "$venv/borrowed"
    for entry in "$folder"/{torch,torchgen,functorch,torch-*,*triton*,nvidia*,{,_}cuda*,{,_}rocm*}; do
        if [ -e "$entry" ]; then
            ln -sfn "$entry" "$venv/borrowed/${entry##*/}"
        fi
    done
    packages=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    echo "$venv/borrowed" >"$packages/borrowed.pth"
}

torch_in_venv() {
    "$venv/bin/python" -c 'from importlib.metadata import version; print(version("torch"))' \
        2>/dev/null || true
}

install_pins() {
    local extras=$1 torch constraints=$project/constraints.txt
    torch=$(torch_in_venv)
    # A torch that this script did not install is the user's choice, and stays.
    if [ -n "$torch" ] && [ "$torch" != "$(cat "$venv/pinned-torch" 2>/dev/null)" ]; then
        constraints=$venv/constraints.txt
        grep -v '^torch==' "$project/constraints.txt" >"$constraints" || true
        echo "torch==$torch" >>"$constraints"
    fi
    (cd "$project" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint "$constraints" --editable ".[$extras]") ||
        fail "pip failed, for the reason above. It needs a package index and up to 8 GB of disk."
    if [ "$constraints" = "$project/constraints.txt" ]; then
        torch_in_venv >"$venv/pinned-torch"
    fi
}

# pip's launchers name the interpreter by its full path, and do not escape a quote in that.
mend_launchers() {
    local beside='"$(dirname -- "$(realpath -- "$0")")/python" "$0" "$@"' file
    for file in "$venv"/bin/*; do
        if [[ $venv == *\"* && ! -L $file ]] && grep -qIs "^'''exec' " "$file"; then
            sed -i "2s|.*|'''exec' $beside|" "$file"
        fi
    done
}

ensure_venv() {
    local extras=$1 python pins
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python) || exit 1
        "$python" -m venv "$venv" ||
            fail "$python could not make $venv. On Debian or Ubuntu, install python3-venv."
        if [ "${TORCH:-}" != pinned ]; then
            borrow_torch "$python"
        fi
    fi
    pins="$project $(cat "$project/pyproject.toml" "$project/constraints.txt" | cksum)"
    if [ "$(cat "$venv/installed-$extras" 2>/dev/null)" != "$pins" ]; then
        echo "Installing the pinned packages into $venv. This takes a few minutes, once." >&2
        install_pins "$extras"
        mend_launchers
        echo "$pins" >"$venv/installed-$extras"
    fi
    export PATH="$venv/bin:$PATH"
}
