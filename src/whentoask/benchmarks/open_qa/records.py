"""What the stages hand to one another."""

from pydantic import BaseModel

from whentoask.core.stored import Versioned

HELD_OUT = "held_out"  # the set of training questions on which settings are chosen


class Question(BaseModel):
    id: str
    group: str  # wordings of one question are not independent
    text: str
    ambiguous: bool
    answers: list[str]  # none, if it is ambiguous


class Transcript(Versioned):
    question: Question
    prompt: str
    said: str
    finished: bool
    logprobs: list[float] | None
    entropy: float | None = None  # of the answer, where Subset-Ent needs it
    samples: list[str] | None = None  # Sample-Rep's
    verdict: str | None = None  # Self-Ask's


class Perception(Versioned):
    """Of a question that the model got wrong: its own rewrite, and how much surer that makes it."""

    question: Question
    rewrite: str
    gain: float  # in nats


class Request(Versioned):
    question: Question
    rewrite: str
    text: str
