# %% [markdown]
# # Across studies
#
# Three questions that no one of the papers asks, put to every study whose outcomes can answer them.
# Each study's `across` entry, in `config/studies/`, says how it takes part. Values and intervals
# come from `metrics.csv`.

# %% tags=["parameters"]
source = "../results/reference"
destination = "../results/report"
only = ""  # the one exhibit to write

# %%
from functools import partial

import pandas as pd

from whentoask.analysis.metrics import ERROR_METRICS
from whentoask.report import plots, tables
from whentoask.report.across import ASKS_WHEN_UNSURE, OVER_TRIVIAL
from whentoask.report.claims import FEWEST_GROUPS
from whentoask.report.exhibits import Exhibits
from whentoask.report.wording import BARS_TO_CLEAR, METHODS, TRIVIAL, listed

paper = Exhibits("across", source, destination, only)
studies = {results.study: results for results in paper.studies}
MOST_PANELS = 8


def in_main_setting(results):
    """Its rows on its main data sets, and on that of its main claim."""
    claimed = [claim.measure.dataset for claim in results.ledger.claims.values() if claim.primary]
    rows = paper.metrics[paper.metrics["study"] == results.study]
    rows = rows[rows["dataset"].isin([*results.main_datasets, *claimed])]
    place = (results.study + ": " + rows["dataset"]).where(
        rows["dataset"] != results.study, results.study
    )
    control = rows["model"].isin(results.ledger.controls)
    model = rows["model"].mask(control, rows["model"] + " (a control)")
    rows = rows.assign(place=place, control=control, model=model, setting=place + " with " + model)
    return tables.in_order(rows.query("slice == 'all' and variant == ''"))


main = pd.concat(map(in_main_setting, paper.studies))


def show(name, draw, rows, caption, finding, *more):
    """A panel for each setting, in as many figures as it takes to keep them legible."""
    titled = [
        ("\n".join(key), own_rows)
        for key, own_rows in rows.groupby(["place", "model", *more], sort=False)
    ]
    for part, start in enumerate(range(0, len(titled), MOST_PANELS)):
        shown = dict(titled[start : start + MOST_PANELS])
        suffix = f"_part_{part + 1}" * bool(part)
        figure, data = draw(shown, apart=True), pd.concat(shown.values())
        paper.figure(name + suffix, figure, data, caption, finding * (not part))


def firm(rows):
    """Those on which a sentence may rest: not demo data, a control, or a handful of groups."""
    return rows[(rows["scale"] != "demo") & ~rows["control"] & (rows["n_groups"] >= FEWEST_GROUPS)]


def tally(rows, mark, above, below):
    """For each study, how many intervals lie wholly on each side of a mark."""
    if not len(judged := firm(rows)):
        return ""
    sentences = []
    for words, side in [(above, judged["low"] > mark), (below, judged["high"] < mark)]:
        by_study = side.groupby(judged["study"], sort=False)
        counts = listed(
            f"{own_rows.sum()} of {len(own_rows)} in {study}" for study, own_rows in by_study
        )
        sentences.append(f"{words}: {counts}.")
    return " ".join(sentences)


# %% [markdown]
# ## Does a model ask when it is unsure?
#
# Take an item on which a method asked, and one on which it did not. The AUROC is the chance that
# the model was less sure of the first, when it had to answer both. It is undefined for a method
# that always or never asks.

# %%
if len(rows := main[main["metric"] == ASKS_WHEN_UNSURE].dropna(subset="value")):
    measures = [
        f"in {name}, {studies[name].ledger.across.doubt.meaning}" for name in rows["study"].unique()
    ]
    caption = (
        "How well uncertainty predicts asking, where 0.5 is chance. Methods that always or never "
        f"ask are left out. Uncertainty is measured by: {'; '.join(measures)}."
    )
    draw = partial(plots.dot_panels, x_label="AUROC", mark=0.5)
    finding = tally(rows, 0.5, "Methods that ask more when unsure", "More when sure")
    show("uncertainty_and_asking", draw, rows, caption, finding)

# %% [markdown]
# ## Does a method beat the best trivial policy?
#
# These policies decide without a model, and without the item's label. The best is chosen anew in
# each resampling, so the interval allows for the choice.

# %%
rows = main[main["metric"].str.endswith(OVER_TRIVIAL)].dropna(subset="value")
if len(rows):
    rows = rows.assign(yardstick=rows["metric"].str.removesuffix(OVER_TRIVIAL))
    rows["label"] = [studies[row.study].metrics[row.yardstick].label for row in rows.itertuples()]
    trivial = main[main["method"].isin(BARS_TO_CLEAR)].sort_values("value", kind="stable")
    best = trivial.dropna(subset="value").groupby(["setting", "metric"])["method"].last()
    rows["best"] = [METHODS[best[row.setting, row.yardstick]] for row in rows.itertuples()]
    rows["against"] = rows["label"] + " over “" + rows["best"] + "”"
    caption = "Each method's score less that of the best trivial policy, by its study's yardstick."
    if "relaxed_accuracy" in set(rows["yardstick"]):
        caption += " By relaxed accuracy, always asking is perfect."
    draw = partial(plots.dot_panels, x_label="Gain", mark=0)
    finding = tally(rows, 0, "Wins over every trivial policy", "Losses to the best")
    show("gain_over_trivial_policies", draw, rows, caption, finding, "against")

# %% [markdown]
# ## Is the error in deciding or in answering?
#
# An item that ends wrongly is an error in deciding if the action was wrong too, and otherwise an
# error in answering. Only studies with a label for when to ask can tell the two apart.

# %%
rows = main[main["metric"].isin(ERROR_METRICS) & ~main["method"].isin(TRIVIAL)]
if len(rows):
    parts = {name: metric.label for name, metric in ERROR_METRICS.items()}
    errors = firm(rows.assign(deciding=rows["value"] * (rows["metric"] == "deciding_error")))
    summed = errors.groupby("setting", sort=False)[["deciding", "value"]].sum()
    shares = (summed["deciding"] / summed["value"]).dropna()
    said = "; ".join(f"{share:.0%} in {setting}" for setting, share in shares.items())
    finding = f"Over the methods shown, the share of the errors that lies in deciding is {said}."
    draw = partial(plots.stacked_panels, parts=parts, x_label="Share of items")
    caption = "Items that ended wrongly, after the wrong action or after the right one."
    show("deciding_and_answering", draw, rows, caption, finding * bool(said))

    table = tables.by_method(
        rows.assign(model=rows["setting"]), tables.columns_by(rows, "metric", parts)
    )
    caption = "The share of items that ended wrongly in each way."
    paper.table("errors", table.rename(columns={"Model": "Setting"}), rows, caption)

# %%
paper.save()
