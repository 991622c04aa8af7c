# What the study claims, where we depart from it, and what became of each of its exhibits.
# Claims are written before the run that tests them. docs/evidence.md has the rules.
title: A clarifier rewarded for information gain, on τ-bench
paper: Deng et al., "Uncertainty-Aware Clarification in LLM Agents with Information Gain", ICML 2026
dataset: contexts
paper_models: [Qwen3-1.7B]
branches: {asking: constant_question}
deciding_run: "`whentoask run infogain --scale paper`, with agents that can use tools: about 290 GPU-hours."
across:
  yardsticks: [success]
  methods: [untrained, likelihood_only, llm_judge, infogain]

claims:
  clarifier_raises_success:
    primary: true
    statement: The trained clarifier raises the agent's success.
    measure: {dataset: taubench, method: infogain, metric: success_by_domain}
    against: {method: no_clarifier}
    comparison: above
    margin: 0
    floor: &agent_solves_something
      measure: {dataset: taubench, method: no_clarifier, metric: success_with_change}
      comparison: above
      margin: 0
    nulls: [{method: untrained}] # which asks too, but has not met the reward
    source: summary
    published: {Qwen3-1.7B: 0.024}
  reward_teaches_a_useful_question:
    narrows: clarifier_raises_success
    statement: With a scripted agent, the trained clarifier comes within three points of the most useful constant question.
    measure: {method: infogain, metric: scripted_success}
    against: {method: useful_question}
    comparison: above
    margin: -0.03
    nulls: [{method: untrained}, {method: never_ask}]
    floor: &a_question_can_help
      measure: {method: useful_question, metric: scripted_success}
      against: {method: never_ask}
      comparison: above
      margin: 0.03
    source: ours
  helps_every_agent:
    statement: It does so on average over several agents.
    measure: {dataset: taubench, method: infogain, variant: all_agents, metric: success}
    against: {method: no_clarifier}
    comparison: above
    margin: 0
    floor: *agent_solves_something
    nulls: [{method: untrained}] # which asks too, but has not met the reward
    source: verified
    published: {Qwen3-1.7B: 0.037}
  costs_few_steps:
    statement: It adds less than one step to an episode.
    measure: {dataset: taubench, method: infogain, variant: all_agents, metric: steps}
    against: {method: no_clarifier}
    comparison: below
    margin: 1
    floor: *agent_solves_something
    no_null: It only bounds a cost, and matters if the claims about success hold.
    source: verified
    published: {Qwen3-1.7B: 0.3}
  training_cuts_questions:
    statement: Training makes the clarifier ask fewer questions in an episode.
    measure: {dataset: taubench, method: infogain, metric: questions}
    against: {method: untrained}
    comparison: below
    margin: 0
    no_null: It compares two counts, of one model before and after training.
    floor: *agent_solves_something
    source: summary
    published: {Qwen3-1.7B: -2.9}
  gain_beats_likelihood:
    statement: On airline, rewarding the gain gives more success than rewarding the likelihood.
    measure: {dataset: taubench, method: infogain, slice: airline, metric: success}
    against: {method: likelihood_only}
    comparison: above
    margin: 0
    floor: *agent_solves_something
    nulls: [{method: untrained}]
    source: summary
    published: {Qwen3-1.7B: 0.073}
  gain_beats_a_judge:
    statement: On airline, rewarding the gain gives more success than a model's rating does.
    measure: {dataset: taubench, method: infogain, slice: airline, metric: success}
    against: {method: llm_judge}
    comparison: above
    margin: 0
    floor: *agent_solves_something
    nulls: [{method: untrained}]
    source: summary
    published: {Qwen3-1.7B: 0.093}
  as_good_as_the_full_intent:
    statement: On airline, the clarifier comes within three points of an agent that is told the whole intent.
    measure: {dataset: taubench, method: infogain, slice: airline, metric: success}
    against: {method: full_intent}
    comparison: above
    margin: -0.03
    floor: *agent_solves_something
    nulls: [{method: no_clarifier}]
    source: summary
    published: {Qwen3-1.7B: 0.013}
  beats_a_larger_clarifier:
    statement: It gives more success than a larger clarifier that was not trained.
    measure: {dataset: taubench, method: infogain, metric: success}
    against: {method: untrained, variant: clarifier_Qwen3-8B}
    comparison: above
    margin: 0
    floor: *agent_solves_something
    nulls: [{method: untrained}]
    source: summary
  training_raises_the_gain:
    statement: Training raises the information gain on held-out contexts, under a frozen scorer.
    measure: {method: infogain, metric: information_gain}
    against: {method: untrained}
    comparison: above
    margin: 0
    nulls: [{method: constant_question}]
    source: ours
  training_beats_a_constant_question:
    statement: The trained clarifier gains at least 0.02 more than one question that is always the same.
    measure: {method: infogain, metric: information_gain}
    against: {method: constant_question}
    comparison: above
    margin: 0.02
    nulls: [{method: untrained}]
    source: ours
  facts_beat_catch_alls:
    statement: A question that draws out a missing fact earns more than a catch-all one.
    measure: {method: missing_fact, metric: information_gain}
    against: {method: catch_all}
    comparison: above
    margin: 0
    nulls: [{method: unanswered}]
    source: ours
  the_fact_must_be_right:
    statement: It also earns more than when the answer is another goal's fact.
    measure: {method: missing_fact, metric: information_gain}
    against: {method: other_goals_fact}
    comparison: above
    margin: 0
    nulls: [{method: unanswered}]
    source: ours

departures:
  small_model:
    kind: departure
    scales: [demo, laptop, reference]
    text: >-
      A small model with LoRA stands in for a fully tuned one of 1.7B. Before DAPO it is taught the
      reply format on random replies, and that model is the untrained clarifier. It trains on a few
      contexts, once on each batch, so the clip does not bind.
  one_card:
    kind: departure
    scales: [gpu]
    text: >-
      The clarifier is tuned with LoRA and does not think before it asks. It makes one pass over 800
      contexts, with two updates on each batch of 8. The strict user and the judge are a model of
      4B.
  one_card_episodes:
    kind: departure
    scales: [gpu]
    datasets: taubench
    text: >-
      One trial of a seeded sample of each domain's tasks is played, with agents of 4B and 1.7B and
      a user of 4B. The larger clarifier of 8B is left out, since it does not fit beside the agent.
  ruled_user:
    kind: departure
    scales: [demo, laptop, reference]
    text: >-
      The strict user is a rule. It gives one kind of fact, in the goal's own words, to a question
      that names it.
  few_episodes:
    kind: departure
    scales: [demo, laptop, reference]
    datasets: taubench
    text: >-
      A few short episodes only prove the loop. The small model is agent and user, and the clarifier
      is consulted after replies too, since that agent hardly calls a tool.
  copied_release:
    kind: guess
    text: >-
      We could read only the paper's abstract. The method and the logged contexts come from what is
      very likely a third party's copy of its review release. All prompts are ours.
  real_strict_user:
    kind: departure
    methods: [infogain, likelihood_only]
    text: >-
      The strict user answers the question, where the released one returns the goal's first 100
      characters. Every rollout is scored, not six of eight.
  best_snapshot:
    kind: guess
    setting: dapo.snapshots
    methods: [infogain, likelihood_only, llm_judge]
    text: Where there is a development fold, a training keeps the snapshot with the best reward on it, its start included.
  dapo_schedule:
    kind: departure
    scales: [paper]
    methods: [infogain, likelihood_only, llm_judge]
    text: >-
      One pass over the contexts, with four updates on each whole batch of 16, a decaying learning
      rate, and neither an entropy bonus nor weight decay.
  when_it_runs:
    kind: guess
    datasets: taubench
    text: >-
      The clarifier is consulted after each tool result, and τ-bench's ordinary user answers. Its
      turns use no step. The agents, and the definitions of the baselines, are ours.
  open_agents:
    kind: departure
    scales: [paper]
    datasets: taubench
    variants: agent
    text: >-
      The paper averages over five agents. We have two, and the second is the open Qwen3-32B unless
      the run's settings name another.
  probes:
    kind: extension
    datasets: contexts
    text: >-
      Held-out gain and the four fixed probes are ours. The scorer is the clarifier's model as it
      came, and the probes always use the rule's answers.
  scripted_agent:
    kind: extension
    metrics: [scripted_success]
    text: >-
      The scripted agent is ours. It succeeds if, after one question, the user has named each order,
      product, payment method and reason of the goal. A context has only its last eight messages, so
      what the user said before them counts as unsaid.
  failing_gold_actions:
    kind: fault
    datasets: taubench
    items: "retail:(12|13|64|106):"
    text: >-
      In four retail test tasks, a gold action that should change the database fails when it is
      played, so that leaving it out is rewarded (sierra-research/tau2-bench, issue 499).

inventory:
  Main results: {ours: success, otherwise: This run has no episodes., filled_by: gpu}
  Five agents: {ours: agents, otherwise: This run has one agent., filled_by: gpu}
  Reward ablation and oracle: {ours: success_by_domain, otherwise: This run has no episodes., filled_by: gpu}
  Question budget: {ours: budget, otherwise: This run has no sweep of the budget., filled_by: paper}
  Failure cases: {ours: failures, otherwise: This run has no episodes., filled_by: gpu}
  All other tables and figures: {otherwise: Their numbering and contents are unknown to us.}
