# %% [markdown]
# # Do the trainers work?
#
# A method that gains nothing may be weak, or broken. To tell which, each trainer here starts from
# an SFT model that is weak on purpose, in the SIMMC game, where the best play is known.

# %% tags=["parameters"]
source = "../results/reference"
destination = "../results/report"
only = ""  # the one exhibit to write

# %%
import pandas as pd

from whentoask.analysis.intervals import ESTIMATE_COLUMNS, share_of
from whentoask.report.documents import tables
from whentoask.report.documents.evidence import show_evidence
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.figures import plots
from whentoask.report.statistics.study_spec import Measure
from whentoask.report.statistics.verdicts import difference

paper = Exhibits("controls", source, destination, only)
results = paper.results
main = tables.in_order(paper.metrics.query("dataset == 'simmc' and variant == ''"))
trainers = [method for method in results.index.settings["methods"] if method != "sft"]
main = main[main["method"].isin(["sft", *trainers, "never_ask", "ask_once", "rule", "optimal"])]

# %% [markdown]
# ## What was found
#
# Each claim was written down before the run. It is supported if its whole interval agrees with it,
# and contradicted if none of it does. It is uninformative if its test could not have failed.

# %%
paper.show_findings()

# %% [markdown]
# ## What each method earns
#
# The weak model asks whether or not it needs to. A method must learn to stop when one candidate is
# left, and to go on otherwise. Never asking earns far less than the weak model does.

# %%
paper.by_metric(
    "methods",
    main,
    ["reward", "optimal_count_rate", "unnecessary_question_rate", "missed_question_rate"],
    "Each method on the test fold, from the same weak SFT model. Unnecessary: episodes that need "
    "no question, but get one. Missed: episodes that need one, but get none.",
)

# %%
rows = main.query("slice == 'all' and metric in ['reward', 'optimal_count_rate']")
rows = paper.by_sample(rows.assign(label=[results.metrics[name].label for name in rows["metric"]]))
figure = plots.dot_panels(plots.per_model(rows, "label"), "For each episode")
caption = "Reward, and the share of episodes with the optimal count, from a weak SFT model."
paper.figure("from_a_weak_start", figure, rows, caption)

# %% [markdown]
# ## How much of the gap is closed?
#
# The gap is what the best play earns over the weak model. Both are resampled together with each
# method's gain, by scene and by seed.


# %%
def over_start(model, method):
    sides = ((model, Measure(method=name, metric="reward")) for name in (method, "sft"))
    return difference(results, *sides)


rewards = main.query("slice == 'all' and metric == 'reward' and method in @trainers")
parts = []
for row in rewards.to_dict("records"):
    gain, gap = over_start(row["model"], row["method"]), over_start(row["model"], "optimal")
    for name, estimate in {"Gain in reward": gain, "Share of the gap": share_of(gain, gap)}.items():
        parts.append(row | dict(zip(ESTIMATE_COLUMNS, estimate.as_row(), strict=True), part=name))
if parts:
    rows = pd.DataFrame(parts)
    columns = {name: rows["part"] == name for name in rows["part"].unique()}
    caption = (
        "What each method earns over its weak start, and that gain as a share of what the best "
        "play earns over the same start."
    )
    paper.by_method("gap_closed", rows, columns, caption)

# %% [markdown]
# ## How far can these results be trusted?
#
# The curves show each training on the development fold, and the step that it kept.

# %%
show_evidence(paper)
paper.save()
