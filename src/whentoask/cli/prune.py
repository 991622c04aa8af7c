"""`whentoask prune`: the runs that neither these options nor any stored experiment uses."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from whentoask.core.errors import UserError
from whentoask.core.terminal import say
from whentoask.pipeline.attempts import last_attempt
from whentoask.pipeline.cluster import slurm
from whentoask.pipeline.experiments import indexes
from whentoask.pipeline.launch import locked
from whentoask.pipeline.plan import Plan


def prune(plan: Plan, studies: Sequence[str], delete: bool) -> None:
    """List or delete unused folders.

    `plan` must cover all studies, which share checkpoints and caches.
    """
    with locked(plan):
        logs = (path.with_suffix(".log") for path in plan.results.glob("logs/*/*/*.attempt"))
        if any(attempt and attempt.runs_here for attempt in map(last_attempt, logs)) or (
            plan.site_file and slurm.queue(plan)
        ):
            raise UserError("Jobs are still running. Prune once they have ended.")
        sizes = {folder: _gigabytes(folder) for folder in superseded(plan, studies)}
        for folder, size in sizes.items():
            say(f"{size:8.3f} GB  {folder}")
            if delete:
                (folder / "manifest.json").unlink(missing_ok=True)  # first, or half looks finished
                shutil.rmtree(folder)
    total = f"{len(sizes)} folders, {sum(sizes.values()):.3f} GB"
    if not sizes:
        say("Nothing is superseded.")
    elif delete:
        say(f"Deleted {total}.")
    else:
        say(f"{total}. Nothing was deleted. If these are your run's options, add --delete.")


def superseded(plan: Plan, studies: Sequence[str]) -> list[Path]:
    results, jobs = plan.results, plan.jobs.values()
    used = {job.folder for job in jobs} | plan.caches | set(plan.adoptable().values())
    used |= {job.scratch for job in jobs if not job.manifest.exists()}
    used |= {results / run.folder for index in indexes(results) for run in index.runs}
    patterns = [f"runs/*/{study}/*" for study in studies] or [
        "runs/*/*/*",
        "checkpoints/*",
        "cache/*",
    ]
    found = (path for pattern in patterns for path in results.glob(pattern))
    return sorted(path for path in found if path.is_dir() and path not in used)


def _gigabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9
