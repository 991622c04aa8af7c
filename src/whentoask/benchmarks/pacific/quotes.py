"""Dialogues for `whentoask show`, and for the paper by a rule that no one can steer."""

from pathlib import Path

import pandas as pd

from whentoask.benchmarks.pacific.prompts import answering
from whentoask.benchmarks.pacific.reply_use import Attempt
from whentoask.benchmarks.pacific.transcripts import Transcript
from whentoask.core.files import read_records
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found


def chats(found: Found) -> dict[str, Chat]:
    attempts = {
        attempt.query.id: [
            *attempt.chat,
            say("assistant", attempt.said.text),
            say("reference", answering(attempt.query.gold)),
        ]
        for attempt in found.read("attempts.jsonl", Attempt)
        if attempt.query.id in found.asked and attempt.condition == found.arm.method
    }
    return attempts or {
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


def for_the_paper(transcripts: Path) -> dict[str, str | bool]:
    """The first ambiguous query about which the model chose to ask, or else the first of all."""
    ambiguous = [one for one in read_records(transcripts, Transcript) if one.item.ambiguous]
    chosen = max(ambiguous, key=lambda one: one.asks(None))
    question, answer = chosen.said(asks=True)
    turns = {"report": chosen.history[0]["content"].partition("\n\n")[2]}
    turns |= {"request": chosen.query.question, "question": question.text}
    turns |= {"reply": chosen.reply or "", "answer": answer.text}
    found: dict[str, str | bool] = {"chose_to_ask": chosen.asks(None), **turns}
    found["reference"] = answering(chosen.query.gold)
    return {f"example {name}": value for name, value in found.items()}
