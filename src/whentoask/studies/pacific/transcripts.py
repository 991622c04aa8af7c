"""What is kept of each query that a model was asked."""

from whentoask.stored import Versioned
from whentoask.studies.common.transcripts import TwoStepTranscript
from whentoask.studies.pacific.dialogues import Query

Transcript = TwoStepTranscript[Query]


class Judgement(Versioned):
    """A model's verdict on one answer to one query."""

    query: str
    answer: str
    output: str
    correct: bool | None  # None if the output is neither yes nor no
