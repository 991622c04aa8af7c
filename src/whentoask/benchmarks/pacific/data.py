"""PACIFIC's dialogues: read from its files and cut into folds, or invented for the demo."""

import json
import random
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, model_validator

from whentoask.core.errors import UserError
from whentoask.core.files import write_records, write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.data.folds import shuffled
from whentoask.data.odd_rows import MayBeOdd, OddRows, parse_json
from whentoask.data.records import Clarification, Query


class Gold(BaseModel):
    answer: list[str] | int | float | str
    answer_type: str
    scale: str


class PacificQuery(Query):
    """An ambiguous query spans two turns of the data set."""

    gold: Gold


class Dialogue(BaseModel):
    id: str
    table: list[list[str]]
    paragraphs: list[str]
    queries: list[PacificQuery]


class _Table(BaseModel):
    uid: str
    table: list[list[str]]

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if len(set(map(len, self.table))) > 1 or not all(self.table):
            raise ValueError("its rows must all have the same number of cells")
        return self


class _Paragraph(BaseModel):
    text: str


class _Turn(Gold):
    uid: str
    question: str
    original_question: str
    req_clari: bool

    @model_validator(mode="after")
    def _has_an_answer(self) -> Self:
        if self.req_clari and self.answer == []:
            raise ValueError("a clarifying turn needs its question as the answer")
        if self.answer_type == "count":
            int(str(self.answer))  # as the scorer reads it
        return self


class _Dialogue(BaseModel):
    table: _Table
    paragraphs: list[_Paragraph]
    questions: list[_Turn]


def fold(workspace: Workspace, file: Path, skip: int, take: int | None) -> Statistics:
    """Write `take` dialogues (or all) after the first `skip`, in a fixed pseudo-random order."""
    odd = OddRows()
    dialogues, left_out = read_dialogues(file, odd)
    wanted = skip + (take or 1)
    if wanted > len(dialogues):
        raise UserError(
            f"The folds need {wanted} dialogues, but {file} has {len(dialogues)}. Shrink them."
        )
    chosen = dialogues[skip:][:take]
    write_records(workspace.out / "dialogues.jsonl", chosen)
    queries = [query for dialogue in chosen for query in dialogue.queries]
    return {
        "dialogues": len(chosen),
        "queries": len(queries),
        "ambiguous": sum(query.clarification is not None for query in queries),
        "unanswered_turns_in_file": left_out,
        **odd.statistics,
    }


def read_dialogues(file: Path, odd: OddRows | None = None) -> tuple[list[Dialogue], int]:
    """Return the shuffled dialogues, and how many clarifying turns were left out as unanswered."""
    rows = parse_json(file, file.read_bytes(), list[MayBeOdd[_Dialogue]])
    upstream = (odd or OddRows()).sift_list(file, "dialogue", rows)
    dialogues = [
        Dialogue(
            id=dialogue.table.uid,
            table=dialogue.table.table,
            paragraphs=[paragraph.text for paragraph in dialogue.paragraphs],
            queries=_queries(dialogue.questions),
        )
        for dialogue in upstream
    ]
    turns = sum(len(dialogue.questions) for dialogue in upstream)
    kept = sum(
        1 + bool(query.clarification) for dialogue in dialogues for query in dialogue.queries
    )
    return shuffled(dialogues, lambda dialogue: dialogue.id), turns - kept


def _queries(turns: list[_Turn]) -> list[PacificQuery]:
    """Return a dialogue's queries. A reply is known only by following a clarifying turn."""
    queries = []
    for before, turn in zip([None, *turns], turns, strict=False):
        if turn.req_clari:
            continue
        opener, clarification = turn, None
        if before and before.req_clari:
            asked = before.answer[0] if isinstance(before.answer, list) else str(before.answer)
            opener, clarification = before, Clarification(question=asked, reply=turn.question)
        queries.append(
            PacificQuery(
                id=opener.uid,
                question=opener.question,
                self_contained=turn.original_question,
                clarification=clarification,
                gold=Gold(answer=turn.answer, answer_type=turn.answer_type, scale=turn.scale),
            )
        )
    return queries


# The demo's data.

DIALOGUES = 100
BUSINESSES = ["bakery", "ferry line", "orchard", "print shop", "cinema", "brickworks", "nursery"]
ITEMS = ["revenue", "rent", "wages", "freight", "interest", "repairs", "insurance", "dividends"]


def write_demo(workspace: Workspace) -> Statistics:
    dialogues = [demo_dialogue(number) for number in range(DIALOGUES)]
    write_text(workspace.out / "demo.json", json.dumps(dialogues, indent=1))
    return {"dialogues": len(dialogues)}


def demo_dialogue(number: int) -> dict[str, Any]:
    """Invent a dialogue with a look-up, a change, and a look-up that leaves out the year."""
    draw = random.Random(number)
    last = draw.randint(2015, 2024)
    years = [last, last - 1]
    unit = draw.choice(["thousand", "million"])
    amounts = {
        item: {year: draw.randint(11, 99) for year in years} for item in draw.sample(ITEMS, 3)
    }
    plain, changed, vague = draw.sample(list(amounts), 3)
    year, meant = draw.choice(years), draw.choice(years)

    def turn(question: str, answer: Any, kind: str, complete: str | None = None) -> dict[str, Any]:
        return {
            "question": question,
            "original_question": complete or question,
            "req_clari": kind == "question",
            "answer": answer,
            "answer_type": kind,
            "scale": "" if kind == "question" else unit,
        }

    change = amounts[changed][last] - amounts[changed][last - 1]
    complete = f"How much was {vague} in {meant}?"
    queries = [
        [turn(f"How much was {plain} in {year}?", [str(amounts[plain][year])], "span")],
        [turn(f"By how much did {changed} change in {last}?", change, "arithmetic")],
        [
            turn(f"How much was {vague}?", ["For which year?"], "question"),
            turn(f"{meant}.", [str(amounts[vague][meant])], "span", complete),
        ],
    ]
    turns = [turn for query in draw.sample(queries, len(queries)) for turn in query]
    rows = [[item, *(str(by_year[year]) for year in years)] for item, by_year in amounts.items()]
    return {
        "table": {"uid": f"demo-{number}", "table": [[f"{unit}s", *map(str, years)], *rows]},
        "paragraphs": [{"text": f"Accounts of a {draw.choice(BUSINESSES)}."}],
        "questions": [{"uid": f"demo-{number}-{at}", **turn} for at, turn in enumerate(turns)],
    }
