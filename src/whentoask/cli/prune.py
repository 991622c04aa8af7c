"""`whentoask prune`: the work that neither these options, an experiment nor a started run uses."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from whentoask.core.errors import UserError, unknown
from whentoask.core.files import PARTIAL
from whentoask.core.pieces import piece_of, pieces_in
from whentoask.core.terminal import say
from whentoask.pipeline.cluster import slurm
from whentoask.pipeline.experiments import indexes
from whentoask.pipeline.integrity import strangers_in_run
from whentoask.pipeline.launch import locked
from whentoask.pipeline.logs import last_attempt
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.upkeep import unfinished
from whentoask.planning.jobs import MANIFEST

# How the folders of jobs, checkpoints and caches are named.
KEYED = re.compile(r"(?P<job>[^.].*-[0-9a-f]{12})(-(?P<study>[a-z]+))?")
UNRECORDED = "unrecorded"  # the name of a run that only its checkpoints tell of


def prune(
    plan: Plan, studies: Sequence[str], drop: Sequence[str], delete: bool, force: bool
) -> None:
    """List or delete unused folders.

    `plan` must cover all studies, which share checkpoints and caches.
    """
    with locked(plan):
        logs = (path.with_suffix(".log") for path in plan.results.glob("logs/*/*/*.attempt"))
        if any(attempt and attempt.runs_here for attempt in map(last_attempt, logs)) or (
            plan.site_file and slurm.queue(plan)
        ):
            raise UserError("Jobs are still running. Prune once they have ended.")
        sizes = {folder: _gigabytes([folder]) for folder in _superseded(plan, studies, drop, force)}
        for folder, size in sizes.items():
            say(f"{size:8.3f} GB  {folder}")
            if delete and folder.is_file():  # a piece
                folder.unlink()
            elif delete:
                (folder / MANIFEST).unlink(missing_ok=True)  # first, or half looks finished
                shutil.rmtree(folder)
        if delete:
            for record, started in unfinished(plan.results):
                if started.run in drop and started.study in (studies or [started.study]):
                    record.unlink()
    total = f"{len(sizes)} folders and pieces, {sum(sizes.values()):.3f} GB"
    if not sizes:
        say("Nothing is superseded.")
    elif delete:
        say(f"Deleted {total}.")
    else:
        say(f"{total}. Nothing was deleted. To delete them, add --delete.")


def _superseded(plan: Plan, studies: Sequence[str], drop: Sequence[str], force: bool) -> list[Path]:
    """Return the folders that may go, and say which are spared."""
    unused = _unused(plan)
    runs = _unfinished_runs(plan.results, unused)
    for name in drop:
        if name not in runs:
            hint = unknown("unfinished run", name, runs) if runs else "no run is unfinished."
            raise UserError(f"--drop: {hint}")
    chosen = {folder for folder in unused if not studies or _study_of(folder) in studies}
    for name, folders in runs.items():
        if name not in drop and (spared := folders & chosen):
            size = f"{len(spared)} folders and pieces, {_gigabytes(spared):.3f} GB"
            say(f"Spared: {size}, of the unfinished run {name}. To give it up: --drop {name}")
    chosen.difference_update(*(folders for name, folders in runs.items() if name not in drop))
    if force:
        return sorted(chosen)
    for folder in sorted(chosen):
        is_a_run = folder.is_relative_to(plan.results / "runs") and KEYED.fullmatch(folder.name)
        if is_a_run and (others := strangers_in_run(folder)):
            say(f"Spared: {folder}, since its job did not write this {others[0].name}.")
            chosen.remove(folder)
    return sorted(chosen)


def _unused(plan: Plan) -> set[Path]:
    results, jobs = plan.results, plan.jobs.values()
    used = {job.folder for job in jobs} | plan.caches | set(plan.adoptable().values())
    used |= {job.scratch for job in jobs if not job.manifest.exists()}
    used |= {results / run.folder for index in indexes(results) for run in index.runs}
    patterns = ["runs/*/*/*", "checkpoints/*", "cache/*"]
    paths = (path for pattern in patterns for path in results.glob(pattern) if path.is_dir())
    # What a killed job left half built has no use, since the job starts its folder afresh.
    folders = {path for path in paths if KEYED.fullmatch(path.name.removeprefix(PARTIAL))}
    return (folders | set(pieces_in(results))) - _with_pieces(results, used)


def _with_pieces(results: Path, folders: set[Path]) -> set[Path]:
    return folders | {
        piece_of(results, one) for one in folders if one.is_relative_to(results / "runs")
    }


def _unfinished_runs(results: Path, unused: set[Path]) -> dict[str, set[Path]]:
    """Return the folders of each run that was started and has not finished.

    A checkpoint that no record accounts for may belong with any folder that none does.
    """
    runs: dict[str, set[Path]] = {}
    for _, started in unfinished(results):
        folders = _with_pieces(results, {results / path for path in started.folders})
        runs.setdefault(started.run, set()).update(folders)
    others = unused.difference(*runs.values())
    for folder in others:
        if folder.parent.name == "checkpoints" and (named := KEYED.fullmatch(folder.name)):
            finished = results.glob(f"runs/*/{named['study'] or '*'}/{named['job']}/{MANIFEST}")
            if not any(finished):
                return runs | {UNRECORDED: others}
    return runs


def _study_of(folder: Path) -> str:
    """A cache is of no one study."""
    parent = folder.parent.name
    return folder.name.rpartition("-")[2] if parent == "checkpoints" else parent


def _gigabytes(folders: Iterable[Path]) -> float:
    files = (path for folder in folders for path in [folder, *folder.rglob("*")] if path.is_file())
    return sum(path.stat().st_size for path in files) / 1e9
