"""The study's records, the tasks that a run plays, and the contexts that train a clarifier."""

import hashlib
import operator
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from whentoask.benchmarks.taubench.simulator.domains import (
    DomainTask,
    checked,
    read_domain,
    read_tasks,
)
from whentoask.benchmarks.taubench.simulator.episode import STOP, TaskEpisode, gold_hash
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Versioned
from whentoask.data.folds import shuffled
from whentoask.data.odd_rows import MayBeOdd, OddRows

PROBES = ("missing_fact", "other_goals_fact", "unanswered", "catch_all")
SCRIPTS = ("constant_question", "useful_question", "oracle")  # clarifiers without a model

_DIALOGUE = re.compile(r"Context:\n(.*)\n\nYour task:", re.DOTALL)
_FIRST_PERSON = {"you are": "I am", "you're": "I'm", "yours": "mine", "your": "my", "you": "I"}


class Context(BaseModel):
    """A dialogue, cut where the clarifier is consulted."""

    id: str
    task: str  # contexts of one task are not independent
    dialogue: str
    goal: str  # in the user's own words; the clarifier never sees it


class ClarifierTurn(Versioned):
    """What a clarifier, or a fixed probe, made of a context."""

    context: str
    sample: int
    said: str
    question: str | None
    answer: str | None
    valid: bool
    capped: bool = Field(False, exclude_if=operator.not_)


class Gain(Versioned):
    arm: str
    asked: ClarifierTurn
    prior: float  # the goal's mean log-probability, in nats a token
    gain: float


class EpisodeLog(Versioned):
    domain: str
    task: int
    trial: int
    instruction: str
    messages: list[dict[str, Any]]  # as the agent saw them, less its system prompt
    consulted: list[str]  # the dialogue at each point where a clarifier would be
    clarifier_said: list[str]
    questions: int
    steps: int
    end: str
    reward: float
    right_state: bool
    malformed_calls: int = Field(0, exclude_if=lambda count: count == 0)
    capped: bool = Field(False, exclude_if=operator.not_)  # whether anyone's turn was cut off


class TaskFacts(BaseModel):
    domain: str
    task: int
    needs_change: bool  # of the database
    reward_for_nothing: float


class DomainFiles(BaseModel):
    domain: str
    tables: dict[str, Path]
    policy: Path
    tools: Path
    tasks: Path
    take: int | None

    def chosen_tasks(self) -> dict[int, DomainTask]:
        tasks = read_tasks(self.tasks)
        return {at: tasks[at] for at in sorted(shuffled(range(len(tasks)))[: self.take])}


def survey(workspace: Workspace, worlds: list[DomainFiles]) -> Statistics:
    """What doing nothing earns on every task, and whether the task changes the database."""
    found = []
    statistics: Statistics = {}
    for world in worlds:
        domain, tasks = read_domain(world.domain, world.tables), read_tasks(world.tasks)
        for at, task in enumerate(tasks):
            episode = TaskEpisode(domain, task)
            episode.respond("", STOP)
            changes = gold_hash(domain, task) != episode.db.hash()
            found.append(
                TaskFacts(
                    domain=world.domain,
                    task=at,
                    needs_change=changes,
                    reward_for_nothing=episode.reward(),
                )
            )
        own = found[-len(tasks) :]
        statistics[f"{world.domain}_tasks"] = len(own)
        statistics[f"{world.domain}_need_change"] = sum(task.needs_change for task in own)
        statistics[f"{world.domain}_solved_by_nothing"] = sum(
            task.reward_for_nothing for task in own
        )
    write_records(workspace.out / "tasks.jsonl", found)
    return statistics


class _Message(BaseModel):
    content: str


class _Goal(BaseModel):
    ground_truth: str
    ground_truth_clean: str


class _Row(BaseModel):
    prompt: list[_Message] = Field(min_length=1)
    reward_model: _Goal

    @field_validator("prompt")
    @classmethod
    def _only_the_dialogue(cls, prompt: list[_Message]) -> list[_Message]:
        if not (dialogue := _DIALOGUE.search(prompt[-1].content)):
            raise ValueError("it has no dialogue after 'Context:'")
        return [_Message(content=dialogue[1])]


def fold(
    workspace: Workspace,
    file: Path,
    apart_from: Path | None,
    take: int | None,
    characters: int,
    longest_goal: int | None,
) -> Statistics:
    """Write `take` contexts (or all), spread over tasks, each cut to its last `characters`."""
    taken = {context.task for context in read_contexts(apart_from)} if apart_from else set()
    odd = OddRows()
    every = list(read_contexts(file, odd))
    by_task: dict[str, list[Context]] = {}
    for logged in shuffled(every, lambda context: context.id):
        if logged.task not in taken and len(logged.goal) <= (longest_goal or len(logged.goal)):
            cut = logged.model_copy(update={"dialogue": logged.dialogue[-characters:]})
            by_task.setdefault(logged.task, []).append(cut)
    chosen = [context for turn in zip_longest(*by_task.values()) for context in turn if context][
        :take
    ]
    if len(chosen) < (take or 1):
        raise UserError(
            f"The settings ask for {take or 1} contexts, but {file} has {len(chosen)} that suit. "
            "Ask for fewer, raise `longest_goal`, or collect with an agent that calls tools."
        )
    write_records(workspace.out / "contexts.jsonl", chosen)
    return {
        "contexts": len(chosen),
        "tasks": len({context.task for context in chosen}),
        "contexts_in_file": len(every),
        "left_out_as_shared": sum(context.task in taken for context in every),
        **odd.statistics,
    }


def read_contexts(file: Path, odd: OddRows | None = None) -> Iterator[Context]:
    return _logged(file, odd or OddRows()) if file.suffix == ".parquet" else _collected(file)


def first_person(instruction: str) -> str:
    pattern = re.compile(rf"\b({'|'.join(_FIRST_PERSON)})\b", re.IGNORECASE)
    return pattern.sub(lambda word: _FIRST_PERSON[word[0].lower()], instruction).strip()


def _logged(file: Path, odd: OddRows) -> Iterator[Context]:
    import pyarrow as pa  # here, since planning imports this module
    import pyarrow.parquet as pq

    try:
        rows = checked(pq.read_table(file).to_pylist(), list[MayBeOdd[_Row]], file)
    except pa.ArrowException as error:
        raise UserError(f"{file} is not a sound Parquet file: {error}") from None
    for number, row in odd.sift(file, "row", dict(enumerate(rows))).items():
        task, goal = _task(row.reward_model.ground_truth), row.reward_model.ground_truth_clean
        yield Context(id=f"{task}:{number}", task=task, dialogue=row.prompt[0].content, goal=goal)


def _collected(file: Path) -> Iterator[Context]:
    for log in read_records(file, EpisodeLog):
        task, goal = _task(log.instruction), first_person(log.instruction)
        for at, dialogue in enumerate(log.consulted):
            yield Context(id=f"{task}:{log.trial}:{at}", task=task, dialogue=dialogue, goal=goal)


def _task(instruction: str) -> str:
    return hashlib.sha256(instruction.strip().encode()).hexdigest()[:10]
