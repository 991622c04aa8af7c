"""Where things are: what the project ships, and what a run writes."""

from pathlib import Path

PACKAGE = Path(__file__).parent
PROJECT = PACKAGE.parents[1]
CONFIG = PROJECT / "config"
NOTEBOOKS = PROJECT / "notebooks"
PAPER = PROJECT / "paper"
SNAKEFILE = PROJECT / "workflow" / "Snakefile"
REFERENCE = PROJECT / "results" / "reference"

# Relative to the working directory.
RESOURCES = Path("resources")
RESULTS = Path("results")
