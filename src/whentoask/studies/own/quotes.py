"""Items for `whentoask show`."""

from whentoask.models.interface import Chat, say
from whentoask.studies.common.found import Found
from whentoask.studies.own.items import Transcript


def chats(found: Found) -> dict[str, Chat]:
    def shown(one: Transcript) -> Chat:
        grounds = {
            "sample_rep": [say("samples", " | ".join(one.samples or ()))],
            "self_ask": [say("verdict", one.verdict or "")],
        }
        chat = one.shown(found.asked[one.query.id], " | ".join(one.query.answers))
        return chat + grounds.get(found.arm.method, [])

    transcripts = found.read(f"{found.dataset}.jsonl", Transcript)
    return {one.query.id: shown(one) for one in transcripts if one.query.id in found.asked}
