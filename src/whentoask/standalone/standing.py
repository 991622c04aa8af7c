"""A user's outcomes beside the trivial policies and our baselines: what `score` and `eval` give."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from threading import Thread

import pandas as pd

from whentoask.analysis import FEWEST_GROUPS
from whentoask.analysis.intervals import Bootstrap
from whentoask.core.errors import UserError
from whentoask.core.outcomes import write_table
from whentoask.planning.benchmark import PlotStyle
from whentoask.report.documents import chosen, tables
from whentoask.report.folder import DIFFERENCES
from whentoask.report.loaded import Summary
from whentoask.report.outdated import is_outdated, with_outdated
from whentoask.report.spreadsheets import write_csv
from whentoask.report.statistics import pairing
from whentoask.report.statistics.outcome_table import ARM, OutcomeTable, on_items
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.report.statistics.summary import metric_rows
from whentoask.report.terminal import Fault, faults_in, unread_example, unread_shares
from whentoask.report.wording import METHODS, STYLES, listed, register
from whentoask.standalone.named import NamedBenchmark
from whentoask.standalone.scoring import NO_MODEL

PARTIAL = "partial"  # the variant of predictions that lack some items
YOUR_COLOUR = "#CC3311"
ALSO_SHOWN = ("macro_f1", "ask_auroc")

# From the methods that the stored baselines have, to the outcomes of the other trivial policies.
TrivialPolicies = Callable[[set[str]], Iterable[pd.DataFrame]]


class Standing:
    """One model's outcomes on a data set, with all others that are on the same items."""

    def __init__(
        self,
        named: NamedBenchmark,
        own: pd.DataFrame,
        fingerprints: pd.DataFrame,
        trivial: TrivialPolicies,
        sources: Sequence[Path],
    ) -> None:
        """The first arm of `own` is the one that is compared with each baseline."""
        self.benchmark, self.own, self.fingerprints = named.benchmark, own, fingerprints
        self.dataset, self.model, self.method, _ = self.arm = tuple(own[ARM].iloc[0])
        if self.method not in STYLES:
            register(self.method, PlotStyle(self.method, YOUR_COLOUR, rank=0))
        self.notes: list[str] = []
        self.source, baselines = self._baselines(named.study, sources)
        if ((baselines["model"] == self.model) & (baselines["method"] == self.method)).any():
            raise UserError(
                f"A baseline is also called {self.method}, of {self.model}. Rename yours."
            )
        self.baseline_models = list(baselines["model"].unique())
        # The draws, which are kept for the table, take another core while the shortcuts are fitted.
        (drawing := Thread(target=Bootstrap, args=[own["group"]], daemon=True)).start()
        others = [baselines if self.source else None, *trivial(set(baselines["method"]))]
        drawing.join()
        outcomes = pd.concat([own, *others], ignore_index=True)
        self.table = OutcomeTable(named.study, read_study_spec(named.study), outcomes)
        scale = self.benchmark.planner.scale
        self.metrics = metric_rows(self.table, scale)
        if is_stale := self.source is not None and is_outdated(self.source, named.study):
            stored = pd.MultiIndex.from_frame(baselines[["model", "method"]])
            arms = pd.MultiIndex.from_frame(self.metrics[["model", "method"]])
            self.metrics["outdated"] = arms.isin(stored)
        self.stamp = with_outdated(self.table.spec.stamp_at(scale), ["baselines"] * is_stale)

    @property
    def count(self) -> int:
        return self.own["item"].nunique()

    @property
    def headline(self) -> list[str]:
        """The usual metrics, of those that the model has."""
        rows = self.metrics.dropna(subset="value")
        scored = set(
            rows["metric"][(rows["model"] == self.model) & (rows["method"] == self.method)]
        )
        usual = [*self.benchmark.headline, *self.benchmark.main_metrics, *ALSO_SHOWN]
        return [name for name in dict.fromkeys(usual) if name in scored]

    def differences(self) -> pd.DataFrame:
        """The model's metrics less each other arm's, paired by item."""
        table, lines = self.table, []
        baselines = [arm for arm in table.arms if arm[1:3] != (self.model, self.method)]
        several = len({arm[1] for arm in baselines} - {NO_MODEL}) > 1
        for dataset, model, method, variant in baselines:
            name = METHODS[method] + (f" ({model})" if several and model != NO_MODEL else "")
            theirs = table.rows(dataset, model, method, variant)
            rows = pairing.differences(table.rows(*self.arm), theirs, table.metrics)
            lines += [[dataset, model, method, name, *row] for row in rows]
        gaps = pd.DataFrame(lines, columns=[*ARM[:3], "name", *pairing.DIFFERENCE_COLUMNS])
        return tables.in_order(gaps).assign(name=gaps["name"])

    def faults(self, turns_of: Callable[[Fault, pd.DataFrame], Sequence[str]]) -> Iterator[str]:
        """Say how many replies were not read in full. `turns_of` gives those of one outcome."""
        own = self.table.rows(*self.arm)
        for fault, first in faults_in(own):
            example = unread_example(fault, first["item"].item(), turns_of(fault, first))
            yield f"{fault.words}: {unread_shares(fault, own)}. {example} {fault.consequence}"

    def _baselines(self, study: str, sources: Sequence[Path]) -> tuple[Path | None, pd.DataFrame]:
        """From the first folder that has any, the main arms that were given these very items.

        A note says why a folder that has them by id was passed over.
        """
        items, ours = set(self.own["item"]), pairing.items_in(self.own, self.fingerprints)
        for source in (folder for folder in sources if (folder / "outcomes" / study).is_dir()):
            rows = (stored := StudyResults(source, study)).outcomes
            rows = rows[(rows["dataset"] == self.dataset) & (rows["variant"] == "")]
            by_arm = rows.groupby(["model", "method"], sort=False)
            arms = (on_items(arm, items) for _, arm in by_arm)
            whole = pd.concat([rows[:0], *(a for a in arms if a["item"].nunique() == len(items))])
            if len(others := pairing.changed(ours, pairing.items_in(whole, stored.fingerprints))):
                reason = pairing.in_words(others)
                self.notes.append(f"The baselines in {source} are left out, since {reason}.")
            elif len(whole):
                return source, whole
        return None, self.own[:0]


def write_standings(
    standings: Sequence[Standing], folder: Path, sample: str, tabulate: bool, draw: bool
) -> Summary:
    """Write the outcomes, the metrics and the differences, and return what is to be printed.

    `sample` describes the items. One data set shows its headline metrics, and several one each.
    """
    first, metrics = standings[0], pd.concat([one.metrics for one in standings], ignore_index=True)
    outcomes = pd.concat([one.table.outcomes for one in standings], ignore_index=True)
    gaps = pd.concat([one.differences() for one in standings], ignore_index=True)
    stamp = max((one.stamp for one in standings), key=len)
    pairing.write_fingerprints(pd.concat([one.fingerprints for one in standings]), folder)
    write_table(folder / "outcomes.parquet", outcomes)
    write_csv(metrics, folder / "metrics.csv")
    chosen.write_differences(gaps, folder / DIFFERENCES, stamp)

    shown = first.headline if len(standings) == 1 else []
    rows = chosen.select(metrics, chosen.Selection(metrics=shown))
    caption = f"{first.method} and the baselines, on {sample}."
    summary = Summary([(f"{caption} ({stamp})" if stamp else caption, chosen.as_table(rows))])
    marked = stamp or (PARTIAL if PARTIAL in set(outcomes["variant"]) else "")
    if draw:
        from whentoask.report.documents.chosen_figures import draw_differences, write_exhibits

        write_exhibits(rows, folder, "scores", caption, marked)
        caption = f"{first.method} minus each baseline, paired by item."
        gaps = gaps[gaps["metric"].isin(shown)]
        summary.tables.append(
            (caption, draw_differences(gaps, folder / "differences", caption, stamp))
        )
    elif tabulate:
        tables.write_table(summary.tables[0][1], folder / "tables" / "scores", caption, marked)
    summary.notes.extend([*(note for one in standings for note in one.notes), *_origins(standings)])
    if few := [one.dataset for one in standings if one.own["group"].nunique() < FEWEST_GROUPS]:
        summary.notes.append(
            f"The items of {listed(few)} are in under {FEWEST_GROUPS} independent groups, so "
            "their intervals are too narrow."
        )
    return summary


def _origins(standings: Sequence[Standing]) -> Iterator[str]:
    sources = dict.fromkeys(str(one.source) for one in standings if one.source)
    models = dict.fromkeys(model for one in standings for model in one.baseline_models)
    origin = (
        f" The baselines are from {listed(sources)}, and of {listed(models)}." if sources else ""
    )
    yield f"Brackets are 95% intervals.{origin}"
    if lacking := [one.dataset for one in standings if not one.source]:
        yield f"No stored baseline has these items{f' of {listed(lacking)}' if sources else ''}."
