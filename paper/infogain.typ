#import "facts.typ": *

#let summary = (`infogain`, [τ-bench], [Asking a useful question], [A reward for information])

#let measured = (
  clarifier_raises_success: [The gain in the agent's success],
  reward_teaches_a_useful_question: [Success with the clarifier minus success with that question],
)
#let brief = in-brief(
  "infogain", "reward_teaches_a_useful_question",
  supported: [a reward for information teaches a useful question],
  contradicted: [a reward for information teaches a less useful question than one fixed in advance],
)

#let about = [
  *Rewarding information* (`infogain`). Deng et al. @deng2026 set a small _clarifier_ beside an agent that serves a
  simulated customer in τ-bench @yao2024. The clarifier either stays silent or puts one question to the
  customer. It is trained with DAPO @yu2025, a form of GRPO. Its reward is the _information gain_: how much
  more predictable the customer's hidden goal becomes after the question and its answer. They report that
  the trained clarifier makes the agent succeed more often.
]

#let of(method, metric) = result("infogain", "contexts", method, metric)
#let topic(method) = given(study("infogain").facts.chosen.at(method, default: none), name => [ (about the #name)])

#let findings() = [
  == Does a reward for information teach a useful question?

  #says(
    "infogain", "clarifier_raises_success",
    whether: [the clarifier raises a real agent's success], quantity: [its gain in success],
    supported: [The clarifier raises the agent's success, as Deng et al. claim],
    contradicted: [The clarifier does not raise the agent's success],
    floor: [the agent solves no task that calls for an action], null: [an untrained clarifier does so too],
    not-run: [that takes a model that can solve the tasks as the agent, and this run has none],
  )
  #given(of("untrained", "information_gain"), of("infogain", "information_gain"), (before, after) => [
    The reward can be tested without an agent, on logged dialogues of tasks that the clarifier never
    trained on#see("infogain", "gain").
    #if settings("infogain").strict_user == none [A rule answers each question from the customer's goal.]
    The information gain is #before.text before training and
    #after.text after it.
    #given(of("untrained", "ask_rate"), of("infogain", "ask_rate"), (seldom, often) => [
      Silence gains nothing, and the clarifier's rate of asking goes from #percent(seldom.value) to
      #percent(often.value).
    ])
    #given(of("constant_question", "information_gain"), constant => [
      Always asking the one question with the longest answers#topic("constant_question") gains #constant.text.
    ])
  ])
  #says(
    "infogain", "training_beats_a_constant_question",
    whether: [the trained clarifier gains more than one fixed question does], quantity: [its lead],
    supported: [The clarifier has learnt to fit its question to the dialogue],
    contradicted: [The trained clarifier gains little or nothing over a question that ignores the dialogue],
  )

  #given(of("never_ask", "scripted_success"), of("useful_question", "scripted_success"), of("infogain", "scripted_success"), (silent, fixed, trained) => [
    Information is not the same as help. We therefore scripted an agent that makes no mistakes, and succeeds
    whenever the customer has named all that the goal needs. It succeeds in #percent(silent.value) of the
    dialogues with no question, in #percent(fixed.value) with the most useful fixed question#topic("useful_question"), and in
    #percent(trained.value) with the trained clarifier's.
    #given(of("useful_question", "information_gain"), of("constant_question", "information_gain"), (useful, longest) => if useful.high < longest.low [
      Yet the reward pays only #useful.number for that useful question.
    ])
    #says(
      "infogain", "reward_teaches_a_useful_question",
      whether: [the reward teaches a useful question], quantity: [the clarifier's success minus that question's],
      supported: [The reward teaches a question that is about as useful], contradicted: [The reward has not taught the useful question],
      floor: [no fixed question is shown to help that agent], null: [a clarifier without that training passes the same test],
    )
  ])

  #shown("infogain", "gain")[What the reward pays for.]
]
