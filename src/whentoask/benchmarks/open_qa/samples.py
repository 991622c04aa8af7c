"""Seeded samples of a benchmark, which keep the wordings of one question together."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from whentoask.benchmarks.open_qa.readers import READERS
from whentoask.core.errors import UserError
from whentoask.core.files import write_records
from whentoask.core.odd_rows import Odd, OddRows
from whentoask.core.shuffle import shuffled
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.records import Question


def sample(
    workspace: Workspace, file: Path, layout: str, skip: int, take: int | None
) -> Statistics:
    """Write `take` questions (or all) after the first `skip`."""
    odd = OddRows()
    distinct = odd.sift_list(file, "question", _once_each(READERS[layout](file, odd)))
    questions = shuffled(distinct, lambda question: question.group)
    if skip + (take or 1) > len(questions):
        raise UserError(
            f"The settings ask for {skip + (take or 1)} questions, but {file} has {len(questions)}."
        )
    chosen = questions[skip:][:take]
    write_records(workspace.out / "questions.jsonl", chosen)
    in_file, ambiguous = (
        sum(question.ambiguous for question in part) for part in (questions, chosen)
    )
    return {
        "unambiguous": len(chosen) - ambiguous,
        "ambiguous": ambiguous,
        "unambiguous_in_file": len(questions) - in_file,
        "ambiguous_in_file": in_file,
        **odd.statistics,
    }


def _once_each(questions: Iterable[Question]) -> Iterator[Question | Odd]:
    seen = set()
    for question in questions:
        yield Odd(f"an earlier one has the id {question.id}") if question.id in seen else question
        seen.add(question.id)
