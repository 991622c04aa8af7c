"""What is kept of each query that a model was asked."""

from typing import Literal

from pydantic import BaseModel

from whentoask.models.interface import Chat, Completion
from whentoask.studies.pacific.dialogues import Query


class Transcript(BaseModel):
    format: Literal[1] = 1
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


class Judgement(BaseModel):
    """A model's verdict on one answer to one query."""

    format: Literal[1] = 1
    query: str
    answer: str
    output: str
    correct: bool | None  # None if the output is neither yes nor no
