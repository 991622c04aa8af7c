"""A trained model beside a bag of words, with the same training items and no threshold."""

import pandas as pd

from whentoask.report.ledger import Measure
from whentoask.report.study_results import StudyResults
from whentoask.report.sufficiency import suffices
from whentoask.report.tables import cells

METRIC = "ask_auroc"
COLUMNS = ["dataset", "method", "metric", "value", "low", "high", "n", "n_groups", "n_seeds"]


def beside_bag_of_words(results: StudyResults) -> pd.DataFrame:
    """For each data set, three rows: the flagship's AUROC, the bag's, and their difference.

    The rival is not the audit's best shortcut, since that may be a pattern, which cannot rank.
    """
    method, model = results.ledger.across.flagship, results.index.settings["models"][0]
    if not method or results.audit is None:
        return pd.DataFrame()
    bags, lines = results.audit[results.audit["shortcut"] == "bag_of_words"], []
    for dataset in results.main_datasets:
        measure = Measure(dataset=dataset, method=method, metric=METRIC)
        tested = results.rows_of(model, measure)["item"]
        bag = bags[(bags["dataset"] == dataset) & bags["item"].isin(tested)]
        if bag.empty or not (ours := results.estimate(model, measure)):
            continue
        theirs = results.estimate_on(bag.assign(seed=0), measure)
        if pd.notna((gap := ours.minus(theirs)).value):
            found = {(method, METRIC): ours, ("shortcut", METRIC): theirs}
            found[method, f"{METRIC}_over_bag_of_words"] = gap
            lines += [
                [dataset, *names, one.value, *one.interval(), *one.sizes]
                for names, one in found.items()
            ]
    rows = pd.DataFrame(lines, columns=COLUMNS).assign(study=results.study, model=model, variant="")
    return rows.assign(firm=suffices(results, rows), cell=cells(rows))
