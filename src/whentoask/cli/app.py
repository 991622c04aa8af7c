"""The `whentoask` command. Imports are late, since every job starts through here."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from whentoask.core.errors import UserError, unknown
from whentoask.core.layout import CONFIG, REFERENCE, RESULTS
from whentoask.models.spending import set_cap
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.plan import Plan
from whentoask.planning.planner import results_folder
from whentoask.planning.rehearsal import Rehearsal
from whentoask.studies.registry import STUDIES

app = typer.Typer(
    help="Replicate studies on when a language model should ask instead of answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Studies = Annotated[list[str] | None, typer.Argument(help="Which studies. By default, all.")]
Scale = Annotated[str, typer.Option(help="demo, laptop, gpu or paper.")]
Overrides = Annotated[
    Path | None, typer.Option("--config", help="A YAML file of changes to the scale's settings.")
]
Data = Annotated[Path | None, typer.Option(help="Take benchmark files from this folder.")]
Without = Annotated[list[str] | None, typer.Option(help="Leave this model out. May be repeated.")]
Directory = Annotated[Path | None, typer.Option(help="Write resources/ and results/ here.")]
Profile = Annotated[str | None, typer.Option(help="slurm, or a Snakemake profile of your own.")]
SiteFile = Annotated[Path | None, typer.Option(help="Your cluster's settings, to run on Slurm.")]
Submit = Annotated[bool, typer.Option("--submit", help="Queue the controller too.")]
MaxCost = Annotated[
    float | None,
    typer.Option(metavar="DOLLARS", help="Stop before this scale has spent more on endpoints."),
]


@app.command()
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
    submit: Submit = False,
    max_cost: MaxCost = None,
) -> None:
    """Run whatever is missing, up to the paper. Arguments after `--` go to Snakemake."""
    from whentoask.pipeline import launch
    from whentoask.report.terminal import print_results

    set_cap(max_cost)
    profile = _profile(profile, site, submit)
    chosen = _plan(scale, studies, config, data, without, profile, directory, site)
    if submit:
        number = launch.submit(chosen, context.obj)
        print(f"The controller is job {number}. You can log out. To follow it: whentoask status")
        return
    launch.launch(chosen, profile, context.obj)
    if chosen.paper_is_current():  # not so after a dry run, or one with another target
        print_results(chosen.results, shown_as=(directory or Path()) / chosen.results)


@app.command()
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
) -> None:
    """Run one short job of every kind, on its longest items, before the real run."""
    from whentoask.cli import rehearse as rehearsing
    from whentoask.pipeline import launch

    set_cap(max_cost)
    profile = _profile(profile, site, submit)
    rehearsal = Rehearsal.STAND_INS if stand_ins else Rehearsal.REAL
    chosen = _plan(scale, studies, config, data, without, profile, directory, site, rehearsal)
    if submit:
        rehearsing.clear(chosen)
        number = launch.submit(chosen, context.obj)
        log = chosen.results / "logs" / f"controller-{number}.log"
        print(f"The controller is job {number}. You can log out. Its table will be in {log}")
        return
    rehearsing.rehearse(chosen, profile, context.obj)


@app.command()
def plan(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
) -> None:
    """Check the config. Say which jobs would run and why, and what they would cost."""
    from whentoask.cli.plan import print_plan

    print_plan(_plan(scale, studies, config, data, without, profile, directory, site))


@app.command()
def status(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
) -> None:
    """Say what is done, what runs, what failed and where its log is, and what to do next."""
    from whentoask.cli.status import print_status

    chosen = _plan(scale, studies, config, data, without, profile, directory, site)
    print_status(chosen, sys.argv[2:])


@app.command()
def prune(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed.")] = False,
) -> None:
    """List the runs that neither these options nor the stored outcomes use."""
    from whentoask.cli.prune import prune as prune_runs

    chosen = _plan(scale, None, config, data, without, profile, directory, site)
    for name in set(studies or ()) - STUDIES.keys():
        raise UserError(unknown("study", name, STUDIES))
    prune_runs(chosen, studies or (), delete)


@app.command()
def fetch(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    profile: Profile = None,
    directory: Directory = None,
    site: SiteFile = None,
) -> None:
    """Download and verify data and models, and nothing else."""
    from whentoask.pipeline import readiness

    chosen = _plan(scale, studies, config, data, without, profile, directory, site)
    missing = [download for path, download in chosen.downloads.items() if not path.exists()]
    readiness.fetch(chosen, missing)
    print("All data and models are in place.")
    jobs, _ = chosen.pending()
    for problem in readiness.obstacles(chosen, jobs):
        print(f"Before you run: {problem}")
    if readiness.can_run_models():
        readiness.try_models(chosen, jobs)


@app.command()
def report(
    studies: Studies = None,
    source: Annotated[Path, typer.Option("--from", help="A folder with outcomes/.")] = REFERENCE,
    to: Annotated[Path, typer.Option(help="Where to write.")] = RESULTS / "report",
    only: Annotated[
        str | None,
        typer.Option(metavar="STUDY[/EXHIBIT]", help="Redraw just this, such as pacific/figure_1."),
    ] = None,
) -> None:
    """Rebuild tables, figures and the paper from stored outcomes. Needs no model or network."""
    from whentoask.report.build import build_report, redraw
    from whentoask.report.terminal import print_results

    if only and studies:
        raise UserError("Give studies, for a paper of them, or --only, but not both.")
    if only:
        print(*redraw(source, to, only), sep="\n")
    else:
        build_report(source, to, studies or ())
        print_results(to, shown_as=to)


@app.command()
def show(
    study: Annotated[str, typer.Argument(help="Such as pacific.")],
    method: Annotated[str | None, typer.Option(help="Leave it out to list the choices.")] = None,
    part: Annotated[str, typer.Option("--slice", help="Such as ambiguous.")] = "all",
    failures: Annotated[bool, typer.Option("--failures", help="Only what went wrong.")] = False,
    model: Annotated[str | None, typer.Option(help="By default, the first.")] = None,
    dataset: Annotated[str | None, typer.Option(help="By default, the main one.")] = None,
    variant: Annotated[str, typer.Option(help="A sweep point or ablation.")] = "",
    seed: Annotated[int | None, typer.Option(help="By default, the first.")] = None,
    item: Annotated[str | None, typer.Option(help="Only the item with this id.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many items. 0 shows all.")] = 5,
    scale: Scale = "demo",
    directory: Annotated[Path, typer.Option(help="Where results/ is.")] = Path(),
    source: Annotated[Path | None, typer.Option("--from", help="Or any results folder.")] = None,
) -> None:
    """Show the transcripts behind a number, with their prompts, settings and log."""
    from whentoask.cli import show as showing
    from whentoask.report.study_results import StudyResults

    results = StudyResults(source or directory / RESULTS / scale, study)
    if method is None:
        showing.print_choices(results)
        return
    arm = {"method": method, "variant": variant, "dataset": dataset, "model": model, "seed": seed}
    wanted = arm | {"slice": None if part == "all" else part, "item": item}
    showing.print_items(results, showing.select(results, wanted), failures, limit)


@app.command()
def validate(
    file: Annotated[Path, typer.Argument(help="A data set, as CSV or JSONL.")],
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Such as question=Prompt. May be repeated."),
    ] = None,
) -> None:
    """Check a data set of your own, and say which methods it allows."""
    from whentoask.cli.validate import print_validation

    print_validation(file, column or [])


@app.command()
def requests(
    model: Annotated[str, typer.Argument(help="The listener.")],
    source: Annotated[Path, typer.Option("--from", help="Such as results/laptop.")],
    to: Annotated[Path, typer.Option(help="The workbook to write.")] = Path("requests.xlsx"),
) -> None:
    """Export a colour-grid listener's requests, with their images, for a person to reply to."""
    from whentoask.environments.grids.worksheet import export
    from whentoask.report.study_results import StudyResults

    results = StudyResults(source, "colorgrid")
    if model not in (models := results.index.settings["models"]):
        raise UserError(unknown("listener", model, models))
    count = export(results.run_files("transcripts.jsonl", model=model), to)
    print(f"{count} requests are in {to}. Fill it in, and name it under studies.colorgrid.replies.")


@app.command()
def make(
    target: Annotated[Path, typer.Argument(help="A job's folder, or a file that a rule makes.")],
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    without: Without = None,
    log: Annotated[Path | None, typer.Option(help="Log here, not in the usual place.")] = None,
    site: SiteFile = None,
    rehearsal: Annotated[Rehearsal | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one step of the workflow, without Snakemake. Its inputs must exist."""
    from whentoask.pipeline.targets import recipe_for

    def plan_of(studies: list[str]) -> Plan:
        return Plan(scale, studies, config, data, without or (), site, rehearsal)

    recipe, usual_log = recipe_for(target, results_folder(scale, rehearsal), plan_of)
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
    config: Path | None,
    data: Path | None,
    without: list[str] | None,
    profile: str | None,
    directory: Path | None,
    site: Path | None,
    rehearsal: Rehearsal | None = None,
) -> Plan:
    site = site or (CONFIG / "site.yaml" if profile == "slurm" else None)  # which has the defaults
    config, data, site = (path and path.resolve() for path in (config, data, site))
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
        os.chdir(directory)
    return Plan(scale, studies or (), config, data, without or (), site, rehearsal)


def main() -> None:
    # Imports make millions of lasting objects, and looking through them takes a third of the time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    arguments = sys.argv[1:]
    split = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        app(arguments[:split], prog_name="whentoask", obj=arguments[split + 1 :])
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
