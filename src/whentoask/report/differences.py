"""Paired differences between two systems or two experiments, on the items that both were given."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.analysis.intervals import Bootstrap
from whentoask.analysis.metrics import Metric
from whentoask.core.errors import UserError
from whentoask.report.documents.tables import cells, write_table
from whentoask.report.figures import plots
from whentoask.report.figures.style import save_drawing, use_style
from whentoask.report.outdated import OUTDATED
from whentoask.report.spreadsheets import write_csv
from whentoask.report.statistics.outcome_table import ARM, on_shared_items
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.wording import METHODS, NOTHING, TRIVIAL

Flat = dict[str, Any]


def differences(
    first: pd.DataFrame, second: pd.DataFrame, metrics: Mapping[str, Metric]
) -> Iterator[dict[str, object]]:
    """Yield each metric of the `first` outcomes less that of the `second`, where both have it."""
    sides = on_shared_items(first, second)
    bootstrap = Bootstrap(sides[0]["group"]) if len(sides[0]) else None
    for name, metric in metrics.items():
        if bootstrap and all(metric.applies(rows).any() for rows in sides):
            ours, theirs = (bootstrap.estimate(rows, metric) for rows in sides)
            gap = ours.minus(theirs)
            numbers = gap.value, *gap.interval(), *gap.sizes
            columns = "value", "low", "high", "n", "n_groups", "n_seeds"
            yield {"metric": name, "label": metric.label} | dict(zip(columns, numbers, strict=True))


def write_differences(
    rows: pd.DataFrame, shown: Sequence[bool], path: Path, caption: str, stamp: str
) -> pd.DataFrame:
    """Write all the rows, and a table and a figure of those `shown`. Each row has a `name`."""
    values = rows.drop(columns=["label", "name"]).assign(outdated=OUTDATED in stamp)
    write_csv(values, path.with_suffix(".csv"))
    rows = rows[list(shown)]
    table = wide_table(rows)
    write_table(table, path.parent / "tables" / path.name, caption, stamp)
    use_style()
    panels = {str(label): own for label, own in rows.groupby("label", sort=False)}
    figure = plots.dot_panels(panels, "Difference", mark=0)
    save_drawing(figure, path.parent / "figures" / path.name, stamp)
    return table


def wide_table(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each `name` and a column for each `label`, in the order in which they come."""
    written = rows.assign(cell=cells(rows)).pivot(index="name", columns="label", values="cell")
    table = written.loc[rows["name"].unique(), rows["label"].unique()].fillna(NOTHING)
    return table.rename_axis(index="Method", columns=None).reset_index()


def paired(first: pd.DataFrame, second: pd.DataFrame, metrics: Mapping) -> pd.DataFrame:
    """The `second` outcomes less the `first`, for each arm that has a counterpart there."""
    for column in ("model", "method"):  # one that only stands in for another is its counterpart
        only = [set(a[column]) - set(b[column]) for a, b in ((first, second), (second, first))]
        if list(map(len, only)) == [1, 1]:
            first = first.assign(**{column: first[column].replace(only[0].pop(), only[1].pop())})
    before, lines = dict(iter(first.groupby(ARM, sort=False))), []
    for arm, rows in second.groupby(ARM, sort=False):
        if arm in before and arm[2] not in TRIVIAL:
            labels = dict(zip(ARM, arm, strict=True))
            lines += [labels | found for found in differences(rows, before[arm], metrics)]
    return pd.DataFrame(lines)


def named(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each row a `name`, from the labels in which the rows differ."""
    varying = [column for column in ("dataset", "model") if rows[column].nunique() > 1]
    names = [
        ", ".join(
            filter(
                None,
                [METHODS.get(row["method"], row["method"]), row["variant"], *map(row.get, varying)],
            )
        )
        for row in rows.to_dict("records")
    ]
    return rows.assign(name=names)


def changed_settings(first: Path, second: Path, study: str) -> list[list[str]]:
    """A line for each setting that differs, with both values."""
    try:
        before, after = (_settings(StudyResults(source, study)) for source in (first, second))
    except UserError:  # scored predictions have none
        return []
    return [
        [f"{study}: {key}", str(before.get(key, "")), str(after.get(key, ""))]
        for key in before | after
        if before.get(key) != after.get(key)
        and ((key in before and key in after) or "/" not in key)
    ]


def _settings(results: StudyResults) -> Flat:
    """The study's own, and those that only its manifests show: weights, seeds and plug-ins."""
    found = dict(_flattened(results.index.settings))
    found["seeds"] = sorted(map(int, results.outcomes["seed"].unique()))
    for run in (run for run in results.index.runs if "method" in run.labels):
        arguments = results.manifest(run).arguments
        model = (
            dict(arguments.get("model") or {}) if isinstance(arguments.get("model"), dict) else {}
        )
        plugged_in = {"reward": arguments.get("reward"), "plug-in": model.pop("wrapper", None)}
        model.pop("tuned", None)
        found |= dict(
            _flattened(
                {key: model.get(key) for key in ("folder", "precision", "endpoint", "thinking")},
                f"{run.labels.get('model')}/",
            )
        )
        found |= {f"{run.labels['method']}/{key}": one for key, one in plugged_in.items() if one}
    return found


def _flattened(values: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{within}{key}.")
        else:
            yield within + key, value
