"""`QAEnvironment` and `QAPolicy`, through which any method runs on any benchmark of questions."""

import random
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, Field, PositiveFloat, field_validator

from whentoask.analysis.decisions import CALIBRATED, threshold_of
from whentoask.core.errors import UserError, unknown
from whentoask.core.files import read_records
from whentoask.core.outcomes import Outcome
from whentoask.core.recording import Fields, Recorder
from whentoask.core.step import Component, Statistics
from whentoask.core.stored import Arm, threshold_key
from whentoask.data.examples import Demonstration, Preference
from whentoask.data.predictions import Prediction
from whentoask.data.records import Question
from whentoask.environments import trivial
from whentoask.environments.qa.transcripts import QATranscript
from whentoask.environments.rollout import State
from whentoask.models.interface import Chat, LanguageModel, Sampling
from whentoask.planning.audit import Auditable
from whentoask.planning.benchmark import PromptFormat

Drawn = TypeVar("Drawn")


class Row(NamedTuple):
    """A question as a data file would have it. The columns from `ambiguous` on are its labels."""

    id: str
    group: str
    question: str
    context: str
    history: Chat
    ambiguous: bool
    answer: Sequence[str]
    clarifying_question: Sequence[str] = ()
    reply: str | None = None


class EvalModels(NamedTuple):
    """The models of one evaluation."""

    model: LanguageModel
    sampling: Sampling
    user: LanguageModel | None = None  # None gives the data's own replies


class QAEnvironment(Auditable, Generic[State]):
    """An `Environment` of questions, which can also evaluate a model and make training examples.

    A subclass says how a benchmark's questions are put to a model, and how its replies are read.
    """

    max_turns: ClassVar[None] = None
    record: ClassVar[type[BaseModel]]  # a line of a prepared split
    transcript: ClassVar[type[QATranscript]]
    stock_requests: ClassVar[Sequence[str]]  # for a method that decides to ask, but has no words
    examples_version: ClassVar[int] = 1  # apart, so that a new reading of replies retrains no SFT
    # Whether a method that finds nothing to train on stops the run. If not, it is left out.
    demands_examples: ClassVar[bool] = False

    usual_prompts: ClassVar[Mapping[str, str]]

    prompts: dict[str, str] = Field(default_factory=dict)  # the user's, in place of usual ones
    ask_weight: PositiveFloat | None = 1  # in SFT's loss: see `decision_weights`

    @field_validator("prompts")
    @classmethod
    def _replace_usual_ones(cls, prompts: dict[str, str]) -> dict[str, str]:
        for name, text in prompts.items():
            if name not in cls.usual_prompts:
                raise UserError(f"`prompts` has an {unknown('prompt', name, cls.usual_prompts)}")
            if "{question}" in cls.usual_prompts[name] and "{question}" not in text:
                raise UserError(f"`prompts.{name}` needs {{question}}, where the question goes.")
        return prompts

    def prompt(self, name: str) -> str:
        return self.prompts.get(name, self.usual_prompts[name])

    @property
    def wording(self) -> list[str]:
        """The instructions of every role, and the requests that stand in for a model's."""
        return [*map(self.prompt, self.usual_prompts), *self.stock_requests]

    @property
    @abstractmethod
    def prompt_format(self) -> PromptFormat:
        """How a trained model is addressed."""

    # The `Environment` protocol.

    @abstractmethod
    def starts(self, split: Path, limit: int | None) -> list[State]: ...

    @abstractmethod
    def observe(self, state: State) -> Chat | None: ...

    @abstractmethod
    def step(self, states: Sequence[State], actions: Sequence[str]) -> list[State]: ...

    @abstractmethod
    def rewards(self, states: Sequence[State]) -> list[float]: ...

    # For another program.

    @abstractmethod
    def rows(self, file: Path) -> Iterator[Row]:
        """Each question of a prepared split, in the columns of a data file."""

    def follow_up(self, start: State, given: Prediction) -> Chat | None:
        """The second prompt, if this first reply is a question that the user answers."""
        return None

    @abstractmethod
    def transcribed(self, start: State, given: Prediction) -> Any:
        """The transcript of what some other program has said."""

    @abstractmethod
    def given(self, file: Path) -> Iterator[tuple[str, Fields]]:
        """What a split's transcripts have from the data, as a `Recorder` poses it."""

    # For evaluation.

    @abstractmethod
    def play(self, models: EvalModels, records: Sequence[Any], prompted: bool) -> list[Any]:
        """Let the model answer or ask. Only a `prompted` model is sure to be told that it may."""

    @abstractmethod
    def answer(self, models: EvalModels, records: Sequence[Any]) -> list[Any]:
        """Have the model answer without the choice of asking."""

    def add_requests(self, models: EvalModels, transcripts: Sequence[Any]) -> None:
        """Also play what follows a stock request, in case something else decides to ask."""

    @abstractmethod
    def answer_again(self, models: EvalModels, chats: Sequence[Chat]) -> list[str]:
        """Answer the prompts of finished transcripts once more, with the models' sampling."""

    @abstractmethod
    def self_ask(self, models: EvalModels, transcripts: Sequence[Any]) -> list[str]:
        """Ask the model whether each question that it has answered was ambiguous."""

    @abstractmethod
    def is_right(self, transcript: Any) -> bool:
        """Whether the model's first words were the right response."""

    def normalised(self, answer: str) -> str:
        """A form in which two wordings of one answer are equal."""
        return answer

    # For training.

    @abstractmethod
    def demonstrations(self, records: Sequence[Any]) -> list[Demonstration]:
        """Examples of the right response to each question, by the benchmark's own labels."""

    @abstractmethod
    def preferences(self, records: Sequence[Any]) -> list[Preference]:
        """Pairs that prefer the right action to the wrong one, by the benchmark's own labels."""

    @abstractmethod
    def example(self, transcript: Any, request: str | None) -> Demonstration:
        """An example of making this request or, without one, of giving the right response."""

    def reads_as_request(self, request: str) -> bool:
        """Whether the scorer would take these words, as `example` writes them, for a request."""
        return True

    def draw(self, items: Sequence[Drawn], count: int, seed: int) -> list[Drawn]:
        """A random sample of up to `count` items."""
        return random.Random(seed).sample(items, min(count, len(items)))


class Decision(NamedTuple):
    asks: bool | None = None  # None leaves it to the model's own words
    ask_score: float | None = None  # higher means readier to ask
    valid: bool = True  # whether its grounds could be read

    def ask_score_on(self, transcript: Any) -> float | None:
        """Return the score of whoever decided: the policy, or else the model."""
        return transcript.ask_score if self.asks is None else self.ask_score

    def by_threshold(self, transcript: Any, threshold: float) -> "Decision":
        score = self.ask_score_on(transcript)
        return self if score is None else Decision(score > threshold, score, self.valid)


class QAPolicy(Component):
    """A policy for questions. This one lets the model answer or ask as it likes."""

    name = "model"
    tunes: ClassVar[bool] = False  # whether only a threshold on its score can make it ask
    samples: ClassVar[int] = 0  # how many more answers it draws to each question

    prompted: bool = False

    def play(
        self, environment: QAEnvironment, models: EvalModels, records: Sequence[Any]
    ) -> list[Any]:
        return environment.play(models, records, self.prompted)

    def decide(self, environment: QAEnvironment, transcript: Any) -> Decision:
        """Read a transcript. This is part of scoring, so it has no model."""
        return Decision()


class QARun(Arm):
    """An evaluation as a scoring step reads it. A benchmark adds how to score one transcript."""

    environment: QAEnvironment
    policy: QAPolicy = QAPolicy()
    sets: dict[str, Path]  # the transcripts, by data set
    tuning: Path | None = None  # those on which its threshold is chosen
    lends: bool = False  # whether the trivial policies speak this run's words
    ask_rate: float | None = None  # if given, the trivial policies get rows on this run's items

    @abstractmethod
    def outcome(self, dataset: str, transcript: Any, decision: Decision) -> Outcome:
        """Score one transcript, be it ours or another program's."""

    def outcomes(self) -> Iterator[Outcome]:
        for dataset, transcript, decision in self.decisions():
            yield from self.own_outcomes(dataset, transcript, decision)
            is_test = self.sets[dataset] != self.tuning
            if is_test and self.threshold is not None and not self.policy.tunes:
                outcome = self.outcome(
                    dataset, transcript, decision.by_threshold(transcript, self.threshold)
                )
                yield outcome.model_copy(update={"variant": CALIBRATED})
            if self.ask_rate is not None:
                for name, asks in self.trivial_decisions(transcript.item, self.ask_rate).items():
                    outcome = self.trivial_outcome(dataset, transcript, asks)
                    yield outcome.model_copy(
                        update={"method": name, "variant": "", "seed": self.seed_of_trivial}
                    )

    def own_outcomes(self, dataset: str, transcript: Any, decision: Decision) -> list[Outcome]:
        return [self.outcome(dataset, transcript, decision)]

    @property
    def seed_of_trivial(self) -> int:
        """Trivial policies that speak a run's words have its seed."""
        return self.seed

    def trivial_decisions(self, question: Question, rate: float) -> dict[str, bool]:
        return trivial.decisions(question.id, question.ambiguous, rate, self.seed_of_trivial)

    def trivial_outcome(self, dataset: str, transcript: Any, asks: bool) -> Outcome:
        return self.outcome(dataset, transcript, Decision(asks))

    @cached_property
    def threshold(self) -> float | None:
        transcripts = read_records(self.tuning, self.environment.transcript) if self.tuning else ()
        return threshold_of(
            (self.policy.decide(self.environment, one).ask_score_on(one), one.item.ambiguous)
            for one in transcripts
        )

    def decisions(self) -> Iterator[tuple[str, Any, Decision]]:
        """Yield each transcript's data set, the transcript, and the policy's decision on it."""
        for dataset, file in self.sets.items():
            for transcript in read_records(file, self.environment.transcript):
                decision = self.policy.decide(self.environment, transcript)
                if self.policy.tunes and self.threshold is not None:
                    decision = decision.by_threshold(transcript, self.threshold)
                yield dataset, transcript, decision

    def statistics(self) -> Statistics:
        """The threshold that was chosen, or the reason why there are no transcripts."""
        dataset, file = next(iter(self.sets.items()))
        if not file.stat().st_size:
            lack = (
                f"training items that {self.model} gets right, and others that it finds ambiguous"
            )
            return {f"needs {dataset.removesuffix('_dev')} {self.method} {self.model}": lack}
        if self.threshold is None or self.variant:
            return {}
        tested = (name for name, file in self.sets.items() if file != self.tuning)
        return {threshold_key(self, name): self.threshold for name in tested}


class RecordedAnswers(Recorder):
    environment: QAEnvironment
    sets: dict[str, Path]

    @property
    def wording(self) -> list[str]:
        return self.environment.wording

    def kind_of_records(self) -> type[BaseModel]:
        return self.environment.transcript

    def item_of(self, record: Fields) -> str:
        return (record.get("query") or record["question"])["id"]

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        return self.environment.given(self.sets[Path(file).stem])


def statistics_of(runs: Sequence[QARun]) -> Statistics:
    return {name: value for run in runs for name, value in run.statistics().items()}
