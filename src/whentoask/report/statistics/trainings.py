"""What became of a study's trainings: the step that each kept, and any that has collapsed."""

from collections.abc import Iterator

import pandas as pd

from whentoask.analysis.decisions import CALIBRATED, collapse_of
from whentoask.report.statistics.outcome_table import ARM, unreadable_in
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.verdicts import is_trained
from whentoask.report.wording import TRIVIAL, listed

TRAINING = ["model", "method", "variant", "seed", "source"]
KEPT = ["kept_step", "last_step", "development_at_start", "development_when_kept"]


def kept_steps(results: StudyResults) -> pd.DataFrame:
    """Return a row for each training whose snapshots were scored."""
    runs = (run for run in results.index.runs if run.stage == "train")
    rows = pd.DataFrame([run.labels | results.manifest(run).statistics for run in runs])
    rows = rows.reindex(columns=TRAINING + KEPT).dropna(subset=KEPT)
    rows = rows.astype({"source": object, "kept_step": int, "last_step": int}).fillna(
        {"source": ""}
    )
    return rows.sort_values("seed", kind="stable")


def warnings_about(results: StudyResults) -> Iterator[str]:
    """Name each training that did not help, and each trained policy that has collapsed."""
    kept = kept_steps(results)
    in_vain = kept[kept["kept_step"] == 0]
    for names, rows in in_vain.groupby(["model", "method", "variant", "source"], sort=False):
        yield (
            f"In {results.study}, training did not help {_named(names, rows['seed'])}. No "
            "snapshot did better on the development fold without collapsing, so its start was kept."
        )
    for arm in results.arms:
        labels = dict(zip(ARM, arm, strict=True))
        is_tested = labels["dataset"] in results.main_datasets and labels["variant"] != CALIBRATED
        if is_tested and labels["method"] not in TRIVIAL and _asks_as_trained(results, *arm[1:3]):
            by_seed = results.rows(*arm).groupby("seed")
            faults = pd.Series({seed: _collapse(rows) for seed, rows in by_seed}, dtype=object)
            for fault, seeds in faults[faults != ""].groupby(faults):
                yield f"In {results.study}, {_named((*arm[1:], arm[0]), seeds.index)} {fault}."


def _asks_as_trained(results: StudyResults, model: str, method: str) -> bool:
    return model not in results.spec.controls and is_trained(results, model, method)


def _collapse(rows: pd.DataFrame) -> str:
    return collapse_of(rows["asked"], rows["should_ask"], ~unreadable_in(rows))


def _named(labels: tuple, seeds: pd.Series | pd.Index) -> str:
    model, method, variant, dataset = labels
    name = f"{method}{variant and f'/{variant}'} of {model}{dataset and f' on {dataset}'}"
    return f"{name} (seed{'s' * (len(seeds) > 1)} {listed(map(str, seeds))})"
