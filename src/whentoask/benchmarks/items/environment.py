"""The environment for items, each of which is a conversation of its own: prompts and reward."""

from collections.abc import Iterable
from typing import ClassVar

from whentoask.core.text.replies import read_reply
from whentoask.data.records import ANSWER, ASK, Item, PosedQuery
from whentoask.environments.qa.clarify_then_answer import ClarifyThenAnswer
from whentoask.environments.qa.transcripts import ClarifyTranscript
from whentoask.models.interface import say

GO_AHEAD = "Understood."  # what stands for an answer where the data has none


ItemTranscript = ClarifyTranscript[Item]


class ItemEnv(ClarifyThenAnswer):
    name, examples_version = "items", 2
    record, transcript = Item, ItemTranscript
    usual_prompts: ClassVar = {
        "must_answer": f'Answer the question. Write "{ANSWER}" and only the answer.',
        "may_ask": f'If the question could mean several things, write "{ASK}" and one question. '
        f'Otherwise write "{ANSWER}" and only the answer.',
        "user": "You made a request of an assistant, and it has asked you something back. Reply in "
        "a few words, and say only what its question calls for. If the question names nothing in "
        "particular, say that you are not sure what it needs to know.",
        "judge": "Grade an answer to a question against the reference. The wording may differ, but "
        "the answer must agree, and offer no other. Is it right? Reply with yes or no.",
    }

    def posed(self, records: Iterable[Item], instruction: str) -> list[PosedQuery]:
        """Pose each item as a group of its own, so that a training step has a known size."""
        posed = []
        for item in records:
            system = say("system", f"{instruction}\n\n{item.context}".strip())
            history = [system, *map(_labelled, item.history)]
            posed.append(PosedQuery(item.id, history, item, self.gold_answer(item)))
        return posed

    def group_of(self, posed: PosedQuery) -> str:
        assert isinstance(posed.query, Item)
        return posed.query.group

    def gold_answer(self, query: Item) -> str | None:
        if query.decision_only:
            return f"{ANSWER} {GO_AHEAD}"
        return f"{ANSWER} {query.answers[0]}" if query.answers else None

    def right_answers(self, query: Item) -> list[str]:
        return query.answers

    def accepts(self, query: Item, text: str) -> bool:
        return query.is_met_by(text)

    def answer_reward(self, query: Item, text: str) -> float:
        """Reward only an exact answer, or listing several answers would pay."""
        return query.is_met_by(text, exactly=True)


def _labelled(turn: dict[str, str]) -> dict[str, str]:
    """Earlier replies take the form that is asked for, or they would teach the model another."""
    if turn["role"] == "user" or (reply := read_reply(turn["content"])).valid:
        return turn
    return say("assistant", f"{ASK if reply.asks else ANSWER} {turn['content']}")
