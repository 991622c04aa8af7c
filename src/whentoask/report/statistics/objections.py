"""Why a claim's test may say nothing, whatever its interval."""

import re
from collections.abc import Callable, Iterator

from whentoask.report.statistics.fairness import inequalities
from whentoask.report.statistics.learning import gains_over_start, likeness_to_start, start_of
from whentoask.report.statistics.nulls import NullResult
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Claim
from whentoask.report.statistics.verdicts import estimate_of, holds, in_words, is_loss, is_win
from whentoask.report.wording import METHODS

NEAR_A_BOUND = 0.02
# How to tell each kind of objection by its words.
KINDS = {
    "floor": r"at (a|the metric's) floor",
    "ceiling": r"at (a|the metric's) ceiling",
    "unfair": "the two sides have",
    "unchanged": "training hardly moved",
    "unlearnt": "is not shown to learn",
    "null": "a null policy passes",
    "withdrawn": "we withdrew it",
}
HasControl = Callable[[str, str], bool]  # whether a model and a method have passed their control


def objections(
    results: StudyResults,
    model: str,
    claim: Claim,
    interval: tuple[float, float],
    nulls: list[NullResult],
    has_control: HasControl,
) -> Iterator[str]:
    """Yield each reason why the claim's verdict would not follow from this experiment."""
    if claim.withdrawn:
        yield f"we withdrew it after seeing its result, because {claim.withdrawn}"
    # Lack of room can hide a difference, and cannot make one. But a win at a floor is over nothing.
    lost = is_loss(claim, *interval)
    if not lost:
        yield from _lack_of_room(results, model, claim, "floor")
    if not lost and not is_win(claim, *interval):
        yield from _lack_of_room(results, model, claim, "ceiling")
    for inequality in inequalities(results, model, claim):
        yield f"the two sides have {inequality}"
    if not claim.learns:
        yield from dict.fromkeys(_untested(results, model, claim, lost, has_control))
    if not (claim.nulls or claim.no_null):
        yield "it names no null policy under `nulls`, and does not say why under `no_null`"
    for null in nulls:
        if null.passes:
            yield f"a null policy passes the same test ({null.name}: {null.measured})"
        elif not null.measured:
            yield f"a null policy was not run ({null.name})"


def kinds_of(reason: str) -> list[str]:
    return [kind for kind, words in KINDS.items() if re.search(words, reason)]


def _lack_of_room(results: StudyResults, model: str, claim: Claim, kind: str) -> Iterator[str]:
    for condition in getattr(claim, kind) or ():
        if not holds(condition, estimate_of(results, model, condition)):
            yield f"it is at a {kind} (the run does not establish {in_words(condition, results)})"
    sides, end = (results.estimate(model, one) for one in claim.measures), int(kind == "ceiling")
    if claim.against and all(
        side and abs(side.value - side.bounds[end]) <= NEAR_A_BOUND for side in sides
    ):
        yield f"both sides are at the metric's {kind}"


def _untested(
    results: StudyResults, model: str, claim: Claim, lost: bool, has_control: HasControl
) -> Iterator[str]:
    """Name each side whose training did nothing. That is no excuse for losing to it."""
    for measure in claim.measures[: 1 if lost and claim.comparison != "within" else 2]:
        method = measure.method
        start = start_of(results, model, method)
        if not start or any(results.descends(other.method, method) for other in claim.measures):
            continue  # a method's own start is a fair rival, however weak
        if likeness := likeness_to_start(results, model, measure, start):
            moved = f"{METHODS[method]} from its start, {METHODS[start]}"
            yield f"training hardly moved {moved} ({likeness})"
        elif not (gains_over_start(results, model, measure, start) or has_control(model, method)):
            yield (
                f"{METHODS[method]} is not shown to learn on this model (by a gain over "
                f"{METHODS[start]}, or by a positive control)"
            )
