Su and Healey @su2026 argue that supervised fine-tuning (SFT) soon teaches a model when to ask, but
that its final answer stays poor even after the right action. They test this on PACIFIC
@deng2022, a set of dialogues about financial tables that is built on TAT-QA @zhu2021. For each
query, the model either answers or asks. If it asks, the user replies and the model answers.

We add three things. The first is a set of trivial policies. The second is two further ways to
train, DPO on pairs that contrast the two actions and GRPO on a reward for the right action and
the right answer. The third is a control that puts each query in its self-contained wording, which
tells a failure to use the reply from a question that is simply too hard.
