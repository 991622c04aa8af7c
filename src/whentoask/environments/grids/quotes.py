"""Rounds for `whentoask show`."""

from whentoask.core.files import read_records
from whentoask.environments.grids.language import ORDINALS
from whentoask.environments.grids.records import FollowUp, Transcript
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found


def chats(found: Found) -> dict[str, Chat]:
    heard = found.inputs.get("transcripts")  # by a follow-up
    if (found.arm.method == "follow_up") != bool(heard) or not found.folder.exists():
        return {}
    later = {follow_up.round: follow_up for follow_up in found.read("follow_ups.jsonl", FollowUp)}
    rounds = read_records(heard or found.folder / "transcripts.jsonl", Transcript)
    return {
        transcript.round.id: [
            *_turns(transcript, found.arm.method, later.get(transcript.round.id)),
            say("reference", ORDINALS[transcript.round.target]),
        ]
        for transcript in rounds
        if transcript.round.id in found.asked
    }


def _turns(transcript: Transcript, method: str, later: FollowUp | None) -> Chat:
    choosing, may_ask = (say("user", text) for text in transcript.prompts)
    freely = [may_ask, say("assistant", transcript.free)]
    if later:
        return [*freely, say("user", later.reply.text), say("samples", " | ".join(later.samples))]
    if method == "msp":
        return [
            choosing,
            say("chances", " | ".join(f"{p:.3f}" for p in transcript.probabilities or ())),
        ]
    if method == "human":
        return [
            say("speaker", transcript.round.description),
            say("human", ORDINALS[transcript.round.human_choice]),
        ]
    voted = [choosing, say("samples", " | ".join(transcript.samples))]
    return voted if method in ("baseline", "follow_up") else freely
