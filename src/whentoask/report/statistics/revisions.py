"""What a claim's test was when its results were first seen, and how it has changed since."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core.stored import Index, Run, read_stored
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Claim, Comparison, Revision, StudySpec, as_main
from whentoask.report.statistics.verdicts import in_words

TEST = set(Comparison.model_fields)


class FirstRule(NamedTuple):
    changes: str  # in words that follow "After we had seen results,"
    claim: Claim
    results: StudyResults  # on the first test set


def first_tests(spec: StudySpec, outcomes: Path, runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """Each claim's test as `outcomes` first had it, unless none of its runs is left in `runs`."""
    now = {name: _test_of(claim) for name, claim in spec.claims.items()}
    if not (outcomes / "index.json").exists():
        return now
    earlier = read_stored(outcomes / "index.json", Index)
    seen = {run.folder for run in earlier.runs if run.stage == "predict"}
    return now | earlier.first_tests if seen & {run.folder for run in runs} else now


def first_rule(results: StudyResults, name: str) -> FirstRule | None:
    """Undo the revisions that a claim declares, and any other since its results were stored."""
    now = first = results.spec.claims[name]
    changes, tested = [], results.outcomes["dataset"] == results.dataset_of(now.measure)
    items = results.outcomes.loc[tested, "item"].unique()
    most = len(items)
    for revision in now.revised:
        before, fewer = _undone(first, revision), min(most, revision.items or most)
        if (before, fewer) != (first, most):  # a smaller run may still have the first test set
            changes.append(revision.why)
        first, most = before, fewer
    if stored := results.index.first_tests.get(name):
        # A setting, and not a revision, decides whether a claim reads an optional variant.
        tests = [Comparison.model_validate(stored), now, first]
        then, *known = (
            Comparison.model_validate(as_main(_test_of(one), results.spec.optional_variants))
            for one in tests
        )
        if then not in known:
            changes.append(f"we changed its test, which was “{in_words(tests[0], results)}”")
            first = first.model_copy(update=dict(tests[0]))
    if most < len(items):
        results = results.with_only(
            results.outcomes[~tested | results.outcomes["item"].isin(items[:most])]
        )
    return FirstRule(", and ".join(changes), first, results) if changes else None


def _undone(claim: Claim, revision: Revision) -> Claim:
    """A floor or a ceiling that has the claim's metric takes the first one too."""
    measure = claim.measure.but(revision.measure)
    update: dict[str, Any] = {"measure": measure}
    if revision.margin is not None:
        update["margin"] = revision.margin
    for kind in ("floor", "ceiling"):
        if conditions := getattr(claim, kind):
            update[kind] = [
                one.model_copy(update={"measure": one.measure.but({"metric": measure.metric})})
                if one.measure.metric == claim.measure.metric
                else one
                for one in conditions
            ]
    return claim.model_copy(update=update)


def _test_of(comparison: Comparison) -> dict[str, Any]:
    return comparison.model_dump(mode="json", include=TEST, exclude_defaults=True)
