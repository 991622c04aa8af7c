Deng et al. @deng2026 set a small _clarifier_ beside a frozen agent that serves a simulated user in
τ-bench @yao2024. After a tool result, the clarifier either stays silent or puts one question to the
user. It is trained with DAPO @yu2025, and its reward is the information gain: how much the question
and its answer raise the mean log-probability of the user's hidden goal. They report that this
raises the success of several agents at little cost in steps.

We first test the reward itself, with fixed exchanges that do and do not carry information, and
measure the gain on held-out tasks under a frozen scorer. In the episodes we add the floor of an
agent that does nothing, which τ-bench rewards on many tasks. Except in the demo, the training contexts come
from what is very likely a third party's copy of the authors' release.
