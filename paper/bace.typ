#import "facts.typ": *

#let summary = (`bace`, [SIMMC 2.1], [Knowing when to stop], [A reward, through a critic])

#let measured = (
  bace_counts_better_than_grpo: [BACE's lead in the share of games with that number],
  bace_beats_grpo_under_noise: [BACE's lead in reward],
  authors_bace_beats_grpo_under_noise: [BACE's lead in reward],
)
#let brief = in-brief(
  "bace", "bace_beats_grpo_under_noise",
  supported: [a small critic that decides when to stop asking beats reinforcement learning where replies can be wrong],
  contradicted: [a small critic that decides when to stop asking does not beat reinforcement learning],
)

#let about = given(study("bace"), _ => [
  *Knowing when to stop* (`bace`). Khebour and Krishnaswamy @khebour2026 turn the shopping dialogues of SIMMC
  @kottur2021, in its release 2.1, into a game. A shopper means one of several listed items. The model may ask up to
  #in-words(settings("bace").game.max_questions) questions, at a small cost each, and must then choose. Their
  method, BACE, leaves the SFT model as it is. The model drafts both a question and an answer, and a small
  network, the _critic_, picks one. They report that BACE asks the optimal number of questions more often
  than GRPO does, or ArCHer @zhou2024, which uses a critic to train the model itself. The _optimal number_ is how
  many it takes to single out the item, if each question is the most informative one.
])

#let of(method, metric) = result("bace", "simmc", method, metric)
#let no-room-shown = [this run does not show that GRPO falls short of the best play]

#let findings() = [
  == Does a critic know when to stop?

  #given(of("sft", "reward"), of("rule", "reward"), of("optimal", "reward"), (sft, rule, best) => [
    In the shopping game, a right choice earns a point, a wrong one loses a point, and a question costs
    #settings("bace").game.question_cost. With truthful replies, the best possible play earns #best.number#given(of("optimal", "mean_depth"), depth => [, since it needs only #depth.number questions a game]).
    A rule without any model, which asks the most informative question until one candidate is left, earns #rule.number. The SFT model
    earns #sft.text#see("bace", "room_to_improve").
  ])
  #given(..("bace", "grpo", "sft").map(method => of(method, "optimal_count_rate")), (bace, grpo, sft) => [
    BACE asks the optimal number of questions in #percent(bace.value) of the games, GRPO in
    #percent(grpo.value), and the SFT model from which both start in #percent(sft.value).
    #if bace.high < sft.low and bace.firm and sft.firm [So BACE does worse than the model that it starts from.]
  ])
  #says(
    "bace", "bace_counts_better_than_grpo",
    whether: [BACE asks the optimal number of questions more often than GRPO],
    quantity: [its lead in the share of such games],
    supported: [BACE asks the optimal number of questions more often than GRPO, as its authors claim],
    contradicted: [BACE does not ask the optimal number of questions more often than GRPO],
    ceiling: [GRPO is so near the best play that no method could clearly beat it], floor: [BACE does no better than never asking],
    unchanged: [training left one of the two almost as the SFT model was],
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
        not-run: [this run trains no GRPO model on that game], ceiling: no-room-shown,
        null: [a script that never looks at the items passes the same test],
      )
      #if verdict-of("bace", "authors_bace_beats_grpo_under_noise") != "not_run" [
        #if content.scale in ("laptop", "reference") [Our critic learns at a lower rate and from larger batches than Khebour and Krishnaswamy's.]
        #says(
          "bace", "authors_bace_beats_grpo_under_noise",
          whether: [BACE beats GRPO with their settings], quantity: [its lead],
          supported: [With their settings BACE beats GRPO], contradicted: [With their settings BACE does not beat GRPO],
          ceiling: no-room-shown,
          null: [a script that never looks at the items passes the same test],
        )
      ]
    ])
  })

  #shown("bace", "room_to_improve")[The shopping game.]
]
