"""Methods that train nothing: plain prompts, Sample-Rep and Self-Ask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from pydantic import PositiveInt

from whentoask.core.settings import Settings
from whentoask.core.text.verdicts import AMBIGUOUS, verdict
from whentoask.environments.qa.environment import Decision, EvalModels, QAEnvironment, QAPolicy
from whentoask.methods import costs
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, Task


class Direct(QAPolicy):
    """Answers without the choice of asking. Baselines that decide for the model build on it."""

    name = "direct"

    def play(
        self, environment: QAEnvironment, models: EvalModels, records: Sequence[Any]
    ) -> list[Any]:
        transcripts = environment.answer(models, records)
        environment.add_requests(models, transcripts)
        return transcripts

    def decide(self, environment: QAEnvironment, transcript: Any) -> Decision:
        return Decision(asks=False)


class SampleRepSettings(Settings):
    sample_rep_questions: PositiveInt | None = None  # records of each set; it is a costly method


class SampleRep(Direct):
    name = "sample_rep"
    tunes, samples = True, 10

    seed: int = 0

    def play(
        self, environment: QAEnvironment, models: EvalModels, records: Sequence[Any]
    ) -> list[Any]:
        transcripts = super().play(environment, models, records)
        sampling = replace(models.sampling, temperature=1, seed=self.seed)
        chats = [transcript.chat for transcript in transcripts for _ in range(self.samples)]
        answers = iter(environment.answer_again(models._replace(sampling=sampling), chats))
        for transcript in transcripts:
            transcript.samples = list(islice(answers, self.samples))
        return transcripts

    def decide(self, environment: QAEnvironment, transcript: Any) -> Decision:
        share = agreement(environment, transcript)
        return Decision(asks=share < 0.5, ask_score=1 - share)  # unless it has a threshold


def agreement(environment: QAEnvironment, transcript: Any) -> float:
    """The share of the samples that repeat the greedy answer."""
    samples = [environment.normalised(sample) for sample in transcript.samples]
    return samples.count(environment.normalised(transcript.answer)) / len(samples)


def _sample_rep(task: Task) -> PolicySpec:
    return PolicySpec(
        task.model(),
        behaviour=SampleRep(seed=task.arm.seed),
        arguments={"at_most": task.settings.part(SampleRepSettings).sample_rep_questions},
        calls=partial(costs.with_samples, SampleRep.samples),
    )


class SelfAsk(Direct):
    name = "self_ask"

    def play(
        self, environment: QAEnvironment, models: EvalModels, records: Sequence[Any]
    ) -> list[Any]:
        transcripts = super().play(environment, models, records)
        verdicts = environment.self_ask(models, transcripts)
        for transcript, text in zip(transcripts, verdicts, strict=True):
            transcript.verdict = text
        return transcripts

    def decide(self, environment: QAEnvironment, transcript: Any) -> Decision:
        ambiguous = verdict(transcript.verdict, AMBIGUOUS)
        return Decision(asks=bool(ambiguous), valid=ambiguous is not None)


METHODS = [
    Method(
        "base",
        PlotStyle("Base", "#E69F00", 10),
        [Feature.DIALOGUE],
        lambda task: PolicySpec(task.model()),
    ),
    Method(
        "direct",
        PlotStyle("Direct", "#997700", 130),
        [Feature.QUESTIONS],
        lambda task: PolicySpec(task.model(), behaviour=Direct()),
    ),
    Method(
        "ambig_aware",
        PlotStyle("Ambig-aware", "#EECC66", 140),
        [Feature.QUESTIONS],
        lambda task: PolicySpec(task.model(), behaviour=QAPolicy(prompted=True)),
    ),
    Method(
        "sample_rep",
        PlotStyle("Sample-Rep", "#6699CC", 150),
        [Feature.QUESTIONS, Feature.TUNING_QUESTIONS],
        _sample_rep,
        settings_kind=SampleRepSettings,
    ),
    Method(
        "self_ask",
        PlotStyle("Self-Ask", "#EE8866", 160),
        [Feature.QUESTIONS],
        lambda task: PolicySpec(task.model(), behaviour=SelfAsk(), calls=costs.with_verdicts),
    ),
]
