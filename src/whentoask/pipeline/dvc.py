"""What a run owes to dvc.yaml when DVC has started it."""

import os
from pathlib import Path

from whentoask.core.layout import RESOURCES
from whentoask.pipeline.plan import Plan
from whentoask.studies.registry import STUDIES


def prepare_for_dvc(plan: Plan) -> None:
    """DVC tracks each study's folders apart, and fails if one is absent."""
    _share_downloads()
    for study in STUDIES:
        for folder in ("outcomes", "runs/train", "runs/predict"):
            (plan.results / folder / study).mkdir(parents=True, exist_ok=True)
    for folder in ("runs/prepare", "runs/score"):
        (plan.results / folder).mkdir(exist_ok=True)


def _share_downloads() -> None:
    """DVC's temporary copy has only what git tracks, and would fetch every model again."""
    original = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    if Path.cwd().is_relative_to(original / ".dvc") and not RESOURCES.exists():
        (original / RESOURCES).mkdir(exist_ok=True)
        RESOURCES.symlink_to(original / RESOURCES)
