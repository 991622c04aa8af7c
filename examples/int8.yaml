# A model of 3B parameters on PACIFIC's laptop test fold, in 8 bits, on two cores.
#   ./reproduce pacific --scale laptop --config examples/int8.yaml
models:
  SmolLM3-3B:
    repo: HuggingFaceTB/SmolLM3-3B
    revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
    parameters: 3.1e9
    precision: int8

studies:
  pacific:
    models: [SmolLM3-3B]
    methods: [base]
    methods_on_dev: []
    sweeps: null
    reply_use: null
