"""The commands that work on one benchmark or data set. None of them needs a model."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from whentoask.cli.options import DataFolder, Force, Overrides, Scale, pairs
from whentoask.core.destination import Destination, writing
from whentoask.core.errors import UserError
from whentoask.core.layout import REFERENCE, RESULTS
from whentoask.core.terminal import say
from whentoask.pipeline.named import NamedBenchmark, benchmark_named

HUB = "hf:"
NAMED = "Such as pacific or iglu, or a data file of yours."
BenchmarkName = Annotated[str, typer.Argument(help=NAMED)]
SliceColumns = Annotated[
    list[str] | None,
    typer.Option("--slice", metavar="COLUMN", help="Also give results by it. May be repeated."),
]


class SplitName(StrEnum):
    TRAIN, DEV, TEST = "train", "dev", "test"


@dataclass
class FileOptions:
    """The options that say how to read a user's data file."""

    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Such as question=Prompt. May be repeated."),
    ] = None
    ambiguous_when: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="A label that calls for a question. May be repeated."),
    ] = None
    all_ambiguous: Annotated[
        bool,
        typer.Option("--all-ambiguous", help="The file has no labels, and every row is ambiguous."),
    ] = False
    rows: Annotated[
        str | None, typer.Option(metavar="KEY", help="Where a JSON file has its rows.")
    ] = None

    def entry(self, place: str, slices: list[str] | None) -> dict[str, Any]:
        """Return the entry that a config would have for the data at this place."""
        hub, _, subset = place.removeprefix(HUB).partition(":")
        on_hub = {"hub": hub, "subset": subset or None}
        return (on_hub if place.startswith(HUB) else {"path": place}) | {
            "ambiguous_when": self.ambiguous_when or [],
            "rows": self.rows,
            "slices": slices or [],
            "columns": pairs("--column", self.column),
            "all_ambiguous": self.all_ambiguous,
        }


@dataclass(kw_only=True)
class BenchmarkOptions:
    """The options that say how a benchmark's splits are prepared."""

    scale: Scale = "laptop"
    config: Overrides = None
    data: DataFolder = None
    file: FileOptions

    def open(
        self, name: str, slices: list[str] | None = None
    ) -> AbstractContextManager[NamedBenchmark]:
        """Open the benchmark of this name, or else the data file."""
        is_a_file = Path(name).suffix or name.startswith(HUB)
        if not is_a_file and (slices or any(astuple(self.file))):
            raise UserError(f"The options that describe a file of yours do not apply to {name}.")
        wanted = self.file.entry(name, slices) if is_a_file else name
        return benchmark_named(wanted, self.scale, self.config or [], self.data)


def items(
    benchmark: BenchmarkName,
    to: Annotated[Path, typer.Option(help="The JSONL file to write.")],
    split: SplitName = SplitName.TEST,
    after: Annotated[
        Path | None, typer.Option(help="Your first turns. Write the prompts that follow them.")
    ] = None,
    *,
    options: BenchmarkOptions,
    force: Force = False,
) -> None:
    """Write a split's ids and prompts, without labels, for a method of your own."""
    from whentoask.cli.score import write_items
    from whentoask.pipeline.scoring import ScoredSplit

    with options.open(benchmark) as named:
        with writing(to, force, [*named.inputs, after]) as draft:
            chosen = ScoredSplit(named, split.value)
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
    *,
    options: BenchmarkOptions,
    slices: SliceColumns = None,
    force: Force = False,
) -> None:
    """Score a file of predictions, beside our baselines on the same items."""
    from whentoask.cli.score import WRITTEN, score_file
    from whentoask.pipeline.scoring import ScoredSplit
    from whentoask.report.folder import read_from

    if any(to.glob("outcomes/*/index.json")):
        raise UserError(f"{to} holds a run's results, which these would hide. Name another --to.")
    with options.open(benchmark, slices) as named:
        for folder in source or ():
            if not (folder / "outcomes" / named.study).is_dir():
                raise UserError(f"--from {folder} has no outcomes of {named.study}.")
        sources = source or [RESULTS / options.scale, REFERENCE]
        inputs = [file, *filter(None, [answers]), *named.inputs, *read_from(sources)]
        with Destination(to, "score", force, inputs, WRITTEN).staging() as draft:
            score_file(
                ScoredSplit(named, split.value), file, answers, draft, model, partial, sources
            )
    say(f"metrics.csv, differences.csv, tables/ and figures/ are in {to}.")


def audit(
    benchmark: BenchmarkName,
    options: BenchmarkOptions,
    to: Annotated[Path | None, typer.Option(help="Also write the table, as CSV.")] = None,
    force: Force = False,
) -> None:
    """Say how well a constant, a pattern or a bag of words tells when to ask."""
    from whentoask.cli.data_checks import print_audit

    with (
        options.open(benchmark) as named,
        writing(to, force, named.inputs) if to else nullcontext() as draft,
    ):
        print_audit(named, draft)


def validate(
    file: Annotated[
        str,
        typer.Argument(help=f"CSV, JSON, JSONL, Parquet or Excel, or {HUB}OWNER/NAME[:SUBSET]."),
    ],
    options: FileOptions,
    slices: SliceColumns = None,
) -> None:
    """Check a data set of your own, and say which methods it allows."""
    from whentoask.cli.data_checks import print_validation
    from whentoask.data.items.layout import Layout

    print_validation(Layout.model_validate(options.entry(file, slices)))


COMMANDS = [items, score, audit, validate]
