"""Deng et al.: does a clarifier that is rewarded for information gain help an agent with tools?"""

from collections.abc import Iterator

from whentoask.benchmarks.taubench.benchmark import EpisodeOptions, Taubench, TaubenchSettings
from whentoask.benchmarks.taubench.simulator.episode import replay
from whentoask.planning.benchmark import Task
from whentoask.studies.study import Study

__all__ = ["replay"]

TRAINED = ("likelihood_only", "llm_judge", "infogain")


def other_episodes(main: Task) -> Iterator[Task]:
    """The same clarifier with other agents or a budget of questions, and others in its place."""
    episodes, method = main.settings.part(TaubenchSettings).episodes, main.arm.method
    if not episodes:
        return
    agents = episodes.agents if method in ("no_clarifier", "untrained", "infogain") else []
    for agent in agents[1:]:
        yield main.variant(f"agent_{agent}", EpisodeOptions(agents=[agent]))
    if method == "untrained":
        for clarifier in episodes.other_clarifiers:
            yield main.variant(f"clarifier_{clarifier}", EpisodeOptions(clarifier=clarifier))
    if method == "infogain":
        for budget in episodes.budgets:
            yield main.variant(f"budget_{budget}", EpisodeOptions(budget=budget))
    if len(agents) > 1:
        yield main.variant("all_agents", EpisodeOptions(agents=agents))


STUDY = Study("infogain", Taubench, variants=other_episodes)
