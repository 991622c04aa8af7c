"""PACIFIC's metrics, the outcomes that they read, and the transcripts that the report quotes."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from whentoask.analysis.metrics import DECISION_METRICS, ERROR_METRICS, mean, right_action
from whentoask.benchmarks.pacific.data import PacificQuery
from whentoask.benchmarks.pacific.environment import (
    PacificEnv,
    PacificTranscript,
    answering,
    official_score,
)
from whentoask.benchmarks.pacific.reply_use import DATASET, Attempt
from whentoask.core.files import read_records
from whentoask.core.outcomes import Frame, Outcome, confidence_of, score_runs
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Arm
from whentoask.core.text.replies import read_reply
from whentoask.data.records import Question
from whentoask.environments import trivial
from whentoask.environments.qa.environment import Decision, QARun, statistics_of
from whentoask.environments.qa.judge import is_an_answer, read_verdicts
from whentoask.environments.qa.quality import QUALITY_METRICS, QuestionQuality, quality_of
from whentoask.models.interface import Chat, Completion, say
from whentoask.planning.benchmark import TranscriptQuery

METRICS = DECISION_METRICS | {
    "final_accuracy": mean("Final accuracy", "correct"),
    "final_accuracy_conditional": mean("Final accuracy (cond.)", "correct", among=right_action),
    "exact_match": mean("Exact match", "em"),
    "answer_f1": mean("Answer F1", "f1"),
    "self_contained_accuracy": mean("Self-contained", "control_correct"),
    "self_contained_accuracy_conditional": mean(
        "Self-contained (cond.)", "control_correct", among=right_action
    ),
    "unreadable_rate": mean("Not readable", "unreadable"),
    "capped_rate": mean("Hit the token cap", "capped"),
    "unjudged_rate": mean("Verdict not readable", "unjudged"),
    **QUALITY_METRICS,
    **ERROR_METRICS,
}
HEADLINE = ("action_accuracy", "macro_f1", "final_accuracy")

_ANCHOR = re.compile(r"\d|\b(it|its|they|them|their|this|that|these|those)\b", re.IGNORECASE)


class PacificOutcome(QuestionQuality, Outcome):
    em: float | None
    f1: float | None
    control_correct: bool | None = None  # on the self-contained wording
    capped: bool | None
    unreadable: bool  # a turn, or the grounds for the decision, said nothing that could be read
    unjudged: bool | None = None  # the judge said neither yes nor no, which counts as wrong


class PacificRun(QARun):
    """A run on one fold. It `lends` its words if it played both actions."""

    judgements: Path | None = None
    example: Path | None = None  # transcripts on invented reports
    is_calibrated: bool = False  # whether its main rows have the threshold too

    @property
    def dataset(self) -> str:
        return next(iter(self.sets))

    @cached_property
    def verdicts(self) -> dict[tuple[str, str], bool | None]:
        return read_verdicts(self.judgements)

    def outcome(
        self, dataset: str, transcript: PacificTranscript, decision: Decision
    ) -> PacificOutcome:
        outcome = self._outcome(dataset, transcript, transcript.asks(decision.asks))
        outcome.ask_score = decision.ask_score_on(transcript)
        outcome.valid &= decision.valid
        outcome.unreadable |= not decision.valid
        return outcome

    def own_outcomes(
        self, dataset: str, transcript: PacificTranscript, decision: Decision
    ) -> list[Outcome]:
        own = self.outcome(dataset, transcript, decision)
        if not self.is_calibrated:
            return [own]
        if self.threshold is not None:
            decision = decision.by_threshold(transcript, self.threshold)
        # The other methods are not calibrated, so this is the row that they compare with.
        uncalibrated = own.model_copy(update={"variant": "uncalibrated"})
        return [uncalibrated, self.outcome(dataset, transcript, decision)]

    def trivial_decisions(self, question: Question, rate: float) -> dict[str, bool]:
        """`rule` asks unless the question has a number, or a word that points back."""
        usual = super().trivial_decisions(question, rate)
        oracle = usual.pop("oracle")
        return usual | {"rule": not _ANCHOR.search(question.text), "oracle": oracle}

    def trivial_outcome(self, dataset: str, transcript: PacificTranscript, asks: bool) -> Outcome:
        return self._outcome(dataset, transcript, asks, speaks=self.lends)

    @property
    def seed_of_trivial(self) -> int:
        return self.seed if self.lends else 0

    def statistics(self) -> Statistics:
        return super().statistics() | (for_the_paper(self.example) if self.example else {})

    def _outcome(
        self, dataset: str, transcript: PacificTranscript, asks: bool, speaks: bool = True
    ) -> PacificOutcome:
        query, turns = transcript.query, transcript.said(asks) if speaks else []
        outcome = _outcome_of(self, dataset, transcript.dialogue, query, asks, turns)
        if turns:
            verdict = self._verdict(query, turns[-1])
            outcome.correct = bool(verdict)
            outcome.unjudged = verdict is None if self.judgements else None
            outcome.questions += outcome.asked and read_reply(turns[-1].text).asks
        if speaks and transcript.control:
            outcome.control_correct = bool(self._verdict(query, transcript.control))
        return outcome.model_copy(update=quality_of(query, turns[0].text) if asks and turns else {})

    def _verdict(self, query: PacificQuery, answer: Completion) -> bool | None:
        if self.judgements and is_an_answer(answer.text):
            return self.verdicts[query.id, answer.text]
        return official_score(answer.text, query.gold)[0] == 1


class ReplyUseRun(NamedTuple):
    """A model's attempts in `reply_use`. Each condition is scored as a method."""

    model: str
    attempts: Path

    def outcomes(self) -> Iterator[PacificOutcome]:
        for attempt in read_records(self.attempts, Attempt):
            arm = Arm(model=self.model, method=attempt.condition, variant="", seed=0)
            asked, query = attempt.condition in ("true_reply", "shuffled_reply"), attempt.query
            outcome = _outcome_of(arm, DATASET, attempt.dialogue, query, asked, [attempt.said])
            outcome.should_ask = attempt.condition != "self_contained"
            outcome.correct = attempt.is_right
            yield outcome


def _outcome_of(
    arm: Arm, dataset: str, dialogue: str, query: PacificQuery, asked: bool, turns: list[Completion]
) -> PacificOutcome:
    """Fill the columns that follow from the model's turns alone. The caller adds the verdicts."""
    em, f1 = official_score(turns[-1].text, query.gold) if turns else (None, None)
    return PacificOutcome(
        study="pacific",
        dataset=dataset,
        **arm.labels,
        item=query.id,
        group=dialogue,
        slice="ambiguous" if query.clarification else "unambiguous",
        should_ask=query.clarification is not None,
        asked=asked,
        questions=asked,
        correct=None,
        confidence=confidence_of(turns[-1].logprobs) if turns else None,
        ask_score=None,
        valid=all(read_reply(turn.text).valid for turn in turns),
        em=em,
        f1=f1,
        unreadable=not all(read_reply(turn.text).body for turn in turns),
        capped=not all(turn.finished for turn in turns) if turns else None,
    )


def score(
    workspace: Workspace,
    runs: list[PacificRun],
    train: Path,
    calibrate: bool,
    attempts: dict[str, Path],
) -> Statistics:
    ask_rate = trivial.ask_rate(PacificEnv(), train)
    scored = [
        run.but(
            ask_rate=ask_rate if run.lends or run is _lender(runs, run) else None,
            is_calibrated=calibrate and run.lends,
        )
        for run in runs
    ]
    counts = score_runs(workspace, [*scored, *map(ReplyUseRun._make, attempts.items())])
    return counts | {"training_ask_rate": ask_rate} | statistics_of(runs)


def _lender(runs: list[PacificRun], run: PacificRun) -> PacificRun:
    """The run that gives the trivial policies their items: one that played both actions, if any."""
    alike = [other for other in runs if (other.model, other.dataset) == (run.model, run.dataset)]
    return max(alike, key=lambda other: (other.lends, other.sets[run.dataset].stat().st_size > 0))


def chats(query: TranscriptQuery) -> dict[str, Chat]:
    attempts = {
        attempt.query.id: [
            *attempt.chat,
            say("assistant", attempt.said.text),
            say("reference", answering(attempt.query.gold)),
        ]
        for attempt in query.read("attempts.jsonl", Attempt)
        if attempt.query.id in query.asked and attempt.condition == query.arm.method
    }
    return attempts or {
        transcript.query.id: transcript.shown(
            query.asked[transcript.query.id], answering(transcript.query.gold)
        )
        for transcript in query.read("transcripts.jsonl", PacificTranscript)
        if transcript.query.id in query.asked
    }


def first_example(file: Path | None, outcomes: Frame) -> list[tuple[str, str]]:
    """Return the turns of the first whole exchange among these outcomes' items, if there is one."""
    if not file:
        return []
    items = set(outcomes["item"])
    for one in read_records(file, PacificTranscript):
        if one.query.id in items and one.question and one.reply and one.after_reply:
            return [
                ("User", one.query.question),
                ("Model", one.question.text),
                ("User", one.reply),
                ("Model", one.after_reply.text),
                ("Reference", answering(one.query.gold)),
            ]
    return []


def for_the_paper(transcripts: Path) -> Statistics:
    """Quote the first ambiguous query about which the model chose to ask, or else the first."""
    ambiguous = [one for one in read_records(transcripts, PacificTranscript) if one.item.ambiguous]
    chosen = max(ambiguous, key=lambda one: one.asks(None))
    question, answer = chosen.said(asks=True)
    return {
        "example chose_to_ask": chosen.asks(None),
        "example report": chosen.history[0]["content"].partition("\n\n")[2],
        "example request": chosen.query.question,
        "example question": question.text,
        "example reply": chosen.reply or "",
        "example answer": answer.text,
        "example reference": answering(chosen.query.gold),
    }
