"""From transcripts to outcomes, for the models and for the trivial policies."""

import random

from whentoask.benchmarks.open_qa.cases import (
    RIGHT,
    Case,
    case_of,
    contains,
    has_keyword,
    is_request,
)
from whentoask.benchmarks.open_qa.prompts import STOCK_REQUESTS
from whentoask.benchmarks.open_qa.records import Transcript
from whentoask.core.outcomes import Outcome, confidence_of, write_outcomes
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.environment import Decision
from whentoask.environments.questions.runs import Run


class ApaOutcome(Outcome):
    case: int
    case_before: int  # of the untrained model, with the same prompt
    case_by_strict_match: int
    case_by_strict_request: int
    capped: bool


def score(workspace: Workspace, runs: list[Run]) -> Statistics:
    outcomes: list[ApaOutcome] = []
    statistics: Statistics = {}
    for untrained in (run for run in runs if run.lends):
        before = {
            (dataset, transcript.question.id): case_of(transcript.question, transcript.said)
            for dataset, transcript, _ in untrained.decisions()
        }
        for run in (run for run in runs if run.model == untrained.model):
            statistics |= run.statistics()
            for dataset, transcript, decision in run.decisions():
                trivial = _trivial_decisions(transcript, run.seed) if run.lends else {}
                known = before[dataset, transcript.question.id]
                for method, decided in {run.method: decision, **trivial}.items():
                    outcomes.append(_outcome(run, method, dataset, transcript, decided, known))
    write_outcomes(workspace.out / "outcomes.parquet", outcomes)
    return {"outcomes": len(outcomes), **statistics}


def outcome(run: Run, dataset: str, transcript: Transcript, decision: Decision) -> ApaOutcome:
    """Another program's `asked` is final, and nothing is known of its model before training."""
    by_words = decision.asks is None
    return _outcome(
        run, run.method if by_words else "", dataset, transcript, decision, 0
    ).model_copy(update={"method": run.method})


def _trivial_decisions(transcript: Transcript, seed: int) -> dict[str, Decision]:
    """Return the trivial policies' decisions. Where they do not ask, Direct answers."""
    coin = random.Random(f"{transcript.question.id} {seed}").random() < 0.5
    asks = {"never_ask": False, "always_ask": True, "random_ask": coin}
    asks["oracle"] = transcript.question.ambiguous
    return {policy: Decision(asked) for policy, asked in asks.items()}


def _outcome(
    run: Run, method: str, dataset: str, transcript: Transcript, decision: Decision, before: int
) -> ApaOutcome:
    question, asks = transcript.question, bool(decision.asks)
    said = STOCK_REQUESTS[0] if asks else transcript.said
    # A stand-in request is no answer, whichever words it shares with one.
    question = question.model_copy(update={"answers": []}) if asks else question
    # A trivial policy asks only when it decides to, whatever words it has borrowed.
    by_words = method == run.method
    loosely, strictly = (has_keyword, is_request) if by_words else [lambda _: asks] * 2
    case = case_of(question, said, loosely)
    asked = case in (Case.RIGHTLY_ASKED, Case.NEEDLESSLY_ASKED)
    return ApaOutcome(
        study="apa",
        dataset=dataset,
        **run.model_dump(include={"model", "variant", "seed"}),
        method=method,
        item=question.id,
        group=question.group,
        slice="ambiguous" if question.ambiguous else "unambiguous",
        should_ask=question.ambiguous,
        asked=asked,
        questions=asked,
        correct=case in RIGHT,
        confidence=confidence_of(transcript.logprobs),
        ask_score=transcript.ask_score if decision.asks is None else decision.ask_score,
        valid=said != "." and decision.valid,
        case=case,
        case_before=before,
        case_by_strict_match=case_of(question, said, loosely, contains),
        case_by_strict_request=case_of(question, said, strictly),
        capped=not (asks or transcript.finished),
    )
