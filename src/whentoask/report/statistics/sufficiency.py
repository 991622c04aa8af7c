"""How much a result must rest on before the report says that a method wins or loses."""

import json
from collections.abc import Mapping

import pandas as pd

from whentoask.report.outdated import WHY
from whentoask.report.statistics.outcome_table import ARM
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.wording import METHODS, TRIVIAL, counted

FEWEST_GROUPS = 20
FEWEST_SEEDS = 3  # of a trained method. With fewer, an interval is of those models, not the method.


def shortfall(results: StudyResults, seeds: Mapping[tuple, int], n_groups: int) -> str:
    """Say why nothing follows from a result, or nothing if it suffices. `seeds` is by arm."""
    if results.index.rehearsal:
        return "a rehearsal gives no verdicts"
    if results.index.scale == "demo":
        return "demo data gives no verdicts"
    if results.outdated:
        return f"its results are outdated, as {WHY}"
    if any(model in results.ledger.controls for _, model, *_ in seeds):
        return "the model is a control, which only checks the test"
    if n_groups < FEWEST_GROUPS:
        return f"it rests on {counted(n_groups, 'group')}, and a verdict needs {FEWEST_GROUPS}"
    for arm, count in short_of_seeds(results, seeds).items():
        had = f"{METHODS[arm[2]]} has {counted(count, 'seed')}"
        return f"{had}, and a verdict on a trained method needs {FEWEST_SEEDS}"
    return ""


def suffices(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """For each row of metrics.csv, whether the report may say that its method wins or loses."""
    keys = list(rows[[*ARM, "n_seeds", "n_groups"]].itertuples(index=False, name=None))
    found = {key: not shortfall(results, {key[:-2]: key[-2]}, key[-1]) for key in set(keys)}
    return pd.Series([found[key] for key in keys], rows.index, bool)


def short_of_seeds(results: StudyResults, seeds: Mapping[tuple, int]) -> dict[tuple, int]:
    few = {arm: count for arm, count in seeds.items() if count < FEWEST_SEEDS}
    return of_trained(results, few)


def of_trained(results: StudyResults, seeds: Mapping[tuple, int]) -> dict[tuple, int]:
    return {arm: count for arm, count in seeds.items() if is_trained(results, arm[1], arm[2])}


def is_trained(results: StudyResults, model: str, method: str) -> bool:
    """Whether a method says that it trains, or one of its jobs trained or read trained weights."""
    if method in TRIVIAL:  # which may speak with a trained model's words
        method = results.ledger.trivial_policies_use or method
    if results.starts.get(method):
        return True
    keys = [
        run.folder.rpartition("-")[2] for run in results.runs(model=model) if run.stage == "train"
    ]
    for run in results.runs(model=model, method=method) if keys else ():
        if run.stage == "train":
            return True
        arguments = json.dumps(results.manifest(run).arguments)
        if any(key in arguments for key in keys):
            return True
    return False
