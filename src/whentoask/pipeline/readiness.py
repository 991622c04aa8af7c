"""All that could stop a run later, tried before it starts; and the downloads."""

import importlib.util
import logging
from collections.abc import Iterator, Sequence

from whentoask.core.errors import UserError, install, listing
from whentoask.core.files import write_text
from whentoask.models.source import ModelSource
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.endpoints import unavailable
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.plan import Plan
from whentoask.planning.downloads import Download
from whentoask.planning.jobs import Job, key_of
from whentoask.planning.model_downloads import ModelDownload
from whentoask.studies.registry import STUDIES

log = logging.getLogger(__name__)


def obstacles(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    return [*_missing_packages(jobs), *unavailable(plan, jobs), *_too_large(plan, jobs)]


def can_run_models() -> bool:
    return importlib.util.find_spec("trl") is not None


def fetch(plan: Plan, downloads: Sequence[Download]) -> None:
    with logging_to(plan.results / "logs" / "fetch.log"):
        refusals = []
        for model in (one for one in downloads if isinstance(one, ModelDownload)):
            try:
                model.check_access()
            except UserError as error:
                refusals.append(str(error))
        if refusals:
            raise UserError("\n".join(refusals))
        for download in downloads:
            log.info("Fetching %s", download)
            download.fetch()


def try_models(plan: Plan, jobs: Sequence[Job]) -> None:
    """Each model's template, stop token and window, once for each study that will run it."""
    sources = {
        (job.study, plan.model_names[source["folder"]]): (source, job.identity[role])
        for job in jobs
        for role, source in job.models.items()
        if "folder" in source
    }
    problems = []
    for (study, name), (source, identity) in sources.items():
        settings = plan.studies[study].checked
        chats, room = STUDIES[study].trial(settings)
        room *= name in settings.models  # the prompts of a supporting role are others
        tried = [identity["folder"], *map(source.get, ("plain", "thinking", "vision")), chats, room]
        passed = plan.results / "logs" / "tried" / key_of(tried)
        if not passed.exists():  # which saves importing transformers
            from whentoask.models.checks import faults

            endpoint = plan.config.models[name].endpoint  # without any server of the job's
            found = list(faults(ModelSource(**source | {"endpoint": endpoint}), chats, room))
            problems += [f"{name} in {study}: {fault}" for fault in found]
            if not found:
                write_text(passed, "")
    if problems:
        raise listing("No job was started. A model's `studies` can leave a study out.", problems)


def _missing_packages(jobs: Sequence[Job]) -> Iterator[str]:
    if jobs and not can_run_models():
        yield f"Running models needs torch and TRL. {install('train')}"
    settings = [job.values.get("settings", {}) for job in jobs if job.stage == "train"]
    in_few_bits = any(
        one.get("tuning") == "qlora" or "8bit" in one.get("optimizer", "") for one in settings
    )
    if in_few_bits and not importlib.util.find_spec("bitsandbytes"):
        yield f"This run needs bitsandbytes. {install('qlora')}"


def _too_large(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
    """Only what cannot fit even without activations, since these are estimates."""
    estimates, site, found = Estimates(plan), plan.site, {}
    for job in jobs if plan.config.device == "cuda" else ():
        needs, kind = estimates.of(job), (job.study, job.step, job.labels.get("model"))
        if needs.weights_gb > site.gpu_memory_gb:
            found[kind] = (
                f"{job} would put {needs.weights_gb:.0f} GB on a card of {site.gpu_memory_gb:.0f}. "
                "Use more or larger cards, or `tuning: qlora`; or give the model a `server`."
            )
        elif needs.all_gpus > site.gpus_per_node:
            found[kind] = (
                f"{job} needs {needs.all_gpus} GPUs with its servers, and a node has "
                f"{site.gpus_per_node}. Serve a model elsewhere, and set its `url_variable`."
            )
    yield from found.values()
