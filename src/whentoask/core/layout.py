"""Where things are: what the project ships, and what a run writes."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (PACKAGE / "project").is_dir()  # a wheel carries there what a clone has at its top
PROJECT = PACKAGE / "project" if INSTALLED else PACKAGE.parents[1]
CONFIG = PROJECT / "config"
ENVS = PROJECT / "envs"
EXAMPLES = PROJECT / "examples"
NOTEBOOKS = PROJECT / "notebooks"
PAPER = PROJECT / "paper"
SNAKEFILE = PROJECT / "workflow" / "Snakefile"
PROFILES = PROJECT / "workflow" / "profiles"
REFERENCE = PROJECT / "results" / "reference"

RUN = "WHENTOASK_RUN"  # the variable that tells one call of `whentoask run` from the next

# Relative to the working directory.
RESOURCES = Path("resources")
PINNED = RESOURCES / "data"  # benchmarks' files, each checked against its checksum
RESULTS = Path("results")
