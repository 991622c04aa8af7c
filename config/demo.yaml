# A few minutes on two cores, on invented data. It shows the workflow, and gives no verdicts.
device: cpu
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
    ask_weight: 2
    dpo: {learning_rate: 2.0e-5}
    dpo_dialogues: 4
    grpo: {learning_rate: 2.0e-5, rollouts: 4, max_new_tokens: 12}
    grpo_dialogues: 3
