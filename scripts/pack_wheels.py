"""Pack what a full-size rehearsal and the benchmark need on a GPU machine without a network.

Each folder that this writes is under 50 MB. docs/rehearsal.md says how to install them there.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CONSTRAINTS = Path(__file__).resolve().parents[1] / "constraints.txt"
MOST_MB = 50
# Jobs need neither Snakemake nor the report's packages. Only the paper scale needs `qlora`.
PARTS = {
    "jobs": "accelerate datasets filelock openai openpyxl peft pooch pydantic rouge-score "
    "ruamel.yaml transformers trl typer",
    "text": "backports.zstd icu4py",
    "qlora": "bitsandbytes",
}
# What a machine that has torch is taken to have too, in some recent version.
COMPANIONS = """
    certifi fsspec h11 hf-xet idna jinja2 joblib matplotlib numpy packaging pandas pillow psutil
    pyarrow pyyaml regex requests rich safetensors scikit-learn scipy six torch tqdm xxhash
"""
PLATFORMS = [f"--platform=manylinux_2_{glibc}_x86_64" for glibc in range(17, 29)]
PLATFORMS += ["--platform=manylinux2014_x86_64"]
ONLY_AS_SOURCE = {"rouge-score"}  # which is pure Python, so a wheel built here serves anywhere


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("to", type=Path, help="a new folder, which gets one folder for each part")
    parser.add_argument("--python", default="3.12", help="the other machine's version")
    options = parser.parse_args()
    if options.to.exists():
        parser.error(f"{options.to} exists already.")
    with tempfile.TemporaryDirectory() as temporary:
        for part, roots in PARTS.items():
            names = with_requirements(roots.split(), without=COMPANIONS.split())
            megabytes = pack(names, Path(temporary, part), options.python)
            print(f"{options.to / part}: {megabytes:.0f} MB")
            if megabytes >= MOST_MB:
                sys.exit(f"That is over {MOST_MB} MB. Split the part in {__file__}.")
        shutil.copytree(temporary, options.to)


def with_requirements(roots, without):
    """Return these packages and all that they require, but for those to go `without`."""
    needed, waiting = set(), list(roots)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in needed and name not in without:
            needed.add(name)
            needs = map(Requirement, requires(name) or ())
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate()]
    return needed


def pack(names, folder, python):
    """Put the pinned wheels in the folder, and return their size in megabytes."""
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    pinned = ["--no-deps", f"--constraint={CONSTRAINTS}"]
    target = ["--only-binary=:all:", f"--python-version={python}", *PLATFORMS]
    binary = names - ONLY_AS_SOURCE
    subprocess.run([*pip, "download", *pinned, *target, f"--dest={folder}", *binary], check=True)
    if source := names - binary:
        subprocess.run([*pip, "wheel", *pinned, f"--wheel-dir={folder}", *source], check=True)
    return sum(wheel.stat().st_size for wheel in folder.iterdir()) / 1e6


if __name__ == "__main__":
    main()
