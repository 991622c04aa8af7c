"""Dialogues for `whentoask show`, and for the paper by a rule that no one can steer."""

from pathlib import Path

import pandas as pd

from whentoask.benchmarks.pacific.prompts import answering
from whentoask.benchmarks.pacific.transcripts import Transcript
from whentoask.core.files import read_records
from whentoask.models.interface import Chat
from whentoask.planning.stored_run import Found


def chats(found: Found) -> dict[str, Chat]:
    return {
        transcript.query.id: transcript.shown(
            found.asked[transcript.query.id], answering(transcript.query.gold)
        )
        for transcript in found.read("transcripts.jsonl", Transcript)
        if transcript.query.id in found.asked
    }


def first_example(transcripts: Path | None, outcomes: pd.DataFrame) -> list[tuple[str, str]]:
    """The turns of the first transcript among these outcomes' items; none if there is no such."""
    items = set(outcomes["item"])
    for transcript in read_records(transcripts, Transcript) if transcripts else ():
        if (
            transcript.query.id in items
            and transcript.question
            and transcript.reply
            and transcript.after_reply
        ):
            return [
                ("User", transcript.query.question),
                ("Model", transcript.question.text),
                ("User", transcript.reply),
                ("Model", transcript.after_reply.text),
                ("Reference", answering(transcript.query.gold)),
            ]
    return []
