"""Replies to a listener's requests, from a simulated speaker: a rule, or a model."""

import re
from collections.abc import Sequence
from pathlib import Path

from whentoask.core.batches import resumable
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.core.yes_no import yes_or_no
from whentoask.environments.grids import prompts
from whentoask.environments.grids.language import cell_in, describe, is_request, telling_cell
from whentoask.environments.grids.records import Reply, Transcript
from whentoask.environments.grids.render import saved
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling
from whentoask.models.source import ModelSource

REQUESTS_PER_BATCH, REPLY_TOKENS = 16, 128


def requests_in(files: Sequence[Path]) -> dict[str, Transcript]:
    transcripts = (transcript for file in files for transcript in read_records(file, Transcript))
    return {request.request_id: request for request in transcripts if is_request(request.free)}


def with_replies(transcripts: Path, replies: Path) -> list[tuple[Transcript, Reply]]:
    by_id = {reply.request_id: reply for reply in read_records(replies, Reply)}
    return [(transcript, by_id[name]) for name, transcript in requests_in([transcripts]).items()]


def by_rule(workspace: Workspace, transcripts: list[Path]) -> Statistics:
    replies = [ruled_reply(transcript) for transcript in requests_in(transcripts).values()]
    write_records(workspace.out / "replies.jsonl", replies)
    return {"replies": len(replies)}


def ruled_reply(transcript: Transcript) -> Reply:
    """A request is relevant if it names a cell that the description, echoed, does not supply."""
    round_ = transcript.round
    request = transcript.free.lower()
    asked = cell_in(
        request.replace(round_.description.lower(), "") if round_.description else request
    )
    target, others = (
        round_.grids[round_.target],
        round_.grids[: round_.target] + round_.grids[round_.target + 1 :],
    )
    text = describe(target, telling_cell(target, others) if asked is None else asked)
    return Reply(request_id=transcript.request_id, relevant=asked is not None, text=text, by="rule")


def by_model(workspace: Workspace, model: ModelSource, transcripts: list[Path]) -> Statistics:
    speaker = connect(model)

    def replies(batch: Sequence[Transcript]) -> list[Reply]:
        chats = [prompts.speaker(t.round, saved(t.round, workspace.scratch), t.free) for t in batch]
        said = speaker.generate(chats, Sampling(REPLY_TOKENS))
        return [
            _read(transcript, reply.text) for transcript, reply in zip(batch, said, strict=True)
        ]

    requests, out = list(requests_in(transcripts).values()), workspace.out / "replies.jsonl"
    resumable("Replying", requests, REQUESTS_PER_BATCH, replies, workspace.scratch, out)
    return {"replies": len(requests), **speaker.describe()}


def _read(transcript: Transcript, said: str) -> Reply:
    label = re.search(r"relevant\W+(\w+)", said, re.IGNORECASE)
    text = re.split(r"reply\W*:\**", said, maxsplit=1, flags=re.IGNORECASE)[-1].strip()
    relevant = yes_or_no(label[1]) if label else None
    return Reply(request_id=transcript.request_id, relevant=relevant, text=text, by="model")
