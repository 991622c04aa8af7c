"""The exhibits by which a reader can judge any study: the audit, shortcuts and sensitivity."""

from collections.abc import Iterator

import pandas as pd

from whentoask.analysis.intervals import ESTIMATE_COLUMNS
from whentoask.report.documents import tables
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.figures import plots
from whentoask.report.statistics import across
from whentoask.report.statistics.side_by_side import cut_to, samples_in
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Measure
from whentoask.report.statistics.verdicts import suffices
from whentoask.report.wording import METHODS, dataset_in_words
from whentoask.studies.registry import STUDIES

METRIC = "ask_auroc"
COLUMNS = ["dataset", "method", "metric", *ESTIMATE_COLUMNS]
WITHOUT_THRESHOLD = {
    "ask_auroc": "AUROC",
    "matched_f1": "F1 at the true rate",
    across.AREA: "Area over random",
}
MOST_CURVES = 6


def show_evidence(paper: Exhibits) -> None:
    """Add the audit, the measures without a threshold, any sweep, and what training changed."""
    results = paper.results
    show_audit(paper)
    overall = tables.in_order(paper.metrics.query("slice == 'all'"))
    overall["name"] += tables.variant_suffix(overall)
    for dataset in results.main_datasets:
        prefix = f"{dataset}_" if len(results.main_datasets) > 1 else ""
        rows = overall[overall["dataset"] == dataset]
        _show_scores(paper, prefix, dataset, rows[rows["variant"] == ""])
        swept = rows[rows["method"].isin(rows.loc[rows["variant"].str.contains("="), "method"])]
        swept = swept[swept["variant"].str.contains("=|^$")]
        caption = "The sweep. A line without settings has the first value of each list."
        paper.by_metric(f"{prefix}sweep", swept, STUDIES[results.study].benchmark.headline, caption)
        changed = rows[rows["metric"] == across.CHANGED]
        paper.by_method(
            f"{prefix}what_training_changed",
            changed,
            {across.LABELS[across.CHANGED]: changed["metric"] == across.CHANGED},
            "The share of items whose outcome differs from that of the policy that training "
            "started from. A method that changed nothing has not been tested.",
        )


def show_audit(paper: Exhibits) -> None:
    if (decisions := paper.results.audit) is not None:
        table = tables.audit_table(decisions, paper.results.statistics(step="audit")[0])
        table.insert(0, "Setting", table.pop("Data set").map(dataset_in_words))
        paper.table("audit", table, pd.DataFrame(), tables.AUDIT_CAPTION)


def beside_bag_of_words(results: StudyResults) -> pd.DataFrame:
    """For each data set, three rows: the flagship's AUROC, the bag's, and their difference.

    The rival is not the audit's best shortcut, since that may be a pattern, which cannot rank.
    """
    method, model = results.spec.across.flagship, results.index.settings["models"][0]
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
            lines.append([dataset, method, METRIC, *ours.as_row()])
            lines.append([dataset, "shortcut", METRIC, *theirs.as_row()])
            lines.append([dataset, method, f"{METRIC}_over_bag_of_words", *gap.as_row()])
    rows = pd.DataFrame(lines, columns=COLUMNS).assign(study=results.study, model=model, variant="")
    return rows.assign(firm=suffices(results, rows), cell=tables.cells(rows))


def _show_scores(paper: Exhibits, prefix: str, dataset: str, rows: pd.DataFrame) -> None:
    benchmark = dataset_in_words(dataset)
    paper.by_method(
        f"{prefix}without_a_threshold",
        rows,
        tables.columns_by(rows, "metric", WITHOUT_THRESHOLD),
        f"How well each method's score for asking ranks the items of {benchmark}, whatever its "
        "threshold. F1 is that of asking about as many as are ambiguous. The area is the gain in "
        "final accuracy over asking at random, averaged over all rates of asking.",
    )
    areas = rows[rows["metric"] == across.AREA].sort_values("value", ascending=False, kind="stable")
    if len(areas):
        drawn = areas.groupby("model", sort=False).head(MOST_CURVES)
        points = pd.concat(_curves_by_sample(paper.results, dataset, drawn))
        paper.figure(
            f"{prefix}accuracy_against_asking",
            plots.tradeoff_panels(plots.per_model(points)),
            points,
            f"Final accuracy on {benchmark} as each method asks about more of its highest scores. "
            "Only the decision is the method's: the words are those of the trivial policies. The "
            "oracle first asks where that helps.",
        )


def _curves_by_sample(
    results: StudyResults, dataset: str, rows: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    samples = list(samples_in([results], rows))
    if not samples:
        yield from _curves(results, dataset, rows)
    for one in samples:
        alike = pd.concat([one.wider, one.rows])
        for points in _curves(cut_to(results, dataset, one.items), dataset, alike):
            yield points.assign(sample=one.title)


def _curves(results: StudyResults, dataset: str, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """For each model, its methods' curves as means over their seeds, and the two bounds."""
    for model, methods in rows.groupby("model", sort=False)["method"]:
        scored = {
            method: list(across.scored_branches(results, results.rows(dataset, str(model), method)))
            for method in METHODS
            if method in set(methods)
        }
        branches = [both for both, _ in next(iter(scored.values()))]
        scored["random_ask"] = [(both, 0 * both.benefit) for both in branches]
        scored["oracle"] = [(both, both.benefit) for both in branches]
        curves = pd.DataFrame(
            {
                method: sum(both.accuracy_by_rate(scores) for both, scores in seeds) / len(seeds)
                for method, seeds in scored.items()
            }
        )
        points = curves.rename_axis("rate").reset_index().melt("rate", var_name="method")
        yield points.assign(dataset=dataset, model=model)
