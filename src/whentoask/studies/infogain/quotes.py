"""Example questions and a failed episode. They quote the benchmark, so they need a run's files."""

import textwrap
from collections import Counter
from pathlib import Path

import pandas as pd

from whentoask.files import read_records
from whentoask.studies.infogain.records import Asked, EpisodeLog

SHOWN, LONGEST_LINE = 8, 240


def commonest_questions(file: Path | None) -> pd.DataFrame:
    asked = read_records(file, Asked) if file else ()
    counts = Counter(
        one.question or ("(silence)" if one.valid else "(unreadable)") for one in asked
    )
    lines = [(str(count), _short(question)) for question, count in counts.most_common(SHOWN)]
    return pd.DataFrame(lines, columns=["Times", "Question"])


def failed_episode(file: Path | None) -> pd.DataFrame:
    """The end of the first that failed although the clarifier had asked."""
    logs = read_records(file, EpisodeLog) if file else ()
    messages = next((log.messages for log in logs if log.questions and not log.reward), [])
    lines = [
        (
            one["role"],
            _short(one["content"] or str(one.get("tool_calls", [{}])[0].get("function", ""))),
        )
        for one in messages[-SHOWN:]
    ]
    return pd.DataFrame(lines, columns=["Role", "Text"])


def _short(text: str) -> str:
    return textwrap.shorten(text, LONGEST_LINE)
