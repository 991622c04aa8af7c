"""The metrics of items, the outcomes that they read, and the transcripts that the report quotes."""

import textwrap
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean

from pydantic import Field

from whentoask.analysis.metrics import (
    ASKING_F1,
    DECISION_METRICS,
    ERROR_METRICS,
    mean,
    right_action,
)
from whentoask.benchmarks.items.environment import ItemTranscript
from whentoask.core.files import read_records
from whentoask.core.outcomes import Frame, Outcome, confidence_of, frame, score_runs
from whentoask.core.step import Statistics, Workspace
from whentoask.core.text.replies import read_reply
from whentoask.data.records import Item, Question
from whentoask.environments import trivial
from whentoask.environments.qa.environment import Decision, QARun, statistics_of
from whentoask.environments.qa.judge import is_an_answer, read_verdicts
from whentoask.environments.qa.quality import (
    QUALITY_METRICS,
    QuestionQuality,
    quality_of,
    similarity,
)
from whentoask.models.interface import Chat
from whentoask.planning.benchmark import TranscriptQuery

METRICS = {
    **DECISION_METRICS,
    "asking_f1": ASKING_F1,
    "final_accuracy": mean("Final accuracy", "correct"),
    "final_accuracy_conditional": mean("Final accuracy (cond.)", "correct", among=right_action),
    "exact_match": mean("Exact match", "exact"),
    "answer_f1": mean("Answer F1", "f1"),
    **QUALITY_METRICS,
    "question_mrr": mean("MRR of the question", "reciprocal_rank").overall(),
    **ERROR_METRICS,
    "unjudged_rate": mean("Verdict not readable", "unjudged").overall(),
    "unreadable_rate": mean("Not readable", "unreadable").overall(),
    "capped_rate": mean("Hit the token cap", "capped"),
}
HEADLINE = ("action_accuracy", "macro_f1", "final_accuracy", "exact_match")

SHOWN, LONGEST_CELL = 5, 200


class ItemOutcome(QuestionQuality, Outcome):
    exact: bool | None
    f1: float | None  # None where asking is all that is scored
    capped: bool
    unreadable: bool  # a turn, or the grounds for the decision, said nothing that could be read
    reciprocal_rank: float | None = None  # of the gold question, by its likeness to the one asked
    slices: str = ""  # the data's own, with tabs between them
    unjudged: bool | None = None  # the judge said neither yes nor no, which counts as wrong


class ItemRun(QARun):
    known: Path | None = None  # the training split
    judgements: dict[str, Path] = Field(default_factory=dict)  # by data set

    @cached_property
    def verdicts(self) -> dict[str, dict[tuple[str, str], bool | None]]:
        return {dataset: read_verdicts(file) for dataset, file in self.judgements.items()}

    def trivial_decisions(self, question: Question, rate: float) -> dict[str, bool]:
        """The run that lends its words is `direct`, which is the one that never asks."""
        usual = super().trivial_decisions(question, rate)
        return {name: asks for name, asks in usual.items() if name != "never_ask"}

    def outcome(self, dataset: str, transcript: ItemTranscript, decision: Decision) -> ItemOutcome:
        verdicts = self.verdicts.get(dataset)
        asks = transcript.asks(decision.asks)
        item, turns = transcript.query, transcript.said(asks)
        final, question = turns[-1].text, turns[0].text if asks else None
        correct = exact = f1 = unjudged = None
        if item.ends_with_asking and not item.decision_only:
            correct = exact = asks
        # Another program's file may say that it asked, and not what it answered then.
        elif len(turns) > asks and not item.decision_only:
            correct, exact = item.is_met_by(final), item.is_met_by(final, exactly=True)
            f1 = item.f1_of(final)
            if verdicts and is_an_answer(final):
                correct, unjudged = bool(verdicts[item.id, final]), verdicts[item.id, final] is None
        return ItemOutcome(
            study="own",
            dataset=dataset,
            **self.labels,
            item=item.id,
            group=item.group,
            slice="ambiguous" if item.clarification else "unambiguous",
            slices="\t".join(item.slices),
            should_ask=item.clarification is not None,
            asked=asks,
            questions=asks + (len(turns) > 1 and read_reply(final).asks),
            correct=correct,
            exact=exact,
            f1=f1,
            unjudged=unjudged,
            **quality_of(item, question),
            reciprocal_rank=_reciprocal_rank(item, question),
            confidence=confidence_of(turns[-1].logprobs),
            ask_score=decision.ask_score_on(transcript),
            valid=decision.valid and all(read_reply(turn.text).valid for turn in turns),
            unreadable=not (decision.valid and all(read_reply(turn.text).body for turn in turns)),
            capped=not all(turn.finished for turn in turns),
        )


def score(workspace: Workspace, runs: list[ItemRun], left_out: dict[str, str]) -> Statistics:
    scored = [
        run.but(ask_rate=trivial.ask_rate(run.environment, run.known)) if run.lends else run
        for run in runs
    ]
    return {**left_out, **statistics_of(runs), **score_runs(workspace, scored)}


def _reciprocal_rank(item: Item, text: str | None) -> float | None:
    """Rank the bank by likeness to what was asked. A tie counts as the mean over its places."""
    if not (text and item.rival_questions):
        return None
    question = read_reply(text).body
    own = similarity(question, item.gold_questions)
    rivals = [similarity(question, [rival]) for rival in item.rival_questions]
    ahead = sum(rival > own for rival in rivals)
    return fmean(1 / place for place in range(ahead + 1, ahead + rivals.count(own) + 2))


def chats(query: TranscriptQuery) -> dict[str, Chat]:
    return {
        item.id: transcript.shown(query.asked[item.id], " | ".join(item.answers))
        for transcript in query.read(f"{query.dataset}.jsonl", ItemTranscript)
        if (item := transcript.query).id in query.asked
    }


def examples(file: Path | None, outcomes: Frame) -> Frame:
    """Return the first few of these items, with the model's last completion."""
    asked = dict(zip(outcomes["item"], outcomes["asked"], strict=True))
    transcripts = read_records(file, ItemTranscript) if file else ()
    lines = (
        (item.question, transcript.said(asked[item.id])[-1].text, " | ".join(item.answers))
        for transcript in transcripts
        if (item := transcript.query).id in asked
    )
    table = frame(islice(lines, SHOWN), "Question", "Output", "Reference")
    return table.map(lambda text: textwrap.shorten(text, LONGEST_CELL))
