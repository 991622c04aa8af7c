"""What is kept of a model's attempt at an open-domain question."""

from pydantic import Field

from whentoask.environments.questions import records
from whentoask.environments.questions.records import Question
from whentoask.models.interface import Chat, say

HELD_OUT = "held_out"  # the set of training questions on which settings are chosen


class Transcript(records.Transcript):
    question: Question
    prompt: str
    said: str
    finished: bool
    logprobs: list[float] | None
    ask_score: float | None = Field(None, exclude_if=lambda score: score is None)  # see `Quiz`

    @property
    def item(self) -> Question:
        return self.question

    @property
    def chat(self) -> Chat:
        return [say("user", self.prompt)]

    @property
    def answer(self) -> str:
        return self.said
