// The table "What to use when". Each line takes the advice that its claim's verdict calls for.
#import "facts.typ": *

#let line(situation, id, name, supported, contradicted, otherwise) = given(claim(id, name), found => {
  if found.verdict != "not_run" {
    let advice = if rests-on-faults(found) { otherwise } else {
      (supported: supported, contradicted: contradicted).at(found.verdict, default: otherwise)
    }
    (situation, advice, [The claim “#found.statement.trim(".", at: end)” is #verdict(found.word), on #found.sample#if rests-on-faults(found) [, but only with the benchmark's faulty items].])
  }
})

#let lines = (
  line(
    [Labelled examples of when to ask], "pacific", "sft_improves_the_ranking",
    [Fine-tune on them, and compare the result with a shortcut by AUROC.],
    [Fit a shortcut first. It may be all that the labels hold.],
    [Fit a shortcut first, and check by AUROC that fine-tuning adds to it.],
  ),
  line(
    [An SFT model, and a little more compute], "pacific", "grpo_improves_the_ranking",
    [Add GRPO.], [Do not expect GRPO to find ambiguity better.], [Before you credit or blame GRPO, check that it has changed the ranking.],
  ),
  line(
    [Labels from another domain only], "matrix", "in3_carries_to_iglu",
    [They can help between like tasks. Test that on your own requests, and set the threshold anew.], [Do not count on them. Label some of your own requests.],
    [Test on your own requests before you rely on them.],
  ),
  line(
    [Labels, and a choice of which to train on], "apa", "selection_improves_the_ranking_in_domain",
    [Select by the model's perceived ambiguity.], [Try a random draw first. APA's selection gained little or nothing on the benchmark that it trained on.],
    [Start with a random draw, which costs nothing.],
  ),
  line(
    [A known list of candidates], "bace", "bace_beats_grpo_under_noise",
    [Use a rule if replies are reliable, and a critic if they are not.],
    [Compute the best question from the list. A critic adds little or nothing.],
    [Start with a rule that computes the best question from the list.],
  ),
  line(
    [An agent that serves users], "infogain", "training_beats_a_constant_question",
    [Train a clarifier on the information gain.], [Try one fixed question before you train a clarifier.],
    [Compare any clarifier with one fixed question.],
  ),
).filter(found => found != none)
