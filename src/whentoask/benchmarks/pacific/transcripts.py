"""What is kept of each query that a model was asked."""

from whentoask.benchmarks.pacific.dialogues import Query
from whentoask.environments.questions.transcripts import TwoStepTranscript

Transcript = TwoStepTranscript[Query]
