"""Stage 4's training data, for APA and for each trained baseline and ablation."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from whentoask.benchmarks.open_qa import prompts
from whentoask.benchmarks.open_qa.cases import has_keyword
from whentoask.benchmarks.open_qa.records import Perception, Question, Request, Transcript
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.cues import chat
from whentoask.methods.apa.assessment import Assessment
from whentoask.models.interface import Chat
from whentoask.training.examples import Demonstration, Preference

Item = TypeVar("Item")
Selected = tuple[list[Transcript], list[Transcript]]  # to answer, and to ask about


def demonstrations(
    workspace: Workspace,
    rule: str,
    assessed: Path,
    perceived: Path | None,
    threshold: float | None,
    requests: Path | None,
    seed: int,
) -> Statistics:
    to_answer, to_ask = select(rule, Assessment(assessed), perceived, threshold, seed)
    asking = _requests(to_ask, requests, seed)
    targets = [*map(_target, to_answer), *asking]
    examples = [
        Demonstration(group=one.question.id, chat=_chat(one.question), reply=target)
        for one, target in zip([*to_answer, *to_ask], targets, strict=True)
    ]
    write_records(workspace.out / "examples.jsonl", examples)
    return {
        "samples": len(examples),
        "requests": len(asking),
        "requests_on_gold_ambiguous": sum(one.question.ambiguous for one in to_ask),
        "requests_with_a_keyword": sum(map(has_keyword, asking)),
    }


def preferences(
    workspace: Workspace,
    assessed: Path,
    perceived: Path,
    threshold: float,
    requests: Path,
    seed: int,
) -> Statistics:
    """On APA's own questions: the request over the model's first answer, and the reverse."""
    to_answer, to_ask = select("apa", Assessment(assessed), perceived, threshold, seed)
    clear = [one for one in to_answer if not one.question.ambiguous]
    chosen = [*_requests(to_ask, requests, seed), *map(_target, clear)]
    rejected = [*(one.said for one in to_ask), *_requests(clear, None, seed)]
    pairs = [
        Preference(group=one.question.id, chat=_chat(one.question), chosen=better, rejected=worse)
        for one, better, worse in zip([*to_ask, *clear], chosen, rejected, strict=True)
        if better != worse
    ]
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"samples": len(pairs)}


def select(
    rule: str, assessment: Assessment, perceived: Path | None, threshold: float | None, seed: int
) -> Selected:
    clear = [one for one in assessment.every if not one.question.ambiguous]
    ambiguous = [one for one in assessment.every if one.question.ambiguous]
    if rule == "full_set":
        return clear, ambiguous
    assert perceived and threshold is not None
    chosen = assessment.perceived_as_ambiguous(perceived, threshold)
    by_id = {one.question.id: one for one in assessment.every}
    by_gain = sorted(read_records(perceived, Perception), key=lambda one: one.gain)
    rising = [by_id[one.question.id] for one in by_gain if one.question.ambiguous]

    # Every rule takes as many of each kind as APA does, from the top of its own ranking.
    known = _at_random(assessment.right, seed)
    to_answer, to_ask = {
        "apa": (known, [by_id[one.question.id] for one in chosen]),
        "honesty_tuned": (known, _at_random(assessment.wrong, seed)),
        "subset_rand": (_at_random(clear, seed), _at_random(ambiguous, seed)),
        "subset_ent": (_at_random(clear, seed), sorted(ambiguous, key=lambda t: -(t.entropy or 0))),
        "random_gain": (known, _at_random(rising, seed)),
        "lowest_gain": (known, rising),
        "highest_gain": (known, rising[::-1]),
    }[rule]
    return to_answer[: len(chosen)], to_ask[: len(chosen)]


def _at_random(items: Sequence[Item], seed: int) -> list[Item]:
    return random.Random(seed).sample(items, len(items))


def _target(transcript: Transcript) -> str:
    """The first gold answer or, where it rightly asked, the model's own words."""
    return transcript.said if transcript.question.ambiguous else transcript.question.answers[0]


def _requests(transcripts: Sequence[Transcript], generated: Path | None, seed: int) -> list[str]:
    if generated:
        texts = {one.question.id: one.text for one in read_records(generated, Request)}
        return [texts[one.question.id] for one in transcripts]
    return random.Random(seed).choices(prompts.STOCK_REQUESTS, k=len(transcripts))


def _chat(question: Question) -> Chat:
    return chat(prompts.ANSWER, question=question.text)
