"""Add synthetic queries to the end of each training dialogue, by a model or by rules."""

import random
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from whentoask.benchmarks.pacific.data import Dialogue, Gold, PacificQuery
from whentoask.benchmarks.pacific.environment import report_text
from whentoask.core.batches import resumable
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.data.records import Clarification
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

HEADER_ROWS = 4
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_AMOUNT = re.compile(r"(\(|-)?(\d[\d,]*(?:\.\d+)?)%?\)?%?")
_UNIT = re.compile(r"(thousand|million|billion)|(?<![\d,.])000\b|[$£€]m\b", re.IGNORECASE)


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
            if query:
                longer[slot.dialogue.id].queries.append(query)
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


def written_queries(model: LanguageModel, slots: Sequence[Slot]) -> list[PacificQuery | None]:
    queries: list[PacificQuery | None] = [None] * len(slots)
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
    return [say("user", f"{task}\n\n{report_text(slot.dialogue)}\n\n{asked}")]


def _read(text: str, slot: Slot) -> PacificQuery | None:
    try:
        written = _Written.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError:
        return None
    if slot.ambiguous and not (written.clarifying_question and written.reply):
        return None
    clarification = Clarification(question=written.clarifying_question, reply=written.reply)
    return PacificQuery(
        id=f"{slot.dialogue.id}+{slot.number}",
        question=written.question,
        self_contained=f"{written.question} {written.reply}".strip(),
        clarification=clarification if slot.ambiguous else None,
        gold=Gold(answer=written.answer, answer_type="span", scale=written.scale),
    )


class Line(NamedTuple):
    """A row's label, and two or more of its cells under their column's name."""

    label: str
    cells: dict[str, str]
    by_year: bool


def ruled_query(dialogue: Dialogue, number: int, ambiguous: bool) -> PacificQuery | None:
    """Return a look-up or a change, whose column an ambiguous wording leaves out.

    It is None if the table has no two columns that can be told apart.
    """
    lines = read_lines(dialogue.table)
    if not lines:
        return None
    # The same draws whether or not it is ambiguous, so that sweep points differ in that alone.
    line = random.Random(dialogue.id).sample(lines, len(lines))[number % len(lines)]
    draw = random.Random(f"{dialogue.id} {number}")
    first, second = sorted(draw.sample(list(line.cells), 2))
    unit = _unit(dialogue.table)
    if line.by_year and draw.random() < 0.5 and "%" not in line.cells[first] + line.cells[second]:
        change = _amount(line.cells[second]) - _amount(line.cells[first])
        answer = int(change) if change == int(change) else float(change)
        gold = Gold(answer=answer, answer_type="arithmetic", scale=unit)
        subject, which, kind = f"the change in {line.label}", f"from {first} to {second}", "period"
    else:
        column = draw.choice([first, second])
        cell = line.cells[column]
        gold = Gold(answer=[cell], answer_type="span", scale="" if "%" in cell else unit)
        which, kind = (f"in {column}", "year") if line.by_year else (f"for {column}", "category")
        subject = line.label

    complete = f"What was {subject} {which}?"
    asked = f"Which {kind} are you asking about?"
    clarification = Clarification(question=asked, reply=f"{which[0].upper()}{which[1:]}.")
    return PacificQuery(
        id=f"{dialogue.id}+{number}",
        question=f"What was {subject}?" if ambiguous else complete,
        self_contained=complete,
        clarification=clarification if ambiguous else None,
        gold=gold,
    )


def read_lines(table: list[list[str]]) -> list[Line]:
    """Return the rows that a label and a column name pick out without doubt."""
    labels = [row[0].strip().lower() for row in table]
    for by_year in (True, False):
        for at, header in enumerate(table[:HEADER_ROWS]):
            names = [_column_name(cell, by_year) for cell in header]
            columns = [i for i, name in enumerate(names) if i and name and names.count(name) == 1]
            lines = []
            for row, label in list(zip(table, labels, strict=True))[at + 1 :]:
                cells = {names[i]: row[i].strip() for i in columns if _as_amount(row[i])}
                if len(cells) >= 2 and re.search("[a-z]", label) and labels.count(label) == 1:
                    lines.append(Line(row[0].strip(" :"), cells, by_year))
            if lines:
                return lines
    return []


def _column_name(cell: str, by_year: bool) -> str:
    if by_year:
        years = _YEAR.findall(cell)
        return years[0] if len(years) == 1 else ""
    return "" if _as_amount(cell) or not re.search("[A-Za-z]", cell) else cell.strip()


def _as_amount(cell: str) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(re.sub(r"[\s$£€]", "", cell))


def _amount(cell: str) -> Decimal:
    match = _as_amount(cell)
    assert match
    return Decimal(match[2].replace(",", "")) * (-1 if match[1] else 1)


def _unit(table: list[list[str]]) -> str:
    match = _UNIT.search(" ".join(cell for row in table[:HEADER_ROWS] for cell in row))
    if not match:
        return ""
    return (match[1] or ("million" if match[0].lower().endswith("m") else "thousand")).lower()
