# vLLM pins a torch of its own, so it lives apart. `whentoask fetch` installs the pip section into
# resources/envs/ when a job will start a server.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - vllm==0.35.0
