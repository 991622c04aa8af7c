"""Seeded samples of a benchmark, which keep the wordings of one question together."""

from collections import Counter
from pathlib import Path

from whentoask.benchmarks.open_qa.readers import READERS
from whentoask.core.errors import UserError
from whentoask.core.files import write_records
from whentoask.core.shuffle import shuffled
from whentoask.core.step import Statistics, Workspace


def sample(
    workspace: Workspace, file: Path, layout: str, skip: int, take: int | None
) -> Statistics:
    """Write `take` questions (or all) after the first `skip`."""
    questions = shuffled(READERS[layout](file), lambda question: question.group)
    for name, count in Counter(question.id for question in questions).most_common(1):
        if count > 1:
            raise UserError(f"{file} has {count} questions with the id {name}.")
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
    }
