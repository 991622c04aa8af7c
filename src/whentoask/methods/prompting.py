"""The untrained model: left to itself, told that it may ask, or told only to answer."""

from collections.abc import Sequence
from typing import Any

from whentoask.environments.questions.environment import Decision, Player, Questions, Speakers
from whentoask.planning.benchmark import Feature, Look, Policy
from whentoask.planning.method import Method


class Direct(Player):
    """Answers without the choice of asking. Baselines that decide for the model build on it."""

    name = "direct"

    def play(self, environment: Questions, speakers: Speakers, records: Sequence[Any]) -> list[Any]:
        transcripts = environment.answer(speakers, records)
        environment.add_requests(speakers, transcripts)
        return transcripts

    def decide(self, environment: Questions, transcript: Any, threshold: float) -> Decision:
        return Decision(asks=False)


METHODS = [
    Method(
        "base", Look("Base", "#E69F00", 10), [Feature.DIALOGUE], lambda task: Policy(task.model())
    ),
    Method(
        "direct",
        Look("Direct", "#997700", 130),
        [Feature.QUESTIONS],
        lambda task: Policy(task.model(), player=Direct()),
    ),
    Method(
        "ambig_aware",
        Look("Ambig-aware", "#EECC66", 140),
        [Feature.QUESTIONS],
        lambda task: Policy(task.model(), player=Player(prompted=True)),
    ),
]
