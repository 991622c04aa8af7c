"""The commands that work on benchmarks and data sets, outside the workflow."""

import os
from contextlib import nullcontext
from dataclasses import astuple, dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whentoask.cli.options import DataFolder, Force, MaxCost, Overrides, pairs
from whentoask.core.destination import writing
from whentoask.core.errors import UserError
from whentoask.core.files import write_rows
from whentoask.core.terminal import say
from whentoask.models.served.spending import set_cap
from whentoask.pipeline.execute import ENVIRONMENT
from whentoask.standalone.named import HUB, Catalogue, NamedBenchmark, Wanted, entry_of, is_a_file

if TYPE_CHECKING:
    from whentoask.report.loaded import Results

NAMED = "Such as pacific or iglu, or a data file of yours."
Baselines = Annotated[
    list[Path] | None,
    typer.Option("--from", help="Baselines. By default results/SCALE, or else the reference."),
]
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
        return entry_of(place) | {
            "ambiguous_when": self.ambiguous_when or [],
            "rows": self.rows,
            "slices": slices or [],
            "columns": pairs("--column", self.column),
            "all_ambiguous": self.all_ambiguous,
        }


@dataclass(kw_only=True)
class BenchmarkOptions:
    """The options that say how a benchmark's splits are prepared."""

    scale: Annotated[
        str | None,
        typer.Option(help="Such as demo or laptop. By default, the stored baselines' items."),
    ] = None
    config: Overrides = None
    data: DataFolder = None
    file: FileOptions

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of the Python interface."""
        return {"data": self.data, "scale": self.scale, "config": self.config or ()}

    def wanted(self, names: list[str], slices: list[str] | None = None) -> list[Wanted]:
        """Return each benchmark's name or, for a data file, its entry."""
        if not any(map(is_a_file, names)) and (slices or any(astuple(self.file))):
            raise UserError(
                f"The options that describe a file of yours do not apply to {names[0]}."
            )
        return [self.file.entry(name, slices) if is_a_file(name) else name for name in names]

    def named(self, name: str) -> NamedBenchmark:
        return Catalogue(self.scale, self.config or (), self.data).named(self.wanted([name])[0])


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
    """Write a split's items and prompts, for a method of your own. The test has no labels."""
    from whentoask.standalone.scoring import ScoredSplit

    named = options.named(benchmark)
    with writing(to, force, [*named.inputs, after]) as draft:
        if to.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".gz"):
            raise UserError(f"`items` writes JSONL, so --to cannot be a {to.suffix} file.")
        chosen = ScoredSplit(named, split.value)
        rows = chosen.second_items(after) if after else chosen.items()
        write_rows(draft, rows)
    say(f"{len(rows):,} prompts of {chosen.dataset} are in {to}.")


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
    name: Annotated[
        str | None, typer.Option(help="What to call your method. By default, as the file.")
    ] = None,
    model: Annotated[str, typer.Option(help="What to call your model.")] = "yours",
    source: Baselines = None,
    *,
    options: BenchmarkOptions,
    slices: SliceColumns = None,
    force: Force = False,
) -> None:
    """Score a file of predictions, beside our baselines on the same items."""
    from whentoask import api

    results = api.score(
        file,
        options.wanted([benchmark], slices)[0],
        split=split.value,
        answers=answers,
        partial=partial,
        name=name,
        model=model,
        baselines=source or (),
        to=to,
        force=force,
        **options.keywords,
    )
    _print(results, f"metrics.csv, differences.csv, tables/ and figures/ are in {to}.")


def eval(
    model: Annotated[
        str,
        typer.Option(help="A folder, OWNER/NAME on the Hub, FILE.py:FUNCTION, or a server's name."),
    ],
    benchmarks: Annotated[list[str], typer.Option(metavar="A,B", help="Such as pacific,simmc.")],
    to: Annotated[Path, typer.Option(help="The folder to write. The same command goes on there.")],
    limit: Annotated[
        int | None, typer.Option(min=1, help="The first so many items of each.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="Such as http://localhost:8000/v1.")] = None,
    key_variable: Annotated[
        str | None, typer.Option(help="The environment variable that has the server's API key.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Requests at once: 8.")] = None,
    reply_tokens: Annotated[
        int | None, typer.Option(min=1, help="Room for a reply, such as to think in.")
    ] = None,
    reasoning_tokens: Annotated[
        int | None, typer.Option(min=1, help="Likewise, for an API that takes no temperature.")
    ] = None,
    plain: Annotated[bool, typer.Option("--plain", help="It has no chat template.")] = False,
    methods: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Prompting methods. By default, base.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call the model in results.")] = None,
    source: Baselines = None,
    max_cost: MaxCost = None,
    *,
    options: BenchmarkOptions,
    slices: SliceColumns = None,
    force: Force = False,
) -> None:
    """Test one model on benchmarks, beside the trivial policies and our baselines."""
    from whentoask import api

    set_cap(max_cost)
    for variable, value in ENVIRONMENT.items():
        if variable != "HF_HUB_OFFLINE":  # since the model may have to be fetched
            os.environ.setdefault(variable, value)
    results = api.evaluate(
        model,
        options.wanted(api.names_in(benchmarks), slices),
        limit=limit,
        url=url,
        key_variable=key_variable,
        concurrency=concurrency,
        reply_tokens=reply_tokens,
        reasoning_tokens=reasoning_tokens,
        plain=plain,
        methods=methods or (),
        name=name,
        baselines=source or (),
        to=to,
        force=force,
        **options.keywords,
    )
    _print(results, f"metrics.csv, differences.csv, transcripts.jsonl and tables/ are in {to}.")


def _print(results: "Results", last: str) -> None:
    from whentoask.report.terminal import print_table

    assert results.summary
    for caption, table in results.summary.tables:
        say(caption, style="bold")
        print_table(table)
    for note in results.summary.notes:
        say(note)
    for warning in results.summary.warnings:
        say(warning, "yellow")
    say(last)


def audit(
    benchmark: BenchmarkName,
    options: BenchmarkOptions,
    to: Annotated[Path | None, typer.Option(help="Also write the table, as CSV.")] = None,
    force: Force = False,
) -> None:
    """Say how well a constant, a pattern or a bag of words tells when to ask."""
    from whentoask.cli.data_checks import print_audit

    named = options.named(benchmark)
    with writing(to, force, named.inputs) if to else nullcontext() as draft:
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


COMMANDS = [eval, items, score, audit, validate]
