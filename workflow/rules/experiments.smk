# The costly half. Each study's plan.py says which jobs there are; these rules only schedule them.


rule fetch:
    output:
        "resources/{download}",
    log:
        f"results/{plan.scale}/logs/fetch/{{download}}.log",
    priority: 1
    localrule: True
    shell:
        "{MAKE:q} {output:q} --log {log:q}"


rule prepare:
    input:
        needs("prepare"),
    output:
        "results/{scale}/runs/prepare/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/prepare/{study}/{job}.log",
    localrule: True
    shell:
        "{MAKE:q} {output:q}"


rule train:
    input:
        needs("train"),
    output:
        "results/{scale}/runs/train/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/train/{study}/{job}.log",
    threads: workflow.cores
    shell:
        "{MAKE:q} {output:q}"


rule predict:
    input:
        needs("predict"),
    output:
        "results/{scale}/runs/predict/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/predict/{study}/{job}.log",
    threads: workflow.cores
    shell:
        "{MAKE:q} {output:q}"


rule score:
    input:
        needs("score"),
    output:
        "results/{scale}/runs/score/{study}/{job}/manifest.json",
    log:
        "results/{scale}/logs/score/{study}/{job}.log",
    localrule: True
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
    shell:
        "{MAKE:q} {output:q} --log {log:q}"
