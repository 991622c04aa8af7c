"""`whentoask rehearse`: run one short job of every kind, and say how each went."""

import shutil
from collections.abc import Iterable, Sequence

from whentoask.core.errors import UserError, listing
from whentoask.core.files import write_text
from whentoask.core.stored import Manifest, read_stored
from whentoask.core.terminal import say, show_table
from whentoask.models.architecture import CONTEXT_BYTES
from whentoask.models.counters import ENCODED, LEARNT, OUT_OF_MEMORY
from whentoask.pipeline import failures, full_size, launch
from whentoask.pipeline.cluster import slurm
from whentoask.pipeline.cluster.gpus import gpus_here
from whentoask.pipeline.cluster.needs import Estimates, Needs
from whentoask.pipeline.cluster.timing import ESTIMATES, FILE, Measured, read_measurements
from whentoask.pipeline.experiments import destination_of, migrate_report_checksums
from whentoask.pipeline.integrity import strangers_in_outcomes, strangers_in_run
from whentoask.pipeline.logs import last_attempt
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import obstacles
from whentoask.planning.jobs import MANIFEST, Job, response_folder, results_folder
from whentoask.planning.rehearsal import STAND_INS, Rehearsal

HEADINGS = ["Study", "Result", "Memory, GB", "Card, GB", "Seconds", "Tokens/s", "Kind of job"]
PASSED = "passed"


def rehearse(plan: Plan, profile: str | None, extra: Sequence[str]) -> None:
    clear(plan)
    try:
        launch.launch(plan, profile, extra)
        if not plan.paper_is_current():  # a dry run, or one with another target
            return
        stopped = False
    except launch.RunStoppedError:
        stopped = True
    estimates = Estimates(plan)
    _show(list(plan.jobs.values()), estimates)
    if plan.rehearsal is Rehearsal.REAL:
        _store(plan, estimates)
    if stopped:
        raise UserError("The rehearsal failed, for the reasons above.")
    say(f"The rehearsal passed, up to {plan.results / 'paper.pdf'}. You may delete that folder.")


def at_full_size(plan: Plan) -> None:
    """Rehearse with random weights of the real shapes, on no more memory than the scale's GPU."""
    if plan.config.device == "cuda" and not gpus_here():
        raise UserError("`nvidia-smi` finds no card, and at this scale --full-size needs one.")
    jobs, left_out = full_size.one_of_each_kind(plan)
    if problems := obstacles(plan, jobs):
        raise UserError("\n".join(problems))
    clear(plan)
    with launch.locked(plan):
        full_size.run(plan, jobs)
    results = _show(jobs, Estimates(plan))
    for job in left_out:
        say(f"Left out for want of cards, with all that rests on it: {job}")
    if set(results) - {PASSED}:
        raise UserError("The rehearsal failed, for the reasons above.")
    say(f"The rehearsal passed. You may delete {plan.results} and {STAND_INS}.")


def clear(plan: Plan) -> None:
    """Remove the last rehearsal, whose finished jobs would prove nothing about today's machine."""
    with launch.locked(plan):
        if plan.site_file and plan.rehearsal is not Rehearsal.FULL_SIZE and slurm.queue(plan):
            raise UserError("The jobs of another rehearsal still wait or run. Let them finish.")
        _refuse_strangers(plan)
        for name in ("runs", "outcomes", "checkpoints", "cache"):
            shutil.rmtree((plan.results / name).resolve(), ignore_errors=True)
        shutil.rmtree(response_folder(plan.scale, plan.rehearsal), ignore_errors=True)
        shutil.rmtree(plan.results / "logs" / "tried", ignore_errors=True)
        for attempt in plan.results.glob("logs/**/*.attempt"):
            attempt.unlink()


def _refuse_strangers(plan: Plan) -> None:
    migrate_report_checksums(plan.results)
    (report := destination_of(plan.results)).check()
    finished = (path.parent for path in plan.results.glob(f"runs/*/*/[!.]*/{MANIFEST}"))
    others = [path for folder in finished for path in strangers_in_run(folder)]
    others += [
        path for one in plan.results.glob("outcomes/*") for path in strangers_in_outcomes(one)
    ]
    if others and not report.force:
        heading = "A rehearsal deletes the last one, which did not write these as they are."
        raise listing(f"{heading} Move them, or pass --force.", list(map(str, others)))


def _show(jobs: Sequence[Job], estimates: Estimates) -> list[str]:
    """Print a line for each kind of job, and then each failure. Return the lines' results."""
    lines = [_line(alike, estimates) for alike in _by_kind(jobs)]
    show_table(HEADINGS, lines)
    say("Memory is the peak, of what was planned. Seconds are of work, after those of start-up.")
    for paragraph in failures.describe(estimates.plan, failures.failures(estimates.plan)):
        say(paragraph)
    return [result for _, result, *_ in lines]


def _by_kind(jobs: Iterable[Job]) -> list[list[Job]]:
    kinds: dict[tuple[str, str], list[Job]] = {}
    for job in jobs:
        if job.stage in ("train", "predict"):
            kinds.setdefault((job.study, job.kind), []).append(job)
    return list(kinds.values())


def _line(jobs: Sequence[Job], estimates: Estimates) -> list[str]:
    study, kind = jobs[0].study, jobs[0].kind
    if unfinished := [job for job in jobs if not job.manifest.exists()]:
        attempts = [last_attempt(job.log) for job in unfinished]
        result = "failed" if any(attempts) else "not run"
        return [study, result, "", "", "", "", kind]
    _, needs, manifest = _largest(jobs, estimates)
    startup, seconds = _times(manifest)
    tokens = sum(float(manifest.statistics.get(name, 0)) for name in (ENCODED, LEARNT))
    peak, planned = manifest.peak_gpu_memory_mb, max(estimates.of(job).gpu_gb for job in jobs)
    each = (read_stored(job.manifest, Manifest).statistics for job in jobs)
    return [
        study,
        "overflowed" if any(OUT_OF_MEMORY in statistics for statistics in each) else PASSED,
        f"{manifest.peak_memory_mb / 1024:.1f} of {needs.memory_gb:.0f}",
        f"{_gpu_gb(peak):.1f} of {planned:.1f}" if peak else "",
        f"{startup:.0f} + {seconds:.0f}",
        f"{tokens / seconds:,.0f}" if tokens else "",
        kind,
    ]


def _gpu_gb(allocated_mb: int) -> float:
    return (allocated_mb * 2**20 + CONTEXT_BYTES) / 1e9


def _store(plan: Plan, estimates: Estimates) -> None:
    results = results_folder(plan.scale)
    stored = read_measurements(results)
    for jobs in _by_kind(plan.jobs.values()):
        if all(job.manifest.exists() for job in jobs):
            job, needs, manifest = _largest(jobs, estimates)
            (startup, seconds), peak = _times(manifest), manifest.peak_gpu_memory_mb
            stored.kinds.setdefault(job.study, {})[job.kind] = Measured(
                device=plan.config.device,
                estimates=ESTIMATES,
                startup_seconds=startup,
                # A job without a model has no workload, and was shortened by an unknown share.
                slowdown=seconds / needs.work_seconds if job.models and needs.work_seconds else 1,
                memory_gb=manifest.peak_memory_mb / 1024,
                gpu_memory_gb=peak and _gpu_gb(peak),
            )
    write_text(results / FILE, stored.model_dump_json(indent=1) + "\n")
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
