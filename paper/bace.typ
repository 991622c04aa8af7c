#import "facts.typ": *

#let summary = (`bace`, [SIMMC 2.1], [Knowing when to stop], [A reward, through a critic])

#let about = given(study("bace"), _ => [
  *Knowing when to stop.* Khebour and Krishnaswamy @khebour2026 turn the shopping dialogues of SIMMC
  @kottur2021, in its release 2.1, into a game. A shopper means one of several listed items. The model may ask up to
  #in-words(settings("bace").game.max_questions) questions, at a small cost each, and must then choose. Their
  method, BACE, leaves the SFT model as it is. The model drafts both a question and an answer, and a small
  network, the _critic_, picks one. They report that BACE asks the optimal number of questions more often
  than GRPO does, or ArCHer @zhou2024, which uses a critic to train the model itself.
])

#let of(method, metric) = result("bace", "simmc", method, metric)
#let unmoved(method) = given(of(method, "changed_share"), share => share.value == 0) == true

#let findings() = [
  == Does a critic know when to stop?

  #given(of("sft", "reward"), of("rule", "reward"), of("optimal", "reward"), (sft, rule, best) => [
    In the shopping game, a right choice earns a point, a wrong one loses a point, and a question costs
    #settings("bace").game.question_cost. With truthful replies, the best possible play earns #best.number.
    A rule without any model, which asks the most informative question until one candidate is left, earns #rule.number. The SFT model
    earns #sft.text#see("bace", "room_to_improve").
  ])
  #given(..("bace", "grpo", "sft").map(method => of(method, "optimal_count_rate")), (bace, grpo, sft) => [
    BACE asks the optimal number of questions in #percent(bace.value) of the games, GRPO in
    #percent(grpo.value), and the SFT model from which both start in #percent(sft.value).
  ])
  #says(
    "bace", "bace_counts_better_than_grpo",
    whether: [BACE asks the optimal number of questions more often than GRPO],
    quantity: [its lead in the share of such games],
    supported: [BACE asks the optimal number of questions more often than GRPO, as its authors claim],
    contradicted: [BACE does not ask the optimal number of questions more often than GRPO],
    ceiling: [GRPO leaves too little room above it], floor: [BACE does no better than never asking],
    unchanged: [#if unmoved("grpo") [GRPO] else [BACE] plays exactly as the SFT model does],
    null: [a script that never looks at the items passes the same test],
  )

  #given(settings("bace").variants, variants => {
    let game = "/noise_" + str(variants.noise) + "_cost_" + str(settings("bace").game.question_cost)
    given(..("sft", "bace", "optimal").map(method => of(method + game, "reward")), (sft, bace, best) => [
      So that stopping is a real decision, we added a game in which #percent(variants.noise) of the replies
      are wrong. No candidate can then be ruled out for certain. The best play earns #best.number, the SFT
      model #sft.number, and BACE #bace.number.
      #says(
        "bace", "bace_beats_grpo_under_noise",
        whether: [BACE beats GRPO there], quantity: [its lead in reward],
        supported: [BACE beats GRPO there], contradicted: [BACE does not beat GRPO there],
        null: [a script that never looks at the items passes the same test],
      )
      #says(
        "bace", "authors_bace_beats_grpo_under_noise",
        whether: [it does so with the authors' own settings], quantity: [its lead],
        supported: [With the authors' own settings it beats GRPO], contradicted: [With the authors' own settings it does not beat GRPO],
        null: [a script that never looks at the items passes the same test],
      )
    ])
  })

  #shown("bace", "room_to_improve")[The shopping game.]
]
