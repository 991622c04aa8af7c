"""What a piece keeps of a listener's and a speaker's turns, and how they are given back."""

from collections.abc import Iterator
from pathlib import Path

from whentoask.benchmarks.colorgrid.game import (
    MUST_CHOOSE,
    SPEAKER,
    FollowUp,
    GridTranscript,
    Round,
    SpeakerReply,
    listener_texts,
)
from whentoask.benchmarks.colorgrid.speakers import requests_in, with_replies
from whentoask.core.files import read_records
from whentoask.core.recording import Fields, Recorder


class RecordedRounds(Recorder):
    kind, item_at = GridTranscript, ("round", "id")
    rounds: Path

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for one in read_records(self.rounds, Round):
            for prompts in (listener_texts(one), [one.description] * 2):  # the literal listener's
                yield one.id, {"round": one, "prompts": prompts}


class RecordedReplies(Recorder):
    kind, item_at = SpeakerReply, ("request_id",)
    transcripts: list[Path]

    @property
    def wording(self) -> list[str]:
        return [SPEAKER]

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        return ((name, {"shown": one}) for name, one in requests_in(self.transcripts).items())


class RecordedFollowUps(Recorder):
    kind, item_at = FollowUp, ("round",)
    transcripts: Path
    replies: Path

    @property
    def wording(self) -> list[str]:
        return [MUST_CHOOSE]

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for asked, reply in with_replies(self.transcripts, self.replies):
            yield asked.round.id, {"reply": reply, "shown": asked}
