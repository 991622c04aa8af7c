# A few PACIFIC dialogues, with a model that llama.cpp serves on the CPU as the user and the judge.
# docs/endpoints.md says how to make the GGUF file.
#   ./reproduce pacific --scale laptop --config examples/llama.yaml
models:
  SmolLM3-3B:
    reply_tokens: 16 # since it writes about one token a second
    endpoint:
      model: SmolLM3-3B
      concurrency: 1
      extra_body: {chat_template_kwargs: {enable_thinking: false}}
    server:
      path: SmolLM3-3B.gguf
      memory_gb: 4
      arguments: [--ctx-size, 4096, --parallel, 1]

studies:
  pacific:
    methods: [base, sft]
    folds: {test: {dialogues: 2}, dev: {dialogues: 1}, train: {dialogues: 6}}
    sweeps: null
    reply_use: null
    user: SmolLM3-3B
    judge: SmolLM3-3B
