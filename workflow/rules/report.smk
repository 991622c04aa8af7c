# The cheap half. It reads only outcomes/, and reruns whenever one of its sources is newer.


rule summarise:
    input:
        STAMPS,
        EARLIER.values(),
        REPORT_CODE,
        sorted(layout.CONFIG.glob("studies/*.yaml")),
    output:
        metrics="results/{scale}/metrics.csv",
        claims="results/{scale}/claims.csv",
        macros="results/{scale}/numbers.tex",
        headline="results/{scale}/headline.json",
        curves="results/{scale}/curves.csv",
    log:
        "results/{scale}/logs/summarise.log",
    localrule: True
    conda:
        REPORT
    shell:
        "{MAKE:q} {output.metrics:q} --log {log:q}"


rule notebook:
    input:
        "results/{scale}/metrics.csv",
        layout.NOTEBOOKS / "{study}.py",
        sorted(layout.CONFIG.glob("published/*.csv")),
    output:
        notebook="results/{scale}/notebooks/{study}.ipynb",
        exhibits="results/{scale}/notebooks/{study}.json",
        figures=directory("results/{scale}/figures/{study}"),
        tables=directory("results/{scale}/tables/{study}"),
    log:
        "results/{scale}/logs/notebook/{study}.log",
    localrule: True
    conda:
        REPORT
    shell:
        "{MAKE:q} {output.notebook:q} --log {log:q}"


rule paper:
    input:
        expand(
            "results/{{scale}}/notebooks/{study}.json", study=[*plan.studies, *EARLIER, "across"]
        ),
        sorted(layout.PAPER.iterdir()),
    output:
        pdf="results/{scale}/paper.pdf",
        html="results/{scale}/report.html",
    log:
        "results/{scale}/logs/paper.log",
    localrule: True
    conda:
        REPORT
    shell:
        "{MAKE:q} {output.pdf:q} --log {log:q}"
