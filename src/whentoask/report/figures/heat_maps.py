"""The matrix study's heat maps. Each cell has its interval, or the reason why it is empty."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from whentoask.core.step import Statistics
from whentoask.report.figures.style import (
    CHARACTERS_PER_INCH,
    INK,
    Size,
    drawing,
    panels,
    wrapped_ticks,
)
from whentoask.report.statistics.across import OVER_TRIVIAL
from whentoask.report.statistics.study_results import StudyResults, kind_of
from whentoask.report.statistics.verdicts import suffices
from whentoask.report.wording import (
    BARS_TO_CLEAR,
    METHODS,
    TRIVIAL,
    dataset_in_words,
    end_of_interval,
    number,
)
from whentoask.studies.matrix import FROM
from whentoask.studies.registry import STUDIES
from whentoask.studies.study import SHIPPED_METHODS

ROW_HEIGHT = 0.3  # inches
PALETTE = colormaps["RdBu"]

NOT_RUN, UNTRAINED = "not run at this scale", "No training"


@drawing
def heat_panels(
    size: Size, by_title: Mapping[str, pd.DataFrame], centre: float, x_label: str, y_label: str = ""
) -> Figure:
    """A cell for each `name` and `label`. It is bold where its interval leaves out the `centre`."""
    everything = pd.concat(by_title.values())
    names, labels = (list(everything[column].unique()) for column in ("name", "label"))
    margin = max(map(len, names)) / CHARACTERS_PER_INCH
    height = ROW_HEIGHT * len(names)
    figure, axes = panels(size, list(by_title), 0.8 * len(labels), height, labels_width=margin)
    side_by_side = len(axes) if size.height else 1
    inches = (figure.get_figwidth() - margin - 0.3) / len(labels) / side_by_side
    reach = np.nanmax([0.1, *(everything["value"] - centre).abs()])
    for panel, rows in zip(axes, by_title.values(), strict=True):
        for cell in rows.to_dict("records"):
            x, y = labels.index(cell["label"]), names.index(cell["name"])
            text = partial(panel.text, ha="center", va="center", in_layout=False, color=INK)
            fill = "#F4F4F4"
            if np.isnan(cell["value"]):
                reason = textwrap.fill(cell["reason"], max(int(22 * inches), 9))
                text(x, y, reason, size=5.5, style="italic", color="#666666")
            else:
                fill = PALETTE(0.5 + 0.27 * (cell["value"] - centre) / reach)
                weight = "normal" if cell["low"] <= centre <= cell["high"] else "bold"
                text(x, y - 0.17, number(cell["value"]), size=7.5, weight=weight)
                interval = ", ".join(end_of_interval(cell[end], centre) for end in ("low", "high"))
                text(x, y + 0.25, interval, size=6)
            panel.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=fill, edgecolor="white"))
        wrapped_ticks(panel, labels, max(int(CHARACTERS_PER_INCH * inches), 8))
        panel.set_yticks(range(len(names)), names)
        panel.set(ylim=(len(names) - 0.5, -0.5), xlabel=x_label, ylabel=y_label)
        panel.grid(False)
        panel.spines[:].set_visible(False)
    return figure


def margins(results: StudyResults, metrics: pd.DataFrame, game: pd.DataFrame) -> pd.DataFrame:
    """Each method's macro F1 over the best trivial policy, and its reward in the `game`'s rows."""
    models, datasets = results.index.settings["models"], list(results.main_datasets)
    gaps = metrics[metrics["metric"] == "macro_f1" + OVER_TRIVIAL]
    game = game[(game["metric"] == "reward" + OVER_TRIVIAL) & game["model"].isin(models)]
    # In the game, the untrained model with the plain prompt has a name of its own.
    game = game[game["dataset"] == "simmc"].replace({"method": {"no_instruction": "base"}})
    ran = set(results.outcomes["method"]) - {*TRIVIAL, *BARS_TO_CLEAR}
    methods = [method for method in METHODS if method in ran]
    columns = [*datasets, "simmc"] if len(game) else datasets
    grid = pd.DataFrame(product(models, methods, columns), columns=["model", "method", "dataset"])
    cells = grid.merge(pd.concat([gaps, game]), "left")
    reasons = [_why_empty(results.scoring_statistics, *cell) for cell in grid.to_numpy()]
    labels = cells["dataset"].map(dataset_in_words).replace("SIMMC", "SIMMC (reward)")
    return cells.assign(name=cells["method"].map(METHODS), label=labels, reason=reasons)


def transfer(results: StudyResults, metrics: pd.DataFrame, method: str) -> pd.DataFrame:
    """The AUROC of asking on each benchmark, after training on each and on none."""
    rows = metrics[(metrics["metric"] == "ask_auroc") & metrics["method"].isin([method, "base"])]
    source = rows["variant"].str.removeprefix(FROM).mask(rows["variant"] == "", rows["dataset"])
    rows = rows.assign(trained_on=source.mask(rows["method"] == "base", ""))
    datasets: Sequence[str] = results.main_datasets
    grid = product(results.index.settings["models"], ["", *datasets], datasets)
    cells = pd.DataFrame(grid, columns=["model", "trained_on", "dataset"]).merge(rows, "left")
    reason = cells["n"].isna().map({True: NOT_RUN, False: "only one kind of item"})
    names = cells["trained_on"].map(dataset_in_words).replace("", UNTRAINED)
    return cells.assign(name=names, label=cells["dataset"].map(dataset_in_words), reason=reason)


def as_drawn(results: StudyResults, cells: pd.DataFrame) -> pd.DataFrame:
    """Colour and bold type say that a method wins or loses, so a cell that cannot has neither.

    It gets its value as plain words. A demonstration is drawn whole, since its stamp says as much.
    """
    if kind_of([results]):
        return cells
    # The game's cells are of another study, whose trained methods have the same names.
    measured = cells.dropna(subset="value").astype({"n_seeds": int, "n_groups": int})
    thin = measured[~suffices(results, measured)]
    cells = cells.copy()
    cells.loc[thin.index, "reason"] = [f"{number(value)}, no verdict" for value in thin["value"]]
    cells.loc[thin.index, "value"] = math.nan
    return cells


def _why_empty(lacks: Statistics, model: str, method: str, dataset: str) -> str:
    if dataset == "simmc" and method in SHIPPED_METHODS.keys() - STUDIES["bace"].methods.keys():
        return "needs answers in words"
    if f"needs {dataset} {method} {model}" in lacks:
        return "found no examples"
    lack = str(lacks.get(f"needs {dataset} {method}", ""))
    if "read" in lack or "reply" in lack:
        return "needs the user's replies"
    return "needs other rows" if lack else NOT_RUN
