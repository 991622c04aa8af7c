"""From the path that a rule makes to the function that makes it."""

import pkgutil
from collections.abc import Callable
from pathlib import Path

from whentoask.errors import UserError
from whentoask.studies.registry import STUDIES
from whentoask.workflow.plan import Plan


def recipe_for(plan: Plan, target: Path) -> tuple[Callable[[], None], Path]:
    """What to call, and where it logs unless told otherwise."""
    results = plan.results
    logs = results / "logs"
    if job := plan.jobs.get(target) or plan.jobs.get(target / "manifest.json"):
        return _late("workflow.execute:execute", job), job.log
    if target in plan.downloads:
        return plan.downloads[target].fetch, logs / "fetch.log"

    recipes = {
        results / "metrics.csv": _late("report.summary:summarise", results, results),
        results / "paper.pdf": _late("report.documents:write_documents", results, results),
    }
    for name, study in plan.studies.items():
        recipes[study.stamp] = _late("workflow.collect:collect", plan, name)
    for name in STUDIES:
        notebook = results / "notebooks" / f"{name}.ipynb"
        recipes[notebook] = _late("report.notebooks:run_notebook", name, results, results)
    if target not in recipes:
        raise UserError(
            f"Nothing makes {target} with these options. If code or config changed during a run, "
            "start the run again. `whentoask plan` lists the jobs."
        )
    return recipes[target], logs / f"{target.name}.log"


def _late(function: str, *arguments: object) -> Callable[[], None]:
    """Import only the recipe that is called: a training job has no use for seaborn."""
    return lambda: pkgutil.resolve_name(f"whentoask.{function}")(*arguments)
