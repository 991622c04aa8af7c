"""The listener method, and the four experiments with a vision-language model as the listener."""

import math
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from whentoask.benchmarks.colorgrid.game import (
    ORDINALS,
    FollowUp,
    GridTranscript,
    ListenerSampling,
    Round,
    SpeakerReply,
    follow_up_prompt,
    listener_prompts,
)
from whentoask.benchmarks.colorgrid.speakers import with_replies
from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.settings import Settings
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, Completion, LanguageModel, Sampling
from whentoask.models.source import ModelSource
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, Task
from whentoask.training.settings import SnapshotConfig

LITERAL = "literal_listener"  # among `models`, though it has no entry and is trained from nothing
TRAIN = Step("train.literal_listener", 1, f"{__package__}.literal_listener:train")
ROUNDS_PER_BATCH = 16


class LiteralTraining(SnapshotConfig):
    epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 5e-3
    ask_below: float = Field(0.7, gt=0, le=1)


class ListenerSettings(Settings):
    literal_listener: LiteralTraining = LiteralTraining()


def _policy(task: Task) -> PolicySpec:
    if task.arm.model != LITERAL:
        return PolicySpec(task.planner.seeing_model(task.arm.model))
    settings = task.settings.part(ListenerSettings).literal_listener
    fold = task.benchmark.development() if settings.snapshots else None
    scored = {"snapshots": settings.snapshots, "development": fold.data.file} if fold else {}
    job = task.planner.job(
        TRAIN,
        LITERAL,
        task.arm.labels | {"method": "baseline"},
        rounds=task.benchmark.training(task).file,
        seed=task.arm.seed,
        epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        **scored,
    )
    arguments = {"ask_below": settings.ask_below}
    return PolicySpec(None, trained=True, weights=job.output(), arguments=arguments)


METHODS = [
    Method(
        "listener",
        PlotStyle("Listener", "#4477AA", 235),
        [Feature.IMAGES],
        _policy,
        settings_kind=ListenerSettings,
    )
]


def predict(
    workspace: Workspace, model: ModelSource, rounds: Path, settings: ListenerSampling, seed: int
) -> Statistics:
    """Run the baseline, MSP and clarification experiments on each round."""
    listener = connect(model)
    asking = Sampling(settings.max_request_tokens, settings.temperature, seed)

    def together(batch: Sequence[Round]) -> list[GridTranscript]:
        forced, free = zip(*(listener_prompts(r, workspace.scratch) for r in batch), strict=True)
        samples = _samples(listener, forced, settings, seed)
        probabilities = _probabilities(listener, forced)
        completions = listener.generate(free, asking)
        return [
            GridTranscript(
                round=round_,
                prompts=[forced[at][0]["content"], free[at][0]["content"]],
                samples=[sample.text for sample in samples[at]],
                samples_capped=not all(sample.finished for sample in samples[at]),
                probabilities=probabilities[at],
                free=completions[at].text,
                free_capped=not completions[at].finished,
            )
            for at, round_ in enumerate(batch)
        ]

    def transcripts(batch: Sequence[Round]) -> list[GridTranscript]:
        # A server is kept busy. A local model still has a round's prompt encoded when it scores.
        return together(batch) if model.endpoint else [together([round_])[0] for round_ in batch]

    every, out = Records(rounds, Round), workspace.out / "transcripts.jsonl"
    resumable("Listening", every, ROUNDS_PER_BATCH, transcripts, workspace.scratch, out)
    return {"rounds": len(every), **listener.describe()}


def follow_up(
    workspace: Workspace,
    model: ModelSource,
    transcripts: Path,
    replies: Path,
    settings: ListenerSampling,
    seed: int,
) -> Statistics:
    """Have the listener choose again in each round whose request has had a reply."""
    listener = connect(model)

    def choices(batch: Sequence[tuple[GridTranscript, SpeakerReply]]) -> list[FollowUp]:
        chats = [follow_up_prompt(asked, workspace.scratch, reply.text) for asked, reply in batch]
        sampled = _samples(listener, chats, settings, seed)
        return [
            FollowUp(
                round=asked.round.id,
                reply=reply,
                samples=[sample.text for sample in samples],
                samples_capped=not all(sample.finished for sample in samples),
            )
            for (asked, reply), samples in zip(batch, sampled, strict=True)
        ]

    answered, out = with_replies(transcripts, replies), workspace.out / "follow_ups.jsonl"
    resumable("Choosing again", answered, ROUNDS_PER_BATCH, choices, workspace.scratch, out)
    return {"rounds": len(answered), **listener.describe()}


def _samples(
    model: LanguageModel, chats: Sequence[Chat], settings: ListenerSampling, seed: int
) -> list[list[Completion]]:
    sampling = Sampling(settings.max_answer_tokens, settings.temperature, seed)
    drawn = iter(model.generate([chat for chat in chats for _ in range(settings.count)], sampling))
    return [[next(drawn) for _ in range(settings.count)] for _ in chats]


def _probabilities(model: LanguageModel, chats: Sequence[Chat]) -> list[list[float] | None]:
    """Return the probabilities of the three answers, each with or without a capital."""
    words = [*ORDINALS, *(word.capitalize() for word in ORDINALS)]
    probabilities: list[list[float] | None] = []
    for logprobs in model.first_words(chats, words):
        masses = [math.exp(logprobs[at]) + math.exp(logprobs[at + 3]) for at in range(3)]
        probabilities.append([mass / sum(masses) for mass in masses] if sum(masses) else None)
    return probabilities
