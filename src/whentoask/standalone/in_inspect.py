"""How Inspect plays and scores a benchmark.

A chat in text is played in its environment, turn by turn. Images and tools take the workflow's own
jobs, one item at a time, with Inspect's model in the place of ours.
"""

import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import anyio
from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    get_model,
    messages_from_openai,
)
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolInfo

from whentoask.analysis.intervals import Bootstrap
from whentoask.core.errors import UserError
from whentoask.core.outcomes import as_frame
from whentoask.core.stored import Arm
from whentoask.core.text.replies import read_reply
from whentoask.data.predictions import reply_in
from whentoask.environments.playable import GymEnvironment, Playable
from whentoask.models.connect import InPython, held
from whentoask.models.interface import Chat, Completion, Sampling, ToolCall
from whentoask.models.served.endpoint import as_sent
from whentoask.planning.config import ModelEntry
from whentoask.planning.models import REPLY_TOKENS
from whentoask.report.transcripts import text_of
from whentoask.standalone.evaluation import AS_IT_IS, Evaluation
from whentoask.standalone.named import Catalogue, NamedBenchmark

MESSAGES = {"system": ChatMessageSystem, "user": ChatMessageUser, "assistant": ChatMessageAssistant}
MODEL = "inspect"  # what the outcomes call the model
ENDINGS, OUTCOMES, TRANSCRIPT = "endings", "outcomes", "transcript"  # in a sample's store

# The benchmark, split, data, scale and config. Inspect logs a solver's and a scorer's arguments,
# so they are plain text.
Options = Sequence[str | None]


class Opened(NamedTuple):
    catalogue: Catalogue
    named: NamedBenchmark
    dataset: str
    starts: dict[str, Any]  # by item, if it is a chat in text

    def environment(self) -> GymEnvironment:
        return GymEnvironment(self.named.playable.environment, self.starts)


@cache
def _opened(
    benchmark: str, split: str, data: str | None, scale: str | None, config: str | None
) -> Opened:
    catalogue = Catalogue(scale, [Path(config)] if config else [], Path(data) if data else None)
    named = catalogue.named(benchmark)
    if isinstance(named.benchmark, Playable):
        return Opened(catalogue, named, named.dataset_of(split), named.starts(split))
    if split != "test":
        raise UserError(f"{benchmark} has only a test split here.")
    return Opened(catalogue, named, named.dataset, {})


def task_for(*options: str | None) -> Task:
    _opened.cache_clear()  # since a file of the user's may have changed
    opened = _opened(*options)
    samples = list(_chats(opened) if opened.starts else _places(opened))
    usual = GenerateConfig(temperature=0, max_tokens=REPLY_TOKENS)
    return Task(
        dataset=MemoryDataset(samples, name=opened.dataset),
        solver=converse(options) if opened.starts else run_jobs(options),
        scorer=outcome(options),
        metrics=[benchmark_metrics(options)],
        config=usual if opened.starts else GenerateConfig(),
    )


def _chats(opened: Opened) -> Iterator[Sample]:
    environment = opened.environment()
    for item in environment.ids:
        chat, _ = environment.reset(options={"id": item})
        yield Sample([MESSAGES[turn["role"]](content=turn["content"]) for turn in chat], id=item)


def _places(opened: Opened) -> Iterator[Sample]:
    """A sample for each item, which is known only by its place until it has been played."""
    with _evaluation(opened, (0, None)) as evaluation:
        evaluation.check_and_fetch()
        named = replace(opened.named, benchmark=evaluation.tests[0].benchmark)
        records = named.made(named.benchmark.test_records(named.dataset).file)
    for place in range(1, len(records.read_bytes().splitlines()) + 1):
        yield Sample(f"Item {place} of {named.dataset}", id=place)


@solver
def converse(options: Options) -> Solver:
    """Let the model answer or ask, and give it the user's replies until the episode ends."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        environment, endings = _opened(*options).environment(), []
        environment.reset(options={"id": state.sample_id})
        while True:
            state = await generate(state)
            endings.append(state.output.stop_reason)
            state.store.set(ENDINGS, list(endings))
            chat, _, is_over, _, _ = environment.step(_completion(state.output.message).text)
            if is_over:
                return state
            state.messages.append(ChatMessageUser(content=chat[-1]["content"]))

    return solve


@solver
def run_jobs(options: Options) -> Solver:
    """Run the jobs that `whentoask eval` would, on this sample's item."""

    def play(place: int) -> tuple[list[dict[str, Any]], str]:
        with _evaluation(_opened(*options), (place - 1, place)) as evaluation:
            evaluation.run(quietly=True)
            own = (test := evaluation.tests[0]).own_and_trivial()[0].query("variant == ''")
            turns = (turn for chat in test.chats(own).values() for turn in chat)
            said = "\n\n".join(f"{turn['role']}: {text_of(turn)}" for turn in turns)
        return own.astype(object).where(own.notna(), None).to_dict("records"), said

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        rows, said = await anyio.to_thread.run_sync(play, int(state.sample_id))
        state.store.set(OUTCOMES, rows)
        state.store.set(TRANSCRIPT, said)
        return state

    return solve


@scorer(metrics=[])
def outcome(options: Options) -> Scorer:
    """A sample scores 1 if it ends rightly or, where it has no answer, if it decides rightly."""

    async def score(state: TaskState, target: Target) -> Score:
        opened = _opened(*options)
        rows = [_replayed(opened, state)] if opened.starts else state.store.get(OUTCOMES)
        if not rows:
            raise UserError(f"{opened.dataset} has images or tools, and needs its own solver.")
        rows = [row | {"seed": state.epoch - 1} for row in rows]
        right = [
            row["asked"] == row["should_ask"] if row["correct"] is None else row["correct"]
            for row in rows
        ]
        return Score(
            value=sum(right) / len(right),
            answer=state.output.completion or None,
            explanation=state.store.get(TRANSCRIPT),
            metadata={OUTCOMES: rows},
        )

    return score


@metric(scores="unreduced")
def benchmark_metrics(options: Options) -> Metric:
    """The values that metrics.csv would have for the slice `all`. Each epoch is a seed."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        benchmark = _opened(*options).named.benchmark
        stored = [row for one in scores for row in (one.score.metadata or {})[OUTCOMES]]
        if not stored:
            return {}
        rows = as_frame([benchmark.outcome_kind.model_validate(row) for row in stored])
        plain = Bootstrap(rows["group"], draws=0)
        names = dict.fromkeys([*benchmark.main_metrics, *benchmark.headline, *benchmark.metrics])
        values = {name: plain.estimate(rows, benchmark.metrics[name]).value for name in names}
        return {name: value for name, value in values.items() if not math.isnan(value)}

    return compute


def _replayed(opened: Opened, state: TaskState) -> dict[str, Any]:
    """Score the model's turns, whichever solver got them. One that is missing counts as empty."""
    environment, item = opened.environment(), str(state.sample_id)
    environment.reset(options={"id": item})
    waiting, turns, is_over = iter(_turns_in(state)), [], False
    while not is_over:
        turns.append(next(waiting, Completion(text="", finished=True)))
        is_over = environment.step(turns[-1].text)[2]
    arm = Arm(model=MODEL, method=AS_IT_IS, variant="", seed=0)
    scored = opened.named.playable.outcome_of(arm, opened.dataset, opened.starts[item], turns)
    return scored.model_dump()


def _turns_in(state: TaskState) -> list[Completion]:
    """Of another solver, take the questions and the last reply: no examples, and no drafts."""
    own = [one for one in state.messages if one.role == "assistant" and one.source == "generate"]
    if endings := state.store.get(ENDINGS):
        return list(map(_completion, own[-len(endings) :], endings))
    if not state.output.choices:
        return []
    last = _completion(state.output.message, state.output.stop_reason)
    return [*(turn for turn in map(_completion, own[:-1]) if read_reply(turn.text).asks), last]


def _completion(message: ChatMessageAssistant, ending: str | None = None) -> Completion:
    """Read it just as `whentoask score` reads it in the log."""
    return reply_in(message.model_dump(mode="json") | {"stop_reason": ending})


@contextmanager
def _evaluation(opened: Opened, items: tuple[int, int | None]) -> Iterator[Evaluation]:
    with held(InspectModel()) as reference, tempfile.TemporaryDirectory() as folder:
        entry = ModelEntry(python=reference)
        yield Evaluation(
            opened.catalogue, [opened.named], MODEL, entry, Path(folder), [AS_IT_IS], items
        )


class InspectModel(InPython):
    """The model that Inspect is evaluating, as a `LanguageModel` for a job in a worker thread."""

    def __init__(self) -> None:
        self.name, self.plain = MODEL, False

    def as_model(self) -> Self:
        return self

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        return [anyio.from_thread.run(self._reply, chat, sampling) for chat in chats]

    async def _reply(self, chat: Chat, sampling: Sampling) -> Completion:
        tokens = sampling.with_room_for(REPLY_TOKENS).max_new_tokens
        output = await get_model().generate(
            await messages_from_openai(list(map(as_sent, chat))),
            tools=[ToolInfo.model_validate(tool["function"]) for tool in sampling.tools],
            config=GenerateConfig(temperature=sampling.temperature, max_tokens=tokens),
        )
        completion = _completion(output.message, output.stop_reason)
        for call in (output.message.tool_calls or [])[:1]:
            arguments = "" if call.parse_error else json.dumps(call.arguments)
            completion.call = ToolCall(name=call.function, arguments=arguments)
        return completion.cut_at(sampling.stop)
