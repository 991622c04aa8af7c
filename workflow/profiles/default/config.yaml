cores: all
# Keys already cover code and settings. Snakemake's own notion of them would retrain for nothing.
rerun-triggers: [mtime]
rerun-incomplete: true
