# The gpu scale's own methods and settings, on a CPU, with small models and a little of the real data.
# It tries that scale's jobs, up to the paper, in a few hours on two cores. Its results mean nothing.
#   ./reproduce --scale gpu --config examples/gpu-on-cpu.yaml
device: cpu
seeds: [0]

models:
  SmolLM2-135M-Instruct-int8: # τ-bench's second agent
    repo: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    parameters: 135e6
    precision: int8
    studies: []
  SmolLM3-3B: # judges PACIFIC's answers and writes its added turns, which the small model cannot
    repo: HuggingFaceTB/SmolLM3-3B
    revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
    parameters: 3.1e9
    studies: []
    precision: int8

studies:
  pacific:
    models: [SmolLM2-135M-Instruct]
    folds:
      test: {file: pacific/validation.json, dialogues: 2}
      dev: {file: pacific/validation.json, dialogues: 2}
      train: {file: pacific/validation.json, dialogues: 4}
    user: SmolLM2-135M-Instruct
    judge: SmolLM3-3B
    grpo_dialogues: 1
    sweeps: {dialogues: 1, generator: SmolLM3-3B}

  bace: &simmc
    models: [SmolLM2-135M-Instruct]
    folds:
      test: {file: simmc/simmc2.1_dials_dstc11_dev.json, scenes: 1}
      dev: {file: simmc/simmc2.1_dials_dstc11_dev.json, scenes: 1}
      train: {file: simmc/simmc2.1_dials_dstc11_dev.json, scenes: 20}
    episodes_per_depth: 4
    later_episodes: 4
    archer: {episodes_per_round: 4, replayed: 4} # it draws with replacement, so its data is cut here

  apa:
    models: [SmolLM2-135M]
    train: {questions: 160}
    held_out: 8
    tests:
      ambigqa: {questions: 8}
      situatedqa_geo: {questions: 8}
      situatedqa_temp: {questions: 8}

  colorgrid:
    models: [SmolVLM-256M-Instruct, literal_listener]
    folds:
      test: {games: 4}
      dev: {games: 2}
      train: {games: 10}
    rounds: 4
    subset: false # its 500 rounds cannot be cut

  infogain:
    models: [SmolLM2-135M-Instruct]
    contexts: {train: 2, held_out: 4}
    strict_user: SmolLM2-135M-Instruct
    judge: SmolLM2-135M-Instruct
    episodes:
      agents: [SmolLM2-135M-Instruct, SmolLM2-135M-Instruct-int8]
      user: SmolLM2-135M-Instruct
      tasks: {retail: 1, airline: 0}

  matrix:
    models: [SmolLM2-135M-Instruct]
    datasets:
      abgcoqa:
        files: {train: abgcoqa/coqa_abg_val.json, test: abgcoqa/coqa_abg_test.json}
    most_items: {train: 16, test: 6}
    later_items: 5 # DPO needs an unclear instruction, and IGLU's first is its fifth
    archer: {episodes_per_round: 4, replayed: 4}

  controls: *simmc
