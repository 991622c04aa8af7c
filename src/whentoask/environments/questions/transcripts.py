"""What is kept of each query that went through the two steps."""

from typing import Generic, TypeVar

from whentoask.core.stored import Versioned
from whentoask.environments.questions.queries import BareQuery
from whentoask.models.interface import Chat, Completion, say

Query = TypeVar("Query", bound=BareQuery)


class TwoStepTranscript(Versioned, Generic[Query]):
    dialogue: str
    query: Query
    history: Chat  # every prompt is this, then the turns below
    first: Completion  # the model's own choice: one of the next two
    direct: Completion | None = None  # an answer at once
    question: Completion | None = None  # or a question,
    reply: str | None = None  # the user's reply to it,
    after_reply: Completion | None = None  # and what the model said then
    ask_score: float | None = None  # the log-odds of opening with "Clarify:", not "Answer:"
    control: Completion | None = None  # the answer to the self-contained wording

    @property
    def prompt(self) -> Chat:
        return [*self.history, say("user", self.query.question)]

    def said(self, asks: bool) -> list[Completion]:
        """The model's turns after either action, as far as they were played."""
        path = [self.question, self.after_reply] if asks else [self.direct]
        return [turn for turn in path if turn]

    def shown(self, asks: bool, reference: str | None) -> Chat:
        return self.chat(asks) + [say("reference", reference or "")] * bool(reference)

    def chat(self, asks: bool) -> Chat:
        turns = [say("assistant", turn.text) for turn in self.said(asks)]
        if len(turns) == 2:
            turns.insert(1, say("user", self.reply or ""))
        return self.prompt + turns
