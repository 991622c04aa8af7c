"""The commands that plan and run the workflow. Imports are late, since every job starts here."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from whentoask.cli.options import (
    Data,
    Directory,
    Force,
    MaxCost,
    Name,
    Overrides,
    Profile,
    Scale,
    SiteFile,
    Studies,
    Submit,
    Without,
)
from whentoask.core.errors import UserError, unknown
from whentoask.core.layout import CONFIG
from whentoask.core.terminal import say
from whentoask.models.served.spending import set_cap
from whentoask.pipeline.experiments import allow_replacing
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import results_folder
from whentoask.planning.rehearsal import Rehearsal
from whentoask.studies.registry import STUDIES


def run(
    context: typer.Context,
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
    name: Name = None,
    submit: Submit = False,
    max_cost: MaxCost = None,
    force: Force = False,
) -> None:
    """Run whatever is missing, up to the paper. Arguments after `--` go to Snakemake."""
    from whentoask.pipeline import launch
    from whentoask.report.terminal import print_results

    set_cap(max_cost)
    allow_replacing(force)
    profile = _profile(profile, site, submit)
    chosen = _plan(scale, studies, config, data, without, profile, directory, site, name)
    if submit:
        number = launch.submit(chosen, context.obj)
        say(f"The controller is job {number}. You can log out. To follow it: whentoask status")
        return
    launch.launch(chosen, profile, context.obj)
    if chosen.paper_is_current():  # not so after a dry run, or one with another target
        print_results(chosen.report, shown_as=(directory or Path()) / chosen.report, of_a_run=True)


def rehearse(
    context: typer.Context,
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
    submit: Submit = False,
    max_cost: MaxCost = None,
    stand_ins: Annotated[
        bool, typer.Option("--stand-ins", help="Use tiny random models and invented data.")
    ] = False,
    full_size: Annotated[
        bool, typer.Option("--full-size", help="Give the stand-ins the real models' sizes.")
    ] = False,
    force: Force = False,
) -> None:
    """Run one short job of every kind, on its longest items, before the real run."""
    from whentoask.cli import rehearse as rehearsing
    from whentoask.pipeline import launch

    set_cap(max_cost)
    allow_replacing(force)
    if full_size:
        if not stand_ins or submit or profile or context.obj:
            raise UserError(
                "--full-size needs --stand-ins. It runs on this machine without Snakemake, so it "
                "takes no --submit, --profile or arguments after `--`. On a cluster, use `srun`."
            )
        options = scale, studies, config, data, without, None, directory, site, None
        rehearsing.at_full_size(_plan(*options, Rehearsal.FULL_SIZE))
        return
    profile = _profile(profile, site, submit)
    rehearsal = Rehearsal.STAND_INS if stand_ins else Rehearsal.REAL
    chosen = _plan(scale, studies, config, data, without, profile, directory, site, None, rehearsal)
    if submit:
        rehearsing.clear(chosen)
        number = launch.submit(chosen, context.obj)
        log = chosen.results / "logs" / f"controller-{number}.log"
        say(f"The controller is job {number}. You can log out. Its table will be in {log}")
        return
    rehearsing.rehearse(chosen, profile, context.obj)


def plan(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
    name: Name = None,
) -> None:
    """Check the config. Say which jobs would run and why, and what they would cost."""
    from whentoask.cli.plan import print_plan

    print_plan(_plan(scale, studies, config, data, without, profile, directory, site, name))


def status(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
    name: Name = None,
) -> None:
    """Say what is done, what runs, what failed and where its log is, and what to do next."""
    from whentoask.cli.status import print_status

    chosen = _plan(scale, studies, config, data, without, profile, directory, site, name)
    print_status(chosen, sys.argv[2:])


def prune(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
    name: Name = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed.")] = False,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="Give up this unfinished run. May be repeated."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also a job's folder that has files of yours.")
    ] = False,
) -> None:
    """List the work that neither these options, the stored outcomes nor a started run use."""
    from whentoask.cli.prune import prune as prune_runs

    chosen = _plan(scale, None, config, data, without, profile, directory, site, name)
    for study in set(studies or ()) - STUDIES.keys():
        raise UserError(unknown("study", study, STUDIES))
    prune_runs(chosen, studies or (), drop or (), delete, force)


def fetch(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
    name: Name = None,
) -> None:
    """Download and verify data and models, and nothing else."""
    from whentoask.pipeline import readiness

    chosen = _plan(scale, studies, config, data, without, profile, directory, site, name)
    missing = [download for path, download in chosen.downloads.items() if not path.exists()]
    readiness.fetch(chosen, missing)
    say("All data and models are in place.")
    jobs, _ = chosen.pending()
    for problem in readiness.obstacles(chosen, jobs):
        say(f"Before you run: {problem}")
    if readiness.can_run_models():
        readiness.try_models(chosen, jobs)


def make(
    target: Annotated[Path, typer.Argument(help="A job's folder, or a file that a rule makes.")],
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    log: Annotated[Path | None, typer.Option(help="Log here, not in the usual place.")] = None,
    site: SiteFile = None,
    name: Name = None,
    rehearsal: Annotated[Rehearsal | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one step of the workflow, without Snakemake. Its inputs must exist."""
    from whentoask.pipeline.targets import recipe_for

    def plan_of(studies: list[str]) -> Plan:
        return Plan(scale, studies, config, data, without or (), site, rehearsal, name)

    recipe, usual_log = recipe_for(target, results_folder(scale, rehearsal), name, plan_of)
    with logging_to(log or usual_log):
        recipe()


def _profile(profile: str | None, site: Path | None, submit: bool) -> str | None:
    if submit and profile not in (None, "slurm"):
        raise UserError("--submit is for Slurm. Leave out --profile.")
    if profile and profile != "slurm" and Path(profile).is_dir():
        return str(Path(profile).resolve())
    return profile or ("slurm" if site or submit else None)


def _plan(
    scale: str,
    studies: list[str] | None,
    config: list[Path] | None,
    data: Path | None,
    without: list[str] | None,
    profile: str | None,
    directory: Path | None,
    site: Path | None,
    name: str | None,
    rehearsal: Rehearsal | None = None,
) -> Plan:
    site = site or (CONFIG / "site.yaml" if profile == "slurm" else None)  # which has the defaults
    config = [path.resolve() for path in config or ()]
    data, site = (path and path.resolve() for path in (data, site))
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
        os.chdir(directory)
    return Plan(scale, studies or (), config, data, without or (), site, rehearsal, name)


COMMANDS = [run, rehearse, plan, status, fetch, prune, make]
