"""Items for `whentoask show` and for the paper. They need a run's own files."""

import textwrap
from itertools import islice
from pathlib import Path

import pandas as pd

from whentoask.core.files import read_records
from whentoask.environments.items.records import Transcript
from whentoask.models.interface import Chat
from whentoask.planning.stored_run import Found

SHOWN, LONGEST_CELL = 5, 200


def chats(found: Found) -> dict[str, Chat]:
    return {
        item.id: transcript.shown(found.asked[item.id], " | ".join(item.answers))
        for transcript in found.read(f"{found.dataset}.jsonl", Transcript)
        if (item := transcript.query).id in found.asked
    }


def examples(file: Path | None, outcomes: pd.DataFrame) -> pd.DataFrame:
    """The first few of these items, with the last thing that the model said."""
    asked = dict(zip(outcomes["item"], outcomes["asked"], strict=True))
    transcripts = read_records(file, Transcript) if file else ()
    lines = (
        (
            transcript.query.question,
            transcript.said(asked[transcript.query.id])[-1].text,
            " | ".join(transcript.query.answers),
        )
        for transcript in transcripts
        if transcript.query.id in asked
    )
    table = pd.DataFrame(islice(lines, SHOWN), columns=["Question", "Output", "Reference"])
    return table.map(lambda text: textwrap.shorten(text, LONGEST_CELL))
