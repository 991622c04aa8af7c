"""Which commit of the project this is."""

import json
import shutil
import subprocess

from whentoask import __version__
from whentoask.core.layout import INSTALLED, PACKAGE, PROJECT


def this_commit() -> str | None:
    if INSTALLED:  # pip records the commit of a git URL. A wheel has only its version.
        # By its path, since a conda environment is lent the package without its metadata.
        origin = PACKAGE.with_name(f"whentoask-{__version__}.dist-info") / "direct_url.json"
        recorded = json.loads(origin.read_bytes()) if origin.exists() else {}
        return recorded.get("vcs_info", {}).get("commit_id")
    if not (PROJECT / ".git").exists() or not shutil.which("git"):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return (
        subprocess.run(describe, cwd=PROJECT, capture_output=True, text=True).stdout.strip() or None
    )
