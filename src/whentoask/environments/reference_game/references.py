"""The policies that need no model, and what each episode allows at best."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from whentoask.core.batches import resumable
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.reference_game import moves, solvers
from whentoask.environments.reference_game.belief import Belief
from whentoask.environments.reference_game.episodes import Episode
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.rules import Stakes

POLICIES = ("never_ask", "ask_once", "blind_script", "rule", "optimal")
# What a script asks, in turn, while several candidates are possible. It never reads the scene.
BLIND_SCRIPT = ("price", "left_right", "up_down", "brand")
EPISODES_PER_BATCH = 200


class Reference(BaseModel):
    episode: str
    best_reward: float  # expected, without knowing the target
    said: dict[str, list[str]]  # by policy


class Depths(BaseModel):
    """How many questions an episode needs. A depth is None if no questions isolate the target."""

    episode: str
    gold_depth: int | None
    hindsight_depth: int | None
    worst_case_depth: int | None


def play_all(workspace: Workspace, episodes: Path, stakes: Stakes) -> Statistics:
    def references(batch: Sequence[Episode]) -> list[Reference]:
        return [reference(episode, stakes) for episode in batch]

    found = list(read_records(episodes, Episode))
    out = workspace.out / "references.jsonl"
    count = resumable("Solving", found, EPISODES_PER_BATCH, references, workspace.scratch, out)
    return {"episodes": count}


def count_depths(workspace: Workspace, episodes: Path) -> Statistics:
    def depths(batch: Sequence[Episode]) -> list[Depths]:
        return [
            Depths(
                episode=episode.id,
                gold_depth=None if (gold := solvers.gold_questions(episode)) is None else len(gold),
                hindsight_depth=solvers.hindsight_minimum(episode),
                worst_case_depth=solvers.best_worst_case(episode),
            )
            for episode in batch
        ]

    found = list(read_records(episodes, Episode))
    out = workspace.out / "depths.jsonl"
    count = resumable("Counting", found, EPISODES_PER_BATCH, depths, workspace.scratch, out)
    return {"episodes": count}


def reference(episode: Episode, stakes: Stakes) -> Reference:
    start = Belief.uniform(episode, stakes.noise)
    best, opening = solvers.best_play(start, stakes.max_questions, stakes.question_cost)
    said = {}
    for policy in POLICIES:
        state = State.of(episode, stakes)
        while not state.over:
            searched = policy == "optimal" and not state.exchanges
            question = opening if searched else _question(policy, state, stakes)
            state = state.after(moves.ask(question) if question else moves.answer(state.guess()))
        said[policy] = [exchange.said for exchange in state.exchanges]
    return Reference(episode=episode.id, best_reward=best, said=said)


def _question(policy: str, state: State, stakes: Stakes) -> str | None:
    if policy == "optimal":
        left = stakes.max_questions - state.questions
        return solvers.best_play(state.belief, left, stakes.question_cost)[1]
    if policy == "blind_script":
        goes_on = len(state.belief.leaders) > 1 and state.may_ask
        return BLIND_SCRIPT[state.questions] if goes_on else None
    asks = {
        "never_ask": False,
        "ask_once": not state.exchanges,
        "rule": len(state.belief.leaders) > 1 and state.may_ask,
    }
    return solvers.gold_question(state.belief) if asks[policy] else None
