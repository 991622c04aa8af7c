"""What APA's stages hand to one another."""

from whentoask.core.stored import Versioned
from whentoask.environments.questions.records import Question


class Perception(Versioned):
    """The model's rewrite of a question that it got wrong, and how much surer that makes it."""

    question: Question
    rewrite: str
    gain: float  # in nats


class Request(Versioned):
    question: Question
    rewrite: str
    text: str
