"""What a run owes to dvc.yaml when DVC has started it."""

from whentoask.core.layout import CONFIG
from whentoask.core.terminal import say
from whentoask.pipeline.plan import Plan
from whentoask.studies.registry import STUDIES


def prepare_for_dvc(plan: Plan) -> None:
    """DVC tracks each study's folders apart, and fails if one is absent."""
    for study in STUDIES:
        for folder in ("outcomes", "runs/train", "runs/predict"):
            (plan.results / folder / study).mkdir(parents=True, exist_ok=True)
    for folder in ("runs/prepare", "runs/score"):
        (plan.results / folder).mkdir(exist_ok=True)
    if plan.overrides and not plan.overrides.is_relative_to(CONFIG):
        say(
            f"DVC will not notice a change to {plan.overrides}. Keep that file in config/, or run "
            "`dvc repro --force`, which redoes no finished job."
        )
