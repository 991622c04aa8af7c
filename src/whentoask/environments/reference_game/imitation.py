"""What SFT and DPO learn from: the states along each episode's gold questions."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.reference_game import moves, prompts
from whentoask.environments.reference_game.episodes import Episode
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.rules import Rules, View
from whentoask.environments.reference_game.solvers import gold_question
from whentoask.training.examples import Demonstration, Preference


def demonstrations(workspace: Workspace, episodes: Path, rules: Rules, view: View) -> Statistics:
    examples = [
        Demonstration(group=episode.id, chat=prompts.chat(state, view), reply=gold)
        for episode in read_records(episodes, Episode)
        for state, gold, _ in _gold_path(episode, rules)
    ]
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}


def preferences(
    workspace: Workspace, episodes: Path, at_most: int | None, rules: Rules, view: View
) -> Statistics:
    """The gold move over the other kind: a guess that comes too soon, or a needless question."""
    pairs = [
        Preference(group=episode.id, chat=prompts.chat(state, view), chosen=gold, rejected=other)
        for episode in islice(read_records(episodes, Episode), at_most)
        for state, gold, other in _gold_path(episode, rules)
    ]
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"pairs": len(pairs)}


def _gold_path(episode: Episode, rules: Rules) -> Iterator[tuple[State, str, str]]:
    state = State.of(episode, rules)
    while not state.over:
        useful = gold_question(state.belief) if len(state.belief.leaders) > 1 else None
        answer = moves.answer(state.guess())
        if useful and state.may_ask:
            gold, other = moves.ask(useful), answer
        else:
            unasked = (
                attribute for attribute in moves.WORDING if attribute not in state.belief.asked
            )
            gold, other = answer, moves.ask(useful or next(unasked))
        yield state, gold, other
        state = state.after(gold)
