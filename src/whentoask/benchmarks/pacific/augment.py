"""Add synthetic queries to the end of each training dialogue."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from whentoask.benchmarks.pacific import prompts
from whentoask.benchmarks.pacific.dialogues import Dialogue, Gold, Query
from whentoask.benchmarks.pacific.tables import ruled_query
from whentoask.core.batches import resumable
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.queries import Clarification
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel, Sampling, say
from whentoask.models.source import ModelSource

ATTEMPTS = 3
DIALOGUES_PER_BATCH = 32
QUERY_CAP = 256  # tokens

_TASK = (
    "Below is part of a financial report, then some questions that a reader has asked about it. "
    "Write new question number {number}, about something else in the report. {kind} Reply with "
    'one JSON object and nothing else, with the keys {keys}, "answer" (a list of short strings '
    'copied or calculated from the report) and "scale" ("", "thousand", "million", "billion" or '
    '"percent").'
)
_CLEAR = {"kind": "It must have exactly one reading.", "keys": '"question"'}
_AMBIGUOUS = {
    "kind": "It must leave out one detail, so that the report supports several answers.",
    "keys": '"question", "clarifying_question" (asks for that detail), "reply" (gives it)',
}


class Slot(NamedTuple):
    dialogue: Dialogue
    number: int
    ambiguous: bool


class _Written(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    question: str = Field(min_length=1)
    clarifying_question: str = ""
    reply: str = ""
    answer: list[str] = Field(min_length=1)
    scale: Literal["", "thousand", "million", "billion", "percent"] = ""


def augment(
    workspace: Workspace,
    dialogues: Path,
    generator: ModelSource | None,
    added_turns: int,
    rate: float,
) -> Statistics:
    """Add queries to each dialogue.

    Each added query is ambiguous with probability `rate`. The draws belong to the dialogue, so a
    sweep point with more turns, or a higher rate, only adds to a smaller one.
    """
    model = connect(generator) if generator else None

    def extend(batch: Sequence[Dialogue]) -> list[Dialogue]:
        slots = [
            Slot(dialogue, number, random.Random(f"{dialogue.id} {number} asks").random() < rate)
            for dialogue in batch
            for number in range(added_turns)
        ]
        queries = written_queries(model, slots) if model else [ruled_query(*slot) for slot in slots]
        longer = {dialogue.id: dialogue.model_copy(deep=True) for dialogue in batch}
        for slot, query in zip(slots, queries, strict=True):
            longer[slot.dialogue.id].queries += [query] if query else []
        return list(longer.values())

    plain = list(read_records(dialogues, Dialogue))
    out = workspace.out / "dialogues.jsonl"
    resumable("Adding turns", plain, DIALOGUES_PER_BATCH, extend, workspace.scratch, out)
    pairs = zip(plain, read_records(out, Dialogue), strict=True)
    added = [query for before, after in pairs for query in after.queries[len(before.queries) :]]
    if not (added or workspace.stand_ins):
        raise UserError("No usable query was written. Set `sweeps.generator` to an abler model.")
    return {
        "added": len(added),
        "ambiguous": sum(query.clarification is not None for query in added),
        "could_not_be_written": added_turns * len(plain) - len(added),
        "labels": "model-labelled" if model else "by rule",
    }


def written_queries(model: LanguageModel, slots: Sequence[Slot]) -> list[Query | None]:
    queries: list[Query | None] = [None] * len(slots)
    for attempt in range(ATTEMPTS):
        waiting = [at for at, query in enumerate(queries) if query is None]
        sampling = Sampling(QUERY_CAP, temperature=0.8, seed=attempt)
        outputs = model.generate([_request(slots[at]) for at in waiting], sampling)
        for at, output in zip(waiting, outputs, strict=True):
            queries[at] = _read(output.text, slots[at])
    return queries


def _request(slot: Slot) -> Chat:
    task = _TASK.format(number=slot.number + 1, **(_AMBIGUOUS if slot.ambiguous else _CLEAR))
    asked = "\n".join(query.self_contained for query in slot.dialogue.queries)
    return [say("user", f"{task}\n\n{prompts.report(slot.dialogue)}\n\n{asked}")]


def _read(text: str, slot: Slot) -> Query | None:
    try:
        written = _Written.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError:
        return None
    if slot.ambiguous and not (written.clarifying_question and written.reply):
        return None
    clarification = Clarification(question=written.clarifying_question, reply=written.reply)
    return Query(
        id=f"{slot.dialogue.id}+{slot.number}",
        question=written.question,
        self_contained=f"{written.question} {written.reply}".strip(),
        clarification=clarification if slot.ambiguous else None,
        gold=Gold(answer=written.answer, answer_type="span", scale=written.scale),
    )
