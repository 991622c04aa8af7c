# Snakemake schedules the jobs. DVC only versions what they make, in two coarse stages.
stages:
  experiments:
    cmd: whentoask run --scale ${scale} ${options} -- experiments
    always_changed: true # DVC cannot see files that `options` names, and keys make this cheap
    deps:
      - src/whentoask
      - workflow
    params:
      - config/${scale}.yaml:
      - config/models.yaml:
      - config/data.yaml:
    outs: # persisted, or DVC would delete finished jobs before each run
      - results/${scale}/runs:
          persist: true
      - results/${scale}/outcomes:
          persist: true
  report:
    cmd: whentoask report --from results/${scale} --to results/${scale}
    deps:
      - results/${scale}/outcomes
      - config/published
      - config/studies
      - notebooks
      - paper
      - src/whentoask
    outs:
      - results/${scale}/metrics.csv
      - results/${scale}/claims.csv
      - results/${scale}/numbers.tex
      - results/${scale}/tables
      - results/${scale}/figures
      - results/${scale}/notebooks
      - results/${scale}/paper.pdf
      - results/${scale}/report.html
    metrics:
      - results/${scale}/headline.json
    plots:
      - results/${scale}/curves.csv:
          template: scatter
          x: step
          y: loss
