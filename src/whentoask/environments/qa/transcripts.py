"""What is kept of a model's attempt at a question."""

from abc import abstractmethod
from typing import Generic, TypeVar

from whentoask.core.stored import Versioned
from whentoask.core.text.replies import read_reply
from whentoask.data.records import Query, Question
from whentoask.models.interface import Chat, Completion, say

QueryKind = TypeVar("QueryKind", bound=Query)


class QATranscript(Versioned):
    """What is kept of one question. Each environment adds the turns that were taken."""

    samples: list[str] | None = None  # further answers, drawn at random
    verdict: str | None = None  # the model's own word on whether the question was ambiguous
    entropy: float | None = None  # of the answer

    @property
    @abstractmethod
    def item(self) -> Question:
        """The question, without its context."""

    @property
    @abstractmethod
    def chat(self) -> Chat:
        """The first prompt."""

    @property
    @abstractmethod
    def answer(self) -> str:
        """What the model said to that prompt."""


class ClarifyTranscript(QATranscript, Generic[QueryKind]):
    dialogue: str
    query: QueryKind
    history: Chat  # every prompt is this, then the turns below
    first: Completion  # the model's own choice: one of the next two
    direct: Completion | None = None  # an answer at once
    question: Completion | None = None  # or a question,
    reply: str | None = None  # the user's reply to it,
    after_reply: Completion | None = None  # and what the model said then
    ask_score: float | None = None  # the log-odds of opening with "Clarify:", not "Answer:"
    control: Completion | None = None  # the answer to the self-contained wording

    @property
    def item(self) -> Question:
        query, ambiguous = self.query, self.query.clarification is not None
        return Question(
            id=query.id, group=self.dialogue, text=query.question, ambiguous=ambiguous, answers=[]
        )

    @property
    def chat(self) -> Chat:
        return [*self.history, say("user", self.query.question)]

    @property
    def answer(self) -> str:
        return self.first.text

    def asks(self, decided: bool | None) -> bool:
        """Whether it asked: as was decided for the model or, if nothing was, as the model chose."""
        return read_reply(self.first.text).asks if decided is None else decided

    def said(self, asks: bool) -> list[Completion]:
        """The model's turns after either action, as far as they were played."""
        path = [self.question, self.after_reply] if asks else [self.direct]
        return [turn for turn in path if turn]

    def exchange(self, asks: bool) -> Chat:
        """The prompt and all the turns that followed either action."""
        turns = [say("assistant", turn.text) for turn in self.said(asks)]
        if len(turns) == 2:
            turns.insert(1, say("user", self.reply or ""))
        return self.chat + turns

    def shown(self, asks: bool, reference: str | None) -> Chat:
        """The exchange for a reader, with the right answer and any grounds for the decision."""
        samples = " | ".join(self.samples or ())
        notes = {"reference": reference, "samples": samples, "verdict": self.verdict}
        return self.exchange(asks) + [say(role, text) for role, text in notes.items() if text]
