"""The commands that plan and run the workflow. Imports are late, since every job starts here."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from whentoask.cli.options import (
    DataFolder,
    ExperimentName,
    Force,
    MaxCost,
    Overrides,
    Scale,
    Studies,
)
from whentoask.core.errors import UserError, unknown
from whentoask.core.layout import CONFIG, located
from whentoask.core.terminal import say
from whentoask.models.served.spending import set_cap
from whentoask.pipeline.experiments import allow_replacing
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import results_folder
from whentoask.planning.rehearsal import Rehearsal
from whentoask.studies.registry import STUDIES

Without = Annotated[list[str] | None, typer.Option(help="Leave this model out. May be repeated.")]
Profile = Annotated[str | None, typer.Option(help="slurm, or a Snakemake profile of your own.")]
Directory = Annotated[Path | None, typer.Option(help="Write resources/ and results/ here.")]
SiteFile = Annotated[Path | None, typer.Option(help="Your cluster's settings, to run on Slurm.")]
Seeds = Annotated[list[int] | None, typer.Option(help="Run only this seed. May be repeated.")]
Stored = Annotated[
    bool, typer.Option("--stored", help="Run no model. Score the pieces that are in.")
]
Submit = Annotated[bool, typer.Option("--submit", help="Queue the controller too.")]


@dataclass
class PlanOptions:
    """The options that say which jobs there are, and where they run."""

    studies: Studies = None
    scale: Scale = "demo"
    config: Overrides = None
    data: DataFolder = None
    without: Without = None
    profile: Profile = None
    directory: Directory = None
    site: SiteFile = None
    seed: Seeds = None
    stored: Stored = False

    def resolve_profile(self, submit: bool) -> None:
        """Settle on the Snakemake profile of a run, before `plan` changes the directory."""
        if submit and self.profile not in (None, "slurm"):
            raise UserError("--submit is for Slurm. Leave out --profile.")
        if not self.profile:
            self.profile = "slurm" if self.site or submit else None
        elif self.profile != "slurm" and Path(self.profile).is_dir():
            self.profile = str(Path(self.profile).resolve())

    def plan(self, name: str | None = None, rehearsal: Rehearsal | None = None) -> Plan:
        """Change to the directory, and plan there."""
        defaults = CONFIG / "site.yaml" if self.profile == "slurm" else None
        config = [located(path).resolve() for path in self.config or ()]
        data, site = (
            path and located(path).resolve() for path in (self.data, self.site or defaults)
        )
        if self.directory:
            self.directory.mkdir(parents=True, exist_ok=True)
            os.chdir(self.directory)
        studies, without = self.studies or (), self.without or ()
        seeds = _part(self.seed, self.stored)
        return Plan(self.scale, studies, config, data, without, site, rehearsal, name, seeds)


def _part(seeds: list[int] | None, stored: bool) -> list[int] | None:
    if seeds and stored:
        raise UserError("--stored runs no model, so it takes no --seed.")
    return [] if stored else seeds or None


def run(
    context: typer.Context,
    options: PlanOptions,
    name: ExperimentName = None,
    submit: Submit = False,
    max_cost: MaxCost = None,
    force: Force = False,
) -> None:
    """Run whatever is missing, up to the paper. Arguments after `--` go to Snakemake."""
    from whentoask.pipeline import launch
    from whentoask.report.terminal import print_results

    set_cap(max_cost)
    allow_replacing(force)
    options.resolve_profile(submit)
    chosen = options.plan(name)
    if submit:
        number = launch.submit(chosen, context.obj)
        say(f"The controller is job {number}. You can log out. To follow it: whentoask status")
        return
    launch.launch(chosen, options.profile, context.obj)
    if chosen.paper_is_current():  # not so after a dry run, or one with another target
        print_results(chosen.report, (options.directory or Path()) / chosen.report, of_a_run=True)


def rehearse(
    context: typer.Context,
    options: PlanOptions,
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
        if not stand_ins or submit or options.profile or context.obj:
            raise UserError(
                "--full-size needs --stand-ins. It runs on this machine without Snakemake, so it "
                "takes no --submit, --profile or arguments after `--`. On a cluster, use `srun`."
            )
        rehearsing.at_full_size(options.plan(rehearsal=Rehearsal.FULL_SIZE))
        return
    options.resolve_profile(submit)
    chosen = options.plan(rehearsal=Rehearsal.STAND_INS if stand_ins else Rehearsal.REAL)
    if submit:
        rehearsing.clear(chosen)
        number = launch.submit(chosen, context.obj)
        log = chosen.results / "logs" / f"controller-{number}.log"
        say(f"The controller is job {number}. You can log out. Its table will be in {log}")
        return
    rehearsing.rehearse(chosen, options.profile, context.obj)


def plan(options: PlanOptions, name: ExperimentName = None) -> None:
    """Check the config. Say which jobs would run and why, and what they would cost."""
    from whentoask.cli.plan import print_plan

    print_plan(options.plan(name))


def status(options: PlanOptions, name: ExperimentName = None) -> None:
    """Say what is done, what runs, what failed and where its log is, and what to do next."""
    from whentoask.cli.status import print_status

    print_status(options.plan(name), sys.argv[2:])


def prune(
    options: PlanOptions,
    name: ExperimentName = None,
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

    chosen = replace(options, studies=None, seed=None, stored=False).plan(name)
    if misspelt := set(options.studies or ()) - STUDIES.keys():
        raise UserError(unknown("study", min(misspelt), STUDIES))
    prune_runs(chosen, options.studies or (), drop or (), delete, force)


def fetch(options: PlanOptions, name: ExperimentName = None) -> None:
    """Download and verify data and models, and nothing else."""
    from whentoask.pipeline import readiness

    chosen = options.plan(name)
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
    data: DataFolder = None,
    without: Without = None,
    log: Annotated[Path | None, typer.Option(help="Log here, not in the usual place.")] = None,
    site: SiteFile = None,
    name: ExperimentName = None,
    seed: Seeds = None,
    stored: Stored = False,
    rehearsal: Annotated[Rehearsal | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one step of the workflow, without Snakemake. Its inputs must exist."""
    from whentoask.pipeline.targets import recipe_for

    def plan_of(studies: list[str]) -> Plan:
        files = list(map(located, config or ()))
        return Plan(
            scale, studies, files, data, without or (), site, rehearsal, name, _part(seed, stored)
        )

    recipe, usual_log = recipe_for(target, results_folder(scale, rehearsal), name, plan_of)
    with logging_to(log or usual_log):
        recipe()


COMMANDS = [run, rehearse, plan, status, fetch, prune, make]
