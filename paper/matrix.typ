#import "facts.typ": *

#let summary = (`matrix`, [Five, in pairs], [Carrying over], [Labels, or a reward])
#let measured = (in3_carries_to_iglu: [The gain in AUROC over the untrained model])
#let pairs = given(study("matrix"), one => one.facts.verdicts.pairs().filter(((name, found)) => "carries" in name and found.verdict != "not_run"))
#let brief = given(pairs, pairs => if pairs != () {
  let carried = pairs.filter(((_, found)) => found.verdict == "supported" and not rests-on-faults(found)).len()
  [asking that is learnt on one benchmark is shown to carry to another in #if carried == 0 [none] else { in-words(carried) } of #in-words(pairs.len()) planned pairs]
})

#let about = [
  *Methods across benchmarks* (`matrix`). No paper compares its method with the others'. We add a study
  of our own, which tries methods from several of the papers on benchmarks other than their own, and tests a model that was trained on one benchmark
  on the others. Beside PACIFIC it has four benchmarks. Abg-CoQA @guo2021 has questions in a conversation about a passage.
  IGLU @mohanty2022 has instructions for building with blocks. IN3 @qian2024 has everyday tasks for an
  agent, most of them vague. _Two-step AmbigQA_ turns AmbigQA into a dialogue, in which the user replies with one of the
  question's readings.
]

#let of(dataset, method, metric) = result("matrix", dataset, method, metric)

#let wording() = {
  let silent = content.datasets.pairs().filter(((name, _)) => given(of(name, "sft", "ask_rate"), rate => rate.value < 0.01) == true)
  if silent != () [
    Macro F1 would not be a fair measure here, since it depends on how often a model asks: on
    #silent.map(array.last).join([, ], last: [ and ]) the SFT model hardly ever does.
  ]
}

#let findings() = [
  == Does asking carry from one benchmark to another?

  A user's requests will come from none of these benchmarks, so it matters whether asking is one skill or
  many. We tested each SFT model on the benchmarks that it had not seen#see("matrix", "transfer").
  #if verdict-of("matrix", "in3_carries_to_iglu") != "not_run" [
    We compared its AUROC with that of the untrained model. Our main claim was about the two sets of instructions.
  ]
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
      The AUROC goes from #before.text to #after.text.
      #if before.value < 0.5 [The untrained model starts below chance, so part of any gain only brings it to one half.]
      IGLU's own shortcut has #shortcut.number. The transferred model asks on #percent(rate.value) of the
      instructions, where #percent(needed.value) need it. A model can also gain on IGLU from a writer's style, since
      instructions that start with a small letter are more often unclear.
    ],
  )
  #let others = pairs.filter(((_, found)) => not found.primary)
  #let titles = content.datasets + (ambigqa: content.datasets.ambigqa_readings)
  #let named((name, found)) = [#name.split("_carries_to_").map(key => titles.at(key, default: key)).join[ to ] (#verdict(found.word))]
  #if others != () [The other pairs that we had named beforehand are #others.map(named).join([, ], last: [ and ]).]
  #shown("matrix", "transfer")[Training on one benchmark, and testing on another.]
]
