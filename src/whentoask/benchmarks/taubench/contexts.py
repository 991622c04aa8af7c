"""Contexts to train and test the clarifier on: the logged ones, or those of one's own agent."""

import hashlib
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, Field, field_validator

from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.core.odd_rows import MayBeOdd, OddRows
from whentoask.core.shuffle import shuffled
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.clarifier.records import Context, EpisodeLog
from whentoask.environments.taubench.data import checked

_DIALOGUE = re.compile(r"Context:\n(.*)\n\nYour task:", re.DOTALL)
_FIRST_PERSON = {"you are": "I am", "you're": "I'm", "yours": "mine", "your": "my", "you": "I"}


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
