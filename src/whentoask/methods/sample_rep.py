"""Sample-Rep: ask when few sampled answers repeat the greedy one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import PositiveInt

from whentoask.core.schema import Settings
from whentoask.environments.questions.environment import Decision, Questions, Speakers
from whentoask.methods.prompting import Direct
from whentoask.planning.benchmark import Feature, Look, Policy, Task
from whentoask.planning.method import Method
from whentoask.planning.workload import Batches


class SampleRepSettings(Settings):
    sample_rep_questions: PositiveInt | None = None  # records of each set; it is a costly method


class SampleRep(Direct):
    name = "sample_rep"
    tunes, samples = True, 10

    seed: int = 0

    def play(self, environment: Questions, speakers: Speakers, records: Sequence[Any]) -> list[Any]:
        transcripts = super().play(environment, speakers, records)
        sampling = replace(speakers.sampling, temperature=1, seed=self.seed)
        chats = [transcript.chat for transcript in transcripts for _ in range(self.samples)]
        answers = iter(environment.answer_again(speakers._replace(sampling=sampling), chats))
        for transcript in transcripts:
            transcript.samples = list(islice(answers, self.samples))
        return transcripts

    def threshold(self, environment: Questions, transcripts: Sequence[Any]) -> float:
        """The agreement below which asking does best by the benchmark's own measure."""
        agreements = [agreement(environment, transcript) for transcript in transcripts]

        def merit(threshold: float) -> float:
            return environment.merit(transcripts, [share < threshold for share in agreements])

        return max((tenths / 10 for tenths in range(1, 11)), key=merit)

    def decide(self, environment: Questions, transcript: Any, threshold: float) -> Decision:
        share = agreement(environment, transcript)
        return Decision(asks=share < threshold, ask_score=1 - share)


def agreement(environment: Questions, transcript: Any) -> float:
    """The share of the samples that repeat the greedy answer."""
    samples = [environment.normalised(sample) for sample in transcript.samples]
    return samples.count(environment.normalised(transcript.answer)) / len(samples)


def _with_samples(answers: Batches) -> list[Batches]:
    return [answers, answers._replace(replies=answers.replies * SampleRep.samples, new=0)]


def _policy(task: Task) -> Policy:
    player, limit = SampleRep(seed=task.arm.seed), {"at_most": task.settings.sample_rep_questions}
    return Policy(task.model(), player=player, arguments=limit, calls=_with_samples)


METHODS = [
    Method(
        "sample_rep",
        Look("Sample-Rep", "#6699CC", 150),
        [Feature.QUESTIONS, Feature.TUNING_QUESTIONS],
        _policy,
        settings_kind=SampleRepSettings,
    )
]
