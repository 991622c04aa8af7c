"""The one kind of error that is shown as a message instead of a traceback."""

import difflib
from collections.abc import Iterable, Sequence

from pydantic import ValidationError

from whentoask.core.terminal import as_text

PROBLEMS_SHOWN = 10
LONGEST_QUOTE = 4_000  # characters of one problem, or of one list of names


class UserError(Exception):
    """Something that the user can put right. The message says what, and how."""

    def __str__(self) -> str:
        return as_text(super().__str__())  # since Snakemake and Python's logging print it too


def shortened(text: str, most: int = LONGEST_QUOTE) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """Return the valid name that a misspelt one is likeliest to mean, if any is near."""
    typed = name.lower()
    spelt = {choice.lower(): choice for choice in sorted(valid)}
    completions = [choice for choice in spelt if choice.startswith(typed)]
    cutoff = 0 if completions else 0.6
    near = difflib.get_close_matches(typed, completions or spelt, n=1, cutoff=cutoff)
    return spelt[near[0]] if near else None


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Word the complaint about a misspelt name, with the nearest valid one."""
    choices = sorted(valid)
    name = shortened(str(name), 200)
    meant = nearest(name, choices)
    hint = "" if meant is None else f" Did you mean '{meant}'?"
    return f"unknown {kind} '{name}'.{hint} Valid: {shortened(', '.join(choices))}"


def listing(heading: str, problems: Sequence[str], shown: int = PROBLEMS_SHOWN) -> UserError:
    more = [f"and {len(problems) - shown:,} more"] if len(problems) > shown else []
    return UserError("\n  ".join([heading, *map(shortened, problems[:shown]), *more]))


def invalid(source: object, error: ValidationError, within: str = "") -> UserError:
    """List pydantic's findings one to a line, each with its place in the file."""
    return listing(f"{source} is not valid:", findings(error, within))


def findings(error: ValidationError, within: str = "") -> list[str]:
    lines = []
    for problem in error.errors(include_url=False):
        place = ".".join(str(part) for part in (within, *problem["loc"]) if part != "")
        lines.append(f"{place or 'top level'}: {problem['msg'].removeprefix('Value error, ')}")
    return lines


def explain_import_error(error: BaseException) -> str:
    """Return a sentence that names the missing package, which transformers' own error may hide."""
    while cause := error.__cause__:
        error = cause
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        return f"It needs the package `{package}`, which cannot be imported ({error}). Install it."
    return f"A package that it needs cannot be imported: {' '.join(str(error).split())[:300]}"


def install(extra: str) -> str:
    return (
        f"Install whentoask again with its `{extra}` extra, such as by `pip install '.[{extra}]'` "
        f"in a clone, or with `[{extra}]` after the wheel's name."
    )
