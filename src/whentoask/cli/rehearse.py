"""`whentoask rehearse`: run one short job of every kind, and say how each went."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.stored import Manifest, read_stored
from whentoask.core.terminal import say, show_table
from whentoask.pipeline import launch, measurements
from whentoask.pipeline.attempts import last_attempt
from whentoask.pipeline.cluster import slurm
from whentoask.pipeline.cluster.needs import Estimates, Needs
from whentoask.pipeline.measurements import Measured
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.targets import other_logs
from whentoask.planning.jobs import Job
from whentoask.planning.planner import response_folder, results_folder
from whentoask.planning.rehearsal import Rehearsal

HEADINGS = ["Study", "Result", "Memory, GB", "Card, GB", "Seconds", "Tokens/s", "Kind of job"]


def clear(plan: Plan) -> None:
    """Remove the last rehearsal, whose finished jobs would prove nothing about today's machine."""
    with launch.locked(plan):
        if plan.site_file and slurm.queue(plan):
            raise UserError("The jobs of another rehearsal still wait or run. Let them finish.")
        for name in ("runs", "outcomes", "checkpoints", "cache"):
            shutil.rmtree((plan.results / name).resolve(), ignore_errors=True)
        shutil.rmtree(response_folder(plan.scale, plan.rehearsal), ignore_errors=True)
        shutil.rmtree(plan.results / "logs" / "tried", ignore_errors=True)
        for attempt in plan.results.glob("logs/**/*.attempt"):
            attempt.unlink()


def rehearse(plan: Plan, profile: str | None, extra: Sequence[str]) -> None:
    clear(plan)
    try:
        launch.launch(plan, profile, ["--keep-going", *extra])
        if not plan.paper_is_current():  # a dry run, or one with another target
            return
        stopped = False
    except launch.RunStoppedError:
        stopped = True
    estimates = Estimates(plan)
    show_table(HEADINGS, [_line(jobs, estimates) for jobs in _by_kind(plan)])
    say("Memory is the peak, of what was asked for. Seconds are of work, after those of start-up.")
    for name, log in [*((str(job), job.log) for job in plan.jobs.values()), *_others(plan)]:
        if (attempt := last_attempt(log)) and attempt.error:
            say(f"Failed: {name}\n  " + attempt.error.replace("\n", "\n  ") + f"\n  Log: {log}")
    if plan.rehearsal is Rehearsal.REAL:
        _store(plan, estimates)
    if stopped:
        raise UserError("The rehearsal failed, for the reasons above.")
    say(f"The rehearsal passed, up to {plan.results / 'paper.pdf'}. You may delete that folder.")


def _by_kind(plan: Plan) -> list[list[Job]]:
    kinds: dict[tuple[str, str], list[Job]] = {}
    for job in plan.jobs.values():
        if job.stage in ("train", "predict"):
            kinds.setdefault((job.study, job.kind), []).append(job)
    return list(kinds.values())


def _line(jobs: Sequence[Job], estimates: Estimates) -> list[str]:
    study, kind = jobs[0].study, jobs[0].kind
    if unfinished := [job for job in jobs if not job.manifest.exists()]:
        attempts = [last_attempt(job.log) for job in unfinished]
        result = "failed" if any(attempts) else "not run"
        return [study, result, "", "", "", "", kind]
    job, needs, manifest = _largest(jobs, estimates)
    startup, work = _times(manifest)
    tokens = sum(usage.read + usage.written + usage.learnt for usage in job.workload.values())
    card = manifest.peak_gpu_memory_mb
    return [
        study,
        "passed",
        f"{manifest.peak_memory_mb / 1024:.1f} of {needs.memory_gb:.0f}",
        f"{card / 1024:.1f} of {estimates.site.gpu_memory_gb:.0f}" if card else "",
        f"{startup:.0f} + {work:.0f}",
        f"{tokens / work:,.0f}" if tokens else "",
        kind,
    ]


def _store(plan: Plan, estimates: Estimates) -> None:
    results = results_folder(plan.scale)
    stored = measurements.read_measurements(results)
    for jobs in _by_kind(plan):
        if all(job.manifest.exists() for job in jobs):
            job, needs, manifest = _largest(jobs, estimates)
            (startup, work), card = _times(manifest), manifest.peak_gpu_memory_mb
            stored.kinds.setdefault(job.study, {})[job.kind] = Measured(
                device=plan.config.device,
                startup_seconds=startup,
                # A job without a model has no workload, and was shortened by an unknown share.
                slowdown=work / needs.work_seconds if job.models and needs.work_seconds else 1,
                memory_gb=manifest.peak_memory_mb / 1024,
                gpu_memory_gb=card and card / 1024,
            )
    write_text(results / measurements.FILE, stored.model_dump_json(indent=1) + "\n")
    say(f"`whentoask plan --scale {plan.scale}` and each job's request now use these figures.")


def _largest(jobs: Sequence[Job], estimates: Estimates) -> tuple[Job, Needs, Manifest]:
    """Return the job with the most work, and its manifest with the highest peaks of them all."""
    job = max(jobs, key=lambda job: estimates.of(job).work_seconds)
    manifests = [read_stored(other.manifest, Manifest) for other in jobs]
    peaks = {
        name: max(getattr(manifest, name) or 0 for manifest in manifests) or None
        for name in ("peak_memory_mb", "peak_gpu_memory_mb")
    }
    return job, estimates.of(job), manifests[jobs.index(job)].model_copy(update=peaks)


def _times(manifest: Manifest) -> tuple[float, float]:
    startup = manifest.startup_seconds or 0
    return startup, max(manifest.seconds - startup, 0.1)


def _others(plan: Plan) -> list[tuple[str, Path]]:
    return [(log.stem, log) for log in other_logs(plan)]
