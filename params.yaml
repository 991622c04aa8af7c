# What `dvc repro` runs. The settings of the experiments are in config/<scale>.yaml.
scale: demo
options: "" # more options for `whentoask run`, such as "--data /path/to/benchmarks"
