"""Why a job would run: what sets it apart from the most alike run that has finished."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.stored import Manifest, read_stored
from whentoask.pipeline.attempts import last_attempt
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job

CHANGES_SHOWN = 3
# Runs that differ in these are other experiments, not earlier forms of this one.
IDENTIFYING = ("seed", "model.folder")


class Reasons:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.damaged = plan.damaged()
        self.by_key = {job.key: job for job in plan.jobs.values()}

    def of(self, job: Job) -> str:
        if attempt := last_attempt(job.log):
            if attempt.error:
                return f"it failed ({attempt.error.splitlines()[0]})"
            return "it is running" if attempt.runs_here else "it was interrupted, and will resume"
        if job in self.damaged:
            return f"its {self.damaged[job]}"
        ours, compared = dict(_flat(job.identity)), []
        for earlier in _finished_in(job.folder.parent).get(job.name.rpartition("-")[0], ()):
            theirs = dict(_flat(earlier.arguments))
            same = all(ours.get(name) == theirs.get(name) for name in IDENTIFYING)
            step, _, version = earlier.step.partition("@")
            if same and earlier.key not in self.by_key and step == job.step.name:
                raised = [f"{step} was version {version}, and is {job.step.version}"]
                raised *= earlier.step != str(job.step)
                compared.append([*raised, *self._changes(theirs, ours)])
        if not compared:
            return "it has not run yet"
        fewest = min(compared, key=len)
        changes = list(dict.fromkeys(fewest))
        more = [f"{len(changes) - CHANGES_SHOWN} more"] * (len(changes) > CHANGES_SHOWN)
        return "; ".join(changes[:CHANGES_SHOWN] + more)

    def _changes(self, before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
        for name in dict.fromkeys([*now, *before]):
            if now.get(name) != before.get(name):
                source = self.by_key.get(str(now.get(name)).partition("/")[0])
                if source:
                    yield f"its input {source.name} is new"
                else:
                    yield f"{name} was {before.get(name)}, and is {now.get(name)}"


@cache
def _finished_in(folder: Path) -> dict[str, list[Manifest]]:
    """Return a folder's manifests by job name without the key, newest first."""
    found: dict[str, list[Manifest]] = {}
    paths = sorted(folder.glob("[!.]*/manifest.json"), key=lambda path: -path.stat().st_mtime)
    for path in paths:
        with suppress(UserError):  # a damaged one explains nothing
            manifest = read_stored(path, Manifest)
            found.setdefault(path.parent.name.rpartition("-")[0], []).append(manifest)
    return found


def _flat(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(inner, f"{place}.{name}".lstrip("."))
    else:
        yield place, value
