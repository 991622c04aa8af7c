"""What is particular to each paper: its benchmark, and its sweeps and ablations."""
