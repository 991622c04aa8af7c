import re
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from whentoask.core import layout
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.requests import load_modules, request, request_for, share_of_cores
from whentoask.pipeline.cluster.watch import watch_slurm_jobs
from whentoask.core.errors import UserError
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.targets import interpreter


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
        path_option("site"),
    )
except UserError as error:
    raise WorkflowError(str(error)) from None

# The scheduler says these around every job, and no --quiet setting short of "all" stops it.
logger.addFilter(lambda record: not str(record.msg).startswith(("Select jobs", "Execute ")))

watch_slurm_jobs({path: job.log for path, job in plan.jobs.items()}.get)

# Every rule runs this, which is also how to run one step by hand.
IN_CONDA = "conda" in map(str, workflow.deployment_settings.deployment_method)
MAKE = [*interpreter(IN_CONDA), "-m", "whentoask", "make", *plan.options()]
MODULES = load_modules(plan.site)
TRAINING, REPORT = (str(layout.ENVS / f"{name}.yaml") for name in ("training", "report"))
CALLERS = [re.escape(job.name) for job in plan.jobs.values() if job.only_calls]
STAMPS = [study.stamp for study in plan.studies.values()]
# A study that an earlier call finished stays in the report.
EARLIER = {
    index.parent.name: index
    for index in plan.results.glob("outcomes/*/index.json")
    if index.parent.name not in plan.studies
}
REPORT_CODE = sorted(layout.PACKAGE.glob("report/*.py")) + sorted(
    layout.PACKAGE.glob("**/metrics.py")
)


wildcard_constraints:
    scale=plan.scale,
    study="[a-z]+",
    job="[^/]+",


estimates = Estimates(plan)


def job_of(stage, wildcards):
    folder = plan.results / "runs" / stage / wildcards.study / wildcards.job
    return plan.jobs[folder / "manifest.json"]


def needs(stage):
    """A job's inputs. Its key covers their content, so their age must not count."""
    return lambda wildcards: [ancient(str(path)) for path in job_of(stage, wildcards).needs]


def asked(stage, name):
    return lambda wildcards, attempt: request_for(job_of(stage, wildcards), estimates)[name]


def asks(stage):
    """A job's GPUs, memory, time and queue, from its models' sizes and the site file."""
    return {name: asked(stage, name) for name in request(plan.site, 1) if name != "threads"}


def cores(stage):
    if plan.site_file:
        return asked(stage, "threads")
    return lambda wildcards: share_of_cores(job_of(stage, wildcards), estimates, workflow.cores)


def all_runs(wildcards):
    return [ancient(str(job.manifest)) for job in plan.studies[wildcards.study].jobs]


def parts_of_download(wildcards):
    """A merged adapter has some."""
    download = plan.downloads.get(layout.RESOURCES / wildcards.download)
    return [ancient(str(path)) for path in getattr(download, "parts", ())]
