"""The `whentoask` command. Imports are late, since every job starts through here."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from whentoask.errors import UserError
from whentoask.layout import REFERENCE, RESULTS
from whentoask.workflow import launch
from whentoask.workflow.logs import logging_to
from whentoask.workflow.plan import Plan, missing_keys

app = typer.Typer(
    help="Replicate studies on when a language model should ask instead of answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Studies = Annotated[list[str] | None, typer.Argument(help="Which studies. By default, all.")]
Scale = Annotated[str, typer.Option(help="demo, laptop or paper.")]
Overrides = Annotated[
    Path | None, typer.Option("--config", help="A YAML file of changes to the scale's settings.")
]
Data = Annotated[Path | None, typer.Option(help="Take benchmark files from this folder.")]
Directory = Annotated[Path | None, typer.Option(help="Write resources/ and results/ here.")]
Profile = Annotated[str | None, typer.Option(help="A Snakemake profile, by name or folder.")]


@app.command()
def run(
    context: typer.Context,
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    profile: Profile = None,
    directory: Directory = None,
) -> None:
    """Run whatever is missing, up to the paper. Arguments after `--` go to Snakemake."""
    from whentoask.report.terminal import print_results

    if profile and Path(profile).is_dir():
        profile = str(Path(profile).resolve())
    chosen = _plan(scale, studies, config, data, directory)
    launch.launch(chosen, profile, context.obj)
    if chosen.paper_is_current():  # not so after a dry run, or one with another target
        print_results(chosen.results, shown_as=(directory or Path()) / chosen.results)


@app.command()
def plan(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    directory: Directory = None,
) -> None:
    """Check the config, and list the downloads and jobs that `run` would start."""
    chosen = _plan(scale, studies, config, data, directory)
    jobs, downloads = chosen.pending()
    for line in [*(f"fetch {download}" for download in downloads), *jobs]:
        print(line)
    print(f"{len(jobs)} of {len(chosen.jobs)} jobs to run.")
    for variable in missing_keys(jobs):
        print(f"{variable} is not set, and an endpoint needs it.")


@app.command()
def fetch(
    studies: Studies = None,
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    directory: Directory = None,
) -> None:
    """Download and verify data and models, and nothing else."""
    chosen = _plan(scale, studies, config, data, directory)
    launch.fetch(chosen, [one for path, one in chosen.downloads.items() if not path.exists()])
    print("All data and models are in place.")


@app.command()
def report(
    source: Annotated[Path, typer.Option("--from", help="A folder with outcomes/.")] = REFERENCE,
    to: Annotated[Path, typer.Option(help="Where to write.")] = RESULTS / "report",
) -> None:
    """Rebuild tables, figures and the paper from stored outcomes. Needs no model or network."""
    from whentoask.report.build import build_report
    from whentoask.report.terminal import print_results

    build_report(source, to)
    print_results(to, shown_as=to)


@app.command()
def make(
    target: Annotated[Path, typer.Argument(help="A job's folder, or a file that a rule makes.")],
    scale: Scale = "demo",
    config: Overrides = None,
    data: Data = None,
    log: Annotated[Path | None, typer.Option(help="Log here, not in the usual place.")] = None,
) -> None:
    """Run one step of the workflow, without Snakemake. Its inputs must exist."""
    from whentoask.workflow.targets import recipe_for

    recipe, usual_log = recipe_for(Plan(scale, (), config, data), target)
    with logging_to(log or usual_log):
        recipe()


def _plan(
    scale: str,
    studies: list[str] | None,
    config: Path | None,
    data: Path | None,
    directory: Path | None,
) -> Plan:
    config, data = config and config.resolve(), data and data.resolve()
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
        os.chdir(directory)
    return Plan(scale, studies or (), config, data)


def main() -> None:
    arguments = sys.argv[1:]
    split = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        app(arguments[:split], prog_name="whentoask", obj=arguments[split + 1 :])
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
