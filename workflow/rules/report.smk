# The cheap half. It reads only outcomes/, and reruns whenever one of its sources is newer.
# It works in .build/, and the last rule puts the report in place: see pipeline/experiments.py.


rule summarise:
    """Compute each metric with its interval from the outcomes, and test each paper's claims.

    A claim's verdict says whether this run bears it out.
    """
    input:
        STAMPS,
        INDEXES,
        sources(layout.PACKAGE, "report/**/*.py", "analysis/*.py", "benchmarks/*/score.py"),
        sources(layout.CONFIG, "studies/*.yaml"),
    output:
        metrics=report("results/{experiment}/.build/metrics.csv", category="Results"),
        claims=report("results/{experiment}/.build/claims.csv", category="Results"),
        macros="results/{experiment}/.build/numbers.tex",
        headline="results/{experiment}/.build/headline.json",
        curves="results/{experiment}/.build/curves.csv",
    log:
        "results/{experiment}/logs/summarise.log",
    localrule: True
    conda:
        REPORT
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output.metrics:q} --log {log:q}"


rule notebook:
    """Run a study's notebook with papermill, which draws its tables and figures.

    The notebook `across` compares the studies.
    """
    input:
        "results/{experiment}/.build/metrics.csv",
        lambda wildcards: sources(layout.NOTEBOOKS, f"{wildcards.study}.py"),
        sources(layout.CONFIG, "published/*.csv"),
    output:
        notebook="results/{experiment}/.build/notebooks/{study}.ipynb",
        exhibits="results/{experiment}/.build/notebooks/{study}.json",
        figures=report(
            directory("results/{experiment}/.build/figures/{study}"),
            patterns=["{figure,[^/]+}.svg"],
            category="Figures",
            subcategory="{study}",
        ),
        tables=directory("results/{experiment}/.build/tables/{study}"),
    log:
        "results/{experiment}/logs/notebook/{study}.log",
    localrule: True
    conda:
        REPORT
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output.notebook:q} --log {log:q}"


rule paper:
    """Typeset the article and its supplement, write the web page, and deliver the report."""
    input:
        expand(
            "results/{{experiment}}/.build/notebooks/{study}.json",
            study=[*plan.studies, *EARLIER, "across"],
        ),
        sources(layout.PAPER, "*"),
    output:
        pdf=report("results/{experiment}/.build/paper.pdf", category="Results"),
        supplement=report("results/{experiment}/.build/supplement.pdf", category="Results"),
        html="results/{experiment}/.build/report.html",
    log:
        "results/{experiment}/logs/paper.log",
    localrule: True
    conda:
        REPORT
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output.pdf:q} --log {log:q}"
