"""Where jobs run: what each needs, Slurm, GPUs, and the processes that a job starts."""
