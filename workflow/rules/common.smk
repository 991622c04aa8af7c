import os
import re
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from whentoask.core import layout
from whentoask.core.errors import UserError
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.requests import (
    awaited_by_training,
    batches_of,
    load_modules,
    request,
    request_for,
    share_of_cores,
)
from whentoask.pipeline.cluster.watch import watch_slurm_jobs
from whentoask.pipeline.execute import announce
from whentoask.pipeline.launch import PlainRun, start_fork_server
from whentoask.pipeline.targets import NAMED_TRAINERS, interpreter, plan_from, sources
from whentoask.pipeline.upkeep import repair

# Snakemake says these in every run, and no --quiet setting short of "all" stops it.
CHATTER = ("Select jobs", "Execute ", "Config file ")
# And these come of marking a prediction's manifest as one that another job may have written.
CHATTER += ("Warning: the following output files of rule predict ", "Cannot restore results/")
logger.addFilter(lambda record: not str(record.msg).startswith(CHATTER))
# A step that exits with status 1 has said why, and Snakemake would add three lines for each.
ECHO = re.compile(
    r"RuleException:\nCalledProcessError.* -m whentoask make .*status 1\.\s*", re.DOTALL
)
logger.addFilter(lambda record: not ECHO.fullmatch(str(record.msg)))


configfile: layout.CONFIG / "config.yaml"


try:
    plan = plan_from(config)
    if workflow.is_main_process and not workflow.output_settings.dryrun:
        plain_run = None if layout.RUN in os.environ else PlainRun(plan)
        repair(plan)
except UserError as error:
    raise WorkflowError(str(error)) from None
estimates = Estimates(plan)

# Jobs that share servers: see pipeline/execute.py. Each batch is a resource, of which there is one.
batch_of = batches_of(estimates)
BATCHES = list(dict.fromkeys(batch_of.values()))
TURNS = {f"batch_{number}": batch for number, batch in enumerate(BATCHES) if len(batch) > 1}
for turn in TURNS:
    workflow.register_resource(turn, 1)
CAN_WAIT = batch_of.keys() - awaited_by_training(list(plan.jobs.values()))

watch_slurm_jobs(
    {path: job.log for path, job in plan.jobs.items()}.get, {job.manifest for job in batch_of}
)


def literally(value):
    """Snakemake would take braces in a rule's parameter for wildcards, unless a function gives it."""
    return lambda wildcards: value


# Every rule runs this, which is also how to run one step by hand.
IN_CONDA = "conda" in map(str, workflow.deployment_settings.deployment_method)
MAKE = literally([*interpreter(IN_CONDA), "-m", "whentoask", "make", *plan.options()])
MODULES = literally(load_modules(plan.site))
ENVS = str(layout.ENVS).replace("{", "{{").replace("}", "}}")  # which Snakemake formats
TRAINING, REPORT = f"{ENVS}/training.yaml", f"{ENVS}/report.yaml"
STAMPS = [study.stamp for study in plan.studies.values()]
# A study that an earlier call finished stays in the report.
INDEXES = sorted(plan.report.glob("outcomes/*/index.json"))
EARLIER = [index.parent.name for index in INDEXES if index.parent.name not in plan.studies]


onstart:
    global fork_server
    if workflow.is_main_process:
        outputs = {Path(path) for job in workflow.dag.needrun_jobs() for path in job.output}
        announce(plan, BATCHES, outputs)
    if workflow.local_exec and not IN_CONDA:
        fork_server = start_fork_server(plan)


onerror:
    if workflow.is_main_process and plain_run:
        plain_run.name_failures()


wildcard_constraints:
    scale=plan.results.name,
    experiment=re.escape(str(plan.report.relative_to(layout.RESULTS))),
    study="[a-z]+",
    job="[^/]+",


def experiments(wildcards):
    """Each study's outcomes, and any job whose output has been damaged since they were made."""
    return [*STAMPS, *(job.manifest for job in plan.damaged())]


def jobs_where(chosen):
    """A pattern for the names of the jobs that one rule takes."""
    return "|".join(re.escape(job.name) for job in plan.jobs.values() if chosen(job)) or "none"


def jobs_of_step(step):
    return jobs_where(lambda job: job.step.name == step)


def jobs_of_other_trainers():
    named = [f"train.{name}" for name in NAMED_TRAINERS]
    return jobs_where(lambda job: job.stage == "train" and job.step.name not in named)


def predictions(only_calls):
    return jobs_where(lambda job: job.stage == "predict" and job.only_calls == only_calls)


def job_of(stage, wildcards):
    folder = plan.results / "runs" / stage / wildcards.study / wildcards.job
    return plan.jobs[folder / "manifest.json"]


def inputs_of(output, paths):
    """Keys cover the inputs' content. So their age must not count, nor their loss once it is made."""
    return [ancient(str(path)) for path in paths if path.exists() or not output.exists()]


def needs(stage):
    return lambda wildcards: inputs_of((job := job_of(stage, wildcards)).manifest, job.inputs())


def asked(stage, name):
    return lambda wildcards: request_for(job_of(stage, wildcards), estimates)[name]


def asks(stage):
    """A job's GPUs, memory, time and queue, from its models' sizes and the site file."""
    return {name: asked(stage, name) for name in request(plan.site, 1) if name != "threads"}


def turn_in(batch):
    return lambda wildcards: 1 if job_of("predict", wildcards) in batch else None


def urgency(wildcards):
    """A batch goes last, so that most of its jobs are ready when its servers start."""
    return 0 if job_of("predict", wildcards) in CAN_WAIT else 1


def cores(stage):
    if plan.site_file:
        return asked(stage, "threads")
    return lambda wildcards: share_of_cores(job_of(stage, wildcards), estimates, workflow.cores)


def all_runs(wildcards):
    study = plan.studies[wildcards.study]
    here = (job for job in study.jobs if job.manifest.exists() or not job.is_done)
    return inputs_of(study.stamp, [job.manifest for job in here])


def parts_of_download(wildcards):
    """A merged adapter has some."""
    download = plan.downloads.get(layout.RESOURCES / wildcards.download)
    return [ancient(str(path)) for path in getattr(download, "parts", ())]
