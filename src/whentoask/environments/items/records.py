"""A question that stands alone with its context, and what counts as its answer."""

import operator

from pydantic import Field

from whentoask.core.replies import read_reply
from whentoask.environments.items.matching import equals, gives, token_f1
from whentoask.environments.questions.queries import BareQuery
from whentoask.environments.questions.transcripts import TwoStepTranscript
from whentoask.models.interface import Chat


class Item(BareQuery):
    group: str
    context: str
    answers: list[str]  # any of which is right
    # Each is left out while it is empty, so that an item without it keeps its digest.
    history: Chat = Field([], exclude_if=operator.not_)
    slices: list[str] = Field([], exclude_if=operator.not_)  # such as "source=news"
    decision_only: bool = Field(False, exclude_if=operator.not_)  # its data set has no answers
    rival_questions: list[str] = Field([], exclude_if=operator.not_)  # to rank the gold one against

    @property
    def ends_with_asking(self) -> bool:
        """Ambiguous, and the data has no reply or no answer with which to go on."""
        return self.recorded_reply is None

    def is_met_by(self, said: str, exactly: bool = False) -> bool:
        """Whether a reply gives one of the answers or, if `exactly`, is nothing but that."""
        reply = read_reply(said)
        if not (reply.body or reply.asks):
            return False
        if self.decision_only:
            return reply.asks == bool(self.clarification)
        if self.ends_with_asking or reply.asks:
            return self.ends_with_asking and reply.asks
        if exactly:
            return any(equals(reply.body, answer, self.self_contained) for answer in self.answers)
        return any(gives(reply.body, answer, self.self_contained) for answer in self.answers)

    def f1_of(self, said: str) -> float:
        reply = read_reply(said)
        scores = (token_f1(reply.body, answer, self.self_contained) for answer in self.answers)
        return max(scores) * (not reply.asks)


Transcript = TwoStepTranscript[Item]
