# A few minutes on two cores, on invented data. It shows the workflow, and gives no verdicts.
device: cpu
large_model_tokens: 256 # since the caps on replies below suit models of a few hundred million
seeds: [0]

studies:
  pacific:
    models: [SmolLM2-135M-Instruct]
    methods: [base, sft, dpo, grpo]
    methods_on_dev: []
    folds:
      test: {file: demo, dialogues: 6}
      dev: {file: demo, dialogues: 6}
      train: {file: demo, dialogues: 24}
    max_new_tokens: 12
    dialogues_per_batch: 6

    sft: {learning_rate: 1.0e-3}
    action_weight: 4
    dpo: {learning_rate: 2.0e-5}
    dpo_dialogues: 4
    grpo: {learning_rate: 2.0e-5, rollouts: 4, max_new_tokens: 12}
    grpo_dialogues: 3

  bace:
    models: [SmolLM2-135M-Instruct]
    methods: [sft, grpo, archer, bace]
    methods_on_dev: []
    ablations: []
    folds: &simmc_folds
      test: {file: demo, scenes: 6}
      dev: {file: demo, scenes: 6}
      train: {file: demo}
    view: &simmc_view {history: 0, described: 0, positions: false}
    max_new_tokens: 8
    reasoning_tokens: 16
    episodes_per_batch: 12

    episodes_per_depth: 8
    later_episodes: 6
    sft: {learning_rate: 2.0e-3, groups_per_step: 2}
    dpo: {learning_rate: 2.0e-5}
    grpo: {learning_rate: 5.0e-5, groups_per_step: 3, rollouts: 2, max_new_tokens: 8}
    archer:
      learning_rate: 5.0e-5
      rounds: 2
      warm_rounds: 1
      episodes_per_round: 3
      replayed: 3
      steps_per_round: 50
      actor_steps: 1
      max_new_tokens: 8
    bace: {warm_episodes: 6, warm_epochs: 30, rounds: 2, episodes_per_round: 6}
    proposals: {samples: 1, max_new_tokens: 8}

  apa:
    models: [SmolLM2-135M]
    methods: [direct, apa_fixed, apa_gen]
    methods_on_dev: []
    train: {file: demo, layout: ambigqa}
    held_out: 4
    tests:
      ambigqa: {file: demo, layout: ambigqa}
      situatedqa_geo: {file: demo, layout: situatedqa}
    max_new_tokens: 8
    max_rewrite_tokens: 14
    questions_per_batch: 64

    threshold: 0
    sft: {lora_rank: 4, lora_alpha: 16, learning_rate: 3.0e-3, epochs: 2, groups_per_step: 4}
    dpo: {lora_rank: 4, learning_rate: 1.0e-4}
    grpo: {lora_rank: 4, learning_rate: 1.0e-4, groups_per_step: 4, rollouts: 4, max_new_tokens: 8}

  colorgrid:
    models: [literal_listener, SmolVLM-256M-Instruct]
    folds:
      test: {file: demo, games: 4}
      dev: {file: demo, games: 4}
      train: {file: demo}
    rounds: 3
    samples: {max_answer_tokens: 6, max_request_tokens: 12}

  infogain:
    models: [SmolLM2-135M-Instruct]
    methods: [untrained, infogain]
    contexts: {source: demo, train: 4, held_out: 3}
    lessons: 20
    sft: {learning_rate: 2.0e-3}
    dapo:
      learning_rate: 2.0e-4
      groups_per_step: 2
      rollouts: 3
      max_new_tokens: 26
      beta: 0
      clip_high: 0.28
      token_level: true
    samples: 1
    episodes:
      methods: [infogain]
      agents: [SmolLM2-135M-Instruct]
      user: SmolLM2-135M-Instruct
      tasks: {retail: 2}
      trials: 1
      play: {max_steps: 2, max_new_tokens: 12, consult_after_replies: true}

  matrix:
    models: [SmolLM2-135M-Instruct]
    methods: [direct, sft]
    transfer: [sft]
    pacific: false
    datasets:
      iglu: {benchmark: iglu}
      in3: {benchmark: in3}
    most_items: {train: 24, dev: 8, test: 12}
    max_new_tokens: 8
    items_per_batch: 16

    sft: {learning_rate: 1.0e-3, groups_per_step: 2}
    action_weight: 4
    dpo: {learning_rate: 2.0e-5, groups_per_step: 2}
    grpo: {learning_rate: 2.0e-5, groups_per_step: 2, rollouts: 4, max_new_tokens: 12}

  controls:
    models: [SmolLM2-135M-Instruct]
    methods: [sft, dpo]
    methods_on_dev: []
    folds: *simmc_folds
    view: *simmc_view
    max_new_tokens: 8
    reasoning_tokens: 16
    episodes_per_batch: 12
    thresholds: false

    episodes_per_depth: 4
    sft: {learning_rate: 1.0e-3, groups_per_step: 2, snapshots: 0}
    dpo: {learning_rate: 5.0e-4, groups_per_step: 2, snapshots: 2}
    grpo: {learning_rate: 5.0e-5}

  own: # idle until a --config file names `datasets`: see examples/own.yaml
    models: [SmolLM2-135M-Instruct]
    methods: [direct, ambig_aware, sample_rep, self_ask, sft, dpo, grpo, apa_fixed]
    max_new_tokens: 12
    items_per_batch: 16

    sft: {learning_rate: 1.0e-3, groups_per_step: 2}
    action_weight: 4
    dpo: {learning_rate: 2.0e-5, groups_per_step: 2}
    grpo: {learning_rate: 2.0e-5, groups_per_step: 2, rollouts: 4, max_new_tokens: 12}
    later_items: 12
    threshold: 0
