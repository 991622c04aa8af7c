// How the prose gets its numbers and verdicts. All come from content.json, which whentoask writes
// from the result files. A sentence about a result that this run lacks is left out.
#let content = json("content.json")
#let study(id) = content.studies.find(one => one.id == id)
#let settings(id) = study(id).facts.settings
#let model(id) = study(id).facts.model

// `method` may be "method/variant". The result has `number`, and `text` with the interval. Only a
// `firm` one has the seeds and groups that it takes to say that a method wins or loses.
#let result(id, dataset, method, metric, slice: "all", of: auto) = if study(id) != none {
  let (method, variant, ..) = (method + "/").split("/")
  let key = (dataset, if of == auto { model(id) } else { of }, method, variant, slice, metric)
  study(id).facts.results.at(key.join("|"), default: none)
}
#let claim(id, name) = if study(id) != none { study(id).facts.verdicts.at(name, default: none) }
#let rests-on-faults(found) = found.verdict in ("supported", "contradicted") and found.without_faulty_items != found.verdict
#let verdict-of(id, name) = if claim(id, name) != none { claim(id, name).verdict }

// The last argument is a function of the others, and is called only if the run has them all.
#let given(..arguments) = {
  let (..values, say) = arguments.pos()
  if none not in values { say(..values) }
}
// A run may have nothing to say under a heading, which is then left out.
#let without-bare-headings(body) = {
  let pieces(part) = if part.func() == [].func() { part.children.map(pieces).flatten() } else { (part,) }
  let all = pieces([#body])
  for (place, piece) in all.enumerate() {
    if piece.func() == heading {
      let next = all.slice(place + 1).find(later => later.func() not in ([ ].func(), parbreak))
      if next == none or next.func() == heading { continue }
    }
    piece
  }
}
#let percent(share) = [#calc.round(100 * share)%]
#let in-words(count) = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine").at(count, default: str(count))
#let counted(count, noun) = [#str(count).replace(regex("(\\d)(\\d{3})$"), found => found.captures.join(",")) #noun#if count != 1 [s]]

#let colours = (reproduced: rgb("#00704F"), supported: rgb("#00704F"), contradicted: rgb("#B84A00"), inconclusive: rgb("#2B5797"))
#let verdict(word) = text(weight: "bold", fill: colours.at(word, default: luma(85)), word)

#let claimed(found) = [#found.comparison #if found.comparison == "within" [±]#found.margin]

#let with-others(others) = [It is #others.map(((name, word)) => [#word with #name]).join([, ], last: [ and ]).]

// The sentence that a claim's verdict calls for. `whether` completes "We cannot say whether",
// `quantity` names what was measured, and the reasons complete "because". With `others`, it goes on
// to the models that got another verdict.
#let says(
  id, name, whether: none, quantity: none, supported: none, contradicted: none, others: true,
  floor: [the model cannot do the underlying task],
  ceiling: [there is no room to do better],
  unchanged: [training hardly changed what the test measures],
  unlearnt: [a method in it is not shown to learn on this model],
  null: [a policy that lacks the ability in question passes the same test],
  not-run: [this run leaves out a method that the test needs],
) = given(claim(id, name), found => {
  let measured = [#quantity is #found.text, so the claim that this is #claimed(found) is #verdict(found.word)]
  let reasons = (
    floor: floor, ceiling: ceiling, unchanged: unchanged, unlearnt: unlearnt, null: null, withdrawn: found.withdrawn,
    unfair: [its two sides were not given the same seeds, precision, training items or threshold],
  )
  if found.verdict in ("supported", "contradicted") {
    [#if found.verdict == "supported" { supported } else { contradicted }: #measured.]
  } else if found.verdict == "inconclusive" {
    [We cannot say whether #whether: #measured.]
  } else if found.verdict == "uninformative" {
    let why = found.why.map(kind => reasons.at(kind)).join([, and ], default: found.reason)
    [Our test cannot show whether #whether, because #why (#verdict(found.word)).]
  } else if content.kind == "" {
    [We have not tested whether #whether, because #if found.value == none { not-run } else { found.reason }.]
  }
  if rests-on-faults(found) [ That verdict rests on the benchmark's faulty items. Without them, it is #verdict(found.without_faulty_items).]
  let differing = found.others.filter(((_, word)) => word != found.word)
  if others and differing != () [ That is with #found.model. #with-others(differing)]
})

// A clause for the abstract, if the claim was decided.
#let in-brief(id, name, ..by-verdict) = given(verdict-of(id, name), word => by-verdict.named().at(word, default: none))

#let exhibit-of(id, name) = {
  let exhibits = if id == "across" { content.across } else if study(id) != none { study(id).exhibits } else { () }
  exhibits.find(one => one.name == name)
}
// A notebook's figure, if the run has it, and a reference to it.
#let shown(id, name, title, placement: auto) = given(exhibit-of(id, name), one => [#figure(
  layout(room => image(one.file, height: calc.min(measure(image(one.file, width: room.width)).height, 15cm))),
  caption: [*#title* #one.caption],
  placement: placement,
)#label(id + "-" + name)])
#let see(id, name) = given(exhibit-of(id, name), _ => [ (#ref(label(id + "-" + name)))])
