# The paper scale with the paid models that the papers used. It needs OPENAI_API_KEY.
#   whentoask plan --scale paper --config examples/paid.yaml
# The snapshots in config/models.yaml expire: GPT-5-mini's was retired on 2026-12-11, and GPT-4o's
# goes on 2027-01-14. Name a later one under `models`, or pass `--without GPT-5-mini`.
studies:
  pacific:
    user: GPT-4o
    judge: GPT-4o
    sweeps: {generator: GPT-4o}
  apa:
    rewriter: GPT-4o
  colorgrid:
    models: [Qwen2.5-VL-7B, Qwen2.5-VL-72B, GPT-5-mini, literal_listener]
  infogain:
    episodes: {agents: [Qwen3-8B, GPT-4o]}
