# The cheap half. It reads only outcomes/, and reruns whenever one of its sources is newer.


rule summarise:
    """Compute each metric with its interval, and each claim's verdict."""
    input:
        STAMPS,
        EARLIER.values(),
        REPORT_CODE,
        sorted(layout.CONFIG.glob("studies/*.yaml")),
    output:
        metrics=report("results/{experiment}/metrics.csv", category="Results"),
        claims=report("results/{experiment}/claims.csv", category="Results"),
        macros="results/{experiment}/numbers.tex",
        headline="results/{experiment}/headline.json",
        curves="results/{experiment}/curves.csv",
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
    """Draw one study's tables and figures, with papermill."""
    input:
        "results/{experiment}/metrics.csv",
        layout.NOTEBOOKS / "{study}.py",
        sorted(layout.CONFIG.glob("published/*.csv")),
    output:
        notebook="results/{experiment}/notebooks/{study}.ipynb",
        exhibits="results/{experiment}/notebooks/{study}.json",
        figures=report(
            directory("results/{experiment}/figures/{study}"),
            patterns=["{figure,[^/]+}.svg"],
            category="Figures",
            subcategory="{study}",
        ),
        tables=directory("results/{experiment}/tables/{study}"),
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
    """Set the article and its supplement, and write the web page."""
    input:
        expand(
            "results/{{experiment}}/notebooks/{study}.json",
            study=[*plan.studies, *EARLIER, "across"],
        ),
        sorted(layout.PAPER.iterdir()),
    output:
        pdf=report("results/{experiment}/paper.pdf", category="Results"),
        supplement=report("results/{experiment}/supplement.pdf", category="Results"),
        html="results/{experiment}/report.html",
    log:
        "results/{experiment}/logs/paper.log",
    localrule: True
    conda:
        REPORT
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output.pdf:q} --log {log:q}"
