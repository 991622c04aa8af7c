"""Self-Ask: answer, and then ask the model itself whether the question was ambiguous."""

from collections.abc import Sequence
from typing import Any

from whentoask.core.verdicts import AMBIGUOUS, verdict
from whentoask.environments.questions.cues import VERDICT_TOKENS
from whentoask.environments.questions.environment import Decision, Questions, Speakers
from whentoask.methods.prompting import Direct
from whentoask.planning.benchmark import Feature, Look, Policy
from whentoask.planning.method import Method
from whentoask.planning.workload import TURN_TOKENS, Batches


class SelfAsk(Direct):
    name = "self_ask"

    def play(self, environment: Questions, speakers: Speakers, records: Sequence[Any]) -> list[Any]:
        transcripts = super().play(environment, speakers, records)
        verdicts = environment.reflect(speakers, transcripts)
        for transcript, said in zip(transcripts, verdicts, strict=True):
            transcript.verdict = said
        return transcripts

    def decide(self, environment: Questions, transcript: Any, threshold: float) -> Decision:
        ambiguous = verdict(transcript.verdict, AMBIGUOUS)
        return Decision(asks=bool(ambiguous), valid=ambiguous is not None)


def _with_verdicts(answers: Batches) -> list[Batches]:
    return [answers, answers._replace(cap=VERDICT_TOKENS, new=TURN_TOKENS)]


METHODS = [
    Method(
        "self_ask",
        Look("Self-Ask", "#EE8866", 160),
        [Feature.QUESTIONS],
        lambda task: Policy(task.model(), player=SelfAsk(), calls=_with_verdicts),
    )
]
