"""`whentoask plan`: what would run and why, what it would cost, and what stands in its way."""

from collections.abc import Sequence

from whentoask.cli.reasons import Reasons
from whentoask.core.terminal import say, show_table
from whentoask.pipeline.cluster import needs
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import obstacles
from whentoask.planning.downloads import Download
from whentoask.planning.jobs import Job
from whentoask.report.wording import listed


def print_plan(plan: Plan) -> None:
    jobs, downloads = plan.pending()
    reasons = Reasons(plan)
    for download in downloads:
        say(f"fetch {download}")
    for job in jobs:
        say(f"{job}: {reasons.of(job)}")
    say(f"{len(jobs)} of {len(plan.jobs)} jobs to run.")
    if jobs:
        _print_costs(Estimates(plan), jobs, downloads)
    for problem in [*plan.notices(), *obstacles(plan, jobs)]:
        say(problem)


def _print_costs(estimates: Estimates, jobs: Sequence[Job], downloads: Sequence[Download]) -> None:
    groups = {
        study: [job for job in jobs if job.study == study] for study in estimates.plan.studies
    }
    groups = {study: chosen for study, chosen in groups.items() if chosen} | {"all": list(jobs)}
    lines = [{"Study": name} | _costs(estimates, chosen) for name, chosen in groups.items()]
    show_table(list(lines[0]), [list(line.values()) for line in lines])

    each = [estimates.of(job) for job in jobs]
    say(
        f"Downloads take {sum(one.gigabytes for one in downloads):,.1f} GB more, and a running "
        f"job's checkpoints up to {max(one.checkpoints_gb for one in each):,.1f} GB."
    )
    for model in sorted({model for one in each for model in one.calls}):
        say(f"About {_rough(sum(one.calls.get(model, 0) for one in each))} calls to {model}.")
    say(f"\nThe estimate rests on {listed(_grounds(estimates))}.")


def _costs(estimates: Estimates, jobs: Sequence[Job]) -> dict[str, str]:
    each = [(estimates.of(job), estimates.seconds(job) / 3600) for job in jobs]
    costs = {"Jobs": str(len(jobs))}
    if estimates.device == "cuda":
        costs["GPU-hours"] = _rough(sum(one.all_gpus * hours for one, hours in each))
        costs["Most GPUs"] = str(max(one.all_gpus for one, _ in each))
        costs["Weights and cache, GB"] = _rough(max(one.card_gb for one, _ in each))
    else:
        costs["Core-hours"] = _rough(sum(hours for _, hours in each))
    return costs | {
        "Longest job, h": _rough(max(hours for _, hours in each)),
        "Memory, GB": _rough(max(one.memory_gb for one, _ in each)),
        "Disk, GB": _rough(sum(one.disk_gb for one, _ in each)),
    }


def _grounds(estimates: Estimates) -> list[str]:
    speed = f"{needs.SPEED['cpu'] / 1e9:g} GFLOP/s a core, as in the reference run"
    if estimates.device == "cuda":
        speed = (
            f"cards of {estimates.site.gpu_memory_gb:.0f} GB at {needs.SPEED['cuda'] / 1e12:g} "
            f"TFLOP/s and {1000 * needs.SECONDS_PER_DECODING_STEP:g} ms a decoding step (assumed, "
            "not measured)"
        )
    grounds = ["rough token counts for each step", speed]
    for name in sorted(estimates.assumed):
        size = needs.ASSUMED_PARAMETERS[estimates.device] / 1e9
        grounds.append(f"{size:g}B parameters for {name} (its entry has no `parameters`)")
    if measured := len(estimates.corrections):
        grounds.append(f"the times of finished jobs, which correct {measured} kinds of step")
    return grounds


def _rough(value: float) -> str:
    """Two significant figures, which is more than is known."""
    return f"{float(f'{value:.2g}'):,.{0 if value >= 10 else 1 if value >= 1 else 2}f}"
