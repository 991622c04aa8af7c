#import "facts.typ": *

#let summary = (`pacific`, [PACIFIC], [Using the reply], [Labelled dialogues])

#let measured = (
  answers_stay_poor: [Accuracy where the model rightly asked],
  spans_stay_poor: [Accuracy after the reply],
  reply_adds_little: [Accuracy with the reply minus accuracy without it],
)
#let brief = given(claim("pacific", "reply_adds_little"), found => in-brief(
  "pacific", "reply_adds_little",
  supported: [the user's reply adds little to the accuracy of #found.model],
  contradicted: [#found.model makes good use of the user's reply],
))

#let about = [
  *Answering after the reply* (`pacific`). Su and Healey @su2026 use PACIFIC @deng2022, a set of dialogues about
  financial tables that is built on TAT-QA @zhu2021. For each request, the model either answers or asks.
  If it asks, the user replies and the model answers. They find that SFT soon teaches a model _when_ to
  ask, but that its answer after the reply stays poor. So they hold that using the reply is the hard part.
]

#let example(said) = [
  Here is what our fine-tuned #model("pacific") does with a small table. We invented the table, in the
  form of the PACIFIC benchmark, and the model's words are its own.
  #if said.chose_to_ask [The request fits more than one cell, and the model chose to ask.] else [
    The request fits more than one cell. Left to itself the model would have guessed, so here we made it ask.
  ]
  #if said.reference.match(regex("\\d+")).text not in said.answer [Asking is not enough, as its last answer shows.]

  #block(inset: 9pt, fill: luma(246), width: 100%, breakable: false, grid(
    columns: (2fr, 3fr),
    gutter: 1em,
    {
      let (title, rows) = said.report.split("\n\n")
      let cells = rows.split("\n").map(row => row.split("|"))
      text(9pt)[#title #table(columns: cells.first().len(), stroke: none, inset: 2.5pt, column-gutter: 6pt, ..cells.flatten())]
    },
    text(9.5pt, grid(
      columns: 2,
      gutter: 0.8em,
      [*User*], said.request, [*Model*], said.question, [*User*], said.reply, [*Model*], said.answer,
      emph[Right answer], emph(said.reference.trim("Answer: ", at: start)),
    )),
  ))
]

#let of(method, metric, ..more) = result("pacific", "pacific", method, metric, ..more)

#let findings() = [
  == Does training teach more than how often to ask?

  #given(of("base", "macro_f1"), of("sft", "macro_f1"), of("base", "ask_rate"), of("sft", "ask_rate"), (before, after, seldom, often) => [
    On PACIFIC, the untrained model asks on #percent(seldom.value) of the requests, and has a macro F1
    of #before.text. After SFT it asks on #percent(often.value) of them, and has #after.text#see("pacific", "post_training").
  ])
  #says(
    "pacific", "sft_improves_the_ranking",
    whether: [SFT also ranks the requests better], quantity: [its gain in AUROC],
    supported: [That is more than a change of habit, since SFT also ranks the requests better],
    contradicted: [That is only a change of habit, since SFT ranks the requests little or no better],
  )
  DPO and GRPO start from the SFT model.
  #for (name, method) in (dpo_improves_the_ranking: "DPO", grpo_improves_the_ranking: "GRPO") [
    #says(
      "pacific", name,
      whether: [#method improves that ranking], quantity: [its gain in AUROC],
      supported: [#method improves the ranking further], contradicted: [#method adds nothing of note to the ranking],
      unchanged: [its training left the ranking almost as it was],
    )
  ]
  #given(settings("pacific").dpo_dialogues, settings("pacific").grpo_dialogues, (pairs, games) => [
    DPO trains on only #counted(pairs, "dialogue") here, and GRPO on #counted(games, "dialogue").
  ])

  #shown("pacific", "post_training")[What each kind of training changes.]

  == Is the reply used?

  #given(of("sft", "final_accuracy_conditional", slice: "ambiguous"), of("sft", "final_accuracy", slice: "unambiguous"), (asked, clear) => [
    The SFT model rightly asks on #counted(asked.items, "request")#if claim("pacific", "answers_stay_poor").seeds > 1 [ with at least one seed]. There, its answer after the reply has an accuracy of #asked.text. On
    requests that were clear from the start, it has #clear.text.
  ])
  #says(
    "pacific", "answers_stay_poor",
    whether: [answers stay poor after a clarification, as Su and Healey claim], quantity: [that accuracy],
    supported: [Answers do stay poor after a clarification, as Su and Healey claim],
    contradicted: [Answers do not stay poor after a clarification, against Su and Healey's claim],
    floor: [the model can hardly answer at all], null: [its answers to clear requests are poor too],
  )

  #given(claim("pacific", "reply_adds_little"), ladder => {
    let spans(method) = result("pacific", "pacific_spans", method, "final_accuracy", of: ladder.model)
    given(spans("true_reply"), spans("no_reply"), spans("shuffled_reply"), spans("self_contained"), (real, without, other, whole) => [
      To tell a failure to use the reply from a failure to answer, we made the task easier and
      #if ladder.model == model("pacific") [took the untrained model] else [took larger, untrained models].
      We kept the #counted(real.items, "ambiguous request") whose answer can be copied from the report, and supplied
      the data's own clarifying question#see("pacific", "reply_use"). #ladder.model is right on
      #real.number of them with the true reply, on #other.number with the reply to another request, and on
      #without.number with none. Given the request in full from the start, it is right on #whole.number.
      #says(
        "pacific", "reply_adds_little",
        whether: [the reply adds much], quantity: [the gain from the true reply],
        supported: [The reply adds little], contradicted: [This model makes good use of the reply],
        floor: [the model can hardly answer even the full request], null: [the full request adds little too], others: false,
      )
      #says(
        "pacific", "spans_stay_poor",
        whether: [most answers are still wrong because of the clarification], quantity: [the accuracy],
        supported: [Most of its answers are still wrong], contradicted: [Most of its answers are then right],
        floor: [the model can hardly answer even the full request],
        null: [most answers to the full request are wrong too], others: false,
      )
      #let smaller = ladder.others.map(array.first).map(name => (name, ..("true_reply", "no_reply").map(
        method => result("pacific", "pacific_spans", method, "final_accuracy", of: name),
      ))).filter(found => none not in found)
      #if smaller != () [
        With the reply and without it, the other models have accuracies of
        #smaller.map(((name, real, without)) => [#real.number and #without.number (#name)]).join([; ]).
      ]
    ])
  })

  #shown("pacific", "reply_use")[Whether the reply is used.]
]
