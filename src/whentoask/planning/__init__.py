"""Config, downloads and keyed jobs: what benchmarks and methods plan their work with."""
