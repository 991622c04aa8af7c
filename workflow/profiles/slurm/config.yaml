# What is the same on every cluster. The rest is in a site file: see config/site.yaml.
executor: slurm
jobs: 50
local-cores: 2 # for the cheap rules, and for jobs that only call an endpoint
keep-going: true
latency-wait: 60
slurm-requeue: true # after pre-emption
slurm-pass-command-as-script: true # or a shell would expand the paths in it
retries: 3 # after a time limit or `scancel`. `whentoask run` adds what the longest job needs.

# As in the default profile.
rerun-triggers: [mtime]
ignore-incomplete: true
keep-incomplete: true
nolock: true
