"""Write envs/report.yaml and envs/training.yaml from pyproject.toml and constraints.txt.

Run it in .venv after either changes. A test fails until then.
"""

import tomllib
from importlib.metadata import PackageNotFoundError, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).parents[1]
EXTRAS = {"report": [], "training": ["train", "qlora"]}
# So that every machine writes the same files.
PLATFORM = {"python_version": "3.11", "python_full_version": "3.11.7", "platform_machine": "x86_64"}
HEAD = """\
# Written by scripts/write_envs.py. The pins are inline, since Snakemake copies this file alone.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
"""


def environment(name):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    lines = (PROJECT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(line.partition("==")[0]): line for line in lines if "==" in line}
    extras = [line for extra in EXTRAS[name] for line in project["optional-dependencies"][extra]]
    waiting, seen = list(map(Requirement, project["dependencies"] + extras)), set()
    while waiting:
        wanted = waiting.pop()
        package = canonicalize_name(wanted.name)
        if package not in pins:
            continue
        for extra in {"", *wanted.extras}:
            if (package, extra) not in seen:
                seen.add((package, extra))
                waiting += needed_by(package, extra)
    return HEAD + "".join(f"      - {pins[name]}\n" for name in sorted({name for name, _ in seen}))


def needed_by(package, extra):
    try:
        requirements = map(Requirement, requires(package) or ())
    except PackageNotFoundError:
        raise SystemExit(f"{package} is not installed. Run ./check first.") from None
    place = PLATFORM | {"extra": extra}
    return [
        requirement
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate(place)
    ]


if __name__ == "__main__":
    for name in EXTRAS:
        (PROJECT / "envs" / f"{name}.yaml").write_text(environment(name))
