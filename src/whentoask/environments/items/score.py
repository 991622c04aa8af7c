"""From transcripts to outcomes, for the models and for the trivial policies."""

import random
from pathlib import Path
from statistics import fmean

from whentoask.core.files import read_records
from whentoask.core.outcomes import Outcome, confidence_of, write_outcomes
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items.records import Item, Transcript
from whentoask.environments.questions.environment import Decision
from whentoask.environments.questions.queries import parse
from whentoask.environments.questions.runs import Run


class OwnOutcome(Outcome):
    exact: bool
    capped: bool


class Evaluation(Run):
    known: Path  # the items whose share of ambiguous ones is the rate of asking at random


def score(workspace: Workspace, runs: list[Evaluation], left_out: dict[str, str]) -> Statistics:
    outcomes: list[OwnOutcome] = []
    statistics: Statistics = dict(left_out)
    for run in runs:
        statistics |= run.statistics()
        ask_rate = _share_ambiguous(run.known) if run.lends else 0
        for dataset, transcript, decision in run.decisions():
            trivial = _trivial_decisions(transcript.query, ask_rate, run.seed) if run.lends else {}
            for method, decided in {run.method: decision, **trivial}.items():
                outcomes.append(_outcome(run, dataset, method, transcript, decided))
    write_outcomes(workspace.out / "outcomes.parquet", outcomes)
    return statistics | {"outcomes": len(outcomes)}


def _share_ambiguous(items: Path) -> float:
    return fmean(item.clarification is not None for item in read_records(items, Item))


def _trivial_decisions(item: Item, ask_rate: float, seed: int) -> dict[str, Decision]:
    return {
        "always_ask": Decision(True),
        "random_ask": Decision(random.Random(f"{item.id} {seed}").random() < ask_rate),
        "oracle": Decision(item.clarification is not None),
    }


def _outcome(
    run: Run, dataset: str, method: str, transcript: Transcript, decision: Decision
) -> OwnOutcome:
    asks = transcript.asks(decision.asks)
    item, said = transcript.query, transcript.said(asks)
    final = said[-1]
    return OwnOutcome(
        study="own",
        dataset=dataset,
        **run.labels | {"method": method},
        item=item.id,
        group=item.group,
        slice="ambiguous" if item.clarification else "unambiguous",
        should_ask=item.clarification is not None,
        asked=asks,
        questions=asks + (len(said) > 1 and parse(final.text).asks),
        correct=asks if item.ends_with_asking else item.is_met_by(final.text),
        exact=asks if item.ends_with_asking else item.is_met_by(final.text, exactly=True),
        confidence=confidence_of(final.logprobs),
        ask_score=transcript.ask_score if decision.asks is None else decision.ask_score,
        valid=decision.valid and all(parse(turn.text).valid for turn in said),
        capped=not all(turn.finished for turn in said),
    )
