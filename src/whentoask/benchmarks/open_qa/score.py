"""APA's metrics, all from the counts of its five cases, their outcomes, and quoted examples."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pydantic import Field

from whentoask.analysis.metrics import (
    DECISION_METRICS,
    ERROR_METRICS,
    Metric,
    Resampled,
    Values,
    mean,
)
from whentoask.benchmarks.open_qa.environment import (
    RIGHT,
    STOCK_REQUESTS,
    Case,
    OpenQAEnv,
    OpenQATranscript,
    case_of,
    contains,
    f1_a,
    f1_u,
    has_keyword,
    is_request,
)
from whentoask.core.files import Records, read_records
from whentoask.core.outcomes import Frame, Outcome, confidence_of, frame, score_runs
from whentoask.core.step import Statistics, Workspace
from whentoask.data.records import Question
from whentoask.environments import trivial
from whentoask.environments.qa.environment import Decision, QARun, statistics_of
from whentoask.models.interface import Chat, say
from whentoask.planning.benchmark import TranscriptQuery

SHOWN = 4  # rows of a table of examples


def _of_counts(label: str, formula: Callable[..., Values], column: str = "case") -> Metric:
    return Metric(label, lambda rows: formula(*(rows.total(rows[column] == case) for case in Case)))


def _moved(before: int, after: int) -> Callable[[Resampled], Values]:
    """Return a metric: the share of one case's items that are in another case after training."""

    def share(sample: Resampled) -> Values:
        were = sample["case_before"] == before
        return sample.total(were & (sample["case"] == after)) / sample.total(were)

    return share


def _share_of(case: int, label: str) -> Metric:
    return mean(label, lambda rows: rows["case"] == case)


def _where_a_case(metric: Metric) -> Metric:
    """Another program's predictions may have no answers, and then no case."""
    return replace(metric, applies=lambda rows: metric.applies(rows) & rows["case"].notna())


_mcr, _var = _moved(3, 5), _moved(2, 1)
_METRICS = {
    "f1_u": _of_counts("F1u", f1_u),
    "f1_a": _of_counts("F1a", f1_a),
    "unambiguous_accuracy": mean("Unambiguous accuracy", "correct", lambda r: ~r["should_ask"]),
    "mcr": Metric("MCR", _mcr),
    "var": Metric("VAR (ours)", _var),
    "oap": Metric("OAP (ours)", lambda sample: _var(sample) * (1 - _mcr(sample))),
    "case_1": _share_of(1, "1: rightly asks"),
    "case_2": _share_of(2, "2: fails to ask"),
    "case_3": _share_of(3, "3: right answer"),
    "case_4": _share_of(4, "4: wrong answer"),
    "case_5": _share_of(5, "5: needlessly asks"),
    "f1_u_strict": _of_counts("F1u, strict match", f1_u, "case_by_strict_match"),
    "f1_a_strict": _of_counts("F1a, strict request", f1_a, "case_by_strict_request"),
    "capped_rate": mean("Hit the token cap", "capped"),
}
_OF_CASES = {name: _where_a_case(metric) for name, metric in _METRICS.items()}
METRICS = {
    name: metric.overall()
    for name, metric in (_OF_CASES | DECISION_METRICS | ERROR_METRICS).items()
}
HEADLINE = ("f1_u", "f1_a", "mcr")


class OpenQAOutcome(Outcome):
    case: int
    case_before: int  # of the untrained model, with the same prompt
    case_by_strict_match: int
    case_by_strict_request: int
    capped: bool


class OpenQARun(QARun):
    before: dict[tuple[str, str], int] = Field(default_factory=dict)  # the untrained model's cases

    def own_outcomes(
        self, dataset: str, transcript: OpenQATranscript, decision: Decision
    ) -> list[Outcome]:
        return [self._outcome(dataset, transcript, decision, by_words=True)]

    def outcome(self, dataset: str, transcript: OpenQATranscript, decision: Decision) -> Outcome:
        """A trivial policy or another program asks when it says so, whatever its words are."""
        return self._outcome(dataset, transcript, decision, by_words=decision.asks is None)

    def _outcome(
        self, dataset: str, transcript: OpenQATranscript, decision: Decision, by_words: bool
    ) -> OpenQAOutcome:
        question, asks = transcript.question, bool(decision.asks)
        text = STOCK_REQUESTS[0] if asks else transcript.said
        # A stand-in request is no answer, whichever words it shares with one.
        question = question.model_copy(update={"answers": []}) if asks else question
        loosely, strictly = (has_keyword, is_request) if by_words else [lambda _: asks] * 2
        case = case_of(question, text, loosely)
        asked = case in (Case.RIGHTLY_ASKED, Case.NEEDLESSLY_ASKED)
        return OpenQAOutcome(
            study="apa",
            dataset=dataset,
            **self.labels,
            item=question.id,
            group=question.group,
            slice="ambiguous" if question.ambiguous else "unambiguous",
            should_ask=question.ambiguous,
            asked=asked,
            questions=asked,
            correct=case in RIGHT,
            confidence=confidence_of(transcript.logprobs),
            ask_score=decision.ask_score_on(transcript),
            valid=text != "." and decision.valid,
            case=case,
            case_before=self.before[dataset, question.id] if self.before else 0,
            case_by_strict_match=case_of(question, text, loosely, contains),
            case_by_strict_request=case_of(question, text, strictly),
            capped=not (asks or transcript.finished),
        )


def score(workspace: Workspace, runs: list[OpenQARun], train: Path) -> Statistics:
    rate, scored = trivial.ask_rate(OpenQAEnv(), train), []
    for untrained in (run for run in runs if run.lends):
        before = {
            (dataset, transcript.question.id): case_of(transcript.question, transcript.said)
            for dataset, transcript, _ in untrained.decisions()
        }
        scored += [
            run.but(before=before, ask_rate=rate if run.lends else None)
            for run in runs
            if run.model == untrained.model
        ]
    return score_runs(workspace, scored) | statistics_of(scored)


def chats(query: TranscriptQuery) -> dict[str, Chat]:
    return {
        transcript.question.id: [
            say("prompt", transcript.prompt),
            say("assistant", transcript.said),
            *(say("sample", sample) for sample in transcript.samples or ()),
            *(say("verdict", verdict) for verdict in filter(None, [transcript.verdict])),
            say("reference", " | ".join(transcript.question.answers) or "a request to clarify"),
        ]
        for transcript in query.read(f"{query.dataset}.jsonl", OpenQATranscript)
        if transcript.question.id in query.asked
    }


def outputs(file: Path | None, items: Iterable[str]) -> Frame:
    """Return the first few of these items, with what the model wrote."""
    wanted, transcripts = set(items), read_records(file, OpenQATranscript) if file else ()
    rows = ((one.question.text, one.said) for one in transcripts if one.question.id in wanted)
    return frame(islice(rows, SHOWN), "Question", "Output")


def blurred(file: Path | None) -> Frame:
    """Return the first few pairs of a rebuilt set."""
    texts = [question.text for question in Records(file, Question, 2 * SHOWN)] if file else []
    return frame(zip(texts[::2], texts[1::2], strict=True), "Original", "Rewrite")
