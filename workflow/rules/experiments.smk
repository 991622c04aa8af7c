# The costly half. The plan says which jobs there are, and these rules only schedule them.
#
# No rule has a `benchmark:`, since each job's manifest.json records its seconds and its peak
# memory, on the GPU too. Snakemake would measure the rule's own command, whereas the work may be
# done in the fork server, or by the host of the job's batch, in which case Slurm runs no command.


rule fetch:
    """Download a benchmark's file or a model, and verify it against its pinned checksum.

    This also merges a user's adapter into its base model, and installs vLLM where a job serves one.
    """
    input:
        parts_of_download,
    output:
        "resources/{download}",
    log:
        f"{plan.results}/logs/fetch/{{download}}.log",
    priority: 2
    localrule: True
    conda:
        TRAINING
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output:q} --log {log:q}"


rule prepare:
    """Turn a benchmark's files into what training and evaluation read, without any model.

    That is a split of its items, SFT's demonstrations, DPO's pairs of a better and a worse reply,
    or the audit of how well a shortcut can tell when to ask.
    """
    input:
        needs("prepare"),
    output:
        "results/{scale}/runs/prepare/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/prepare/{study}/{job}.log",
    priority: 1
    localrule: True
    conda:
        TRAINING
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output:q}"


rule train:
    """Train one model with one method and seed, and write its weights and its learning curve.

    A job that is killed resumes from its last checkpoint. This rule takes the steps that have none
    of their own below, such as the colour grids' literal listener.
    """
    input:
        needs("train"),
    output:
        "results/{scale}/runs/train/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/train/{study}/{job}.log",
    wildcard_constraints:
        job=jobs_of_other_trainers(),
    priority: 1
    conda:
        TRAINING
    threads: cores("train")
    resources:
        **asks("train"),
    params:
        make=MAKE,
        modules=MODULES,
    shell:
        "{params.modules}{params.make:q} {output:q}"


use rule train as train_sft with:
    """Supervised fine-tuning: imitate demonstrations of when to ask and what to answer."""
    wildcard_constraints:
        job=jobs_of_step("train.sft"),


use rule train as train_dpo with:
    """DPO: teach the SFT model to prefer the better reply of each pair to the worse."""
    wildcard_constraints:
        job=jobs_of_step("train.dpo"),


use rule train as train_grpo with:
    """GRPO: sample several episodes of each problem from the SFT model, and reinforce those
    whose reward is above their group's mean.
    """
    wildcard_constraints:
        job=jobs_of_step("train.grpo"),


use rule train as train_archer with:
    """ArCHer: learn a critic of whole turns, and train the SFT model on its advantages."""
    wildcard_constraints:
        job=jobs_of_step("train.archer"),


use rule train as train_bace with:
    """BACE: keep the SFT model frozen, and learn a critic that chooses between its proposed
    question and its proposed answer.
    """
    wildcard_constraints:
        job=jobs_of_step("train.bace"),


use rule train as train_dapo with:
    """DAPO: train a clarifier for an agent with tools, rewarding each question by its
    information gain about the user's goal, or by a judge's rating.
    """
    wildcard_constraints:
        job=jobs_of_step("train.dapo"),


rule predict:
    """Run a model without training it, and keep its transcripts. Nothing is scored here.

    Mostly a policy plays a split: it answers each item or asks, a simulated user replies, and it
    goes on. Judging, and labelling data with a model, are predictions too. Another job of the same
    batch may have done the work already, with the servers that they share.
    """
    input:
        needs("predict"),
    output:
        update("results/{scale}/runs/predict/{study}/{job}/manifest.json"),
    log:
        "results/{scale}/logs/predict/{study}/{job}.log",
    wildcard_constraints:
        job=predictions(only_calls=False),
    priority: urgency
    conda:
        TRAINING
    threads: cores("predict")
    resources:
        **asks("predict"),
        **{turn: turn_in(batch) for turn, batch in TURNS.items()},
    params:
        make=MAKE,
        modules=MODULES,
    shell:
        "{params.modules}{params.make:q} {output:q}"


rule call:
    """Make a prediction that only calls endpoints, and so needs the network but no node."""
    input:
        needs("predict"),
    output:
        "results/{scale}/runs/predict/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/predict/{study}/{job}.log",
    wildcard_constraints:
        job=predictions(only_calls=True),
    priority: 1
    localrule: True
    conda:
        TRAINING
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output:q}"


rule score:
    """Turn a study's transcripts into one row of outcomes for each policy, seed and item.

    A row says whether the policy asked, whether it should have, and how good its answer was. The
    trivial policies, such as never asking, are scored here too. No model runs.
    """
    input:
        needs("score"),
    output:
        "results/{scale}/runs/score/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/score/{study}/{job}.log",
    priority: 1
    localrule: True
    conda:
        TRAINING
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output:q}"


rule collect:
    """Gather a study's outcomes, learning curves and manifests: all that the report reads.

    The folder is replaced whole, and its stamp names the settings that it is of.
    """
    input:
        all_runs,
    output:
        "results/{experiment}/outcomes/{study}/{key}.key",
    log:
        "results/{experiment}/logs/collect/{study}/{key}.log",
    priority: 1
    localrule: True
    conda:
        REPORT
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output:q} --log {log:q}"
