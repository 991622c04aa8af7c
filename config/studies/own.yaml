# A data set of the user's own has no paper, and so no claims and no inventory.
title: Your own data
users_data: true
trivial_policies_use: direct
across:
  yardsticks: [macro_f1, final_accuracy]
  flagship: sft
  doubt: {method: direct, meaning: the mean log-probability of the untrained model's answer}

departures:
  untuned:
    kind: guess
    methods: [sft, dpo, grpo, apa_fixed]
    text: Unless the config says otherwise, the trainers' settings were not chosen for this data.
  balanced_classes:
    kind: guess
    unless: ask_weight
    since: ask_weight
    methods: [sft, dpo, grpo]
    text: In SFT, the decisions to ask weigh as much in all as the decisions to answer.
  best_snapshot:
    kind: guess
    setting: sft.snapshots
    methods: [sft, dpo, grpo, apa_fixed]
    text: A training keeps the snapshot with the best reward on the development fold, its start included.
  one_threshold_rule:
    kind: extension
    setting: thresholds
    variants: ^calibrated$
    text: >-
      A calibrated policy asks where its score is above the threshold that has the best macro F1 on
      the development fold. The shortcut gets its threshold by the same rule.
  recorded_user:
    kind: guess
    unless: user
    text: >-
      The user gives the data's reply whatever is asked, and repeats a question that needed no
      clarifying. Where an ambiguous item has no reply or no answer, asking is all that is scored.
  simulated_user:
    kind: guess
    setting: user
    text: The user's replies are those of `{setting}`. If that is a model, they are model-written.
  contained_answers:
    kind: guess
    unless: judge
    metrics: [final_accuracy, final_accuracy_conditional, deciding_error, answering_error]
    text: An output is right if its first sentence states an answer, and neither denies it nor offers another.
  model_judge:
    kind: guess
    setting: judge
    metrics: [final_accuracy, final_accuracy_conditional, deciding_error, answering_error, unjudged_rate]
    text: Whether a final answer is right is model-labelled, by {setting}. Exact match and answer F1 are not.
  stock_question:
    kind: guess
    methods: [sample_rep, self_ask, apa_fixed]
    text: >-
      These ask one stock question. Sample-Rep's threshold has the best macro F1 on the dev split, or
      else on training items. APA measures its gain on the question alone, without its context.
