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
        one.query.id: one.shown(found.asked[one.query.id], answering(one.query.gold))
        for one in found.read("transcripts.jsonl", Transcript)
        if one.query.id in found.asked
    }


def first_example(transcripts: Path | None, outcomes: pd.DataFrame) -> list[tuple[str, str]]:
    """The turns of the first transcript among these outcomes' items; none if there is no such."""
    items = set(outcomes["item"])
    for one in read_records(transcripts, Transcript) if transcripts else ():
        if one.query.id in items and one.question and one.reply and one.after_reply:
            return [
                ("User", one.query.question),
                ("Model", one.question.text),
                ("User", one.reply),
                ("Model", one.after_reply.text),
                ("Reference", answering(one.query.gold)),
            ]
    return []
