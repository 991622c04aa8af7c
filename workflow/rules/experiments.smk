# The costly half. The plan says which jobs there are, and these rules only schedule them.


rule fetch:
    """Download and verify a benchmark's file, or a model."""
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
    """Cut a fold, or write the examples that a method trains on."""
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
    """Train by a step that has no rule of its own below."""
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
    wildcard_constraints:
        job=jobs_of_step("train.sft"),


use rule train as train_dpo with:
    wildcard_constraints:
        job=jobs_of_step("train.dpo"),


use rule train as train_grpo with:
    wildcard_constraints:
        job=jobs_of_step("train.grpo"),


use rule train as train_archer with:
    wildcard_constraints:
        job=jobs_of_step("train.archer"),


use rule train as train_bace with:
    wildcard_constraints:
        job=jobs_of_step("train.bace"),


use rule train as train_dapo with:
    wildcard_constraints:
        job=jobs_of_step("train.dapo"),


rule predict:
    """Let a policy act, and keep its transcripts. Another job of its batch may have done so."""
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
    """A prediction that only calls endpoints needs no node, but does need the network."""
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
    """Turn a study's transcripts into one row of outcomes for each item."""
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
    """Replace the study's folder of outcomes, and with it the stamp of any other settings."""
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
