"""What methods may know of a question and of a model's attempt at it, in any benchmark."""

from abc import abstractmethod

from pydantic import BaseModel

from whentoask.core.stored import Versioned
from whentoask.models.interface import Chat


class Question(BaseModel):
    id: str
    group: str  # wordings of one question are not independent
    text: str
    ambiguous: bool
    answers: list[str]  # none, if it is ambiguous


class Transcript(Versioned):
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
