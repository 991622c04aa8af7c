"""The commands that work on one benchmark or data set. None of them needs a model."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from whentoask.cli.options import (
    AllAmbiguous,
    AmbiguousWhen,
    Columns,
    Data,
    Force,
    Overrides,
    Rows,
    Scale,
    Slices,
    pairs,
)
from whentoask.core.destination import Destination, writing
from whentoask.core.errors import UserError
from whentoask.core.layout import REFERENCE, RESULTS
from whentoask.core.terminal import say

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
    all_ambiguous: AllAmbiguous = False,
    rows: Rows = None,
    force: Force = False,
) -> None:
    """Write a split's ids and prompts, without labels, for a method of your own."""
    from whentoask.cli.score import write_items
    from whentoask.pipeline.named import benchmark_named
    from whentoask.pipeline.scoring import Split

    source = _source(benchmark, column, ambiguous_when, all_ambiguous, rows)
    with benchmark_named(source, scale, config or [], data) as named:
        with writing(to, force, [*named.inputs, after]) as draft:
            chosen = Split(named, split.value)
            count = write_items(chosen, draft, after)
        say(f"{count:,} prompts of {chosen.dataset} are in {to}.")


def score(
    file: Annotated[
        Path,
        typer.Argument(help="JSONL or CSV, or what Inspect, lm-eval or an OpenAI batch wrote."),
    ],
    benchmark: Annotated[str, typer.Option(help=NAMED)],
    to: Annotated[Path, typer.Option(help="The folder to write.")],
    split: SplitName = SplitName.TEST,
    answers: Annotated[
        Path | None, typer.Option(help="Your replies to the prompts of `items --after`.")
    ] = None,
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
    all_ambiguous: AllAmbiguous = False,
    rows: Rows = None,
    slices: Slices = None,
    force: Force = False,
) -> None:
    """Score a file of predictions, beside our baselines on the same items."""
    from whentoask.cli.score import WRITTEN, score_file
    from whentoask.pipeline.named import benchmark_named
    from whentoask.pipeline.scoring import Split
    from whentoask.report.folder import read_from

    if any(to.glob("outcomes/*/index.json")):
        raise UserError(f"{to} holds a run's results, which these would hide. Name another --to.")
    origin = _source(benchmark, column, ambiguous_when, all_ambiguous, rows, slices)
    with benchmark_named(origin, scale, config or [], data) as named:
        for folder in (
            one for one in source or () if not (one / "outcomes" / named.study).is_dir()
        ):
            raise UserError(f"--from {folder} has no outcomes of {named.study}.")
        sources = source or [RESULTS / scale, REFERENCE]
        inputs = [file, *filter(None, [answers]), *named.inputs, *read_from(sources)]
        with Destination(to, "score", force, inputs, WRITTEN).staging() as draft:
            score_file(Split(named, split.value), file, answers, draft, model, partial, sources)
    say(f"metrics.csv, differences.csv, tables/ and figures/ are in {to}.")


def audit(
    benchmark: Benchmark,
    scale: Scale = "laptop",
    config: Overrides = None,
    data: Data = None,
    column: Columns = None,
    ambiguous_when: AmbiguousWhen = None,
    all_ambiguous: AllAmbiguous = False,
    rows: Rows = None,
    to: Annotated[Path | None, typer.Option(help="Also write the table, as CSV.")] = None,
    force: Force = False,
) -> None:
    """Say how well a constant, a pattern or a bag of words tells when to ask."""
    from whentoask.cli.data_checks import print_audit
    from whentoask.pipeline.named import benchmark_named

    source = _source(benchmark, column, ambiguous_when, all_ambiguous, rows)
    with (
        benchmark_named(source, scale, config or [], data) as named,
        writing(to, force, named.inputs) if to else nullcontext() as draft,
    ):
        print_audit(named, draft)


def validate(
    file: Annotated[
        str,
        typer.Argument(help=f"CSV, JSON, JSONL, Parquet or Excel, or {HUB}OWNER/NAME[:SUBSET]."),
    ],
    column: Columns = None,
    ambiguous_when: AmbiguousWhen = None,
    all_ambiguous: AllAmbiguous = False,
    rows: Rows = None,
    slices: Slices = None,
) -> None:
    """Check a data set of your own, and say which methods it allows."""
    from whentoask.cli.data_checks import print_validation
    from whentoask.data.items.layout import Layout

    entry = _entry(file, column, ambiguous_when, all_ambiguous, rows, slices)
    print_validation(Layout.model_validate(entry))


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
    all_ambiguous: bool,
    rows: str | None,
    slices: list[str] | None = None,
) -> dict[str, Any]:
    hub, _, subset = place.removeprefix(HUB).partition(":")
    origin = {"hub": hub, "subset": subset or None} if place.startswith(HUB) else {"path": place}
    options = {"ambiguous_when": ambiguous_when or [], "rows": rows, "slices": slices or []}
    return origin | options | {"columns": pairs("--column", column), "all_ambiguous": all_ambiguous}


COMMANDS = [items, score, audit, validate]
