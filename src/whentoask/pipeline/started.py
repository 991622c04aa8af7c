"""The runs that were started and have not finished, so that `prune` spares their work."""

from collections.abc import Iterator
from pathlib import Path

from whentoask.core.files import write_text
from whentoask.core.stored import Versioned, read_stored
from whentoask.pipeline.experiments import UNNAMED, origin_of
from whentoask.pipeline.plan import Plan

FOLDER = "started"


class Started(Versioned):
    """One study of one run. Once its outcomes are collected, their index takes over."""

    run: str  # what the user calls it
    study: str
    folders: list[str]  # of its jobs, checkpoints and caches, below results/<scale>/


def note_start(plan: Plan) -> None:
    for name, study in plan.studies.items():
        if not study.is_collected():
            folders = [path for job in study.jobs for path in (job.folder, job.scratch)]
            below = [path.relative_to(plan.results).as_posix() for path in (*folders, *plan.caches)]
            started = Started(run=_name_of(plan), study=name, folders=below)
            write_text(_record(plan, name), started.model_dump_json(indent=1) + "\n")


def note_end(plan: Plan, study: str) -> None:
    _record(plan, study).unlink(missing_ok=True)


def unfinished(results: Path) -> Iterator[tuple[Path, Started]]:
    for path in sorted(results.glob(f"{FOLDER}/*.json")):
        yield path, read_stored(path, Started)


def _name_of(plan: Plan) -> str:
    return plan.name or origin_of(plan.overrides) or UNNAMED


def _record(plan: Plan, study: str) -> Path:
    stamp = plan.studies[study].stamp.stem
    return plan.results / FOLDER / f"{_name_of(plan)}-{study}-{stamp}.json"
