"""metrics.csv and claims.csv, from which every table, figure and sentence is then made."""

import json
from pathlib import Path

import pandas as pd

from whentoask.files import write_text
from whentoask.report.claims import judge_claims
from whentoask.report.spreadsheets import write_csv
from whentoask.report.study_results import read_studies
from whentoask.studies.registry import STUDIES


def summarise(source: Path, destination: Path) -> None:
    studies = read_studies(source)
    metrics = pd.concat([results.all_metrics() for results in studies])
    claims = pd.DataFrame([row for results in studies for row in judge_claims(results)])
    curves = pd.concat([results.curves().assign(study=results.study) for results in studies])
    write_csv(claims, destination / "claims.csv")

    # The next two are for `dvc metrics` and `dvc plots`.
    headline: dict = {}
    for row in headline_rows(metrics).dropna(subset="value").itertuples():
        by_model = headline.setdefault(row.dataset, {}).setdefault(row.model, {})
        by_model.setdefault(row.method, {})[row.metric] = round(row.value, 4)
    write_text(destination / "headline.json", json.dumps(headline, indent=1) + "\n")
    losses = curves[(curves["quantity"] == "loss") & (curves["variant"] == "")]
    columns = ["study", "model", "method", "seed", "step", "value"]
    write_csv(losses[columns].rename(columns={"value": "loss"}), destination / "curves.csv")
    write_csv(metrics, destination / "metrics.csv")  # last, since what follows looks only for this


def headline_rows(metrics: pd.DataFrame) -> pd.DataFrame:
    """The main setting's headline metrics, over all items."""
    pairs = zip(metrics["study"], metrics["metric"], strict=True)
    chosen = [metric in STUDIES[study].headline for study, metric in pairs]
    return metrics[(metrics["variant"] == "") & (metrics["slice"] == "all") & pd.array(chosen)]
