"""Rows of metrics.csv, laid out for reading."""

import json
from collections.abc import Mapping, Sequence

import pandas as pd

from whentoask.analysis.metrics import Metric
from whentoask.report.wording import METHODS, NOTHING, number, with_interval


def cells(rows: pd.DataFrame) -> list[str]:
    """Return each row's own `cell` if it has one, or else its value and interval."""
    measured = zip(rows["value"], rows["low"], rows["high"], strict=True)
    written = rows["cell"] if "cell" in rows else [None] * len(rows)
    return [
        own if isinstance(own, str) else with_interval(*is_measured)
        for own, is_measured in zip(written, measured, strict=True)
    ]


def in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows by method, and give each the method's label as its `name`."""
    ordered = rows.sort_values(
        "method", key=lambda names: names.map(list(METHODS).index), kind="stable"
    )
    return ordered.assign(name=ordered["method"].map(METHODS))


def with_published(measured: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Join our rows and the published ones, which have no interval and a marked model."""
    theirs = published.assign(
        model=published["model"] + " (published)", cell=published["value"].map(number)
    )
    return pd.concat([measured, theirs], ignore_index=True)


def by_method(rows: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A line for each model and method, or for each `name` if the rows have one.

    Each column is a heading, and a mask of the rows that fill it. A line or a column that has no
    value is left out.
    """
    rows = rows if "name" in rows else in_order(rows)
    written, arms, values = cells(rows), arms_of(rows), rows["value"].notna().to_numpy()
    masks = {name: mask[rows.index].to_numpy() & values for name, mask in columns.items()}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    lines, behind = [], []
    # Measured models first, and then published ones.
    for (_, model), of_model in rows.reset_index().groupby([rows["n"].isna().to_numpy(), "model"]):
        for name, at in of_model.groupby("name", sort=False).groups.items():
            found = [next(iter(at[mask[at]]), None) for mask in masks.values()]
            if any(row is not None for row in found):
                lines.append(
                    [model, name, *(NOTHING if row is None else written[row] for row in found)]
                )
                behind.append(["" if row is None else arms[row] for row in found])
    table = pd.DataFrame(lines, columns=["Model", "Method", *masks])
    table.attrs["arms"] = behind
    return table.drop(columns="Model") if rows["model"].nunique() == 1 else table


def arms_of(rows: pd.DataFrame) -> list[str]:
    """For each row, one text that names its arm and slice, unless it is of only some of those."""
    labels = rows.reindex(columns=["dataset", "model", "method", "variant", "slice"]).fillna("")
    is_cut = rows.reindex(columns=["is_cut"])["is_cut"].notna()
    lines = zip(labels.to_numpy().tolist(), is_cut, strict=True)
    return ["" if cut else json.dumps(line) for line, cut in lines]


def columns_by(rows: pd.DataFrame, field: str, headings: Mapping[str, str]) -> dict[str, pd.Series]:
    """A column for each of these values of a field."""
    return {heading: rows[field] == value for value, heading in headings.items()}


def metric_columns(
    rows: pd.DataFrame, names: Sequence[str], metrics: Mapping[str, Metric], part: str = "all"
) -> dict[str, pd.Series]:
    in_slice = rows["slice"] == part
    return {metrics[name].label: in_slice & (rows["metric"] == name) for name in names}
