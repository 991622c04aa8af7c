# The cheap half. It reads only outcomes/, and reruns whenever one of its sources is newer.


rule summarise:
    """Compute each metric with its interval, and each claim's verdict."""
    input:
        STAMPS,
        EARLIER.values(),
        REPORT_CODE,
        sorted(layout.CONFIG.glob("studies/*.yaml")),
    output:
        metrics=report("results/{scale}/metrics.csv", category="Results"),
        claims=report("results/{scale}/claims.csv", category="Results"),
        macros="results/{scale}/numbers.tex",
        headline="results/{scale}/headline.json",
        curves="results/{scale}/curves.csv",
    log:
        "results/{scale}/logs/summarise.log",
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
        "results/{scale}/metrics.csv",
        layout.NOTEBOOKS / "{study}.py",
        sorted(layout.CONFIG.glob("published/*.csv")),
    output:
        notebook="results/{scale}/notebooks/{study}.ipynb",
        exhibits="results/{scale}/notebooks/{study}.json",
        figures=report(
            directory("results/{scale}/figures/{study}"),
            patterns=["{figure,[^/]+}.svg"],
            category="Figures",
            subcategory="{study}",
        ),
        tables=directory("results/{scale}/tables/{study}"),
    log:
        "results/{scale}/logs/notebook/{study}.log",
    localrule: True
    conda:
        REPORT
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output.notebook:q} --log {log:q}"


rule paper:
    """Set the paper, as a PDF and as one page of HTML."""
    input:
        expand(
            "results/{{scale}}/notebooks/{study}.json", study=[*plan.studies, *EARLIER, "across"]
        ),
        sorted(layout.PAPER.iterdir()),
    output:
        pdf=report("results/{scale}/paper.pdf", category="Results"),
        html="results/{scale}/report.html",
    log:
        "results/{scale}/logs/paper.log",
    localrule: True
    conda:
        REPORT
    params:
        make=MAKE,
    shell:
        "{params.make:q} {output.pdf:q} --log {log:q}"
