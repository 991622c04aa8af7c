"""What a claim's test was when its results were first seen, and how it has changed since."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whentoask.core.stored import Index, Run, read_stored
from whentoask.report.statistics.study_spec import StudySpec

TEST = {"measure", "against", "comparison", "margin"}


def first_tests(spec: StudySpec, outcomes: Path, runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """Each claim's test as `outcomes` first had it, unless none of its runs is left in `runs`."""
    now = {
        name: claim.model_dump(mode="json", include=TEST, exclude_defaults=True)
        for name, claim in spec.claims.items()
    }
    if not (outcomes / "index.json").exists():
        return now
    earlier = read_stored(outcomes / "index.json", Index)
    seen = {run.folder for run in earlier.runs if run.stage == "predict"}
    return now | earlier.first_tests if seen & {run.folder for run in runs} else now
