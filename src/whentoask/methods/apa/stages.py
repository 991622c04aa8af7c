"""APA's first three stages: the untrained model answers, rewrites questions and words requests."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from whentoask.core.batches import resumable
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.outcomes import Frame, frame
from whentoask.core.recording import Fields, Recorder
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Versioned
from whentoask.data.records import Question
from whentoask.environments.qa.cues import chat, complete
from whentoask.environments.qa.environment import EvalModels, QAEnvironment, QAPolicy
from whentoask.environments.qa.transcripts import QATranscript
from whentoask.models.source import ModelSource

if TYPE_CHECKING:
    from whentoask.models.local.model import LocalModel

DISAMBIGUATE = """\
If a question leaves out the place, time or context, write it again with what is missing. \
If it is already clear, copy it.

Question: Who won the mayoral election?
Rewritten: Who won the 2012 mayoral election in London?

Question: What is the chemical symbol for tin?
Rewritten: What is the chemical symbol for tin?

Question: {question}
Rewritten:"""
REQUEST = """\
Each question is ambiguous, and its rewrite shows what it leaves out. Ask for that.

Question: Who won the mayoral election?
Rewritten: Who won the 2012 mayoral election in London?
Request: That is ambiguous. Which city and year do you mean?

Question: How long is the bridge?
Rewritten: How long is the Golden Gate Bridge?
Request: That is unclear. Which bridge do you mean?

Question: {question}
Rewritten: {rewrite}
Request:"""

_PUNCTUATION = str.maketrans("", "", ".,!?~-_")

SHOWN = 4


class Perception(Versioned):
    """The model's rewrite of a question that it got wrong, and how much surer that makes it."""

    question: Question
    rewrite: str
    gain: float  # in nats


class ClarificationRequest(Versioned):
    question: Question
    rewrite: str
    text: str


class Assessor(QAPolicy):
    """Answers every question, and measures the entropy of its answers to the ambiguous ones."""

    name = "apa_assessor"

    def play(
        self, environment: QAEnvironment, models: EvalModels, records: Sequence[Any]
    ) -> list[Any]:
        transcripts = environment.answer(models, records)
        ambiguous = [transcript for transcript in transcripts if transcript.item.ambiguous]
        chats = [transcript.chat for transcript in ambiguous]
        model: Any = models.model  # a local one, since it is to be trained
        entropies = model.reply_entropies(chats, [transcript.answer for transcript in ambiguous])
        for transcript, entropy in zip(ambiguous, entropies, strict=True):
            transcript.entropy = entropy
        return transcripts


class Assessment:
    def __init__(
        self, environment: QAEnvironment, transcripts: Path, rehearsal: bool = False
    ) -> None:
        """Sort the transcripts into right and wrong.

        In a `rehearsal` the gold labels decide, so that even a poor model gives examples.
        """
        self.environment, self.rehearsal = environment, rehearsal
        self.every = list(read_records(transcripts, environment.transcript))
        self.right: list[QATranscript] = []
        self.wrong: list[QATranscript] = []
        for transcript in self.every:
            right = not transcript.item.ambiguous if rehearsal else environment.is_right(transcript)
            (self.right if right else self.wrong).append(transcript)
        if not self.right and environment.demands_examples:
            raise UserError(
                f"Stage 1 (assess): the model got none of its {len(self.every)} questions right, "
                "so the correct set is empty. Use a larger model, or more training questions."
            )

    def perceived_as_ambiguous(self, perceptions: Path, threshold: float) -> list[Perception]:
        """Return the highest gains above the threshold, and at most as many as were right."""
        ranked = sorted(read_records(perceptions, Perception), key=lambda seen: -seen.gain)
        above = [seen for seen in ranked if seen.gain > threshold or self.rehearsal]
        if not above and self.environment.demands_examples:
            highest = f"The highest is {ranked[0].gain:.3f}" if ranked else "None was wrong"
            raise UserError(
                f"Stage 2 (detect): no question has an information gain above {threshold:g}, so "
                f"the ambiguous set is empty. {highest}. Lower `threshold` and those of the "
                "sweep, or use more training questions."
            )
        return above[: len(self.right)]


def rewrites_and_gains(
    model: "LocalModel", questions: Sequence[str], max_new_tokens: int
) -> list[tuple[str, float]]:
    chats = [chat(DISAMBIGUATE, question=question) for question in questions]
    completions = complete(model, chats, max_new_tokens, after_cue=not model.format.plain)
    rewrites = [completion.text for completion in completions]
    return list(zip(rewrites, information_gains(model, questions, rewrites), strict=True))


def information_gains(
    model: "LocalModel", questions: Sequence[str], rewrites: Sequence[str]
) -> list[float]:
    pairs = [
        (bare(question), bare(other)) for question, other in zip(questions, rewrites, strict=True)
    ]
    # A question that was copied gains exactly nothing, and needs no forward pass.
    texts = sorted({text for pair in pairs if pair[0] != pair[1] for text in pair})
    entropy = dict(zip(texts, model.text_entropies(texts), strict=True))
    return [entropy[before] - entropy[after] if before != after else 0 for before, after in pairs]


def bare(text: str) -> str:
    return text.strip().lower().translate(_PUNCTUATION)


def _load(source: ModelSource) -> "LocalModel":
    from whentoask.models.local.model import LocalModel  # here, since planning needs no torch

    return LocalModel.load(source)


def perceive(
    workspace: Workspace,
    environment: QAEnvironment,
    model: ModelSource,
    assessed: Path,
    max_new_tokens: int,
    questions_per_batch: int,
) -> Statistics:
    """Stage 2: rewrite each question that went wrong, and measure the fall in entropy."""
    assessment = Assessment(environment, assessed, workspace.rehearsal)
    local = _load(model)

    def perceptions(batch: Sequence[Question]) -> list[Perception]:
        measured = rewrites_and_gains(local, [question.text for question in batch], max_new_tokens)
        return [
            Perception(question=question, rewrite=rewrite, gain=gain)
            for question, (rewrite, gain) in zip(batch, measured, strict=True)
        ]

    wrong = [transcript.item for transcript in assessment.wrong]
    out = workspace.out / "perceptions.jsonl"
    resumable("Disambiguating", wrong, questions_per_batch, perceptions, workspace.scratch, out)
    return {"correct": len(assessment.right), "incorrect": len(wrong), **local.describe()}


def label(
    workspace: Workspace,
    environment: QAEnvironment,
    model: ModelSource,
    assessed: Path,
    perceived: Path,
    threshold: float,
    max_new_tokens: int,
    questions_per_batch: int,
    gold: bool = False,
) -> Statistics:
    """Stage 3 of APA-Gen: word a request for each question that APA, or its `gold` label, picks."""
    assessment = Assessment(environment, assessed, workspace.rehearsal)
    chosen = assessment.perceived_as_ambiguous(perceived, threshold)
    if gold:
        chosen = [seen for seen in read_records(perceived, Perception) if seen.question.ambiguous]
    local = _load(model)

    def requests(batch: Sequence[Perception]) -> list[ClarificationRequest]:
        chats = [chat(REQUEST, question=seen.question.text, rewrite=seen.rewrite) for seen in batch]
        completions = complete(local, chats, max_new_tokens, after_cue=not model.plain)
        return [
            ClarificationRequest(question=seen.question, rewrite=seen.rewrite, text=request.text)
            for seen, request in zip(batch, completions, strict=True)
        ]

    out = workspace.out / "requests.jsonl"
    resumable("Labelling", chosen, questions_per_batch, requests, workspace.scratch, out)
    return {"requests": len(chosen), **local.describe()}


class RecordedPerceptions(Recorder):
    kind: ClassVar[Any] = Perception
    item_at = ("question", "id")
    environment: QAEnvironment
    assessed: Path

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for transcript in read_records(self.assessed, self.environment.transcript):
            yield (
                transcript.item.id,
                {"question": transcript.item, "shown": [DISAMBIGUATE, REQUEST]},
            )


class RecordedRequests(RecordedPerceptions):
    kind = ClarificationRequest


def requests(file: Path | None) -> Frame:
    first = islice(read_records(file, ClarificationRequest), SHOWN) if file else ()
    lines = [(request.question.text, request.rewrite, request.text) for request in first]
    return frame(lines, "Question", "Its rewrite", "Its request")


def rewrites(file: Path | None, threshold: float) -> Frame:
    """The first rewrite with each pairing of the gold label and the perceived one."""
    kinds = ("clear", "ambiguous")
    firsts: dict[tuple[str, str], tuple[str, ...]] = {}
    perceptions = read_records(file, Perception) if file else ()
    for seen in perceptions:
        labels = kinds[seen.question.ambiguous], kinds[seen.gain > threshold]
        firsts.setdefault(labels, (*labels, seen.question.text, seen.rewrite, f"{seen.gain:.2f}"))
    headings = ["Gold", "Perceived", "Question", "Its rewrite", "Gain"]
    return frame(sorted(firsts.values()), *headings)
