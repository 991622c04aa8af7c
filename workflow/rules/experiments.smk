# The costly half. Each study's plan.py says which jobs there are; these rules only schedule them.
#
# A job logs to results/<scale>/logs/<stage>/<study>/<job>.log. That file is not declared here,
# since Snakemake would delete it before each retry.


ruleorder: call > predict


rule fetch:
    input:
        parts_of_download,
    output:
        "resources/{download}",
    log:
        f"results/{plan.scale}/logs/fetch/{{download}}.log",
    priority: 1
    localrule: True
    conda:
        TRAINING
    shell:
        "{MAKE:q} {output:q} --log {log:q}"


rule prepare:
    input:
        needs("prepare"),
    output:
        "results/{scale}/runs/prepare/{study}/{job}/manifest.json",
    localrule: True
    conda:
        TRAINING
    shell:
        "{MAKE:q} {output:q}"


rule train:
    input:
        needs("train"),
    output:
        "results/{scale}/runs/train/{study}/{job}/manifest.json",
    conda:
        TRAINING
    threads: cores("train")
    resources:
        **asks("train"),
    shell:
        "{MODULES}{MAKE:q} {output:q}"


rule predict:
    input:
        needs("predict"),
    output:
        "results/{scale}/runs/predict/{study}/{job}/manifest.json",
    conda:
        TRAINING
    threads: cores("predict")
    resources:
        **asks("predict"),
    shell:
        "{MODULES}{MAKE:q} {output:q}"


rule call:
    """A prediction that only calls endpoints needs no node, but does need the network."""
    input:
        needs("predict"),
    output:
        "results/{scale}/runs/predict/{study}/{job}/manifest.json",
    wildcard_constraints:
        job="|".join(CALLERS) or "none",
    localrule: True
    conda:
        TRAINING
    shell:
        "{MAKE:q} {output:q}"


rule score:
    input:
        needs("score"),
    output:
        "results/{scale}/runs/score/{study}/{job}/manifest.json",
    localrule: True
    conda:
        TRAINING
    shell:
        "{MAKE:q} {output:q}"


rule collect:
    """Replaces the study's folder of outcomes, and with it the stamp of any other settings."""
    input:
        all_runs,
    output:
        "results/{scale}/outcomes/{study}/{key}.key",
    log:
        "results/{scale}/logs/collect/{study}/{key}.log",
    localrule: True
    conda:
        REPORT
    shell:
        "{MAKE:q} {output:q} --log {log:q}"
