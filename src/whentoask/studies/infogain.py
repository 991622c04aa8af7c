"""Deng et al.: does a clarifier that is rewarded for information gain help an agent with tools?"""

from collections.abc import Iterator

from whentoask.benchmarks.taubench.benchmark import Taubench
from whentoask.benchmarks.taubench.simulator.episode import replay
from whentoask.planning.benchmark import Task
from whentoask.studies.study import Study

__all__ = ["replay"]

TRAINED = ("likelihood_only", "llm_judge", "infogain")


def other_episodes(main: Task) -> Iterator[Task]:
    """The same clarifier with other agents or a budget of questions, and others in its place."""
    episodes, method = main.settings.episodes, main.arm.method
    if not episodes:
        return
    agents = episodes.agents if method in ("no_clarifier", "untrained", "infogain") else []
    for agent in agents[1:]:
        yield main.variant(f"agent_{agent}", agents=[agent])
    for clarifier in episodes.other_clarifiers if method == "untrained" else ():
        yield main.variant(f"clarifier_{clarifier}", clarifier=clarifier)
    for budget in episodes.budgets if method == "infogain" else ():
        yield main.variant(f"budget_{budget}", budget=budget)
    if len(agents) > 1:
        yield main.variant("all_agents", agents=agents)


STUDY = Study("infogain", Taubench, variants=other_episodes)
