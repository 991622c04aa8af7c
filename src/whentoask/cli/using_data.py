"""The commands that work on one benchmark or data set. None of them needs a model."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from whentoask.cli.options import (
    AmbiguousWhen,
    Columns,
    Data,
    Overrides,
    Rows,
    Scale,
    Slices,
    pairs,
)
from whentoask.core.errors import UserError
from whentoask.core.layout import REFERENCE, RESULTS

HUB = "hf:"


class SplitName(StrEnum):
    TRAIN, DEV, TEST = "train", "dev", "test"


NAMED = "Such as pacific or iglu, or a data file of yours."
Benchmark = Annotated[str, typer.Argument(help=NAMED)]


def items(
    benchmark: Benchmark,
    to: Annotated[Path, typer.Option(help="The JSONL file to write.")],
    split: SplitName = SplitName.TEST,
    after: Annotated[
        Path | None, typer.Option(help="Your first turns. Write the prompts that follow them.")
    ] = None,
    scale: Scale = "laptop",
    config: Overrides = None,
    data: Data = None,
    column: Columns = None,
    ambiguous_when: AmbiguousWhen = None,
    rows: Rows = None,
) -> None:
    """Write a split's ids and prompts, without labels, for a method of your own."""
    from whentoask.cli.items import write_items
    from whentoask.pipeline.named import benchmark_named
    from whentoask.pipeline.scoring import Split

    source = _source(benchmark, column, ambiguous_when, rows)
    with benchmark_named(source, scale, config, data) as named:
        write_items(Split(named, split.value), to, after)


def score(
    file: Annotated[Path, typer.Argument(help="Your predictions, as JSONL or CSV.")],
    benchmark: Annotated[str, typer.Option(help=NAMED)],
    to: Annotated[Path, typer.Option(help="The folder to write.")],
    split: SplitName = SplitName.TEST,
    partial: Annotated[bool, typer.Option("--partial", help="Allow missing ids.")] = False,
    model: Annotated[str, typer.Option(help="What to call your model.")] = "yours",
    source: Annotated[
        list[Path] | None,
        typer.Option("--from", help="Baselines. By default results/SCALE, or else the reference."),
    ] = None,
    scale: Scale = "laptop",
    config: Overrides = None,
    data: Data = None,
    column: Columns = None,
    ambiguous_when: AmbiguousWhen = None,
    rows: Rows = None,
    slices: Slices = None,
) -> None:
    """Score a file of predictions, beside our baselines on the same items."""
    from whentoask.cli.score import score_file
    from whentoask.pipeline.named import benchmark_named
    from whentoask.pipeline.scoring import Split

    origin = _source(benchmark, column, ambiguous_when, rows, slices)
    with benchmark_named(origin, scale, config, data) as named:
        for folder in (
            one for one in source or () if not (one / "outcomes" / named.study).is_dir()
        ):
            raise UserError(f"--from {folder} has no outcomes of {named.study}.")
        sources = source or [RESULTS / scale, REFERENCE]
        score_file(Split(named, split.value), file, to, model, partial, sources)


def audit(
    benchmark: Benchmark,
    scale: Scale = "laptop",
    config: Overrides = None,
    data: Data = None,
    column: Columns = None,
    ambiguous_when: AmbiguousWhen = None,
    rows: Rows = None,
    to: Annotated[Path | None, typer.Option(help="Also write the table, as CSV.")] = None,
) -> None:
    """Say how well a constant, a pattern or a bag of words tells when to ask."""
    from whentoask.cli.audit import print_audit
    from whentoask.pipeline.named import benchmark_named

    source = _source(benchmark, column, ambiguous_when, rows)
    with benchmark_named(source, scale, config, data) as named:
        print_audit(named, to)


def validate(
    file: Annotated[
        str,
        typer.Argument(help=f"CSV, JSON, JSONL, Parquet or Excel, or {HUB}OWNER/NAME[:SUBSET]."),
    ],
    column: Columns = None,
    ambiguous_when: AmbiguousWhen = None,
    rows: Rows = None,
    slices: Slices = None,
) -> None:
    """Check a data set of your own, and say which methods it allows."""
    from whentoask.cli.validate import print_validation
    from whentoask.environments.items.reading.layout import Layout

    print_validation(Layout.model_validate(_entry(file, column, ambiguous_when, rows, slices)))


def _source(name: str, *options: Any) -> str | dict[str, Any]:
    """A benchmark's name, or else the entry that a config would have for this data."""
    if Path(name).suffix or name.startswith(HUB):
        return _entry(name, *options)
    if any(options):
        raise UserError(f"The options that describe a file of yours do not apply to {name}.")
    return name


def _entry(
    place: str,
    column: list[str] | None,
    ambiguous_when: list[str] | None,
    rows: str | None,
    slices: list[str] | None = None,
) -> dict[str, Any]:
    hub, _, subset = place.removeprefix(HUB).partition(":")
    origin = {"hub": hub, "subset": subset or None} if place.startswith(HUB) else {"path": place}
    options = {"ambiguous_when": ambiguous_when or [], "rows": rows, "slices": slices or []}
    return origin | options | {"columns": pairs("--column", column)}


COMMANDS = [items, score, audit, validate]
