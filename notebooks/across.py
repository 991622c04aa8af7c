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
import pandas as pd

from whentoask.report import plots, tables
from whentoask.report.across import ASKS_WHEN_UNSURE, OVER_TRIVIAL
from whentoask.report.claims import FEWEST_GROUPS
from whentoask.report.exhibits import Exhibits
from whentoask.report.metrics import ERROR_METRICS
from whentoask.report.wording import BARS_TO_CLEAR, METHODS, TRIVIAL, counted, listed

paper = Exhibits("across", source, destination, only)
studies = {results.study: results for results in paper.studies}


def in_main_setting(results):
    """Its rows on its main data sets, and on that of its main claim."""
    claimed = [one.measure.dataset for one in results.ledger.claims.values() if one.primary]
    rows = paper.metrics[paper.metrics["study"] == results.study]
    rows = rows[rows["dataset"].isin([*results.main_datasets, *claimed])]
    place = (results.study + ": " + rows["dataset"]).where(
        rows["dataset"] != results.study, results.study
    )
    rows = rows.assign(place=place, setting=place + " with " + rows["model"])
    return tables.in_order(rows.query("slice == 'all' and variant == ''"))


main = pd.concat(map(in_main_setting, paper.studies))


def by_setting(rows, *more):
    groups = rows.groupby(["place", "model", *more], sort=False)
    return {"\n".join(key): one for key, one in groups}


def tally(rows, mark, above, below):
    """How many intervals lie wholly on each side of a mark, and in which studies."""
    judged = rows[rows["n_groups"] >= FEWEST_GROUPS]
    if paper.stamp or judged.empty:
        return ""
    higher, lower = (
        f"{len(side)} ({listed(side['study'].unique())})" if len(side) else "none"
        for side in (judged[judged["low"] > mark], judged[judged["high"] < mark])
    )
    cases = f"{counted(len(judged), 'case')} with at least {FEWEST_GROUPS} groups"
    return f"Of {cases}, {above} in {higher}, and {below} in {lower}."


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
    figure = plots.dot_panels(by_setting(rows), "AUROC", mark=0.5, apart=True)
    finding = tally(rows, 0.5, "a method asks more when unsure", "more when sure")
    paper.figure("uncertainty_and_asking", figure, rows, caption, finding)

# %% [markdown]
# ## Does a method beat the best trivial policy?
#
# These policies need no label and no training. The best is chosen anew in each resampling, so the
# interval allows for the choice.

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
    figure = plots.dot_panels(by_setting(rows, "against"), "Gain", mark=0, apart=True)
    finding = tally(rows, 0, "a method beats every trivial policy", "loses to the best")
    paper.figure("gain_over_trivial_policies", figure, rows, caption, finding)

# %% [markdown]
# ## Is the error in deciding or in answering?
#
# An item that ends wrongly is an error in deciding if the action was wrong too, and otherwise an
# error in answering. Only studies with a label for when to ask can tell the two apart.

# %%
rows = main[main["metric"].isin(ERROR_METRICS) & ~main["method"].isin(TRIVIAL)]
if len(rows):
    parts = {name: metric.label for name, metric in ERROR_METRICS.items()}
    errors = rows.pivot(index=["setting", "method"], columns="metric", values="value")
    summed = errors.groupby("setting").sum().loc[rows["setting"].unique()]
    shares = (summed["deciding_error"] / summed.sum(axis="columns")).dropna()
    said = "; ".join(f"{share:.0%} in {setting}" for setting, share in shares.items())
    finding = f"Over all methods, the share of the errors that lies in deciding is {said}."
    figure = plots.stacked_panels(by_setting(rows), parts, "Share of items", apart=True)
    caption = "Items that ended wrongly, after the wrong action or after the right one."
    paper.figure("deciding_and_answering", figure, rows, caption, finding * bool(said))

    table = tables.by_method(
        rows.assign(model=rows["setting"]), tables.columns_by(rows, "metric", parts)
    )
    caption = "The same, with intervals."
    paper.table("errors", table.rename(columns={"Model": "Setting"}), rows, caption)

# %%
paper.save()
