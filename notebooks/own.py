# %% [markdown]
# # Your own data
#
# The studies' methods on each data set that the config names. Values and intervals come from
# `metrics.csv`. To see the items behind one, use `whentoask show own`.

# %% tags=["parameters"]
source = "../results/demo"
destination = "../results/demo"
only = ""  # the one exhibit to write

# %%
import pandas as pd

from whentoask.analysis.metrics import ERROR_METRICS
from whentoask.benchmarks.items.score import HEADLINE, METRICS, examples
from whentoask.environments.qa.quality import QUALITY_METRICS
from whentoask.report.documents import tables
from whentoask.report.documents.evidence import show_evidence
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.figures import plots
from whentoask.report.wording import METHODS

paper = Exhibits("own", source, destination, only)
results = paper.results
metrics = tables.in_order(paper.metrics)
tested = {name: metrics[metrics["dataset"] == name] for name in results.main_datasets}
statistics = results.statistics()


def labelled(rows, names):
    chosen = rows[(rows["slice"] == "all") & rows["metric"].isin(names)]
    return paper.by_sample(chosen.assign(label=[METRICS[name].label for name in chosen["metric"]]))


# %% [markdown]
# ## The data
#
# Check these counts against what you expect. With under 20 groups in the test split, the intervals
# below are too narrow.

# %%
COUNTS = {
    "items": "Items",
    "groups": "Groups",
    "ambiguous": "Ambiguous",
    "with_a_question": "With their own question",
    "with_a_reply": "With a reply",
}
lines = [
    {"Split": f"{counts['source']}, {counts['split']}"}
    | {COUNTS[key]: int(counts[key]) for key in COUNTS}
    for counts in statistics
    if "split" in counts
]
paper.table("splits", pd.DataFrame(lines), pd.DataFrame(), "The splits that this run used.")

# %% [markdown]
# ## Deciding and answering
#
# Most questions are usually clear, so never asking has a high action accuracy. Macro F1 weighs both
# actions alike. An item that ends wrongly is an error in deciding if the action was wrong too, and
# otherwise an error in answering.

# %%
for name, rows in tested.items():
    shown = labelled(rows, ["action_accuracy", "macro_f1", "final_accuracy"])
    figure = plots.dot_panels(plots.per_model(shown, "label"), "Score")
    paper.figure(f"{name}_overview", figure, shown, f"Every method on the test split of {name}.")
    paper.by_metric(
        f"{name}_deciding",
        rows,
        ["action_accuracy", "macro_f1", "ask_auroc", "ask_rate", "invalid_rate"],
        "The decision to ask. Direct is the policy of never asking, and the trivial policies "
        "answer as it does. Asking at random uses the training split's rate, or else the test's.",
    )
    paper.by_metric(
        f"{name}_answering",
        rows,
        [
            "final_accuracy",
            "final_accuracy_conditional",
            "exact_match",
            "answer_f1",
            *ERROR_METRICS,
        ],
        "The last thing said. The conditional accuracy is over items with the right action.",
    )
    paper.by_metric(
        f"{name}_questions",
        rows,
        [metric for metric in (*QUALITY_METRICS, "question_mrr") if metric in set(rows["metric"])],
        "The questions that were rightly asked. One is on target if it names something of a gold "
        "question or a reply that the request does not.",
    )
    sliced = rows[rows["slice"].str.contains("=") & (rows["metric"] == "action_accuracy")]
    columns = tables.columns_by(
        sliced, "slice", {part: part for part in sliced["slice"].unique()[:8]}
    )
    paper.by_method(f"{name}_slices", sliced, columns, "Action accuracy by the data's own slices.")
    if len(shown := labelled(rows, ERROR_METRICS)):
        parts = {metric: METRICS[metric].label for metric in ERROR_METRICS}
        figure = plots.stacked_panels(plots.per_model(shown), parts, "Share of items")
        caption = "Where the items that ended wrongly went wrong."
        paper.figure(f"{name}_errors", figure, shown, caption)

# %% [markdown]
# ## Some failures
#
# These quote the data, so they appear only where the run's transcripts are at hand.

# %%
for name in tested:
    rows = results.outcomes[results.outcomes["dataset"] == name]
    rows = rows[rows["method"] == ("sft" if "sft" in set(rows["method"]) else "direct")]
    arm = rows[["model", "method", "seed"]].head(1).to_dict("records")[0]
    rows = rows.merge(pd.DataFrame([arm]))
    table = examples(
        results.run_file(f"{name}.jsonl", **arm),
        rows[~rows["correct"].fillna(rows["asked"] == rows["should_ask"])],
    )
    caption = f"The first items that {arm['model']} ({METHODS[arm['method']]}) gets wrong."
    paper.quotation(f"{name}_failures", table, caption)

# %% [markdown]
# ## Checks on the run
#
# Choose any settings on this split, and never on the test split. A high share of outputs at the
# token cap means that `max_new_tokens` is too low.

# %%
for name in tested:
    dev = metrics[metrics["dataset"] == f"{name}_dev"]
    caption = f"The split of {name} on which settings may be chosen."
    paper.by_metric(f"{name}_development_split", dev, [*HEADLINE, "capped_rate"], caption)

# %% [markdown]
# ## How far can these results be trusted?
#
# Three checks follow. The audit shows what a word pattern or a bag of words scores: a method that
# does no better has not been shown to see ambiguity. The measures without a threshold tell a better
# ranking of the items from a mere change in how often a method asks. The last table shows whether
# training changed anything at all.

# %%
show_evidence(paper)
paper.save()
