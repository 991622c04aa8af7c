#import "facts.typ": *

#let about = [
  *Every method on every benchmark.* Each paper tries its method on its own benchmark only. We add a study
  of our own, which runs each method wherever it fits, and tests a model that was trained on one benchmark
  on the others. It brings in three more. Abg-CoQA @guo2021 has questions in a conversation about a passage.
  IGLU @mohanty2022 has instructions for building with blocks. IN3 @qian2024 has everyday tasks for an
  agent, most of them vague.
]

#let titles = (pacific: [PACIFIC], abgcoqa: [Abg-CoQA], ambigqa_readings: [AmbigQA], iglu: [IGLU], in3: [IN3])
#let of(dataset, method, metric) = result("matrix", dataset, method, metric)

#let findings() = [
  == Which method is best, and does it carry over?

  #given(study("matrix").facts.over_trivial, cells => [
    We ran #in-words(cells.methods) methods on #in-words(cells.datasets)
    benchmarks#see("matrix", "margins"). Of the #cells.all combinations that could be run,
    #if cells.wins == 0 [none has] else if cells.wins == 1 [one has] else [#cells.wins have] a
    macro F1 clearly above that of the best trivial policy, and #cells.losses #if cells.losses == 1 [falls] else [fall] clearly below it. These counts
    are not adjusted for their number.
  ])
  #let silent = titles.keys().filter(name => given(of(name, "sft", "ask_rate"), rate => rate.value == 0) == true)
  #if silent != () [
    Part of such a loss is a matter of threshold: on #silent.map(name => titles.at(name)).join([, ], last: [ and ]),
    the SFT model's likeliest reply is never a question. AUROC does not depend on that threshold, so we use it next.
  ]
  #shown("matrix", "margins")[Each method against the best trivial policy.]

  A user's requests will come from none of these benchmarks, so it matters whether asking is one skill or
  many. We tested each SFT model on the benchmarks that it had not seen#see("matrix", "transfer"), and
  compared its AUROC with that of the untrained model. Our main claim was about the two sets of instructions.
  #says(
    "matrix", "in3_carries_to_iglu",
    whether: [asking learnt on IN3 carries to IGLU], quantity: [the gain in AUROC],
    supported: [Asking learnt on IN3 carries to IGLU], contradicted: [Asking learnt on IN3 does not carry to IGLU],
    floor: [the model cannot learn one of the two even from its own items],
  )
  #given(
    ..("base", "sft/from_in3", "shortcut").map(method => of("iglu", method, "ask_auroc")),
    of("iglu", "sft/from_in3", "ask_rate"), of("iglu", "oracle", "ask_rate"),
    (before, after, shortcut, rate, needed) => [
      The AUROC goes from #before.text to #after.text, and IGLU's own shortcut has #shortcut.number.
      #if before.value < 0.5 [Part of any gain therefore only undoes a start below chance.]
      The transferred model asks about #percent(rate.value) of the instructions, where #percent(needed.value) need it.
    ],
  )
  #let others = study("matrix").facts.verdicts.pairs().filter(((name, found)) => "carries" in name and not found.primary)
  #let verdicts = others.map(((_, found)) => found.word).filter(word => word != "not run")
  #if verdicts != () [
    We had named #in-words(verdicts.len()) other pairs beforehand. The claim that asking carries over is
    #verdicts.dedup().map(word => [#word for #in-words(verdicts.filter(other => other == word).len())]).join([, ], last: [ and ]).
  ]
  #shown("matrix", "transfer")[Training on one benchmark, and testing on another.]
]
