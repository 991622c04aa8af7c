"""Paired differences between two systems, on the items that both were given."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from whentoask.analysis.intervals import Bootstrap
from whentoask.analysis.metrics import Metric
from whentoask.report import plots
from whentoask.report.markup import write_table
from whentoask.report.outcome_table import on_shared_items
from whentoask.report.outdated import OUTDATED
from whentoask.report.saving import save_drawing
from whentoask.report.spreadsheets import write_csv
from whentoask.report.style import use_style
from whentoask.report.tables import cells
from whentoask.report.wording import NOTHING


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
