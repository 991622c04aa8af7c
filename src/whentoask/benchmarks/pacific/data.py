"""Read PACIFIC's files, and cut them into folds by dialogue."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

from whentoask.benchmarks.pacific.dialogues import Dialogue, Gold, Query
from whentoask.core.errors import UserError
from whentoask.core.files import write_records
from whentoask.core.json_files import parse_json
from whentoask.core.odd_rows import MayBeOdd, OddRows
from whentoask.core.shuffle import shuffled
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.queries import Clarification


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
    """The shuffled dialogues, and how many clarifying turns were left out as unanswered."""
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


def _queries(turns: list[_Turn]) -> list[Query]:
    """Yield a dialogue's queries. A reply is known only by following a clarifying turn."""
    queries = []
    for before, turn in zip([None, *turns], turns, strict=False):
        if turn.req_clari:
            continue
        opener, clarification = turn, None
        if before and before.req_clari:
            asked = before.answer[0] if isinstance(before.answer, list) else str(before.answer)
            opener, clarification = before, Clarification(question=asked, reply=turn.question)
        queries.append(
            Query(
                id=opener.uid,
                question=opener.question,
                self_contained=turn.original_question,
                clarification=clarification,
                gold=Gold(answer=turn.answer, answer_type=turn.answer_type, scale=turn.scale),
            )
        )
    return queries
