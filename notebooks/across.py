# %% [markdown]
# # Across studies
#
# Two questions that no one of the papers asks. Does a trained model rank requests by ambiguity
# better than a bag of words does? And does it ask when it is unsure? Only measures that mean the
# same in each study are compared.

# %% tags=["parameters"]
source = "../results/reference"
destination = "../results/report"
only = ""  # the one exhibit to write

# %%
from functools import partial

import pandas as pd

from whentoask.analysis.shortcuts import MOST_EXAMPLES
from whentoask.report.documents import tables
from whentoask.report.documents.evidence import beside_bag_of_words
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.figures import plots
from whentoask.report.statistics.across import ASKS_WHEN_UNSURE
from whentoask.report.statistics.verdicts import suffices
from whentoask.report.wording import dataset_in_words, listed

paper = Exhibits("across", source, destination, only)
studies = {results.study: results for results in paper.studies}
MOST_PANELS = 8


def in_main_setting(results):
    """Its rows on its main data sets, and on those of its claims."""
    claimed = [claim.measure.dataset for claim in results.spec.claims.values()]
    rows = paper.metrics[paper.metrics["study"] == results.study]
    rows = rows[rows["dataset"].isin([*results.main_datasets, *claimed])]
    place = (results.study + ": " + rows["dataset"]).where(
        rows["dataset"] != results.study, results.study
    )
    rows = rows.query("slice == 'all' and variant == ''")
    control = rows["model"].isin(results.spec.controls)
    model = rows["model"].mask(control, rows["model"] + " (a control)")
    rows = rows.assign(firm=suffices(results, rows), place=place, model=model)
    return tables.in_order(rows)


main = pd.concat(map(in_main_setting, paper.studies))


def show(name, draw, rows, caption, finding, *more):
    """A panel for each setting, in as many figures as it takes to keep them legible."""
    titled = list(plots.panels_by(paper.by_sample(rows), "place", "model", *more).items())
    for part, start in enumerate(range(0, len(titled), MOST_PANELS)):
        shown = dict(titled[start : start + MOST_PANELS])
        suffix = f"_part_{part + 1}" if part else ""
        figure, data = draw(shown, apart=True), pd.concat(shown.values())
        paper.figure(name + suffix, figure, data, caption, "" if part else finding)


def tally(rows, mark, above, below):
    """For each study, how many intervals lie wholly on each side of a mark."""
    if not len(judged := rows[rows["firm"]]):
        return ""
    sentences = []
    for words, side in [(above, judged["low"] > mark), (below, judged["high"] < mark)]:
        by_study = side.groupby(judged["study"], sort=False)
        counts = listed(
            f"{own_rows.sum()} of {len(own_rows)} in {study}" for study, own_rows in by_study
        )
        sentences.append(f"{words}: {counts}.")
    if len(judged) < len(rows):
        sentences.append("Controls, and results with too few seeds or groups, are not counted.")
    return " ".join(sentences)


# %% [markdown]
# ## Does a trained model rank requests better than a bag of words?
#
# Each line is a benchmark on which both had the same training items. The measure is the AUROC,
# which needs no threshold: 1 is perfect, and a coin gets 0.5. On the right is the paired
# difference. A whisker that crosses the dotted line leaves the question open.

# %%
compared = [rows for rows in map(beside_bag_of_words, paper.studies) if len(rows)]
if compared:
    rows = pd.concat(compared).drop_duplicates(["dataset", "method", "metric"])
    rows = rows.assign(name=rows["dataset"].map(dataset_in_words))
    pairs, gaps = rows[rows["metric"] == "ask_auroc"], rows[rows["metric"] != "ask_auroc"]
    judged = gaps[gaps["firm"]]
    better, worse = judged["low"] > 0, judged["high"] < 0
    sides = {
        "The trained model ranks the requests better on": better,
        "The trained model ranks the requests worse on": worse,
        "The interval leaves the difference open on": ~(better | worse),
    }
    sentences = [
        f"{words} {listed(judged.loc[side, 'name'] + ' (' + judged.loc[side, 'cell'] + ')')}."
        for words, side in sides.items()
        if side.any()
    ]
    if sentences:
        sentences.insert(
            0,
            "We compare SFT with a bag of words that had the same training items, by the "
            "difference in AUROC. This comparison is exploratory.",
        )
    caption = (
        "How well the score for asking ranks each benchmark's requests by ambiguity, after "
        "supervised fine-tuning (SFT) and with a logistic regression on the words of the request. "
        "Both had the same training split, of which the regression reads the first "
        f"{MOST_EXAMPLES:,} at most. AUROC needs no threshold, and a coin gets 0.5."
    )
    figure = plots.rival_panels(pairs, gaps, "AUROC")
    paper.figure(
        "shortcuts", figure, rows.drop(columns=["cell", "firm"]), caption, " ".join(sentences)
    )
    print(*sentences)

# %% [markdown]
# ## Does a model ask when it is unsure?
#
# Take an item on which a method asked, and one on which it did not. The AUROC is the chance that
# the model was less sure of the first, when it had to answer both. It is undefined for a method
# that always or never asks.

# %%
# In bace, the uncertainty is the game's and not the model's.
rows = main[(main["metric"] == ASKS_WHEN_UNSURE) & (main["study"] != "bace")]
if len(rows := rows.dropna(subset="value")):
    measures = [
        f"in {name}, {studies[name].spec.across.doubt.meaning}" for name in rows["study"].unique()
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
