# %% [markdown]
# # A clarifier rewarded for information gain
#
# Deng et al. train a small model to ask the questions that make a user's goal likelier, and report
# that it helps a tool-calling agent. This notebook tests the reward first, and then the episodes.
# Values and intervals come from `metrics.csv`.

# %% tags=["parameters"]
source = "../results/reference"
destination = "../results/report"
only = ""  # the one exhibit to write

# %%
import pandas as pd

from whentoask.benchmarks.taubench.data import PROBES
from whentoask.benchmarks.taubench.score import FAILURES, commonest_questions, failed_episode
from whentoask.report.documents import tables
from whentoask.report.documents.evidence import show_evidence
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.figures import plots
from whentoask.report.wording import METHODS, SOURCES
from whentoask.studies.infogain import TRAINED

paper = Exhibits("infogain", source, destination, only)
results = paper.results
published = results.published()
held_out = paper.metrics.query("dataset == 'contexts'")
played = paper.metrics.query("dataset == 'taubench'")
main = played.query("variant == ''")
SECOND_HAND = f"Published values are {SOURCES['summary']}, or {SOURCES['third_party']}."


def beside(rows, exhibit):
    return tables.in_order(tables.with_published(rows, published[published["exhibit"] == exhibit]))


# %% [markdown]
# ## What was found
#
# Each claim was written down before the run. It is supported if its whole interval agrees with it,
# and contradicted if none of it does. It is uninformative if its test could not have failed.

# %%
paper.show_findings()

# %% [markdown]
# ## Does the reward measure information?
#
# Four fixed exchanges, in held-out contexts that lack a fact of the goal. A reward that tracks
# information pays for the first. What the other three earn is what it pays for mere wording.

# %%
paper.by_metric(
    "probes",
    held_out[held_out["method"].isin(PROBES)],
    ["information_gain"],
    "Gain, in nats for each token of the goal. The first three put the same specific question. It "
    "is answered with the missing fact, with that fact from another goal, or not at all.",
)

# %% [markdown]
# ## What does training change?
#
# The gain is how much a question and its answer raise the probability of the user's goal. It can
# rise just because the clarifier asks more often, so read it beside the gain per question, and
# beside the two questions that never change.

# %%
paper.by_metric(
    "held_out_gain",
    held_out[~held_out["method"].isin(PROBES)],
    ["information_gain", "scripted_success", "ask_rate", "gain_per_question", "invalid_rate"],
    "Each clarifier on tasks that it never trained on, under one frozen scorer. Silence and "
    "unreadable replies gain 0. A question costs nothing, so this reward alone favours asking. The "
    "scripted agent succeeds if, after one question, the user has named all that the goal needs. "
    "The two constant questions are chosen on training contexts.",
)

# %%
rows = held_out.query("slice == 'all' and metric == 'information_gain'")
if len(rows := tables.in_order(rows[~rows["method"].isin(["never_ask", "shortcut", "oracle"])])):
    rows = paper.by_sample(rows)
    caption = (
        "How much a question and its answer raise the log-probability of each token of the "
        "customer's goal, on held-out dialogues. Silence gains 0. A probe is a scripted exchange "
        "that tests the reward itself, and is named after what the question draws out. A fixed "
        "clarifier asks the same question in every dialogue."
    )
    paper.figure("gain", plots.dot_panels(plots.per_model(rows), "Gain", mark=0), rows, caption)

# %%
curves = results.curves()
shown = {
    (method, quantity): f"{METHODS[method]}\n{title}"
    for method in reversed(TRAINED)
    for quantity, title in [
        ("reward", "Reward"),
        ("ask_rate", "Ask rate"),
        ("groups_without_signal", "Groups without signal"),
    ]
}
if curves["method"].isin(TRAINED).any():
    caption = "Every step of DAPO, and a running mean. Each step sees other contexts."
    paper.figure("training", plots.training_panels(curves, shown), curves, caption)

# %%
model = results.index.settings["models"][0]
for method, when in [("untrained", "before"), ("infogain", "after")]:
    table = commonest_questions(results.run_file("asked.jsonl", model=model, method=method))
    paper.quotation(f"questions_{when}", table, f"What {model} most often asks {when} DAPO.")

# %% [markdown]
# ## Episodes
#
# Many tasks are solved by doing nothing, so success on those that need a change to the database
# stands beside the overall rate.

# %%
for counted in results.statistics(step="survey"):
    headings = {
        "tasks": "Tasks",
        "need_change": "Need a change",
        "solved_by_nothing": "Solved by doing nothing",
    }
    lines = [
        {"Domain": domain}
        | {label: int(counted[f"{domain}_{key}"]) for key, label in headings.items()}
        for domain in ("retail", "airline")
        if f"{domain}_tasks" in counted
    ]
    paper.table("floor", pd.DataFrame(lines), pd.DataFrame(), "All test tasks of each domain.")

# %%
if len(main):
    rows = beside(main, "Main")
    tasks = main.query("slice == 'all'")["n_groups"].max()
    caption = f"On {tasks} tasks. Steps and questions are for each episode. {SECOND_HAND}"
    paper.by_metric(
        "success", rows, ["success_by_domain", "success_with_change", "steps", "questions"], caption
    )

    columns = {
        domain.capitalize(): (rows["slice"] == domain) & (rows["metric"] == "success")
        for domain in ("retail", "airline")
    }
    caption = f"Success under each reward, and with the whole intent given. {SECOND_HAND}"
    paper.by_method("success_by_domain", rows, columns, caption)

    if "pass_2" in set(main["metric"]):
        caption = "The chance that k trials of a task all succeed."
        paper.by_metric("reliability", main, [f"pass_{k}" for k in range(1, 5)], caption)


# %%
def with_variants(rows):
    suffix = rows["variant"].str.replace("_", " ", n=1)
    return rows.assign(name=rows["name"] + (", " + suffix).where(suffix != "", ""))


NAMES = ["success", "success_with_change", "steps", "questions"]
if len(varied := played[played["variant"].str.match("agent_|all_agents")]):
    ours = pd.concat([main[main["method"].isin([*varied["method"], "do_nothing"])], varied])
    caption = f"The same clarifier with other agents. {SECOND_HAND}"
    paper.by_metric("agents", with_variants(beside(ours, "Agents")), NAMES, caption)
if len(varied := played[played["variant"].str.startswith("clarifier_")]):
    rows = with_variants(tables.in_order(pd.concat([main, varied])))
    paper.by_metric("other_clarifiers", rows, NAMES, "With other models as untrained clarifiers.")

# %%
success = played.query("slice == 'all' and metric == 'success'")
if len(rows := success[success["variant"].str.startswith("budget_")]):
    rows = rows.assign(budget=rows["variant"].str.removeprefix("budget_").astype(int))
    by_model = plots.per_model(rows.sort_values("budget"))
    alone = tables.in_order(success.query("method == 'no_clarifier' and variant == ''"))
    figure = plots.line_panels(
        by_model, "budget", "Questions allowed in an episode", "Success", plots.per_model(alone)
    )
    caption = "Success against the budget of questions."
    paper.figure("budget", figure, rows, caption)

# %%
TITLES = {
    ("Main", "all"): "Both domains",
    ("Main", "airline"): "Airline",
    ("Agents", "all"): "Five agents",
}
rows = tables.in_order(published[published["metric"].str.startswith("success")]).assign(kind="")
of_each = dict(iter(rows.groupby(["exhibit", "slice"])))
figure = plots.published_panels({title: of_each[key] for key, title in TITLES.items()}, "Success")
paper.published_figure(figure, rows, f"Success with {rows['model'].iloc[0]} as the clarifier.")

# %% [markdown]
# ## How episodes fail
#
# An episode can end in the wrong state of the database, leave the user without an answer, run out
# of steps, or crash on a malformed call. A clarifier can only help with the first two.

# %%
paper.by_metric(
    "failures",
    main,
    [rate for kind in FAILURES if (rate := f"{kind}_rate") in set(main["metric"])],
    "The share of episodes that fail in each way.",
)
file = results.run_file("episodes.jsonl", model=model, method="infogain", variant="")
caption = "The end of the first episode that failed although the clarifier had asked."
paper.quotation("a_failure", failed_episode(file), caption)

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
