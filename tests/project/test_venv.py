"""scripts/venv.sh with real pip and no index, on a project that needs only a mock torch."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from whentoask.core.layout import PROJECT

pytestmark = pytest.mark.slow

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """\
import shutil
def build_editable(folder, *_, **__):
    return shutil.copy("toy-1-py3-none-any.whl", folder).rpartition("/")[2]
build_wheel = build_editable
"""


def write_wheel(folder, name, version, files, metadata=""):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


def write_torch(folder, version, cuda):
    build = f"__version__ = {version!r}\ncuda = {cuda!r}\n"
    files = {"torch/__init__.py": "from .version import __version__\n", "torch/version.py": build}
    return write_wheel(folder, "torch", version, files)


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "a project"
    (project / "scripts").mkdir(parents=True)
    shutil.copy(PROJECT / "scripts/venv.sh", project / "scripts")
    (project / "pyproject.toml").write_text(PYPROJECT)
    (project / "backend.py").write_text(BACKEND)
    (project / "constraints.txt").write_text("torch==2.13.0\n")
    write_wheel(project, "toy", "1", {}, "Provides-Extra: train\nRequires-Dist: torch>=2.11\n")
    for version in ("2.13.0", "2.14.0"):
        write_torch(project, version, "13.0")
    return project


def machine_with(folder, version, cuda):
    """Return a Python that is itself in a virtual environment, as on most GPU images."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    with zipfile.ZipFile(write_torch(folder, version, cuda)) as wheel:
        wheel.extractall(packages)
    (packages / "stray.py").touch()
    return folder / "bin/python"


def torch_after_install(project, python, then="true"):
    show = "import importlib.util as u, torch; print(torch.__version__, u.find_spec('stray'))"
    script = f'source scripts/venv.sh; ensure_venv train; {then}; python -c "{show}"'
    pip = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "."}
    environment = {"PATH": os.environ["PATH"], "PYTHON": str(python), **pip}
    command = ["bash", "-euo", "pipefail", "-c", script]
    ended = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    version, stray = ended.stdout.split()[-2:]
    assert stray == "None"
    return version


def test_a_gpu_machines_torch_is_used_and_never_touched(project, tmp_path):
    python = machine_with(tmp_path / "machine", "2.11.0+cu130", "13.0")
    before = set((tmp_path / "machine").rglob("*.py")) | set(tmp_path.glob("machine/**/METADATA"))
    assert torch_after_install(project, python) == "2.11.0+cu130"

    # As after the probe's advice. That build then outlasts a change of the pins.
    other = write_torch(tmp_path, "2.11.0+cu126", "12.6")
    assert torch_after_install(project, python, f"python -m pip install {other}") == "2.11.0+cu126"
    (project / "constraints.txt").write_text("torch==2.14.0\n")
    assert torch_after_install(project, python) == "2.11.0+cu126"
    assert all(path.exists() for path in before)


def test_without_a_torch_for_gpus_the_pinned_one_is_installed_and_follows_the_pins(
    project, tmp_path
):
    python = machine_with(tmp_path / "machine", "2.12.0+cpu", None)
    assert torch_after_install(project, python) == "2.13.0"
    (project / "constraints.txt").write_text("torch==2.14.0\n")
    assert torch_after_install(project, python) == "2.14.0"


def find_python(folder, compiler, **versions):
    """Run it where these programs, and no other Python, claim to be of these versions."""
    for name, version in versions.items():
        (site := folder / f"site-{name}").mkdir()
        (site / "Python.h").touch()
        (site / "sitecustomize.py").write_text(
            f"import sys, sysconfig; sys.version_info = {version}; "
            f"sysconfig.get_path = lambda _: {str(site)!r}"
        )
        (folder / name).write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {sys.executable} "$@"')
        (folder / name).chmod(0o755)
    (folder / "dirname").symlink_to(shutil.which("dirname"))
    command = [shutil.which("bash"), "-euc", "source scripts/venv.sh; find_python"]
    environment = {"PATH": str(folder), "CC": "dirname" if compiler else "absent"}
    ended = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)
    return ended.stdout.strip() if ended.returncode == 0 else ended.stderr


@pytest.mark.parametrize(
    ("versions", "compiler", "expected"),
    [
        ({"python3": (3, 13)}, False, "^python3$"),
        ({"python3": (3, 14)}, True, "^python3$"),
        ({"python3": (3, 14), "python": (3, 12)}, False, "^python$"),
        ({"python3": (3, 14)}, False, "Not python3: .* `immutables` .* gcc and python3-dev"),
        ({"python3": (3, 15), "python": (3, 10)}, True, r"(?s)is Python 3\.15.*is Python 3\.10"),
    ],
)
def test_a_python_is_chosen_only_if_it_can_install_the_pins(tmp_path, versions, compiler, expected):
    assert re.search(expected, find_python(tmp_path, compiler, **versions))
