import sys
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from whentoask import layout
from whentoask.errors import UserError
from whentoask.workflow.plan import Plan


def path_option(name):
    return Path(config[name]) if config.get(name) else None


def list_option(name):
    return config[name].split(",") if config.get(name) else ()


try:
    plan = Plan(
        config.get("scale", "demo"),
        list_option("studies"),
        path_option("overrides"),
        path_option("data"),
        list_option("without"),
    )
except UserError as error:
    raise WorkflowError(str(error)) from None

# The scheduler says these around every job, and no --quiet setting short of "all" stops it.
logger.addFilter(lambda record: not str(record.msg).startswith(("Select jobs", "Execute ")))

# Every rule runs this, which is also how to run one step by hand.
MAKE = [sys.executable, "-m", "whentoask", "make", *plan.options()]
STAMPS = [study.stamp for study in plan.studies.values()]
# A study that an earlier call finished stays in the report.
EARLIER = {
    index.parent.name: index
    for index in plan.results.glob("outcomes/*/index.json")
    if index.parent.name not in plan.studies
}
REPORT_CODE = sorted(layout.PACKAGE.glob("report/*.py")) + sorted(
    layout.PACKAGE.glob("studies/*/metrics.py")
)


wildcard_constraints:
    scale=plan.scale,
    study="[a-z]+",
    job="[^/]+",


def needs(stage):
    """A job's inputs. Its key covers their content, so their age must not count."""

    def inputs(wildcards):
        folder = plan.results / "runs" / stage / wildcards.study / wildcards.job
        return [ancient(str(path)) for path in plan.jobs[folder / "manifest.json"].needs]

    return inputs


def all_runs(wildcards):
    return [ancient(str(job.manifest)) for job in plan.studies[wildcards.study].jobs]
