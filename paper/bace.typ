Khebour and Krishnaswamy @khebour2026 turn the shopping dialogues of SIMMC 2.1 @kottur2021 into a
reference game. A shopper means one of several items. The model may put up to three questions to a
scripted, truthful shopper, at a small cost each, and must then choose. Their method, BACE, leaves
the language model frozen: it writes a question and an answer, and a light critic picks one of
them, from its hidden state and a few features of the belief about the target. They report that
this asks the optimal number of questions more often than GRPO or ArCHer @zhou2024.

With truthful replies the candidates that remain are known exactly, and a rule without any model
can play the game. So we show that rule and the reward-optimal policy beside every method. The larger scales also ablate
the critic's two inputs, and add games in which stopping is a real decision: one with noisy
replies and a Bayesian belief, and a sweep of what a question costs.
