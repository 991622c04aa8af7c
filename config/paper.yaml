# The papers' own models and splits, on GPUs. Settings that a paper does not give are our guesses.
# Open models stand in for the papers' paid ones, which examples/paid.yaml restores.
device: cuda
# In each study, `most_seeds` gives many seeds to the arms that claims compare and that cost little,
# and one to points of a sweep that no claim reads. A config with `seeds` of its own lifts those caps.
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]

studies:
  pacific:
    models: [Llama-3-8B-Instruct, Qwen2.5-7B-Instruct]
    methods: [base, sft, dpo, grpo]
    most_seeds: {"^sft/$": 8, "turns_[245]_|rate_0.[37]": 1, .: 3}
    methods_on_dev: [sft, dpo, grpo]
    folds:
      test: {file: pacific/validation.json} # the official test split has no labels
      dev: {file: pacific/train.json, dialogues: 200}
      train: {file: pacific/train.json}
    user: Qwen3-32B
    judge: Qwen3-32B
    max_new_tokens: 128
    dialogues_per_batch: 16

    sft: {tuning: full, learning_rate: 1.0e-5, epochs: 2, groups_per_step: 8}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 8}
    clear_per_ambiguous: 2
    grpo: {learning_rate: 1.0e-5, groups_per_step: 4, rollouts: 8, max_new_tokens: 96}
    sweeps:
      generator: Qwen3-32B
      added_turns: [1, 2, 3, 4, 5]
      rates: [0.1, 0.3, 0.5, 0.7, 0.9]

  bace:
    models: [Qwen2.5-7B-Instruct]
    methods: [no_instruction, answer_at_once, one_question, ask_if_unsure, procot, sft, dpo, grpo, archer, bace]
    most_seeds: {"^(sft|grpo|archer|bace)/$|_only$": 8, .: 3}
    methods_on_dev: [sft, dpo, grpo, archer, bace]
    ablations: [features_only, hidden_only, no_warm_start, critic_decides]
    variants: {methods: [sft, bace], noise: 0.2, question_costs: [0.02, 0.2, 0.4, 0.6], noisy_methods: [grpo]}
    folds: &simmc_folds
      test: {file: simmc/simmc2.1_dials_dstc11_devtest.json}
      dev: {file: simmc/simmc2.1_dials_dstc11_dev.json}
      train: {file: simmc/simmc2.1_dials_dstc11_train.json}
    max_new_tokens: 32
    reasoning_tokens: 160
    episodes_per_batch: 64

    later_episodes: 11032 # as many as ArCHer plays
    sft: {learning_rate: 1.0e-4, groups_per_step: 8}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 8}
    grpo: {learning_rate: 5.0e-5, groups_per_step: 8, rollouts: 4, temperature: 0.8, max_new_tokens: 32}
    archer: {learning_rate: 5.0e-5}

  apa:
    models: [Llama2-7B, Mistral-7B, Llama2-13B]
    methods: [direct, ambig_aware, sample_rep, self_ask, full_set, subset_rand, subset_ent, honesty_tuned, apa_fixed, apa_gen, apa_dpo]
    most_seeds: {"^(apa_gen|subset_rand)/$": 20, threshold: 1, .: 3}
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
      # With the authors' own file, give `path` and `layout: authors` instead.
      ambig_triviaqa: {file: triviaqa/triviaqa-unfiltered.tar.gz, layout: triviaqa}
      ambig_webquestions: {file: webquestions/main/test.json, layout: webquestions}
      ambig_freebaseqa: {file: freebaseqa/FreebaseQA-eval.json, layout: freebaseqa}
    rewriter: Qwen3-32B
    max_new_tokens: 100
    max_rewrite_tokens: 100
    questions_per_batch: 256

    sft:
      tuning: qlora
      lora_rank: 4
      lora_alpha: 16
      lora_dropout: 0.1
      lora_modules: [q_proj, v_proj]
      learning_rate: 1.0e-3
      epochs: 3
      groups_per_step: 32
      warmup: 0.03
      decay: cosine
    dpo: {tuning: qlora, lora_rank: 4, learning_rate: 5.0e-5, groups_per_step: 32}
    grpo: {tuning: qlora, lora_rank: 4, learning_rate: 5.0e-5, groups_per_step: 32}
    ablations:
      models: [Llama2-7B]
      tests: [situatedqa_geo, situatedqa_temp, ambig_triviaqa, ambig_freebaseqa]
      selections: [random_gain, lowest_gain, highest_gain]
      thresholds: [0.3, 0.5, 0.7, 0.9]

  colorgrid:
    models: [Qwen2.5-VL-7B, Qwen2.5-VL-72B, literal_listener]
    most_seeds: {.: 3}
    # The paper's subset has nine games, too few for a verdict. Claims are tested across fifty.
    subset: true
    folds:
      test: {file: colorgrid/ltprg, games: 50}
      dev: {file: colorgrid/ltprg, games: 20}
      train: {file: colorgrid/ltprg}
    rounds: 1000

  infogain:
    models: [Qwen3-1.7B]
    methods: [no_clarifier, untrained, likelihood_only, llm_judge, infogain, full_intent]
    most_seeds: {budget_: 1, .: 3} # more would not show the published effects, since tasks are few
    contexts: {source: logged, dev: 64}
    strict_user: Qwen3-8B
    judge: Qwen3-8B
    dapo:
      tuning: full
      learning_rate: 5.0e-7
      groups_per_step: 16
      rollouts: 8
      temperature: 0.8
      max_new_tokens: 1760
      beta: 0
      updates_per_batch: 4
      clip_high: 0.28
      dual_clip: 10
      token_level: true
    episodes:
      agents: [Qwen3-8B, Qwen3-32B] # the first is the main one
      user: Qwen3-8B
      tasks: {retail: null, airline: null}
      trials: 3
      other_clarifiers: [Qwen3-8B]
      budgets: [1, 2, 6, 16]

  matrix:
    models: [Qwen2.5-7B-Instruct]
    methods: [base, direct, sample_rep, self_ask, sft, dpo, grpo, archer, bace, subset_rand, subset_ent, full_set, honesty_tuned, apa_fixed, apa_gen, apa_dpo]
    most_seeds: {"^(sft|dpo|grpo|archer|bace)/": 3, .: 1}
    transfer: [sft, grpo]
    datasets:
      abgcoqa: {benchmark: abgcoqa}
      ambigqa_readings: {benchmark: ambigqa_readings}
      iglu: {benchmark: iglu}
      in3: {benchmark: in3}
    most_items: {dev: 300}
    max_new_tokens: 64
    items_per_batch: 128

    sft: {learning_rate: 1.0e-4, epochs: 2, groups_per_step: 16}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 16}
    grpo: {learning_rate: 1.0e-5, groups_per_step: 8, rollouts: 8, max_new_tokens: 64}
    later_items: 2000
    archer: {learning_rate: 5.0e-5, rounds: 10, warm_rounds: 4, episodes_per_round: 200}

  controls:
    models: [Qwen2.5-7B-Instruct]
    methods: [sft, dpo, grpo, archer, bace]
    most_seeds: {.: 5}
    methods_on_dev: []
    folds: *simmc_folds
    max_new_tokens: 32
    reasoning_tokens: 160
    episodes_per_batch: 64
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
    models: [Qwen2.5-7B-Instruct]
    methods: [direct, ambig_aware, sample_rep, self_ask, sft, dpo, grpo, apa_fixed]
    most_seeds: {.: 3}
    max_new_tokens: 128
    items_per_batch: 128

    sft: {learning_rate: 1.0e-4, epochs: 2, groups_per_step: 16}
    dpo: {learning_rate: 1.0e-5, groups_per_step: 16}
    grpo: {learning_rate: 1.0e-5, groups_per_step: 8, rollouts: 8, max_new_tokens: 96}
