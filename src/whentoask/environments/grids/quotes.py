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
    later = {one.round: one for one in found.read("follow_ups.jsonl", FollowUp)}
    rounds = read_records(heard or found.folder / "transcripts.jsonl", Transcript)
    return {
        one.round.id: [
            *_turns(one, found.arm.method, later.get(one.round.id)),
            say("reference", ORDINALS[one.round.target]),
        ]
        for one in rounds
        if one.round.id in found.asked
    }


def _turns(one: Transcript, method: str, later: FollowUp | None) -> Chat:
    choosing, may_ask = (say("user", text) for text in one.prompts)
    freely = [may_ask, say("assistant", one.free)]
    if later:
        return [*freely, say("user", later.reply.text), say("samples", " | ".join(later.samples))]
    if method == "msp":
        return [choosing, say("chances", " | ".join(f"{p:.3f}" for p in one.probabilities or ()))]
    if method == "human":
        return [
            say("speaker", one.round.description),
            say("human", ORDINALS[one.round.human_choice]),
        ]
    voted = [choosing, say("samples", " | ".join(one.samples))]
    return voted if method in ("baseline", "follow_up") else freely
