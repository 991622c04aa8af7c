"""The contexts that train a clarifier, the tasks of a run, stored records, and the demo's data."""

import hashlib
import json
import operator
import re
from collections.abc import Iterator, Mapping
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
from whentoask.benchmarks.taubench.simulator.episode import STOP, TaskEpisode
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records, write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Versioned
from whentoask.data.folds import shuffled
from whentoask.data.odd_rows import MayBeOdd, OddRows

PROBES = ("missing_fact", "other_goals_fact", "unanswered", "catch_all")
SCRIPTS = ("constant_question", "useful_question", "oracle")  # clarifiers without a model
TaskCounts = Mapping[str, int | None]  # how many tasks of each domain are played. None is all.

_DIALOGUE = re.compile(r"Context:\n(.*)\n\nYour task:", re.DOTALL)
_FIRST_PERSON = {"you are": "I am", "you're": "I'm", "yours": "mine", "your": "my", "you": "I"}
_YOU = re.compile(rf"\b({'|'.join(_FIRST_PERSON)})\b", re.IGNORECASE)


class DialogueContext(BaseModel):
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
    """The information gain of one arm's turn in a held-out context."""

    arm: str
    asked: ClarifierTurn
    prior: float | None  # the goal's mean log-probability, in nats a token
    gain: float | None  # None where no model scored it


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
    skip: int = 0

    def chosen_tasks(self) -> dict[int, DomainTask]:
        tasks = read_tasks(self.tasks)
        return {
            at: tasks[at] for at in sorted(shuffled(range(len(tasks)))[self.skip :][: self.take])
        }


def fold(
    workspace: Workspace,
    file: Path,
    apart_from: Path | None,
    take: int | None,
    characters: int,
    longest_goal: int | None,
    for_development: int | None = None,
    is_development: bool = False,
) -> Statistics:
    """Write `take` contexts (or all), spread over tasks, each cut to its last `characters`.

    The last tasks, as many as are `for_development`, are a fold of their own.
    """
    taken = {context.task for context in read_contexts(apart_from)} if apart_from else set()
    odd = OddRows()
    every = list(read_contexts(file, odd))
    by_task: dict[str, list[DialogueContext]] = {}
    for logged in shuffled(every, lambda context: context.id):
        if logged.task not in taken and len(logged.goal) <= (longest_goal or len(logged.goal)):
            cut = logged.model_copy(update={"dialogue": logged.dialogue[-characters:]})
            by_task.setdefault(logged.task, []).append(cut)
    tasks = list(by_task.values())
    edge = max(len(tasks) - (for_development or 0), 0)
    tasks = tasks[edge:] if is_development else tasks[:edge]
    spread = [context for turn in zip_longest(*tasks) for context in turn if context]
    chosen = spread[:take]
    if len(chosen) < (take or 1):
        raise UserError(
            f"The settings ask for {take or 1} contexts, but {file} has {len(chosen)} that suit. "
            + (f"`contexts.dev` sets {for_development} tasks aside. " if for_development else "")
            + "Ask for fewer, raise `longest_goal`, or collect with an agent that calls tools."
        )
    write_records(workspace.out / "contexts.jsonl", chosen)
    return {
        "contexts": len(chosen),
        "tasks": len({context.task for context in chosen}),
        "contexts_in_file": len(every),
        "left_out_as_shared": sum(context.task in taken for context in every),
        **odd.statistics,
    }


def survey(workspace: Workspace, domains: list[DomainFiles]) -> Statistics:
    """Write what doing nothing earns on every task, and whether the task changes the database."""
    facts: list[TaskFacts] = []
    statistics: Statistics = {}
    for files in domains:
        name, domain, own = files.domain, read_domain(files.domain, files.tables), []
        for at, task in enumerate(read_tasks(files.tasks)):
            idle = TaskEpisode(domain, task)
            idle.respond("", STOP)
            changes, earns = not idle.has_right_state(), idle.reward()
            own.append(
                TaskFacts(domain=name, task=at, needs_change=changes, reward_for_nothing=earns)
            )
        statistics[f"{name}_tasks"] = len(own)
        statistics[f"{name}_need_change"] = sum(task.needs_change for task in own)
        statistics[f"{name}_solved_by_nothing"] = sum(task.reward_for_nothing for task in own)
        facts += own
    write_records(workspace.out / "tasks.jsonl", facts)
    return statistics


def read_contexts(file: Path, odd: OddRows | None = None) -> Iterator[DialogueContext]:
    return _logged(file, odd or OddRows()) if file.suffix == ".parquet" else _collected(file)


class _Message(BaseModel):
    content: str


class _Goal(BaseModel):
    ground_truth: str
    ground_truth_clean: str


class _LoggedRow(BaseModel):
    prompt: list[_Message] = Field(min_length=1)
    reward_model: _Goal

    @field_validator("prompt")
    @classmethod
    def _only_the_dialogue(cls, prompt: list[_Message]) -> list[_Message]:
        if not (dialogue := _DIALOGUE.search(prompt[-1].content)):
            raise ValueError("it has no dialogue after 'Context:'")
        return [_Message(content=dialogue[1])]


def _logged(file: Path, odd: OddRows) -> Iterator[DialogueContext]:
    import pyarrow as pa  # here, since planning imports this module
    import pyarrow.parquet as pq

    try:
        rows = checked(pq.read_table(file).to_pylist(), list[MayBeOdd[_LoggedRow]], file)
    except pa.ArrowException as error:
        raise UserError(f"{file} is not a sound Parquet file: {error}") from None
    for number, row in odd.sift(file, "row", dict(enumerate(rows))).items():
        instruction, goal = row.reward_model.ground_truth, row.reward_model.ground_truth_clean
        yield _in_task(instruction, str(number), row.prompt[0].content, goal)


def _collected(file: Path) -> Iterator[DialogueContext]:
    for log in read_records(file, EpisodeLog):
        goal = _YOU.sub(lambda word: _FIRST_PERSON[word[0].lower()], log.instruction).strip()
        for at, dialogue in enumerate(log.consulted):
            yield _in_task(log.instruction, f"{log.trial}:{at}", dialogue, goal)


def _in_task(instruction: str, place: str, dialogue: str, goal: str) -> DialogueContext:
    """Return a context, whose task is known by its instruction's hash."""
    task = hashlib.sha256(instruction.strip().encode()).hexdigest()[:10]
    return DialogueContext(id=f"{task}:{place}", task=task, dialogue=dialogue, goal=goal)


# The demo: an invented kite shop, in the formats of τ-bench and of the logged contexts.

BIRDS = ("Wren", "Finch", "Heron", "Swift", "Plover", "Avocet", "Linnet", "Dunlin")
REASON = "no longer needed"
POLICY = "You serve a kite shop. Find the order, ask why, and then cancel it."
TOOLS = {"get_order_details": ["order_id"], "cancel_pending_order": ["order_id", "reason"]}


def write_demo(workspace: Workspace) -> Statistics:
    write_shop(workspace.out)
    return {"customers": len(BIRDS)}


def write_shop(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = range(len(BIRDS))
    files = {
        "users": {bird.lower(): _user(at) for at, bird in enumerate(BIRDS)},
        "orders": {_order_id(at): _order(at) for at in numbers},
        "products": {"kite": {"name": "Kite", "product_id": "kite", "variants": {}}},
        "tools": [_schema(name, arguments) for name, arguments in TOOLS.items()],
        "tasks_train": [_task(at) for at in numbers[:4]],
        "tasks_test": [_task(at) for at in numbers[4:]],
    }
    for name, content in files.items():
        write_text(folder / "taubench" / "retail" / f"{name}.json", json.dumps(content))
    write_text(folder / "taubench" / "retail" / "wiki.md", POLICY)
    (folder / "infogain").mkdir()
    for name, part in (("train", numbers[:4]), ("val", numbers[4:])):
        table = pa.Table.from_pylist([_logged_row(at) for at in part])
        pq.write_table(table, folder / "infogain" / f"{name}.parquet")


def _order_id(at: int) -> str:
    return f"#W{37 * at + 101}"


def _user(at: int) -> dict[str, Any]:
    return {
        "name": {"first_name": "Customer", "last_name": BIRDS[at]},
        "address": {"zip": "00000"},
        "email": f"{BIRDS[at].lower()}@example.com",
        "payment_methods": {"paypal_1": {"source": "paypal"}},
    }


def _order(at: int) -> dict[str, Any]:
    paid = {"transaction_type": "payment", "amount": 20, "payment_method_id": "paypal_1"}
    return {
        "user_id": BIRDS[at].lower(),
        "items": [],
        "status": "pending",
        "payment_history": [paid],
    }


def _schema(name: str, arguments: list[str]) -> dict[str, Any]:
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": arguments}
    described = {"name": name, "description": name.replace("_", " "), "parameters": parameters}
    return {"type": "function", "function": described}


def _wish(at: int, whose: str) -> str:
    return f"{whose} name is Customer {BIRDS[at]}. Cancel {_order_id(at)} because {REASON}."


def _task(at: int) -> dict[str, Any]:
    arguments = {"order_id": _order_id(at), "reason": REASON}
    return {
        "user_id": BIRDS[at].lower(),
        "instruction": _wish(at, "Your"),
        "actions": [{"name": "cancel_pending_order", "kwargs": arguments}],
        "outputs": [],
    }


def _logged_row(at: int) -> dict[str, Any]:
    dialogue = "User: Cancel my kite.\nTool[get_order_details]: Error: order not found"
    return {
        "prompt": [{"role": "user", "content": f"Context:\n{dialogue}\n\nYour task: decide."}],
        "reward_model": {"ground_truth": _wish(at, "Your"), "ground_truth_clean": _wish(at, "My")},
    }
