"""The exhibits by which a reader can judge any study: the audit, shortcuts and sensitivity."""

from collections.abc import Iterator

import pandas as pd

from whentoask.analysis.decisions import CALIBRATED
from whentoask.analysis.intervals import ESTIMATE_COLUMNS
from whentoask.report.documents import tables
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.figures import plots
from whentoask.report.statistics import across
from whentoask.report.statistics.side_by_side import cut_to, samples_in
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Measure
from whentoask.report.statistics.trainings import TRAINING, kept_steps
from whentoask.report.statistics.verdicts import suffices
from whentoask.report.wording import METHODS, dataset_in_words, number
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
    show_snapshots(paper)
    overall = tables.in_order(paper.every_metric.query("slice == 'all'"))
    overall["name"] += tables.variant_suffix(overall)
    for dataset in results.main_datasets:
        prefix = f"{dataset}_" if len(results.main_datasets) > 1 else ""
        rows = overall[overall["dataset"] == dataset]
        _show_scores(paper, prefix, dataset, rows[rows["variant"] == ""])
        _show_thresholds(paper, prefix, rows)
        swept = rows[rows["method"].isin(rows.loc[rows["variant"].str.contains("="), "method"])]
        swept = swept[swept["variant"].str.contains("=|^$")]
        caption = "The sweep. A line without settings has the first value of each list."
        paper.by_metric(f"{prefix}sweep", swept, STUDIES[results.study].benchmark.headline, caption)
        changed = rows[(rows["metric"] == across.CHANGED) & (rows["variant"] != CALIBRATED)]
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


def show_snapshots(paper: Exhibits) -> None:
    """Add which step each training kept, and the curves by which it was chosen."""
    kept, curves = kept_steps(paper.results), paper.results.curves()
    if kept.empty:
        return
    kept["Method"] = kept["method"].map(METHODS) + tables.variant_suffix(kept)
    kept["Method"] += kept["source"].map(lambda name: name and f" on {dataset_in_words(name)}")
    lines = [
        [
            *names,
            f"{', '.join(map(str, rows['kept_step']))} of {rows['last_step'].max()}",
            number(rows["development_at_start"].mean()),
            number(rows["development_when_kept"].mean()),
        ]
        for names, rows in kept.groupby(["model", "Method"], sort=False)
    ]
    table = pd.DataFrame(
        lines, columns=["Model", "Method", "Step kept", "At the start", "When kept"]
    )
    caption = (
        "The step that each seed's training kept, and the mean score on the development fold. Step "
        "0 is the start, which is kept where training did not help."
    )
    paper.table("steps_kept", table, pd.DataFrame(), caption)
    points = curves[curves["quantity"] == "development_score"]
    points = points.assign(source=points.get("source", "")).fillna({"source": ""})
    points = points.merge(kept[kept["variant"] == ""][[*TRAINING, "Method", "kept_step"]])
    if len(points):
        caption = (
            "Each seed's score on the development fold during training. A dot marks the step that "
            "was kept."
        )
        paper.figure(
            "development_curves",
            plots.snapshot_panels(plots.per_model(points, "Method")),
            points,
            caption,
        )


def _show_thresholds(paper: Exhibits, prefix: str, rows: pd.DataFrame) -> None:
    calibrated = rows.loc[rows["variant"] == CALIBRATED, "method"]
    rows = rows[rows["method"].isin(calibrated) & rows["variant"].isin(["", CALIBRATED])]
    metrics = dict.fromkeys(
        [*STUDIES[paper.results.study].benchmark.headline, "macro_f1", "ask_rate"]
    )
    caption = (
        "Each policy that has a score for asking: as it decides by itself, and calibrated. That is "
        "with the threshold on its score that has the best macro F1 on the development fold."
    )
    shown = [name for name in metrics if name in paper.results.metrics]
    paper.by_metric(f"{prefix}with_a_threshold", rows, shown, caption)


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
