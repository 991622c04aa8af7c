# The real benchmarks with a small model, on two cores and 8 GB.
device: cpu
large_model_tokens: 256 # since the caps on replies below suit models of a few hundred million
# A verdict on a trained method needs three seeds. In each study, `most_seeds` gives them to what the
# main claim compares and to what that starts from. A config with `seeds` of its own lifts those caps.
seeds: [0, 1, 2]

studies:
  pacific:
    models: [SmolLM2-135M-Instruct]
    methods: [base, sft, dpo, grpo]
    most_seeds: {"^sft/$": 3, .: 1}
    methods_on_dev: []
    folds:
      test: {file: pacific/validation.json, dialogues: 60}
      dev: {file: pacific/validation.json, dialogues: 47}
      train: {file: pacific/validation.json, dialogues: 170}
    max_new_tokens: 32
    dialogues_per_batch: 8

    sft: {learning_rate: 5.0e-4}
    action_weight: 4 # since the action is one token in ten
    dpo: {learning_rate: 2.0e-4}
    dpo_dialogues: 24
    clear_per_ambiguous: 2
    grpo: {learning_rate: 1.0e-4, rollouts: 8, max_new_tokens: 24, beta: 1}
    grpo_dialogues: 12
    sweeps:
      dialogues: 36
      added_turns: [1, 3] # and none, which is plain SFT
      rates: [0.1, 0.5, 0.9]
    reply_use: {file: pacific/validation.json}

  bace:
    models: [SmolLM2-135M-Instruct]
    methods: [no_instruction, answer_at_once, one_question, ask_if_unsure, procot, sft, dpo, grpo, archer, bace]
    most_seeds: {"^(sft|grpo|bace)/$": 3, .: 1}
    methods_on_dev: [sft, bace]
    ablations: [features_only, hidden_only, no_warm_start, authors_settings, critic_decides]
    variants:
      methods: [sft, bace]
      noise: 0.2
      question_costs: [0.6]
      noisy_methods: [grpo]
      noisy_ablations: [authors_settings]
    folds: &simmc_folds
      test: {file: simmc/simmc2.1_dials_dstc11_dev.json, scenes: 36}
      dev: {file: simmc/simmc2.1_dials_dstc11_dev.json, scenes: 24}
      train: {file: simmc/simmc2.1_dials_dstc11_dev.json}
    view: &simmc_view {history: 0, described: 3, positions: false}
    max_new_tokens: 24
    reasoning_tokens: 40
    episodes_per_batch: 48

    episodes_per_depth: 60
    later_episodes: 128
    sft: {learning_rate: 1.0e-3, groups_per_step: 4}
    # docs/controls.md says how these three recipes were found, and what fails.
    dpo: &dpo {learning_rate: 2.0e-4, groups_per_step: 4}
    grpo: &grpo {learning_rate: 1.0e-4, groups_per_step: 4, rollouts: 8, temperature: 0.6, max_new_tokens: 16, beta: 1}
    archer: &archer
      learning_rate: 2.0e-4
      critic_learning_rate: 3.0e-4
      rounds: 3
      warm_rounds: 0
      episodes_per_round: 128
      replayed: 288
      samples: 4
      steps_per_round: 800
      batch: 32
      polyak: 0.1
      actor_steps: 24
      scale_advantages: true
      beta: 0.5
      explore: 0.3
      temperature: 0.7
      max_new_tokens: 16
    # A steadier critic than the authors', whose own settings are an ablation here.
    bace: {learning_rate: 1.0e-4, batch: 32, warm_episodes: 48, episodes_per_round: 12}
    proposals: {max_new_tokens: 16}

  apa:
    models: [SmolLM2-135M]
    methods: [direct, ambig_aware, sample_rep, self_ask, full_set, subset_rand, subset_ent, honesty_tuned, apa_fixed, apa_gen, apa_dpo]
    most_seeds: {"^(apa_gen|subset_rand)/$": 3, .: 1}
    methods_on_dev: [apa_fixed, apa_gen]
    train: {file: ambigqa/train_light.json, layout: ambigqa, questions: 3000}
    held_out: 200
    tests:
      ambigqa: {file: ambigqa/dev_light.json, layout: ambigqa, questions: 300}
      situatedqa_geo:
        file: situatedqa/qa_data/geo.test.jsonl
        audit_file: situatedqa/qa_data/geo.train.jsonl
        layout: situatedqa
        questions: 300
      situatedqa_temp:
        file: situatedqa/qa_data/temp.test.jsonl
        audit_file: situatedqa/qa_data/temp.train.jsonl
        layout: situatedqa
        questions: 300
    sample_rep_questions: 100
    max_new_tokens: 10
    max_rewrite_tokens: 24
    questions_per_batch: 300

    sft:
      lora_rank: 4
      lora_alpha: 16
      lora_modules: [q_proj, v_proj]
      learning_rate: 3.0e-3
      epochs: 2
      groups_per_step: 16
      decay: cosine
    dpo: {lora_rank: 4, learning_rate: 1.0e-4, groups_per_step: 16}
    grpo: {lora_rank: 4, learning_rate: 1.0e-4, groups_per_step: 16, rollouts: 4, max_new_tokens: 10}
    ablations:
      tests: [situatedqa_geo]
      selections: [random_gain, lowest_gain, highest_gain]
      thresholds: [0.5]
      generated_requests: true

  colorgrid:
    models: [literal_listener, SmolVLM-256M-Instruct]
    most_seeds: {.: 1}
    folds:
      test: {file: colorgrid/ltprg, games: 30}
      dev: {file: colorgrid/ltprg, games: 24}
      train: {file: colorgrid/ltprg}
    rounds: 60
    samples: {max_answer_tokens: 6, max_request_tokens: 16}

  infogain:
    models: [SmolLM2-135M-Instruct]
    methods: [no_clarifier, untrained, infogain]
    most_seeds: {"^(untrained|infogain)/$": 3, .: 1}
    contexts: {source: logged, train: 96, dev: 32, held_out: 141} # one of each held-out task
    lessons: 48
    sft: {learning_rate: 1.0e-3, groups_per_step: 2}
    dapo:
      learning_rate: 2.0e-4
      groups_per_step: 2
      rollouts: 4
      temperature: 0.8
      max_new_tokens: 26
      beta: 0
      clip_high: 0.28
      token_level: true
    samples: 1
    episodes:
      methods: [no_clarifier, infogain]
      agents: [SmolLM2-135M-Instruct]
      user: SmolLM2-135M-Instruct
      tasks: {retail: 2, airline: 1}
      trials: 1
      play: {max_steps: 3, max_new_tokens: 24, consult_after_replies: true}

  matrix:
    models: [SmolLM2-135M-Instruct]
    methods: [base, direct, self_ask, sft, dpo, grpo, archer, bace]
    most_seeds: {"^sft/(from_in3)?$": 3, .: 1}
    transfer: [sft]
    datasets:
      abgcoqa: {benchmark: abgcoqa}
      ambigqa_readings: {benchmark: ambigqa_readings}
      iglu: {benchmark: iglu}
      in3: {benchmark: in3}
    most_items: {train: 600, dev: 150, test: 400}
    max_new_tokens: 16
    items_per_batch: 32

    sft: {learning_rate: 5.0e-4, groups_per_step: 8}
    action_weight: 4
    dpo: *dpo
    grpo: *grpo
    later_items: 96
    archer:
      learning_rate: 5.0e-5
      rounds: 4
      warm_rounds: 1
      episodes_per_round: 16
      replayed: 16
      steps_per_round: 100
      batch: 16
      polyak: 0.1
      max_new_tokens: 16
    bace: {learning_rate: 1.0e-4, batch: 32, warm_episodes: 96, episodes_per_round: 12}
    proposals: {samples: 1, max_new_tokens: 16}

  controls:
    models: [SmolLM2-135M-Instruct]
    methods: [sft, dpo, grpo, archer, bace]
    methods_on_dev: []
    folds: *simmc_folds
    view: *simmc_view
    max_new_tokens: 24
    reasoning_tokens: 40
    episodes_per_batch: 48
    thresholds: false

    episodes_per_depth: 60
    later_episodes: 128
    sft: {learning_rate: 1.0e-4, groups_per_step: 4, snapshots: 0} # weak on purpose
    dpo: *dpo
    grpo: *grpo
    archer: *archer
    proposals: {max_new_tokens: 16}

  own: # idle until a --config file names `datasets`: see examples/own.yaml
    models: [SmolLM2-135M-Instruct]
    methods: [direct, ambig_aware, sample_rep, self_ask, sft, dpo, grpo, apa_fixed]
    most_seeds: {.: 1}
    max_new_tokens: 32
    items_per_batch: 32

    sft: {learning_rate: 5.0e-4, epochs: 2, groups_per_step: 4}
    action_weight: 4
    dpo: {learning_rate: 2.0e-5, groups_per_step: 4}
    grpo: {learning_rate: 5.0e-5, groups_per_step: 4, rollouts: 4, max_new_tokens: 32}
    later_items: 200
