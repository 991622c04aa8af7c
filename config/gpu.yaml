# The real benchmarks with open models, on one card of 24 GB. It needs no key and starts no server.
device: cuda
# A verdict on a trained method needs three seeds. In each study, `most_seeds` gives them to what the
# main claim compares and to what that starts from. A config with `seeds` of its own lifts those caps.
seeds: [0, 1, 2]

models:
  Qwen3-1.7B: {thinking: false} # its thoughts alone would take the night

studies:
  pacific:
    models: [Qwen3-4B-Instruct]
    methods: [base, sft, dpo, grpo]
    most_seeds: {"^sft/$": 3, .: 1}
    methods_on_dev: [sft]
    folds:
      test: {file: pacific/validation.json} # the official test split has no labels
      dev: {file: pacific/train.json, dialogues: 80}
      train: {file: pacific/train.json}
    user: Qwen3-4B-Instruct
    judge: Qwen3-4B-Instruct
    max_new_tokens: 64
    dialogues_per_batch: 16

    sft: {learning_rate: 2.0e-4, epochs: 2, groups_per_step: 8}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 8}
    clear_per_ambiguous: 2
    grpo: {learning_rate: 1.0e-5, groups_per_step: 4, rollouts: 8, max_new_tokens: 64}
    grpo_dialogues: 600
    sweeps:
      dialogues: 400
      generator: Qwen3-4B-Instruct
      added_turns: [1, 3]
      rates: [0.1, 0.5, 0.9]

  bace:
    models: [Qwen3-4B-Instruct]
    methods: [no_instruction, answer_at_once, one_question, ask_if_unsure, procot, sft, dpo, grpo, archer, bace]
    most_seeds: {"^(sft|grpo|bace)/$": 3, .: 1}
    methods_on_dev: [sft, bace]
    ablations: [features_only, hidden_only, no_warm_start]
    variants: {methods: [sft, bace], noise: 0.2, question_costs: [0.6]}
    folds: &simmc_folds
      test: {file: simmc/simmc2.1_dials_dstc11_devtest.json}
      dev: {file: simmc/simmc2.1_dials_dstc11_dev.json, scenes: 24}
      train: {file: simmc/simmc2.1_dials_dstc11_train.json}
    max_new_tokens: 32
    reasoning_tokens: 160
    episodes_per_batch: 32

    episodes_per_depth: 1000
    later_episodes: 2000 # as many as ArCHer plays
    sft: {learning_rate: 1.0e-4, groups_per_step: 8}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 8}
    grpo: {learning_rate: 5.0e-5, groups_per_step: 8, rollouts: 4, temperature: 0.8, max_new_tokens: 32}
    archer: {learning_rate: 5.0e-5, rounds: 10, warm_rounds: 4, episodes_per_round: 200}

  apa:
    models: [Qwen3-4B-Base]
    methods: [direct, ambig_aware, sample_rep, self_ask, full_set, subset_rand, subset_ent, honesty_tuned, apa_fixed, apa_gen, apa_dpo]
    most_seeds: {"^(apa_gen|subset_rand)/$": 3, .: 1}
    methods_on_dev: [apa_fixed, apa_gen]
    train: {file: ambigqa/train_light.json, layout: ambigqa}
    held_out: 300
    tests:
      ambigqa: {file: ambigqa/dev_light.json, layout: ambigqa}
      situatedqa_geo:
        file: situatedqa/qa_data/geo.test.jsonl
        audit_file: situatedqa/qa_data/geo.train.jsonl
        layout: situatedqa
      situatedqa_temp:
        file: situatedqa/qa_data/temp.test.jsonl
        audit_file: situatedqa/qa_data/temp.train.jsonl
        layout: situatedqa
    max_new_tokens: 48
    max_rewrite_tokens: 64
    questions_per_batch: 256

    sft:
      lora_rank: 4
      lora_alpha: 16
      lora_dropout: 0.1
      lora_modules: [q_proj, v_proj]
      learning_rate: 1.0e-3
      epochs: 3
      groups_per_step: 32
      warmup: 0.03
      decay: cosine
    dpo: {lora_rank: 4, learning_rate: 5.0e-5, groups_per_step: 32}
    grpo: {lora_rank: 4, learning_rate: 5.0e-5, groups_per_step: 32}
    ablations:
      tests: [situatedqa_geo, situatedqa_temp]
      selections: [random_gain, lowest_gain, highest_gain]
      thresholds: [0.3]

  colorgrid:
    models: [Qwen2.5-VL-7B, literal_listener]
    most_seeds: {.: 1}
    subset: true
    folds:
      test: {file: colorgrid/ltprg, games: 50}
      dev: {file: colorgrid/ltprg, games: 20}
      train: {file: colorgrid/ltprg}
    rounds: 1000

  infogain:
    models: [Qwen3-1.7B]
    methods: [no_clarifier, untrained, likelihood_only, llm_judge, infogain, full_intent]
    most_seeds: {"^(untrained|infogain)/$": 3, .: 1}
    contexts: {source: logged, train: 800, dev: 64}
    strict_user: Qwen3-4B-Instruct
    judge: Qwen3-4B-Instruct
    dapo:
      learning_rate: 2.0e-5
      groups_per_step: 8
      rollouts: 8
      temperature: 0.8
      max_new_tokens: 96
      beta: 0
      updates_per_batch: 2
      clip_high: 0.28
      dual_clip: 10
      token_level: true
    episodes:
      agents: [Qwen3-4B-Instruct, Qwen3-1.7B] # the first is the main one
      user: Qwen3-4B-Instruct
      tasks: {retail: 30, airline: 30}
      trials: 1
      play: {max_new_tokens: 384}

  matrix:
    models: [Qwen3-4B-Instruct]
    methods: [base, direct, self_ask, sft, dpo, grpo, archer, bace, apa_fixed]
    most_seeds: {"^sft/(from_in3)?$": 3, .: 1}
    transfer: [sft]
    datasets:
      abgcoqa: {benchmark: abgcoqa}
      ambigqa_readings: {benchmark: ambigqa_readings}
      iglu: {benchmark: iglu}
      in3: {benchmark: in3}
    most_items: {train: 2000, dev: 200}
    max_new_tokens: 48
    items_per_batch: 128

    sft: {learning_rate: 1.0e-4, groups_per_step: 16}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 16}
    grpo: {learning_rate: 1.0e-5, groups_per_step: 8, rollouts: 4, max_new_tokens: 48}
    later_items: 500
    archer: {learning_rate: 5.0e-5, rounds: 6, warm_rounds: 2, episodes_per_round: 100, replayed: 100}

  controls:
    models: [Qwen3-4B-Instruct]
    methods: [sft, dpo, grpo, archer, bace]
    methods_on_dev: []
    folds:
      <<: *simmc_folds
      test: {file: simmc/simmc2.1_dials_dstc11_devtest.json, scenes: 80}
    max_new_tokens: 32
    reasoning_tokens: 160
    episodes_per_batch: 32
    thresholds: false

    episodes_per_depth: 60
    later_episodes: 128
    sft: {learning_rate: 1.0e-5, groups_per_step: 4, snapshots: 0} # weak on purpose
    dpo: {learning_rate: 2.0e-5, groups_per_step: 4}
    grpo: {learning_rate: 1.0e-5, groups_per_step: 4, rollouts: 8, temperature: 0.6, max_new_tokens: 32, beta: 1}
    archer:
      learning_rate: 2.0e-5
      critic_learning_rate: 3.0e-4
      rounds: 3
      warm_rounds: 0
      episodes_per_round: 128
      replayed: 288
      samples: 4
      batch: 32
      polyak: 0.1
      actor_steps: 24
      scale_advantages: true
      beta: 0.5
      explore: 0.3
      temperature: 0.7

  own: # idle until a --config file names `datasets`: see examples/own.yaml
    models: [Qwen3-4B-Instruct]
    methods: [direct, ambig_aware, sample_rep, self_ask, sft, dpo, grpo, apa_fixed]
    most_seeds: {.: 1}
    max_new_tokens: 64
    items_per_batch: 128

    sft: {learning_rate: 1.0e-4, epochs: 2, groups_per_step: 16}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 16}
    grpo: {learning_rate: 1.0e-5, groups_per_step: 8, rollouts: 8, max_new_tokens: 64}
    later_items: 2000
