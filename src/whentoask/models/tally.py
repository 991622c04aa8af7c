"""A job's count of the replies that content filters withheld, which survives a restart."""

from pathlib import Path

from whentoask.core.step import Statistics

FOLDER, STATISTIC = "filtered", "filtered_replies"


def note_filtered(scratch: Path, request_digest: str) -> None:
    """Count a request once, however many attempts and processes of the job make it."""
    (scratch / FOLDER).mkdir(parents=True, exist_ok=True)
    (scratch / FOLDER / request_digest).touch()


def totals(scratch: Path) -> Statistics:
    """Return what the job's manifest should record, which is nothing if no reply was withheld."""
    count = sum(1 for _ in (scratch / FOLDER).glob("*"))
    return {STATISTIC: count} if count else {}
