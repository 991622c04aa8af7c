"""Episodes for `whentoask show`."""

from whentoask.environments.reference_game.transcripts import Transcript
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found


def chats(found: Found) -> dict[str, Chat]:
    return {
        one.episode: [*(one.chat or ()), say("assistant", one.turns[-1].said)]
        for one in found.read("transcripts.jsonl", Transcript)
        if one.episode in found.asked
    }
