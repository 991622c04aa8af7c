"""From transcripts to outcomes, for the models and for the trivial policies."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from whentoask.benchmarks.open_qa.cases import RIGHT, Case, case_of, contains, is_request
from whentoask.benchmarks.open_qa.prompts import STOCK_REQUESTS
from whentoask.benchmarks.open_qa.records import HELD_OUT, Transcript
from whentoask.core.files import read_records
from whentoask.core.outcomes import Outcome, confidence_of, write_outcomes
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Arm
from whentoask.environments.questions.cues import calls_it_ambiguous


class ApaOutcome(Outcome):
    case: int
    case_before: int  # of the untrained model, with the same prompt
    case_by_strict_match: int
    case_by_strict_request: int
    capped: bool


class Run(Arm):
    sets: dict[str, Path]


def score(workspace: Workspace, runs: list[Run]) -> Statistics:
    outcomes: list[ApaOutcome] = []
    chosen: Statistics = {}
    for direct in (run for run in runs if run.method == "direct"):
        before = {
            (dataset, one.question.id): case_of(one.question, one.said)
            for dataset, one in _transcripts(direct)
        }
        for run in (run for run in runs if run.model == direct.model):
            threshold = 0.0
            if run.method == "sample_rep":
                threshold = best_threshold(list(read_records(run.sets[HELD_OUT], Transcript)))
                chosen[f"threshold of {run.model}, seed {run.seed}"] = threshold
            for dataset, one in _transcripts(run):
                policies = _trivial(one, run.seed) if run is direct else {}
                for method, asks in {run.method: _decides(one, threshold), **policies}.items():
                    known = before[dataset, one.question.id]
                    outcomes.append(_outcome(run, method, dataset, one, asks, known))
    write_outcomes(workspace.out / "outcomes.parquet", outcomes)
    return {"outcomes": len(outcomes), **chosen}


def best_threshold(transcripts: list[Transcript]) -> float:
    """Sample-Rep's: the one with the highest sum of F1_u and F1_a."""

    def merit(threshold: float) -> float:
        said = ((one.question, _output(one, _decides(one, threshold))) for one in transcripts)
        return _both_f1(case_of(*one) for one in said)

    return max((tenths / 10 for tenths in range(1, 11)), key=merit)


def _both_f1(cases: Iterable[Case]) -> float:
    n = Counter(map(int, cases))
    unambiguous = 2 * n[3] / max(2 * (n[3] + n[4]) + n[2] + n[5], 1)
    return unambiguous + 2 * n[1] / max(2 * n[1] + n[2] + n[5], 1)


def _transcripts(run: Run) -> Iterator[tuple[str, Transcript]]:
    for dataset, file in run.sets.items():
        yield from ((dataset, one) for one in read_records(file, Transcript))


def _agreement(transcript: Transcript) -> float | None:
    samples = transcript.samples
    return samples.count(transcript.said) / len(samples) if samples else None


def _decides(transcript: Transcript, threshold: float) -> bool:
    """Whether a baseline that decides apart from answering puts a request in its answer's place."""
    if (agreement := _agreement(transcript)) is not None:
        return agreement < threshold
    return bool(calls_it_ambiguous(transcript.verdict or ""))


def _trivial(transcript: Transcript, seed: int) -> dict[str, bool]:
    """Where they do not ask, they answer as the untrained model does."""
    coin = random.Random(f"{transcript.question.id} {seed}").random() < 0.5
    return {"always_ask": True, "random_ask": coin, "oracle": transcript.question.ambiguous}


def _output(transcript: Transcript, asks: bool) -> str:
    return STOCK_REQUESTS[0] if asks else transcript.said


def _outcome(
    run: Run, method: str, dataset: str, transcript: Transcript, asks: bool, before: Case
) -> ApaOutcome:
    question, said = transcript.question, _output(transcript, asks)
    # A stand-in request is no answer, whichever words it shares with one.
    question = question.model_copy(update={"answers": []}) if asks else question
    case = case_of(question, said)
    asked = case in (Case.RIGHTLY_ASKED, Case.NEEDLESSLY_ASKED)
    agreement = _agreement(transcript)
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
        ask_score=None if agreement is None else 1 - agreement,
        valid=said != "."
        and (transcript.verdict is None or calls_it_ambiguous(transcript.verdict) is not None),
        case=case,
        case_before=before,
        case_by_strict_match=case_of(question, said, matches=contains),
        case_by_strict_request=case_of(question, said, asks=is_request),
        capped=not (asks or transcript.finished),
    )
