"""Rows of metrics.csv, laid out for reading."""

from collections.abc import Mapping, Sequence

import pandas as pd

from whentoask.report.metrics import Metric
from whentoask.report.wording import METHODS, NOTHING, with_interval


def cells(rows: pd.DataFrame) -> list[str]:
    return [
        with_interval(*one) for one in zip(rows["value"], rows["low"], rows["high"], strict=True)
    ]


def by_method(rows: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A line for each model and method, or for each `name` if the rows have one.

    Each column is a heading, and a mask of the rows that fill it.
    """
    if "name" not in rows:
        in_order = rows.sort_values("method", key=lambda names: names.map(list(METHODS).index))
        rows = in_order.assign(name=in_order["method"].map(METHODS))
    lines = []
    for model, of_model in rows.groupby("model"):
        for name, of_line in of_model.groupby("name", sort=False):
            found = {heading: of_line[mask[of_line.index]] for heading, mask in columns.items()}
            filled = {heading: next(iter(cells(one)), NOTHING) for heading, one in found.items()}
            lines.append({"Model": model, "Method": name, **filled})
    table = pd.DataFrame(lines)
    return table.drop(columns="Model") if rows["model"].nunique() == 1 else table


def metric_columns(
    rows: pd.DataFrame, names: Sequence[str], metrics: Mapping[str, Metric], part: str = "all"
) -> dict[str, pd.Series]:
    in_slice = rows["slice"] == part
    return {metrics[name].label: in_slice & (rows["metric"] == name) for name in names}
