# The real benchmarks with a small model, on two cores and 8 GB.
device: cpu
seeds: [0]

studies:
  pacific:
    models: [SmolLM2-135M-Instruct]
    methods: [base, sft, dpo, grpo]
    methods_on_dev: [sft]
    folds:
      test: {file: pacific/validation.json, dialogues: 60}
      dev: {file: pacific/validation.json, dialogues: 47}
      train: {file: pacific/validation.json, dialogues: 170}
    max_new_tokens: 32
    dialogues_per_batch: 8

    sft: {learning_rate: 5.0e-4}
    # The action is one token in ten and one query in five asks, so unweighted SFT hardly ever does.
    action_weight: 4
    ask_weight: 2.5
    calibrate: true # even so, it asks half as often as it should
    dpo: {learning_rate: 2.0e-5}
    dpo_dialogues: 24
    clear_per_ambiguous: 2
    grpo: {learning_rate: 5.0e-5, rollouts: 4, max_new_tokens: 24}
    grpo_dialogues: 12
    sweeps:
      dialogues: 36
      added_turns: [1, 3] # and none, which is plain SFT
      rates: [0.1, 0.5, 0.9]
