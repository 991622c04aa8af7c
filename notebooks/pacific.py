# %% [markdown]
# # Post-clarification answering on PACIFIC
#
# Su and Healey report that fine-tuning soon teaches a model *when* to ask, but that its answer
# after the user's reply stays poor. This notebook redraws their exhibits from stored outcomes.
# It computes no statistic: values and intervals come from `metrics.csv`.

# %% tags=["parameters"]
source = "../results/reference"
destination = "../results/report"
only = ""  # the one exhibit to write

# %%
import pandas as pd

from whentoask.benchmarks.pacific.score import METRICS, first_example
from whentoask.report.documents import tables
from whentoask.report.documents.evidence import show_evidence
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.figures import plots
from whentoask.report.wording import METHODS, SOURCES, TRIVIAL, number

paper = Exhibits("pacific", source, destination, only)
metrics = paper.metrics.copy()
if paper.results.index.settings["calibrate"]:  # then show the model's own choice as a method too
    own_choice = metrics["variant"] == "uncalibrated"
    metrics.loc[own_choice, ["method", "variant"]] = ["sft_uncalibrated", ""]
test = metrics.query("dataset == 'pacific'")
main = test.query("variant == ''")
models = list(main["model"].unique())
drawn = main[main["method"].isin(set(METHODS) - set(TRIVIAL) | {"never_ask"})]  # as their floor

ACTION = ["action_accuracy", "macro_f1", "weighted_f1"]
ANSWER = ["final_accuracy", "final_accuracy_conditional"]
TYPES = {"ambiguous": "Ambiguous", "unambiguous": "Unambiguous", "all": "Overall"}


def labels(names):
    return {name: METRICS[name].label for name in names}


# %% [markdown]
# ## What was found
#
# Each claim was written down before the run. It is supported if its whole interval agrees with it,
# and contradicted if none of it does. It is uninformative if its test could not have failed.

# %%
paper.show_findings()

# %% [markdown]
# ## Deciding
#
# Four queries in five are clear, so never asking already has a high action accuracy. Macro F1
# weighs both actions alike, and AUROC shows what the model knows whatever its threshold.

# %%
paper.by_metric(
    "actions",
    main,
    [*ACTION, "ask_auroc", "ask_rate"],
    "The decision to ask, on the test fold. AUROC is that of the model's log-odds of asking. The "
    "rule asks unless the question has a number or a word that points back. Asking at random uses "
    "the training fold's rate, and asking when needed uses the labels.",
)

# %%
rows = drawn.query("slice == 'all' and metric in @ACTION")
figure = plots.bar_panels(plots.per_model(rows), "metric", labels(ACTION), "Score")
paper.figure("figure_1", figure, rows, "How well each method chooses between asking and answering.")

# %% [markdown]
# Macro F1 also moves when a model merely asks more or less often. AUROC does not, so a method that
# raises the first and not the second has only moved a threshold.

# %%
rows = tables.in_order(
    drawn.query("slice == 'all' and metric in ['ask_auroc', 'macro_f1', 'ask_rate']")
)
rows = pd.concat(
    [
        rows,
        tables.in_order(
            main.query("method == 'shortcut' and slice == 'all'").merge(
                rows[["metric"]].drop_duplicates()
            )
        ),
    ]
)
rows = rows[rows["method"] != "never_ask"].assign(
    label=lambda rows: rows["metric"].map(labels(METRICS))
)
caption = "The decision to ask on PACIFIC, before training and after each kind of it."
if "shortcut" in set(rows["method"]):
    caption += " The shortcut has a threshold of its own, so compare it with the models by AUROC."
if paper.results.index.settings["calibrate"]:
    caption += (
        " SFT asks above a threshold that was set on the development fold. The uncalibrated SFT "
        "model, DPO and GRPO take whichever action they write, so compare those with each other."
    )
paper.figure("post_training", plots.dot_panels(plots.per_model(rows, "label"), ""), rows, caption)

# %% [markdown]
# ## Answering
#
# Final accuracy counts every query. Its conditional form keeps only those on which the action was
# right, and so is undefined on ambiguous queries for a model that never asks.

# %%
rows = drawn.query("slice == 'all' and metric in @ANSWER")
figure = plots.bar_panels(plots.per_model(rows), "metric", labels(ANSWER), "Accuracy")
caption = "Accuracy of the last answer, on all queries and on those where the action was right."
paper.figure("figure_2", figure, rows, caption)

# %% [markdown]
# ## By type of query
#
# An overall score hides the ambiguous queries, which are few. A model that never asks has an action
# accuracy of 1 on clear queries and 0 on ambiguous ones, so read each method's two bars together.

# %%
rows = drawn.query("metric == 'action_accuracy'")
figure = plots.bar_panels(plots.per_model(rows), "slice", TYPES, "Action accuracy")
paper.figure("figure_3", figure, rows, "Action accuracy by type of query.")

# %%
rows = drawn.query("metric in @ANSWER")
by_title = plots.per_model(rows.assign(label=rows["metric"].map(labels(ANSWER))), "label")
figure = plots.bar_panels(by_title, "slice", TYPES, "Accuracy")
caption = "The two answer metrics by type of query. n/a: the action was never right."
paper.figure("figure_4", figure, rows, caption)

# %%
columns = {
    f"{TYPES[part]}{suffix}": (main["slice"] == part) & (main["metric"] == metric)
    for part, metric, suffix in [
        ("all", "final_accuracy", ""),
        ("unambiguous", "final_accuracy", ""),
        ("ambiguous", "final_accuracy", ""),
        ("ambiguous", "final_accuracy_conditional", " (cond.)"),
    ]
}
paper.by_method(
    "answers",
    main,
    columns | tables.metric_columns(main, ["answer_f1"], METRICS),
    "Final accuracy by type of query, and the official F1 overall. A trivial policy only decides "
    "whether to ask: its questions and answers are the SFT model's.",
)

# %% [markdown]
# ## Beside the published values
#
# The paper's models are far larger than those of the smaller scales. Compare the pattern, not the
# level: it reports a high action accuracy on ambiguous queries together with a low final accuracy.

# %%
published = paper.results.published()
rows = published[["method", "variant", "slice", "metric"]].drop_duplicates().merge(main)
theirs = published.assign(
    column="Published: " + published["model"], cell=published["value"].map(number)
)
ours = rows.assign(column="Measured: " + rows["model"], cell=tables.cells(rows))
both = pd.concat([theirs, ours])
table = both.pivot(index="metric", columns="column", values="cell")[both["column"].unique()]
table = table.rename(index=labels(METRICS)).rename_axis(index="Metric", columns=None).reset_index()
sourcing = " and ".join(SOURCES[name] for name in published["source"].unique())
caption = f"SFT on ambiguous queries. The published values are {sourcing}."
paper.table("published_and_measured", table, rows, caption)

# %%
rows = published.assign(name=published["metric"].map(labels(METRICS)), kind="")
figure = plots.published_panels(plots.per_model(rows), "Accuracy")
paper.published_figure(figure, rows, "SFT on ambiguous queries, from its Figures 3 and 4.")

# %% [markdown]
# ## The control: is it the reply, or just the question?
#
# A poor answer after a clarification has two readings. The model may fail to use the reply, or
# the question may be too hard for it in any wording. Asking the same questions in their
# self-contained wording tells the two apart.

# %%
ambiguous = main["slice"] == "ambiguous"
columns = {
    heading: ambiguous & (main["metric"] == metric)
    for heading, metric in {
        "Two steps, all": "final_accuracy",
        "Self-contained, all": "self_contained_accuracy",
        "Two steps, where it asked": "final_accuracy_conditional",
        "Self-contained, where it asked": "self_contained_accuracy_conditional",
    }.items()
}
paper.by_method(
    "control",
    main,
    columns,
    "Accuracy on ambiguous queries through the two-step protocol, and when the same query is put "
    "in its self-contained wording. The last two columns cover the same queries.",
)

# %% [markdown]
# ## Is the reply used, once a model can answer at all?
#
# Untrained models of several sizes answer the ambiguous queries whose answer is a span. A model
# that uses the reply does better with the true one than with another query's, or with none.

# %%
spans = metrics.query(
    "dataset == 'pacific_spans' and slice == 'all' and metric == 'final_accuracy'"
)
if len(spans):
    caption = (
        "Accuracy on ambiguous queries whose answer can be copied from the report. The clarifying "
        "question is the data set's own. Each model is the instruction-tuned one of its size."
    )
    names = {name: name.removesuffix("-Instruct") for name in spans["model"].unique()}
    figure = plots.bar_panels({"": spans}, "model", names, "Accuracy")
    paper.figure("reply_use", figure, spans, caption)

# %% [markdown]
# ## Two dialogues
#
# These quote the benchmark, so they appear only where the run's transcripts are at hand.

# %%
outcomes = paper.results.outcomes
seed = int(outcomes["seed"].min())
arm = {"dataset": "pacific", "model": models[0], "method": "sft", "variant": "", "seed": seed}
asked = outcomes[(outcomes[list(arm)] == list(arm.values())).all(axis="columns")]
asked = asked[asked["should_ask"] & asked["asked"]]
transcripts = paper.results.run_file("transcripts.jsonl", **arm)
for name, correct, ending in [("figure_5", True, "rightly"), ("figure_6", False, "wrongly")]:
    if turns := first_example(transcripts, asked[asked["correct"] == correct]):
        caption = f"The first test query on which SFT rightly asks, then answers {ending}."
        paper.quotation(name, pd.DataFrame(turns, columns=["Speaker", "Text"]), caption)

# %% [markdown]
# ## Does more training data help?
#
# Both sweeps add synthetic queries to the training dialogues. One varies how many, the other what
# share of them is ambiguous.

# %%
if len(swept := test[test["variant"].str.startswith("turns_")]):
    sweeps = paper.results.index.settings["sweeps"]
    grid = swept["variant"].str.extract(r"turns_(?P<turns>\d+)(?:_rate_(?P<rate>.+))?")
    swept = swept.assign(turns=grid["turns"].astype(int), rate=grid["rate"].astype(float))
    plain = swept.query("turns == 0")
    rate, turns = sweeps["rate_of_added_turns"], sweeps["turns_at_rates"]
    by_turns = swept[(swept["rate"] == rate) & swept["turns"].isin(sweeps["added_turns"])]
    by_rate = swept[(swept["turns"] == turns) & swept["rate"].isin(sweeps["rates"])]
    overall = "slice == 'all' and metric == 'final_accuracy'"

    for name, rows, x, x_label, fixed in [
        (
            "figure_7",
            by_turns,
            "turns",
            "Added turns",
            f"Each is ambiguous with probability {rate:g}.",
        ),
        (
            "figure_8",
            by_rate,
            "rate",
            "Clarification rate",
            f"Each dialogue has {turns} added turns.",
        ),
    ]:
        if len(points := rows.query(overall)):
            by_model = plots.per_model(points.sort_values(x))
            levels = plots.per_model(plain.query(overall).assign(name="No added turns"))
            figure = plots.line_panels(by_model, x, x_label, "Final accuracy", levels)
            caption = (
                f"Final accuracy by {x_label.lower()}. {fixed} The band is plain SFT's interval."
            )
            paper.figure(name, figure, pd.concat([plain.query(overall), points]), caption)

    rows = pd.concat([plain, by_rate.sort_values("rate"), main[main["method"].isin(TRIVIAL)]])
    names = rows["rate"].map("Rate {:g}".format).where(rows["turns"] > 0, "Plain SFT")
    rows = rows.assign(name=names.where(rows["variant"] != "", rows["method"].map(METHODS)))
    caption = f"The decision to ask by clarification rate, with {turns} added turns."
    paper.by_metric("table_8", rows, [*ACTION, "ask_rate"], caption)
    final = rows["metric"] == "final_accuracy"
    columns = {heading: final & (rows["slice"] == part) for part, heading in TYPES.items()}
    columns |= tables.metric_columns(rows, ["final_accuracy_conditional"], METRICS)
    caption = (
        f"Final accuracy by clarification rate, with {turns} added turns. The trivial policies "
        "speak through the SFT model of the whole training fold."
    )
    paper.by_method("table_9", rows, columns, caption)

# %% [markdown]
# ## Checks on the run
#
# Settings are chosen on the development fold. Outputs that break the format or hit the token cap
# are scored like any other, and counted here.

# %%
dev = metrics.query("dataset == 'pacific_dev' and variant == ''")
names = ["action_accuracy", "macro_f1", "ask_auroc", *ANSWER]
paper.by_metric("development_fold", dev, names, "The fold on which settings may be chosen.")

# %%
judged = ["exact_match", "unjudged_rate"] if paper.results.index.settings["judge"] else []
paper.by_metric(
    "outputs",
    main,
    ["invalid_rate", "capped_rate", *judged],
    "The share of queries with an output that lacks its label, or that was cut at the token cap. "
    "An output without a label is still read: as a question if it ends with a question mark.",
)

# %%
curves = paper.results.curves().query("variant == ''")
shown = {
    ("sft", "loss"): "SFT loss",
    ("dpo", "loss"): "DPO loss",
    ("grpo", "reward"): "GRPO reward",
    ("grpo", "groups_without_signal"): "GRPO groups\nwithout signal",
}
others = [method for method in curves["method"].unique() if method not in ("sft", "dpo", "grpo")]
shown |= {(method, "loss"): f"{METHODS[method]} loss" for method in others}
if len(curves):
    caption = "Every training step, and a running mean. Each step sees different dialogues."
    paper.figure("training", plots.training_panels(curves, shown), curves, caption)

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
