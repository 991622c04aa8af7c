# %% [markdown]
# # Exploring results
#
# `whentoask.load` opens a results folder as data frames. This notebook starts on the reference
# results, which come with the package. To see a run of your own, set `source` to its folder,
# such as `../results/demo`. JupyterLab opens this file as a notebook, through Jupytext.

# %% tags=["parameters"]
source = ""

# %%
import whentoask

results = whentoask.load(source) if source else whentoask.load()
results

# %% [markdown]
# ## What held?
#
# `claims` has a row for each claim and model. `reason` says why a test gives no verdict.

# %%
claims = results.claims
claims.loc[claims["primary"], ["study", "model", "statement", "verdict", "reason"]]

# %% [markdown]
# ## How do the methods compare?
#
# `metrics` has a row for each method, slice and metric, with its 95% interval in `low` and `high`.
# `variant` is empty for the main setting.

# %%
study = results.studies[0]
metrics = results.metrics.query("study == @study and variant == '' and slice == 'all'")
dataset = metrics["dataset"].iloc[0]
shown = metrics.query(
    "dataset == @dataset and metric in ['macro_f1', 'ask_rate', 'final_accuracy']"
)
shown.pivot(index=["model", "method"], columns="metric", values="value").round(2)

# %% [markdown]
# ## Where does a method go wrong?
#
# `outcomes` has a row for each item, method and seed, and no text of the benchmark. Any breakdown
# that the paper lacks can be made from it. This is how often each asks, by whether it should.

# %%
outcomes = results.outcomes.query("study == @study and dataset == @dataset and variant == ''")
rates = outcomes.pivot_table("asked", "method", "should_ask").astype(float)
rates.plot.barh(xlabel="Share of items asked about", xlim=(0, 1))

# %% [markdown]
# ## What did the model say?
#
# `transcripts` takes any columns of the outcomes, and adds each item's `messages`. They exist only
# where the run's own `runs/` folder is at hand, so the reference results give no rows.

# %%
method = "sft" if "sft" in set(outcomes["method"]) else outcomes["method"].iloc[0]
missed = results.transcripts(study, dataset=dataset, method=method, should_ask=True, asked=False)
for messages in missed["messages"].head(3):
    print(*(f"{turn['role']}: {turn['content']}" for turn in messages[-3:]), "", sep="\n")
