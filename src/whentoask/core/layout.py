"""Where things are, what the project ships and what a run writes, and which version this is."""

import json
import shutil
import subprocess
from pathlib import Path

__version__ = "0.1.0"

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
PREPARED = RESOURCES / "prepared"  # splits that were wanted outside the workflow
RESULTS = Path("results")


def located(path: Path) -> Path:
    """Return the file that a user means. `examples/` and `config/` name ours, from any folder."""
    path = path.expanduser()
    may_be_ours = path.parts[:1] in ((EXAMPLES.name,), (CONFIG.name,)) and not path.exists()
    return PROJECT / path if may_be_ours and (PROJECT / path).is_file() else path


def this_commit() -> str | None:
    if INSTALLED:  # pip records the commit of a git URL. A wheel has only its version.
        # By its path, since a conda environment is lent the package without its metadata.
        origin = PACKAGE.with_name(f"whentoask-{__version__}.dist-info") / "direct_url.json"
        recorded = json.loads(origin.read_bytes()) if origin.exists() else {}
        return recorded.get("vcs_info", {}).get("commit_id")
    if not (PROJECT / ".git").exists() or not shutil.which("git"):
        return None
    # A run of the reference scale changes results/, which is no change to what it runs.
    changes = _git("status", "--porcelain", "--untracked-files=no", "--", ":!results")
    commit = _git("rev-parse", "--verify", "HEAD")
    return commit + "-dirty" * bool(changes) if commit else None


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True).stdout.strip()
