#import "facts.typ": *

#let summary = (`controls`, [SIMMC 2.1], [Making a trainer work at all], [Gold moves, or a reward])
#let measured = (archer_learns: [ArCHer's gain in reward])

#let about = given(study("controls"), _ => [
  *Do the trainers work?* (`controls`). A method that gains nothing may be weak, or our code for it may be broken.
  So we add a _positive control_ for each trainer, a case in which it must gain. In the shopping game of
  SIMMC @kottur2021, we train an SFT model too little on purpose, and let each method start from it.
])

#let of(method, metric) = result("controls", "simmc", method, metric)
#let names = (dpo: "DPO", grpo: "GRPO", archer: "ArCHer", bace: "BACE")

#let findings() = [
  == Do the trainers work?

  #given(of("sft", "reward"), of("optimal", "reward"), of("sft", "unnecessary_question_rate"), (sft, best, needless) => [
    The weak SFT model earns #sft.number, where the best play earns #best.number. It asks in
    #percent(needless.value) of the games that need no question.
    #for (method, name) in names [
      #says(
        "controls", method + "_learns",
        whether: [#name improves on it], quantity: [its gain in reward],
        supported: [#name improves on it], contradicted: [#name does not improve on it],
        null: [a policy that merely asks less passes the same test],
      )
      #given(of(method, "reward"), earned => if verdict-of("controls", method + "_learns") == "supported" [
        That closes #percent((earned.value - sft.value) / (best.value - sft.value)) of the gap.
      ])
    ]
  ])

  #for method in ("grpo", "archer") [
    #says(
      "controls", "bace_counts_better_than_" + method,
      whether: [BACE, with its authors' settings, asks the optimal number of questions more often than #names.at(method) from that start],
      quantity: [its lead in the share of such games],
      supported: [From that start and with its authors' settings, BACE asks the optimal number of questions more often than #names.at(method)],
      contradicted: [From that start and with its authors' settings, BACE asks the optimal number of questions less often than #names.at(method)],
    )
  ]

  #shown("controls", "from_a_weak_start")[The positive controls.]
]
