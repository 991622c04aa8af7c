"""What is kept of each query that a model was asked."""

from whentoask.benchmarks.pacific.dialogues import Query
from whentoask.core.stored import Versioned
from whentoask.environments.questions.transcripts import TwoStepTranscript

Transcript = TwoStepTranscript[Query]


class Judgement(Versioned):
    """A model's verdict on one answer to one query."""

    query: str
    answer: str
    output: str
    correct: bool | None  # None if the output is neither yes nor no
