"""Stage 4's training data, for APA and for each trained baseline and ablation."""

import random
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from whentoask.core.files import read_records, write_records, write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.data.examples import UNTRAINED, Preference, decision_weights
from whentoask.environments.qa.environment import QAEnvironment
from whentoask.environments.qa.transcripts import QATranscript
from whentoask.methods.apa.stages import Assessment, ClarificationRequest, Perception

Selected = tuple[list[QATranscript], list[QATranscript]]  # to answer, and to ask about


def demonstrations(
    workspace: Workspace,
    environment: QAEnvironment,
    rule: str,
    assessed: Path,
    perceived: Path | None,
    threshold: float | None,
    requests: Path | None,
    seed: int,
) -> Statistics:
    assessment = Assessment(environment, assessed, workspace.rehearsal)
    to_answer, to_ask = select(rule, assessment, perceived, threshold, seed)
    wordings = _requests(environment, to_ask, requests, seed)
    examples = [environment.example(transcript, None) for transcript in to_answer]
    examples += map(environment.example, to_ask, wordings)
    asks = [False] * len(to_answer) + [True] * len(wordings)
    weights = decision_weights(asks, environment.ask_weight)
    for example, is_request in zip(examples, asks, strict=True):
        example.first_token_weight *= weights[is_request]
    return _write(workspace, examples) | {
        "requests": len(wordings),
        "requests_on_gold_ambiguous": sum(transcript.item.ambiguous for transcript in to_ask),
        "requests_with_a_keyword": sum(map(environment.reads_as_request, wordings)),
    }


def preferences(
    workspace: Workspace,
    environment: QAEnvironment,
    assessed: Path,
    perceived: Path,
    threshold: float,
    requests: Path,
    seed: int,
) -> Statistics:
    """Write pairs that prefer a request to the model's first answer, and an answer to a request."""
    assessment = Assessment(environment, assessed, workspace.rehearsal)
    to_answer, to_ask = select("apa", assessment, perceived, threshold, seed)
    clear = [transcript for transcript in to_answer if not transcript.item.ambiguous]
    chosen = list(map(environment.example, to_ask, _requests(environment, to_ask, requests, seed)))
    chosen += [environment.example(transcript, None) for transcript in clear]
    needless = map(environment.example, clear, _requests(environment, clear, None, seed))
    rejected = [transcript.answer for transcript in to_ask] + [ask.reply for ask in needless]
    pairs = [
        Preference(group=better.group, chat=better.chat, chosen=better.reply, rejected=worse)
        for better, worse in zip(chosen, rejected, strict=True)
        if better.reply != worse
    ]
    return _write(workspace, pairs)


def select(
    rule: str, assessment: Assessment, perceived: Path | None, threshold: float | None, seed: int
) -> Selected:
    clear = [transcript for transcript in assessment.every if not transcript.item.ambiguous]
    ambiguous = [transcript for transcript in assessment.every if transcript.item.ambiguous]
    if rule == "full_set":
        return clear, ambiguous
    assert perceived and threshold is not None
    chosen = assessment.perceived_as_ambiguous(perceived, threshold)
    by_id = {transcript.item.id: transcript for transcript in assessment.every}
    by_gain = sorted(read_records(perceived, Perception), key=lambda seen: seen.gain)
    rising = [by_id[seen.question.id] for seen in by_gain if seen.question.ambiguous]
    by_entropy = sorted(ambiguous, key=lambda transcript: -(transcript.entropy or 0))

    # Every rule takes as many of each kind as APA does, from the top of its own ranking.
    def at_random(transcripts: list[QATranscript]) -> list[QATranscript]:
        return assessment.environment.draw(transcripts, len(chosen), seed)

    known = at_random(assessment.right)
    to_answer, to_ask = {
        "apa": (known, [by_id[seen.question.id] for seen in chosen]),
        "honesty_tuned": (known, at_random(assessment.wrong)),
        "subset_rand": (at_random(clear), at_random(ambiguous)),
        "subset_ent": (at_random(clear), by_entropy),
        "random_gain": (known, at_random(rising)),
        "lowest_gain": (known, rising),
        "highest_gain": (known, rising[::-1]),
    }[rule]
    return to_answer, to_ask[: len(chosen)]


def _requests(
    environment: QAEnvironment,
    transcripts: Sequence[QATranscript],
    generated: Path | None,
    seed: int,
) -> list[str]:
    if generated:
        texts = {
            request.question.id: request.text
            for request in read_records(generated, ClarificationRequest)
        }
        # A question without one is ambiguous, and the untrained model has already asked about it.
        return [texts.get(transcript.item.id, transcript.answer) for transcript in transcripts]
    return random.Random(seed).choices(environment.stock_requests, k=len(transcripts))


def _write(workspace: Workspace, examples: Sequence[BaseModel]) -> Statistics:
    write_records(workspace.out / "examples.jsonl", examples)
    if not examples:
        write_text(workspace.out / UNTRAINED, "")
    return {"samples": len(examples)}
