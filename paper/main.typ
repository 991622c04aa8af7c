// The article. Each study's own file has its description and its findings.
#import "parts.typ": *
#import "pacific.typ"
#import "bace.typ"
#import "apa.typ"
#import "colorgrid.typ"
#import "infogain.typ"
#import "matrix.typ"
#import "controls.typ"
#import "own.typ"
#import "advice.typ"
#import "changes.typ"

#let files = (pacific: pacific, bace: bace, apa: apa, colorgrid: colorgrid, infogain: infogain, matrix: matrix, controls: controls, own: own)
#let replicated = content.studies.filter(one => one.paper != "")
#let main-claim(one) = one.facts.verdicts.values().find(found => found.primary)
#let of-each(ids, part) = for id in ids.filter(id => study(id) != none) { part(files.at(id)); parbreak() }

#show: document-of.with[When should a language model ask?]

#pad(x: 1cm)[
  *Abstract.* A language model that is given an ambiguous request can guess what is meant, or ask.
  When should it ask? #content.abstract
  #let briefs = (pacific, matrix, apa, bace, infogain).map(file => file.brief).filter(clause => clause != none)
  #if briefs != () [With our models, we find that #briefs.join([; that ], last: [; and that ]).]
]

= The question

People leave things out. They ask how much the rent was without naming the year, or for "the blue one"
when there are three. A helper who guesses will sometimes give a confident answer to the wrong question.
A helper who always asks is tiresome. Good behaviour has three parts: _noticing_ that a request has
several readings, _asking_ a question that tells them apart, and _using_ the reply.

#given(study("pacific"), one => if one.facts.example != (:) { pacific.example(one.facts.example) })

Many recent papers propose a way to teach this behaviour, and each reports a gain. It is hard to know
what to make of them. Each uses its own benchmark and its own measure, and few say what a policy with no
understanding would score. That matters more here than elsewhere. Most requests in a benchmark are
usually clear, so never asking is already accurate. And a method can raise the usual measure of
detection just by asking more often, without being any better at telling which requests need it.

Three general ways of training recur. Supervised fine-tuning (SFT) imitates a benchmark's own
turns. Direct preference optimisation (DPO) then learns to prefer the right action to the wrong one.
Group-relative policy optimisation (GRPO) instead tries each request several times, and learns from which
tries earned more reward.

#if replicated != () [
  We rebuilt #in-words(replicated.len()) such #if replicated.len() == 1 [study] else [studies] in one
  workflow, `whentoask`, from the benchmarks' files to this text. We wrote each claim down as a test, and made sure
  that the test can fail. This article gives the findings and what follows from them. The supplement has
  every claim, each paper's own tables and figures with our values, and every way in which we depart from
  the papers.

  = The studies

  The studies differ in which part of asking well they take to be the hard one (@studies),
  and in where the signal for learning comes from: labels that people wrote, the
  model's own uncertainty, or a reward.

  #figure(
    listing(
      ("Study", "Benchmark", "The hard part", "What teaches the model", "Our model"),
      content.studies.filter(one => one.id != "own").map(one => (..files.at(one.id).summary, one.facts.model)),
      (auto,) * 5,
    ),
    caption: [*The studies.* Each is named as in the workflow.],
  ) <studies>

  #of-each(replicated.map(one => one.id), file => file.about)
  #let second-hand = replicated.filter(one => main-claim(one).second_hand).map(one => raw(one.id))
  #if second-hand != () [
    We could not read every paper itself. For #second-hand.join([, ], last: [ and ]), we know even the main
    claim only from summaries or from other people's notes.
  ]
  #parbreak()
]
#of-each(("matrix", "controls", "own"), file => file.about)

= How we test a claim

*Claims come first.* Before a run, we write each claim as a comparison: a measure, what it is held
against, and a margin. The claim is #verdict("supported") if its whole interval lies on the claimed side
of the margin, #verdict("contradicted") if all of it lies on the other side, and otherwise
#verdict("inconclusive"). The _margin_ is the value that the measure must pass for the claim to hold.
#let exploratory = replicated.filter(one => one.facts.exploratory).map(one => raw(one.id))
#if exploratory != () [
  In #exploratory.join([, ], last: [ and ]), some tests were written after the run, so those verdicts are
  exploratory.
]
Each study has one main claim. Where a small model cannot test that claim, we
add a _narrower_ one that it can test, and say so. Settings are chosen on a development fold, never on
the test items.

*A test must be able to fail.* A verdict can follow from the arithmetic and still mean nothing. We call
a test #verdict("uninformative") in four cases. First, a _null policy_ passes it too. That is a policy
without the ability in question, such as a coin that asks as often as the model does. Second, the result
is at a _floor_ or a _ceiling_: the model cannot do the task even when nothing is ambiguous, or a rival is already so good that no method could clearly beat it.
That excuses a failure to win, and never a loss. Third, the sides differ in their precision, their training items or the
tuning of their threshold. Trained methods meet only on the seeds that both have. Fourth, a trained method was not tested: its training hardly moved
what the claim measures, or nothing shows that it learns on this model, neither a gain over its start nor a positive control.
A claim gets no verdict at all from fewer than #content.fewest_groups groups of items, from fewer than #content.fewest_seeds seeds of a trained method, or
from a model that is only a control.

*Measures.* The _F1 of asking_ is high when a model asks about most of the ambiguous requests and few of
the clear ones. _Macro F1_ is its mean with the F1 of not asking, so never asking does poorly on it. Both
depend on how often a model asks. _AUROC_, the area under the ROC curve, does not: it is the chance that
the model gives a higher probability to asking for an ambiguous request than for a clear one. A coin gets one half.
_Final accuracy_ is the share of requests whose last answer is right. A benchmark's own labels and answers
are called _gold_.

*Trivial policies.* We compare models with policies that need no language model: never asking, always
asking, asking at random, and a _shortcut_. The shortcut is the best of a constant, a single word pattern, and a
logistic regression on words (a _bag of words_), each fitted on the benchmark's training items.

*Intervals.* Brackets and whiskers are #content.level intervals, unless a dagger (†) marks them. A study has many claims besides its main
one. Those that were run share one error rate by Holm's method, and an interval that this widens has the dagger. The supplement gives the level of each.
All come from #content.draws resamplings of
whole groups of related items, such as the turns of one dialogue. Differences are paired by item. Where a model
was trained with several seeds, the variance between them is added.

#if content.kind == "" and content.studies.any(one => one.id != "own") { changes.declared }

= Findings

#for warning in content.outdated [#text(fill: colours.contradicted, strong(warning)) #parbreak()]

#if content.kind != "" [
  *This run is marked "#content.kind", so it gives no verdicts.* Its numbers show that each step works,
  and nothing more.
] else if replicated != () [
  @verdicts has the verdicts on the main claims and their narrower forms. The findings follow.

  #figure(main-verdicts(files.values().map(file => file.measured).sum()), caption: [
    *Main claims, in bold, and their narrower forms.* Beneath each claim that was run stands what we measured.
    An uninformative test has a measurement, but no conclusion follows from it.
  ], placement: auto) <verdicts>
]

#given(exhibit-of("across", "shortcuts"), one => [
  == How much of the decision is in the wording?

  A shortcut knows nothing of the passage, the table or the world. Where it scores well, the wording gives the label away, and
  a high score cannot show that a model sees ambiguity.
  #one.finding.replace(regex("-\\d"), found => "−" + found.text.slice(1)) The supplement draws each comparison.
  #given(study("matrix"), _ => matrix.wording())

  #given(study("apa"), _ => apa.shortcut())
])

#of-each(("pacific", "matrix", "apa", "controls", "bace", "infogain", "colorgrid", "own"), file => without-bare-headings(file.findings()))

#if content.kind == "" and advice.lines != () [
  = What to use when

  @advice turns the verdicts into advice. It holds only for the models and budgets that we ran, and each
  line names the one test that it rests on. Whatever the method, report a shortcut and an AUROC beside it. Without the first, a reader cannot
  tell understanding from wording. Without the second, a reader cannot tell a better model from one that
  asks more often.

  #figure(
    listing(("If you have", "Then", "Because of this test"), advice.lines, (2fr, 3fr, 3fr)),
    caption: [*What the results suggest.*],
    placement: auto,
  ) <advice>
]

= Limits

#list(
  ..content.limits,
  [The prompts, the parsers and the simulated users are ours, and results can depend on their wording. No
    person took part: a real user would answer a poor question less helpfully than the data does.],
  [Only the claims are adjusted for multiple comparisons. Everything else is exploratory.],
)

= Conclusion

#if content.kind == "" and replicated != () {
  let main = replicated.map(main-claim)
  let decided = main.filter(found => (found.word, ..found.others.map(array.last)).any(word => word in ("reproduced", "supported", "contradicted"))).len()
  [With the models that we ran, our experiments settled #if decided == 0 [none] else { in-words(decided) }
    of the papers' main claims. ]
  if decided < main.len() [#if decided == 0 [They] else [The others] stay open, which is not evidence against
    them, and the supplement names the run that would decide each. ]
}
A single score hides whether a method has become better at noticing, at asking or at using the reply. A study of
asking should therefore say what a shortcut scores, measure the decision without a threshold, and check
that its model can answer when nothing is ambiguous. Our workflow makes these checks for
any new method. This run's jobs took #content.hours hours in all, and `whentoask report` rebuilds every
number here from their stored outcomes.

#bibliography("references.bib", title: "References")
