"""Episodes for `whentoask show`."""

from whentoask.environments.reference_game.transcripts import Transcript
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found


def chats(found: Found) -> dict[str, Chat]:
    return {
        transcript.episode: [*(transcript.chat or ()), say("assistant", transcript.turns[-1].said)]
        for transcript in found.read("transcripts.jsonl", Transcript)
        if transcript.episode in found.asked
    }
