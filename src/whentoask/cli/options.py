"""The options that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

from whentoask.core.errors import UserError

Studies = Annotated[list[str] | None, typer.Argument(help="Which studies. By default, all.")]
Scale = Annotated[str, typer.Option(help="demo, laptop, gpu or paper.")]
Overrides = Annotated[
    list[Path] | None,
    typer.Option("--config", help="A YAML file of changes to the settings. May be repeated."),
]
Data = Annotated[Path | None, typer.Option(help="Take benchmark files from this folder.")]
Without = Annotated[list[str] | None, typer.Option(help="Leave this model out. May be repeated.")]
Directory = Annotated[Path | None, typer.Option(help="Write resources/ and results/ here.")]
Profile = Annotated[str | None, typer.Option(help="slurm, or a Snakemake profile of your own.")]
SiteFile = Annotated[Path | None, typer.Option(help="Your cluster's settings, to run on Slurm.")]
Submit = Annotated[bool, typer.Option("--submit", help="Queue the controller too.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="OURS=YOURS", help="Such as question=Prompt. May be repeated."),
]
MaxCost = Annotated[
    float | None,
    typer.Option(metavar="DOLLARS", help="Stop before this scale has spent more on endpoints."),
]
Name = Annotated[
    str | None, typer.Option(help="An experiment's name. Its results stay apart from others'.")
]
AmbiguousWhen = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL", help="A label that calls for a question. May be repeated."),
]
AllAmbiguous = Annotated[
    bool,
    typer.Option("--all-ambiguous", help="The file has no labels, and every row is ambiguous."),
]
Rows = Annotated[str | None, typer.Option(metavar="KEY", help="Where a JSON file has its rows.")]
Slices = Annotated[
    list[str] | None,
    typer.Option("--slice", metavar="COLUMN", help="Also give results by it. May be repeated."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Also replace files that are yours, or that you changed.")
]
Sources = Annotated[list[Path] | None, typer.Option("--from", help="A results folder.")]


def pairs(flag: str, given: list[str] | None) -> dict[str, list[str]]:
    """Read options of the form NAME=VALUE. A name may come several times."""
    found: dict[str, list[str]] = {}
    for pair in given or ():
        name, sign, value = pair.partition("=")
        if not sign:
            example = "question=Prompt" if flag == "--column" else "sft=Ours"
            raise UserError(f"{flag} {pair}: write our name, =, and yours, as in {example}.")
        found.setdefault(name, []).append(value)
    return found
