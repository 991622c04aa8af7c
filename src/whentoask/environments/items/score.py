"""From transcripts to outcomes, for the models and for the trivial policies."""

import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from whentoask.core.files import read_records
from whentoask.core.outcomes import Outcome, confidence_of, write_outcomes
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Arm
from whentoask.environments.items.records import Transcript, plain
from whentoask.environments.questions.cues import calls_it_ambiguous
from whentoask.environments.questions.queries import parse


class OwnOutcome(Outcome):
    exact: bool
    capped: bool


class Run(Arm):
    sets: dict[str, Path]  # by data set
    tuning: Path | None  # the transcripts on which Sample-Rep's threshold is chosen
    ask_rate: float  # of asking at random


def score(workspace: Workspace, runs: list[Run], left_out: dict[str, str]) -> Statistics:
    outcomes: list[OwnOutcome] = []
    statistics: Statistics = dict(left_out)
    for run in runs:
        threshold = best_threshold(run.tuning) if run.tuning else 0
        if run.tuning:
            statistics[f"threshold of {run.model} on {next(iter(run.sets))}"] = threshold
        name, tested = next(iter(run.sets.items()))
        if not tested.stat().st_size:
            statistics[f"needs {name} {run.method} {run.model}"] = (
                f"training items that {run.model} gets right, and others that it finds ambiguous"
            )
        for dataset, file in run.sets.items():
            for transcript in read_records(file, Transcript):
                for method, asks in _decisions(run, transcript, threshold):
                    outcomes.append(_outcome(run, dataset, method, transcript, asks))
    write_outcomes(workspace.out / "outcomes.parquet", outcomes)
    return statistics | {"outcomes": len(outcomes)}


def best_threshold(transcripts: Path) -> float:
    """The agreement below which asking gives the highest mean accuracy of the two actions."""
    agreements: tuple[list[float], list[float]] = [], []
    for one in read_records(transcripts, Transcript):
        agreements[one.query.clarification is not None].append(_agreement(one))
    clear, ambiguous = agreements

    def merit(threshold: float) -> float:
        spared = sum(share >= threshold for share in clear) / max(len(clear), 1)
        return spared + sum(share < threshold for share in ambiguous) / max(len(ambiguous), 1)

    return max((tenths / 10 for tenths in range(1, 11)), key=merit)


def _agreement(transcript: Transcript) -> float:
    greedy = plain(parse(transcript.first.text).body)
    return fmean(plain(parse(sample).body) == greedy for sample in transcript.samples or ())


def _decisions(run: Run, transcript: Transcript, threshold: float) -> Iterator[tuple[str, bool]]:
    item = transcript.query
    if run.method == "direct":  # which is never asking. The other policies speak its words.
        yield "direct", False
        yield "always_ask", True
        yield "random_ask", random.Random(f"{item.id} {run.seed}").random() < run.ask_rate
        yield "oracle", item.clarification is not None
    elif run.method == "sample_rep":
        yield run.method, _agreement(transcript) < threshold
    elif run.method == "self_ask":
        yield run.method, bool(calls_it_ambiguous(transcript.verdict or ""))
    else:
        yield run.method, transcript.question is not None


def _outcome(run: Run, dataset: str, method: str, transcript: Transcript, asks: bool) -> OwnOutcome:
    item, said = transcript.query, transcript.said(asks)
    final = said[-1]
    unread = method == "self_ask" and calls_it_ambiguous(transcript.verdict or "") is None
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
        ask_score=1 - _agreement(transcript) if method == "sample_rep" else transcript.ask_score,
        valid=not unread and all(parse(turn.text).valid for turn in said),
        capped=not all(turn.finished for turn in said),
    )
