"""τ-bench (Yao et al., arXiv:2406.12045), with the clarifier of Deng et al. (arXiv:2606.03135).

An agent serves a user with tools, and a clarifier, rewarded for information gain, may ask for it.

    data.py       the contexts and the tasks, the stored records, and the demo's data
    reward.py     the clarifier's prompt, the strict user, and the reward with its two rivals
    dapo.py       the step that trains a clarifier on that reward
    probes.py     information gain on held-out contexts, of clarifiers and of fixed probes
    episodes.py   whole episodes between agent, user and clarifier
    simulator/    τ-bench itself: its domains, its tools and an episode's success
    score.py      the metrics and the outcomes
    benchmark.py  the settings, and the jobs that prepare, evaluate and score
    methods.py    the clarifiers that are compared, and the jobs that train them
    costs.py      estimates of those jobs' work, on which no result depends
"""
