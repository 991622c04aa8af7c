"""What failed, why, and what waits on it, in the same words for `run`, `rehearse` and `status`."""

import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

from whentoask.core.layout import RESOURCES
from whentoask.pipeline.logs import AttemptNote, gist, last_attempt
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job, resting_on
from whentoask.report.folder import ACROSS

KILLED = "Its process was killed, perhaps for want of memory."
ALIKE_SHOWN = 3  # at the end of a run


class Failure(NamedTuple):
    name: str
    reason: str
    log: Path
    job: Job | None  # None for a download, or a step of the report


def failures(plan: Plan, run: str | None = None) -> list[Failure]:
    """Return the unfinished steps whose last attempt failed.

    Given a run that has ended, return only its failures, with the steps that it saw killed.
    """
    failed = []
    for name, log, job in _unfinished_steps(plan):
        attempt = last_attempt(log)
        if attempt and (reason := _reason_in(run, attempt) if run else attempt.error):
            failed.append(Failure(name, reason, log, job))
    return failed


def describe(plan: Plan, failed: Sequence[Failure], alike_shown: int | None = None) -> list[str]:
    """Return a paragraph for each reason, however many steps it stopped."""
    by_reason: dict[str, list[Failure]] = {}
    for failure in failed:
        by_reason.setdefault(gist(failure.reason, failure.log), []).append(failure)
    pending, paragraphs = plan.pending()[0], []
    for first, *alike in by_reason.values():
        lines = [first.reason, f"Log: {first.log}"]
        if alike:
            lines.append(f"{len(alike):,} more failed in the same way:")
            lines += [f"  {other.name}, with the log {other.log}" for other in alike[:alike_shown]]
            if alike_shown is not None and len(alike) > alike_shown:
                lines.append("  and others, which `whentoask status` names.")
        stopped = [failure.job for failure in (first, *alike) if failure.job]
        if waiting := len(resting_on(stopped, pending)):
            subject = "1 job waits" if waiting == 1 else f"{waiting:,} jobs wait"
            lines.append(f"{subject} on {'them' if alike else 'it'}.")
        paragraphs.append(f"Failed: {first.name}\n" + indent("\n".join(lines), "  "))
    return paragraphs


def ending(plan: Plan, run: str, command: str) -> str:
    """Return the last words of a run that did not finish. `command` starts it again."""
    if not (failed := failures(plan, run)):
        lines = ["The run stopped, and the messages above say why."]
    else:
        steps = "1 step" if len(failed) == 1 else f"{len(failed):,} steps"
        lines = [f"The run did not finish, because {steps} failed."]
        lines += describe(plan, failed, ALIKE_SHOWN)
    collected = [name for name, study in plan.studies.items() if study.is_collected()]
    if 0 < len(collected) < len(plan.studies):
        lines.append(
            f"Finished and collected: {', '.join(collected)}. For a paper without the other "
            "studies, run only these."
        )
    lines.append(f"Finished jobs and checkpoints are kept. To go on from here: {command}")
    return "\n".join(lines)


def _reason_in(run: str, attempt: AttemptNote) -> str | None:
    if attempt.run != run:
        return None
    was_killed = attempt.host == socket.gethostname() and not attempt.runs_here
    return attempt.error or (KILLED if was_killed else None)


def _unfinished_steps(plan: Plan) -> Iterator[tuple[str, Path, Job | None]]:
    for job in plan.pending()[0]:
        yield str(job), job.log, job
    if not plan.paper_is_current():
        for log in _other_logs(plan):
            yield log.with_suffix("").as_posix().rpartition("/logs/")[2], log, None


def _other_logs(plan: Plan) -> list[Path]:
    """Return the logs of the steps that are not jobs, as the rules name them."""
    logs = plan.report / "logs"
    collected = [f"collect/{name}/{study.stamp.stem}" for name, study in plan.studies.items()]
    drawn = [f"notebook/{name}" for name in (*plan.studies, ACROSS)]
    shared = [plan.results / "logs" / f"{name}.log" for name in ("fetch", "slurm")]
    lacking = (path.relative_to(RESOURCES) for path in plan.downloads if not path.exists())
    shared += [plan.results / "logs" / "fetch" / f"{path}.log" for path in lacking]
    return shared + [logs / f"{name}.log" for name in (*collected, "summarise", *drawn, "paper")]
