# How `whentoask rehearse` shortens a study. No setting that decides memory is touched.

# In any study, and at any depth, a key of this name is lowered to at most this value.
caps:
  epochs: 1
  full_set_epochs: 1
  rounds: 2 # of a critic
  warm_rounds: 1
  warm_episodes: 16
  warm_epochs: 2
  episodes_per_round: 16
  replayed: 16
  steps_per_round: 20
  trials: 1
  retail: 4
  airline: 2
  collected_tasks: 4
  lessons: 16
# These keys get these values, wherever a study has them.
values: {methods_on_dev: [], calibrate: false, rounds: null} # `rounds` of the colour grids

# With --stand-ins, the sizes prove nothing, so they are made as small as they can be.
stand_ins:
  caps:
    groups_per_step: 2
    rollouts: 2
    dialogues_per_batch: 4
    episodes_per_batch: 4
    questions_per_batch: 8
    items_per_batch: 8
    episodes_per_round: 4
    warm_episodes: 4
    replayed: 4
    max_new_tokens: 6
    max_rewrite_tokens: 6
    max_answer_tokens: 6
    max_request_tokens: 6
    reasoning_tokens: 4
    overlong_tokens: 2
    max_steps: 3
    retail: 2
  # The invented data, in place of each study's files.
  studies:
    pacific:
      folds:
        test: {file: demo, dialogues: 6}
        dev: {file: demo, dialogues: 6}
        train: {file: demo, dialogues: 24}
      reply_use: {file: demo, dialogues: 6}
    bace: &simmc
      folds: {test: {file: demo, scenes: 6}, dev: {file: demo, scenes: 6}, train: {file: demo, scenes: null}}
    controls: *simmc
    apa:
      train: {file: demo, path: null, layout: ambigqa, questions: null}
      held_out: 4
      tests:
        ambigqa: {file: demo, path: null, layout: ambigqa, questions: null}
        situatedqa_geo: {file: demo, path: null, layout: situatedqa, questions: null}
        situatedqa_temp: null
        ambig_triviaqa: null
        ambig_freebaseqa: null
        ambig_webquestions: {file: demo, path: null, layout: webquestions, questions: null}
    colorgrid:
      folds: {test: {file: demo, games: 4}, dev: {file: demo, games: 4}, train: {file: demo, games: null}}
      subset: false
    infogain:
      contexts: {source: demo, train: 3, dev: 1, held_out: 3}
      episodes: {tasks: {airline: 0}}

# With --full-size, every prompt is padded to the longest real one. The invented data is that above.
full_size:
  caps:
    # With the longest prompts of PACIFIC, SIMMC and τ-bench, these fill the cache of a 24 GB card.
    dialogues_per_batch: 8
    episodes_per_batch: 5
    questions_per_batch: 64
    items_per_batch: 16
    # A pass has a budget of its own, so these change its memory no more than the replies' caps do.
    groups_per_step: 1
    grpo_dialogues: 2
    later_episodes: 2
    later_items: 4
    episodes_per_depth: 1
    episodes_per_round: 3
    warm_episodes: 2
    replayed: 3
    max_new_tokens: 8
    max_rewrite_tokens: 8
    max_answer_tokens: 8
    max_request_tokens: 8
    reasoning_tokens: 8
    overlong_tokens: 2
    max_steps: 2
    retail: 3
