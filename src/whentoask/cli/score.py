"""`whentoask items` hands prompts to another program, and `whentoask score` scores its replies."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.outcomes import write_table
from whentoask.core.terminal import say
from whentoask.data.predictions import BySeed, read_predictions, with_answers
from whentoask.pipeline.scoring import NO_MODEL, ScoredSplit
from whentoask.planning.benchmark import PlotStyle
from whentoask.report.documents import chosen, tables
from whentoask.report.outdated import is_outdated, with_outdated
from whentoask.report.spreadsheets import write_csv
from whentoask.report.statistics import pairing
from whentoask.report.statistics.outcome_table import ARM, OutcomeTable, on_items
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.report.statistics.summary import metric_rows
from whentoask.report.terminal import faults_in, print_table, unread_example, unread_shares
from whentoask.report.wording import METHODS, STYLES, register

PARTIAL = "partial"  # the variant of a file that lacks some items
NO_BASELINE = "No stored baseline has these items."
YOUR_COLOUR = "#CC3311"
ALSO_SHOWN = ("macro_f1", "ask_auroc")
WRITTEN = ["metrics.csv", "differences.csv", "outcomes.parquet"]  # besides tables and figures


def write_items(split: ScoredSplit, to: Path, after: Path | None) -> int:
    """With the first turns that came `after` the items, write the prompts of the second step."""
    lines: list[dict] = [{"id": name, "messages": chat} for name, chat in split.prompts.items()]
    if after:
        by_seed = read_predictions(after, split.prompts, partial=True)
        lines = [
            {"id": name, "messages": chat} | ({"seed": seed} if len(by_seed) > 1 else {})
            for seed, given in by_seed.items()
            for name, chat in split.second_prompts(given).items()
        ]
    write_text(to, "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))
    return len(lines)


def score_file(
    split: ScoredSplit,
    file: Path,
    answers: Path | None,
    to: Path,
    model: str,
    partial: bool,
    sources: Sequence[Path],
) -> None:
    by_seed = read_predictions(file, split.prompts, partial)
    if answers:
        due = {seed: split.second_prompts(given) for seed, given in by_seed.items()}
        by_seed = with_answers(by_seed, answers, due, partial)
    method, study = file.name.removesuffix(".gz").rpartition(".")[0] or file.name, split.named.study
    if method not in STYLES:
        register(method, PlotStyle(method, YOUR_COLOUR, rank=0))
    own, lack = split.outcomes(by_seed, model, method)
    count, scale = own["item"].nunique(), split.benchmark.planner.scale
    if is_partial := count < len(split.prompts):
        own["variant"] = PARTIAL

    fingerprints = split.fingerprints()
    source, baselines, remarks = _baselines(own, fingerprints, study, sources)
    is_stale = source is not None and is_outdated(source, study)
    if (model, method) in set(zip(baselines["model"], baselines["method"], strict=True)):
        raise UserError(f"A baseline is also called {method}, of {model}. Give another --model.")
    trivial = split.trivial_policies(own, known=set(baselines["method"]))
    outcomes = pd.concat([own, baselines if source else None, *trivial], ignore_index=True)
    table = OutcomeTable(study, read_study_spec(study), outcomes)
    metrics = metric_rows(table, scale)
    if is_stale:
        stored = pd.MultiIndex.from_frame(baselines[["model", "method"]])
        metrics["outdated"] = pd.MultiIndex.from_frame(metrics[["model", "method"]]).isin(stored)
    pairing.write_fingerprints(fingerprints, to)
    write_table(to / "outcomes.parquet", outcomes)
    write_csv(metrics, to / "metrics.csv")

    scored = set(metrics.loc[metrics["model"] == model].dropna(subset="value")["metric"])
    usual = dict.fromkeys([*split.benchmark.headline, *ALSO_SHOWN])
    shown = [name for name in usual if name in scored]
    selection = chosen.Selection(metrics=shown, variants=["", PARTIAL])
    rows, stamp = chosen.select(metrics, selection), table.spec.stamp_at(scale)
    stamp = with_outdated(stamp, ["baselines"] if is_stale else [])
    sample = f"{count:,} of the {len(split.prompts):,}" if is_partial else f"all {count:,}"
    caption = f"{method} and the baselines, on {sample} items of {split.dataset}."
    chosen.write_exhibits(rows, to, "scores", caption, stamp or (PARTIAL if is_partial else ""))
    say(f"{caption} ({stamp})" if stamp else caption, style="bold")
    print_table(tables.wide_table(rows))

    gaps, caption = _gaps(table, own), f"{method} minus each baseline, paired by item."
    say(caption, style="bold")
    is_shown = gaps["metric"].isin(shown)
    print_table(chosen.write_differences(gaps, is_shown, to / "differences", caption, stamp))
    origin = f"The baselines are from {source}." if source else NO_BASELINE
    for remark in filter(None, [lack, *remarks, f"Brackets are 95% intervals. {origin}"]):
        say(remark)
    _print_faults(own, by_seed)


def _print_faults(own: pd.DataFrame, by_seed: BySeed) -> None:
    every = (one for given in by_seed.values() for one in given.values())
    if count := sum(one.overrules_its_output for one in every):
        say(f"In {count:,} rows, `answer` is scored in place of the answer in `output`.", "yellow")
    for fault, first in faults_in(own):
        given = by_seed[first["seed"].item()][first["item"].item()]
        turns = [turn for turn in (given.output, given.question, given.answer) if turn is not None]
        if not any(map(fault.shows, turns)):
            turns.append("")  # the answer that should have followed its question
        example = unread_example(fault, given.id, turns)
        say(f"{fault.words}: {unread_shares(fault, own)}. {example} {fault.consequence}", "yellow")


def _baselines(
    own: pd.DataFrame, fingerprints: pd.DataFrame, study: str, sources: Sequence[Path]
) -> tuple[Path | None, pd.DataFrame, list[str]]:
    """From the first folder that has any, the main arms that were given these very items.

    A remark says why a folder that has them by id was passed over.
    """
    items, remarks = set(own["item"]), []
    for source in (folder for folder in sources if (folder / "outcomes" / study).is_dir()):
        rows = (stored := StudyResults(source, study)).outcomes
        rows = rows[(rows["dataset"] == own["dataset"].iloc[0]) & (rows["variant"] == "")]
        arms = (on_items(arm, items) for _, arm in rows.groupby(["model", "method"], sort=False))
        whole = pd.concat([rows[:0], *(arm for arm in arms if arm["item"].nunique() == len(items))])
        theirs = pairing.items_in(whole, stored.fingerprints)
        if len(others := pairing.changed(pairing.items_in(own, fingerprints), theirs)):
            remarks.append(
                f"The baselines in {source} are left out, since {pairing.in_words(others)}."
            )
        elif len(whole):
            return source, whole, remarks
    return None, own[:0], remarks


def _gaps(table: OutcomeTable, own: pd.DataFrame) -> pd.DataFrame:
    baselines, lines = list(table.arms)[1:], []
    several = len({arm[1] for arm in baselines} - {NO_MODEL}) > 1
    for dataset, model, method, variant in baselines:
        name = METHODS[method] + (f" ({model})" if several and model != NO_MODEL else "")
        rows = pairing.differences(own, table.rows(dataset, model, method, variant), table.metrics)
        lines += [[dataset, model, method, name, *row] for row in rows]
    gaps = pd.DataFrame(lines, columns=[*ARM[:3], "name", *pairing.DIFFERENCE_COLUMNS])
    return tables.in_order(gaps).assign(name=gaps["name"])
