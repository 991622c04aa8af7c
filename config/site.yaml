# Copy this file, fill it in, and pass it as `--site FILE`. Every key is optional, and shows its
# default here. Where one is null, Slurm's own default applies.
account: null
qos: null
gpu_partition: null
cpu_partition: null # for the controller, the probe, and jobs without a GPU

gpu_syntax: gpus # `gpus` asks with --gpus=N, and `gres` with --gres=gpu:N
gpu_model: null # such as a100
gpu_memory_gb: 80 # of one card. It decides how many a job gets.
gpus_per_node: 4
cpus_per_process: 4 # a job has a process for each of its GPUs
training_processes: 1 # SFT, DPO and GRPO get at least so many. More finish sooner, but cost more.

longest_job_hours: 24 # a job that needs longer is submitted again, and resumes
controller_hours: null # for `--submit`. By default, longest_job_hours.
jobs_at_once: 50

modules: [] # such as [cuda/13.0], loaded before each submitted job
scratch: null # a folder that all nodes see, for checkpoints and cached hidden states
