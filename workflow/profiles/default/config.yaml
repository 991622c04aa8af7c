cores: all
# A job that fails stops only those that need it.
keep-going: true
# Keys already cover code and settings. Snakemake's own notion of them would retrain for nothing.
rerun-triggers: [mtime]
# A job's output appears whole or not at all. After a kill, Snakemake would delete finished ones.
ignore-incomplete: true
keep-incomplete: true
# The workflow has a lock of its own, which does not outlive a killed run.
nolock: true
