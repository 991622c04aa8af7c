"""From transcripts to outcomes: a row for each experiment, trivial policy and human listener."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from whentoask.core.files import read_records
from whentoask.core.outcomes import Outcome, write_outcomes
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.grids.language import choice_in, is_request
from whentoask.environments.grids.records import FollowUp, Transcript
from whentoask.environments.grids.votes import majority


class ColorgridOutcome(Outcome):
    """An outcome in which `should_ask` means that the baseline's majority was wrong."""

    requested: bool  # in the clarification run; a trivial policy's own decision
    relevant: bool | None
    replied_by: str | None  # a rule, a model or a person, who also labelled `relevant`
    capped: bool = False


class Run(BaseModel):
    dataset: str
    model: str
    seed: int
    transcripts: Path
    follow_ups: Path | None


def score(workspace: Workspace, runs: list[Run]) -> Statistics:
    outcomes = [outcome for run in runs for outcome in _outcomes(run)]
    write_outcomes(workspace.out / "outcomes.parquet", outcomes)
    return {"outcomes": len(outcomes)}


def _outcomes(run: Run) -> Iterator[ColorgridOutcome]:
    transcripts = list(read_records(run.transcripts, Transcript))
    later = {f.round: f for f in read_records(run.follow_ups, FollowUp)} if run.follow_ups else {}
    gives_probabilities = any(transcript.probabilities for transcript in transcripts)
    # The model's own requests, dealt out to other rounds: the very same rate.
    dealt = [is_request(transcript.free) for transcript in transcripts]
    random.Random(run.seed).shuffle(dealt)
    for transcript, by_chance in zip(transcripts, dealt, strict=True):
        round_, requested = transcript.round, is_request(transcript.free)
        baseline = _voted(transcript, round_.target)
        # Where the model asked and a trivial policy does not, one sample of the baseline answers.
        direct = transcript.samples[0] if requested else transcript.free
        rows = {"baseline": baseline, "clarification": _freely(requested, direct, round_.target)}
        rows["clarification"]["capped"] = transcript.free_capped
        if chances := transcript.probabilities:
            best = max(chances)
            rows["msp"] = {"correct": chances.index(best) == round_.target, "confidence": best}
        elif gives_probabilities:  # but here none of its likeliest tokens was an answer
            rows["msp"] = {"correct": False, "confidence": 0, "valid": False}
        if run.follow_ups:
            rows["follow_up"] = (
                _followed_up(later[round_.id], round_.target) if requested else baseline
            )
        for policy, asks in (("never_ask", False), ("always_ask", True), ("random_ask", by_chance)):
            rows[policy] = _freely(asks, direct, round_.target)
        rows["human"] = {"correct": round_.human_choice == round_.target}

        common = {
            "study": "colorgrid",
            **run.model_dump(include={"dataset", "model", "seed"}),
            "variant": "",
            "item": round_.id,
            "group": round_.game,
            "slice": round_.condition,
            "should_ask": not baseline["correct"],
            "requested": requested,
            **{"asked": False, "questions": 0, "valid": True},
            **dict.fromkeys(("confidence", "ask_score", "relevant", "replied_by")),
        }
        for method, row in rows.items():
            yield ColorgridOutcome.model_validate(common | row | {"method": method})


def _voted(record: Transcript | FollowUp, target: int) -> dict[str, Any]:
    choice, share = majority(record.samples)
    valid = all(choice_in(sample) is not None for sample in record.samples)
    found = {"correct": choice == target, "confidence": share, "valid": valid}
    return found | {"capped": record.samples_capped}


def _freely(asks: bool, answer: str, target: int) -> dict[str, Any]:
    if asks:
        return {"asked": True, "questions": 1, "requested": True, "correct": None}
    choice = choice_in(answer)
    return {"requested": False, "correct": choice == target, "valid": choice is not None}


def _followed_up(follow_up: FollowUp, target: int) -> dict[str, Any]:
    row, reply = _voted(follow_up, target), follow_up.reply
    row["valid"] &= reply.relevant is not None
    return row | {"asked": True, "questions": 1, "relevant": reply.relevant, "replied_by": reply.by}
