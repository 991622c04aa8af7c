# %% [markdown]
# # Across studies
#
# Two questions that no one of the papers asks. Does a trained model decide when to ask better than
# a policy that needs no language model? And does it ask when it is unsure? Only measures that mean
# the same in each study are compared.

# %% tags=["parameters"]
source = "../results/reference"
destination = "../results/report"
only = ""  # the one exhibit to write

# %%
from functools import partial

import pandas as pd

from whentoask.report import plots, tables
from whentoask.report.across import ASKS_WHEN_UNSURE, OVER_TRIVIAL
from whentoask.report.claims import FEWEST_GROUPS
from whentoask.report.exhibits import Exhibits
from whentoask.report.sections import MAIN_FIGURE
from whentoask.report.wording import counted, dataset_in_words, listed, spelt

paper = Exhibits("across", source, destination, only)
studies = {results.study: results for results in paper.studies}
MOST_PANELS = 8


def in_main_setting(results):
    """Its rows on its main data sets, and on those of its claims."""
    claimed = [claim.measure.dataset for claim in results.ledger.claims.values()]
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
# ## Does a trained model beat a shortcut?
#
# Each line is a benchmark. On the left is the macro F1 of the decision to ask, where 1 is perfect
# and a coin gets about 0.5. A shortcut is a word pattern or a bag-of-words classifier, fitted
# on the benchmark's training items. On the right is the paired difference from the best trivial
# policy, which is usually that shortcut. A whisker that crosses the dotted line is a tie.

# %%
flagships = main["study"].map({name: one.ledger.across.flagship for name, one in studies.items()})
first_models = main["study"].map(
    {name: one.index.settings["models"][0] for name, one in studies.items()}
)
rows = main[
    (main["model"] == first_models)
    & ((main["method"] == flagships) | (main["method"] == "shortcut"))
]
rows = rows.assign(name=rows["dataset"].map(dataset_in_words))
rows = rows.sort_values("study", key=lambda names: names.map(list(studies).index), kind="stable")
# A run without a shortcut is left out, since its model would seem to have beaten one.
rows = rows.merge(rows.query("method == 'shortcut'")[["study", "dataset"]].drop_duplicates())
gaps = rows[rows["metric"] == "macro_f1" + OVER_TRIVIAL].drop_duplicates("name")
if len(gaps):
    pairs = gaps[["study", "dataset"]].merge(rows[rows["metric"] == "macro_f1"])
    judged, finding = firm(gaps), ""
    better, worse = judged["low"] > 0, judged["high"] < 0
    sides = {
        "The models decide better on": better,
        "The models decide worse on": worse,
        "The two cannot be told apart on": ~(better | worse),
    }
    if len(judged):
        finding = (
            f"On {spelt(counted(len(judged), 'benchmark'))}, we compare the models that we trained "
            "with the best policy that needs no language model, such as a word pattern, at "
            "deciding when to ask."
        )
        for words, side in sides.items():
            finding += f" {words} {listed(judged.loc[side, 'name'])}." if side.any() else ""
    caption = (
        "How well a trained model decides when to ask, beside a shortcut that reads only the words "
        "of the request. Macro F1 is 1 for perfect decisions, and about 0.5 for a coin. Each "
        "shortcut is fitted on its benchmark's own training items, and so is each model with "
        "supervised fine-tuning (SFT)."
    )
    if "apa" in set(gaps["study"]):
        caption += " APA-Gen learns from its own sense of ambiguity, on AmbigQA alone."
        if "SituatedQA" in finding:
            finding += " On SituatedQA, only that policy had seen the benchmark's training items."
    figure = plots.rival_panels(pairs, gaps, "Macro F1 of the decision to ask")
    paper.figure(MAIN_FIGURE, figure, pd.concat([pairs, gaps]), caption, finding)
    print(finding)

# %% [markdown]
# ## Does a model ask when it is unsure?
#
# Take an item on which a method asked, and one on which it did not. The AUROC is the chance that
# the model was less sure of the first, when it had to answer both. It is undefined for a method
# that always or never asks.

# %%
rows = main[
    (main["metric"] == ASKS_WHEN_UNSURE) & (main["study"] != "bace")
]  # whose doubt is the game's
if len(rows := rows.dropna(subset="value")):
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
    print(finding)

# %%
paper.save()
