"""`whentoask plan`: what would run and why, what it would cost, and what stands in its way."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.stored import Manifest, read_stored
from whentoask.core.terminal import say, show_table
from whentoask.pipeline.cluster import timing
from whentoask.pipeline.cluster.needs import ASSUMED_PARAMETERS, Estimates, Needs, Traffic
from whentoask.pipeline.cluster.requests import seconds_in_a_run
from whentoask.pipeline.logs import last_attempt
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.power import MOST_SEEDS, Detectable, detectable_effects
from whentoask.pipeline.readiness import obstacles
from whentoask.planning.downloads import Download
from whentoask.planning.jobs import COSTLY, Job
from whentoask.report.wording import listed, number

CHANGES_SHOWN = 3
# Runs that differ in these are other experiments, not earlier forms of this one.
IDENTIFYING = ("seed", "model.folder")


def print_plan(plan: Plan) -> None:
    jobs, downloads = plan.pending()
    reasons = Reasons(plan)
    for download in downloads:
        say(f"fetch {download}")
    for job in jobs:
        say(f"{job}: {reasons.of(job)}")
    if adoptable := plan.adoptable():
        say(f"{len(adoptable)} runs of an earlier version will be adopted, and not redone.")
    costly = [job for job in plan.jobs.values() if job.stage in COSTLY]
    whole = {job.key for job in costly}.union(*(study.missing for study in plan.studies.values()))
    say(f"{len({job.key for job in costly if job.is_done})} of {len(whole)} pieces are in.")
    say(f"{len(jobs)} of {len(plan.jobs)} jobs to run.")
    if jobs:
        _print_costs(Estimates(plan), jobs, downloads)
    if plan.scale != "demo":
        _print_power(plan)
    for problem in [*plan.notices(), *obstacles(plan, jobs)]:
        say(problem)


class Reasons:
    """Why each pending job of a plan would run."""

    def __init__(self, plan: Plan) -> None:
        self.damaged = plan.damaged()
        self.by_key = {job.key: job for job in plan.jobs.values()}

    def of(self, job: Job) -> str:
        if attempt := last_attempt(job.log):
            if attempt.error:
                return f"it failed ({attempt.error.splitlines()[0]})"
            return "it is running" if attempt.runs_here else "it was interrupted, and will resume"
        if job in self.damaged:
            return f"its {self.damaged[job]}"
        if job.is_done:
            return "its piece is in, but a job that is still to run needs more, such as its weights"
        ours, compared = dict(_flat(job.identity)), []
        for earlier in _finished_in(job.folder.parent).get(job.name.rpartition("-")[0], ()):
            theirs = dict(_flat(earlier.arguments))
            same = all(ours.get(name) == theirs.get(name) for name in IDENTIFYING)
            step, _, version = earlier.step.partition("@")
            if same and earlier.key not in self.by_key and step == job.step.name:
                changes = list(self._changes(theirs, ours))
                if earlier.step != str(job.step):
                    changes.insert(0, f"{step} was version {version}, and is {job.step.version}")
                compared.append(changes)
        if not compared:
            return "it has not run yet"
        fewest = min(compared, key=len)
        changes = list(dict.fromkeys(fewest))
        if len(changes) > CHANGES_SHOWN:
            changes[CHANGES_SHOWN:] = [f"{len(changes) - CHANGES_SHOWN} more"]
        return "; ".join(changes)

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
    by_name: dict[str, list[Manifest]] = {}
    paths = sorted(folder.glob("[!.]*/manifest.json"), key=lambda path: -path.stat().st_mtime)
    for path in paths:
        with suppress(UserError):  # a damaged one explains nothing
            manifest = read_stored(path, Manifest)
            by_name.setdefault(path.parent.name.rpartition("-")[0], []).append(manifest)
    return by_name


def _flat(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(inner, f"{place}.{name}".lstrip("."))
    else:
        yield place, value


def _print_costs(estimates: Estimates, jobs: Sequence[Job], downloads: Sequence[Download]) -> None:
    groups = {
        study: [job for job in jobs if job.study == study] for study in estimates.plan.studies
    }
    groups = {study: chosen for study, chosen in groups.items() if chosen} | {"all": list(jobs)}
    for columns in (work, costs):
        lines = [{"Study": name} | columns(estimates, chosen) for name, chosen in groups.items()]
        show_table(list(lines[0]), [list(line.values()) for line in lines])

    each = [estimates.of(job) for job in jobs]
    fetched = sum(download.gigabytes for download in downloads)
    say(
        f"Downloads take {fetched:,.1f} GB more. Checkpoints take up to "
        f"{checkpoints_gb(estimates, jobs):,.1f} GB at once, and go when their jobs end."
    )
    _print_calls(each)
    say(f"\nThe estimate rests on {listed(_grounds(estimates))}.")


def _print_power(plan: Plan) -> None:
    effects = list(detectable_effects(plan))
    lines = [
        [
            f"{one.study}: {one.claim}",
            _rough(one.items),
            str(one.seeds),
            number(one.effect) + (" *" if not one.is_measured and one.effect > 0 else ""),
            number(one.published),
        ]
        for one in effects
    ]
    if lines:
        show_table(["Claim", "Items", "Seeds", "Smallest effect", "Published"], lines)
        say(
            "Both effects are distances from the claim's margin. At the smallest, four runs in "
            "five would decide the claim, if they are as noisy as the reference run. With a star, "
            "that run gives no guide, and the noise is that of a fair coin on every item. "
            "A dash may mean that a trained method has too few seeds for a verdict."
        )
    for one in effects:
        if one.effect > one.published:
            guess = "" if one.is_measured else " That takes the noise to be a fair coin's."
            say(f"{one.study}: {one.claim}. {_shortfall(one)}{guess}", style="yellow")


def _shortfall(one: Detectable) -> str:
    """Say what it would take to detect a published effect that is too small for this run."""
    published = f"The published effect of {one.published:.2g}"
    if one.seeds_needed:
        return f"{published} needs about {one.seeds_needed} seeds, and this run has {one.seeds}."
    seeds = f"even with {MOST_SEEDS} seeds " if one.seeds > 1 else ""
    least = f"{seeds}these items show only {number(one.least)}"
    return f"{published} is beyond any affordable run: {least}."


def _print_calls(each: Sequence[Needs]) -> None:
    totals: dict[str, Traffic] = {}
    for model, traffic in (pair for needs in each for pair in needs.calls.items()):
        totals[model] = totals.get(model, Traffic()).plus(traffic)
    for model, traffic in sorted(totals.items()):
        tokens = f"{_rough(traffic.read / 1e6)}M tokens in and {_rough(traffic.written / 1e6)}M out"
        cost = f", ${_rough(traffic.dollars)}" if traffic.dollars else ""
        say(f"About {_rough(traffic.requests)} calls to {model}: {tokens}{cost}.")
    if dollars := sum(traffic.dollars for traffic in totals.values()):
        say(f"Paid endpoints cost about ${_rough(dollars)} in all. `--max-cost` sets a cap.")


def work(estimates: Estimates, jobs: Sequence[Job]) -> dict[str, str]:
    """What these jobs ask of local models, from which their hours follow."""
    done = timing.total(timing.counts(job, estimates.capacities(job)) for job in jobs)
    counts = {
        "Decoding steps": done.decoding_steps,
        "Tokens encoded": done.tokens_encoded,
        "Training tokens": done.tokens_learnt,
    }
    return {title: _rough(count) if count else "0" for title, count in counts.items()}


def costs(estimates: Estimates, jobs: Sequence[Job]) -> dict[str, str]:
    each = [(estimates.of(job), seconds_in_a_run(job, estimates) / 3600) for job in jobs]
    columns = {"Jobs": str(len(jobs))}
    if estimates.device == "cuda":
        columns["GPU-hours"] = _rough(sum(needs.all_gpus * hours for needs, hours in each))
        columns["Most GPUs"] = str(max(needs.all_gpus for needs, _ in each))
        columns["Peak on a card, GB"] = _rough(max(needs.gpu_gb for needs, _ in each))
    else:
        columns["Core-hours"] = _rough(sum(hours for _, hours in each))
    return columns | {
        "Longest job, h": _rough(max(hours for _, hours in each)),
        "Memory, GB": _rough(max(needs.memory_gb for needs, _ in each)),
        "Disk, GB": _rough(sum(needs.disk_gb for needs, _ in each)),
    }


def checkpoints_gb(estimates: Estimates, jobs: Sequence[Job]) -> float:
    """Return the most that the checkpoints of the jobs that run side by side can take."""
    site = estimates.site
    at_once = site.jobs_at_once if estimates.plan.site_file else site.gpus_per_node
    return sum(heapq.nlargest(at_once, (estimates.of(job).checkpoints_gb for job in jobs)))


def _grounds(estimates: Estimates) -> list[str]:
    speed = f"{timing.CPU_OPERATIONS_PER_SECOND / 1e9:g} GFLOP/s a core, as in the reference run"
    if estimates.device == "cuda":
        speed = (
            f"cards of {estimates.site.gpu_memory_gb:.0f} GB with the speeds measured on an H100"
        )
    grounds = ["these counts (which assume how long replies are)", speed]
    for name in sorted(estimates.assumed):
        size = ASSUMED_PARAMETERS[estimates.device] / 1e9
        grounds.append(f"{size:g}B parameters for {name} (its entry has no `parameters`)")
    jobs = estimates.plan.jobs.values()
    if rehearsed := {(job.study, job.kind) for job in jobs if estimates.measured(job)}:
        grounds.append(f"a rehearsal, which measured {len(rehearsed)} of the kinds of job")
    if measured := len(estimates.corrections):
        grounds.append(f"the times of finished jobs, which correct {measured} of the kinds of step")
    return grounds


def _rough(value: float) -> str:
    """Format a value to two significant figures, which is more than is known."""
    return f"{float(f'{value:.2g}'):,.{0 if value >= 10 else 1 if value >= 1 else 2}f}"
