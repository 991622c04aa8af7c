"""The cells of the matrix study's two heat maps. An empty cell has a `reason`."""

import math
from collections.abc import Sequence
from itertools import product

import pandas as pd

from whentoask.report.across import OVER_TRIVIAL
from whentoask.report.study_results import StudyResults, kind_of
from whentoask.report.sufficiency import suffices
from whentoask.report.wording import BARS_TO_CLEAR, METHODS, TRIVIAL, dataset_in_words, number
from whentoask.studies.matrix import FROM
from whentoask.studies.registry import STUDIES
from whentoask.studies.study import SHIPPED_METHODS

NOT_RUN, UNTRAINED = "not run at this scale", "No training"
KEYS = ["model", "method", "dataset"]


def margins(results: StudyResults, metrics: pd.DataFrame, game: pd.DataFrame) -> pd.DataFrame:
    """Each method's macro F1 over the best trivial policy, and its reward in the `game`'s rows."""
    models, datasets = results.index.settings["models"], list(results.main_datasets)
    found = metrics[metrics["metric"] == "macro_f1" + OVER_TRIVIAL]
    game = game[(game["metric"] == "reward" + OVER_TRIVIAL) & game["model"].isin(models)]
    # In the game, the untrained model with the plain prompt has a name of its own.
    game = game[game["dataset"] == "simmc"].replace({"method": {"no_instruction": "base"}})
    ran = set(results.outcomes["method"]) - {*TRIVIAL, *BARS_TO_CLEAR}
    methods = [method for method in METHODS if method in ran]
    grid = pd.DataFrame(
        product(models, methods, datasets + ["simmc"] * bool(len(game))), columns=KEYS
    )
    cells = grid.merge(pd.concat([found, game]), "left")
    lacks = {
        key: lack
        for run in results.statistics()
        for key, lack in run.items()
        if key.startswith("needs ")
    }
    reasons = [_why_empty(lacks, *cell) for cell in grid.to_numpy()]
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


def _why_empty(lacks: dict[str, str], model: str, method: str, dataset: str) -> str:
    if dataset == "simmc" and method in SHIPPED_METHODS.keys() - STUDIES["bace"].methods.keys():
        return "needs answers in words"
    if f"needs {dataset} {method} {model}" in lacks:
        return "found no examples"
    if lack := lacks.get(f"needs {dataset} {method}"):
        return (
            "needs the user's replies" if "read" in lack or "reply" in lack else "needs other rows"
        )
    return NOT_RUN
