"""The options that commands of several kinds have, and how a command takes a group of them."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

import typer

from whentoask.core.errors import UserError

Studies = Annotated[list[str] | None, typer.Argument(help="Which studies. By default, all.")]
Scale = Annotated[str, typer.Option(help="demo, laptop, reference, gpu or paper.")]
Overrides = Annotated[
    list[Path] | None,
    typer.Option("--config", help="A YAML file of changes to the settings. May be repeated."),
]
DataFolder = Annotated[Path | None, typer.Option(help="Take benchmark files from this folder.")]
ExperimentName = Annotated[
    str | None, typer.Option(help="An experiment's name. Its results stay apart from others'.")
]
MaxCost = Annotated[
    float | None,
    typer.Option(metavar="DOLLARS", help="Stop before more than this has been spent on endpoints."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Also replace files that are yours, or that you changed.")
]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass, whose fields typer then shows as options in its place."""

    @wraps(command)
    def flat(**given: object) -> None:
        _call(command, given)

    options = list(_options_of(command))
    flat.__signature__ = Signature(options)  # type: ignore[attr-defined]
    flat.__annotations__ = {option.name: option.annotation for option in options}
    return flat


def _is_group(parameter: Parameter) -> bool:
    return is_dataclass(parameter.annotation)


def _options_of(function: Callable) -> Iterator[Parameter]:
    for parameter in signature(function).parameters.values():
        if _is_group(parameter):
            yield from _options_of(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call(function: Callable, given: dict[str, object]) -> object:
    arguments = {
        name: _call(one.annotation, given) if _is_group(one) else given[name]
        for name, one in signature(function).parameters.items()
    }
    return function(**arguments)


def pairs(flag: str, given: list[str] | None) -> dict[str, list[str]]:
    """Read options of the form NAME=VALUE. A name may come several times."""
    values: dict[str, list[str]] = {}
    for pair in given or ():
        name, sign, value = pair.partition("=")
        if not sign:
            example = "question=Prompt" if flag == "--column" else "sft=Ours"
            raise UserError(f"{flag} {pair}: write our name, =, and yours, as in {example}.")
        values.setdefault(name, []).append(value)
    return values
