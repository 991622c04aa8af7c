"""What Snakemake's rules call: its `config` as a plan, and the function that makes each path."""

import json
import pkgutil
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError, unknown
from whentoask.core.files import write_text
from whentoask.core.layout import PACKAGE
from whentoask.pipeline.experiments import BUILD, finish_step, folder_of
from whentoask.pipeline.plan import Plan
from whentoask.planning.arguments import key_of
from whentoask.planning.config import Config
from whentoask.planning.rehearsal import Rehearsal
from whentoask.report.folder import ACROSS
from whentoask.studies.registry import STUDIES

OPTIONS = ["scale", "studies", "overrides", "data", "without", "site", "rehearsal", "name"]
OPTIONS += ["only_seeds"]
PACKED = "packed"

# The steps `train.<name>` that have a rule of their own. Any other goes to the rule `train`.
NAMED_TRAINERS = ("sft", "dpo", "grpo", "archer", "bace", "dapo")


def packed_options(plan: Plan) -> str:
    """Return the one `--config` entry that gives this plan again.

    It is in hexadecimal, since Snakemake strips a value's quotes and reads it as a number or YAML.
    """
    options = plan.given | {"studies": list(plan.studies)}
    options |= {"overrides": plan.overrides, "without": plan.without}
    options |= {"only_seeds": plan.seeds}
    return f"{PACKED}={json.dumps(options, default=str).encode().hex()}"


def plan_from(config: Mapping[str, Any]) -> Plan:
    """Make the plan that Snakemake's `config` describes."""
    config = dict(config)
    if PACKED in config:
        config |= json.loads(bytes.fromhex(config.pop(PACKED)))
    if strange := config.keys() - {*OPTIONS, *Config.model_fields}:
        raise UserError(unknown("config key", min(strange), {*OPTIONS, *Config.model_fields}))
    # `studies` and `data` are both: as a mapping, each is the scale's setting of that name.
    changes = {
        key: value for key, value in config.items() if key not in OPTIONS or isinstance(value, dict)
    }
    options = {key: value for key, value in config.items() if key not in changes and value}
    data, site = (Path(options[name]) if name in options else None for name in ("data", "site"))
    files = options.get("overrides", [])
    overrides = list(map(Path, [files] if isinstance(files, str) else files))
    if changes:
        overrides.append(Path(".snakemake", "overrides", f"{key_of(changes)}.yaml"))
        write_text(overrides[-1], json.dumps(changes, ensure_ascii=False))
    studies, without = (_names(options.get(name, ())) for name in ("studies", "without"))
    rehearsal = Rehearsal(options["rehearsal"]) if "rehearsal" in options else None
    scale, name = options.get("scale", "demo"), str(options.get("name", "")) or None
    return Plan(
        scale, studies, overrides, data, without, site, rehearsal, name, config.get("only_seeds")
    )


def _names(given: str | list[str]) -> list[str]:
    return given.split(",") if isinstance(given, str) else list(given)


def interpreter(in_conda: bool) -> list[str]:
    """Return how a rule starts Python. A conda environment has the pins, and borrows this code."""
    if not in_conda:
        return [sys.executable]
    return ["env", f"PYTHONPATH={_linked(PACKAGE, 'lent').absolute().parent}", "python"]


def sources(folder: Path, *patterns: str) -> list[Path]:
    """Return these files of the project, as a rule's inputs.

    They are named through a link, since Snakemake takes any braces in a path for a wildcard.
    """
    link = _linked(folder, "sources")
    return [path for pattern in patterns for path in sorted(link.glob(pattern))]


def _linked(folder: Path, purpose: str) -> Path:
    link = Path(".snakemake", purpose, folder.name)
    if link.resolve() != folder:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
    return link


def recipe_for(
    target: Path, runs: Path, experiment: str | None, plan_of: Callable[[list[str]], Plan]
) -> tuple[Callable[[], None], Path]:
    """Return the function that makes a target, and where it logs unless told otherwise."""
    results = folder_of(runs, experiment)
    build = results / BUILD
    recipes = {
        build / "metrics.csv": _late("report.statistics.summary:summarise", results, build),
        build / "paper.pdf": _late("report.documents.render:write_documents", results, build),
    }
    for name in (*STUDIES, ACROSS):
        notebook = build / "notebooks" / f"{name}.ipynb"
        recipes[notebook] = _late("report.build:run_notebook", name, results, build, results)
    if make := recipes.get(target):
        recipes[target] = partial(_make_and_finish, make, results, target)
    else:
        # Only the study that the path names: others would slow it, and may have been left out.
        roots = (root for root in (results, runs) if target.is_relative_to(root))
        within = next((target.relative_to(root).parts for root in roots), ())
        plan = plan_of([name for name in (within or target.parts[2:])[1:3] if name in STUDIES])
        if job := plan.jobs.get(target) or plan.jobs.get(target / "manifest.json"):
            return _late("pipeline.execute:make", plan, job), job.log
        if target in plan.downloads:
            return plan.downloads[target].fetch, runs / "logs" / "fetch.log"
        for name, study in plan.studies.items():
            recipes[study.stamp] = _late("pipeline.collect:collect", plan, name)
    if target not in recipes:
        raise UserError(
            f"Nothing makes {target} with these options. If code or config changed during a run, "
            "start the run again. `whentoask plan` lists the jobs."
        )
    return recipes[target], results / "logs" / f"{target.name}.log"


def _make_and_finish(make: Callable[[], None], results: Path, target: Path) -> None:
    make()
    finish_step(results, target)


def _late(function: str, *arguments: object) -> Callable[[], None]:
    """Import only the recipe that is called: a training job has no use for matplotlib."""
    return lambda: pkgutil.resolve_name(f"whentoask.{function}")(*arguments)
