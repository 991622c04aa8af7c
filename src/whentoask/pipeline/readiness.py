"""All that could stop a run later, tried before it starts; and the downloads."""

import importlib.util
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from whentoask.core.errors import UserError, install, listing
from whentoask.core.files import write_text
from whentoask.models.checks import faults
from whentoask.models.source import ModelSource
from whentoask.pipeline.cluster.needs import Estimates, Needs
from whentoask.pipeline.endpoints import unavailable
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.plan import Plan
from whentoask.planning.arguments import key_of
from whentoask.planning.downloads import Download
from whentoask.planning.jobs import Job
from whentoask.planning.model_downloads import ModelDownload
from whentoask.training.settings import TrainingConfig

# What the `train` extra and its own requirements must provide, by the name that is imported.
MODEL_PACKAGES = (
    *("torch", "transformers", "tokenizers", "safetensors", "accelerate", "peft", "trl"),
    *("datasets", "rouge_score"),
)

log = logging.getLogger(__name__)


def obstacles(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    return [*_missing_packages(jobs), *unavailable(plan, jobs), *_too_large(plan, jobs)]


def can_run_models() -> bool:
    return all(map(_is_installed, MODEL_PACKAGES))


def check_access(downloads: Sequence[Download]) -> None:
    """Name every model that is gated or missing, before anything large is fetched."""
    refusals = []
    for model in (download for download in downloads if isinstance(download, ModelDownload)):
        try:
            model.check_access()
        except UserError as error:
            refusals.append(str(error))
    if refusals:
        raise UserError("\n".join(dict.fromkeys(refusals)))


def fetch(plan: Plan, downloads: Sequence[Download]) -> None:
    with logging_to(plan.results / "logs" / "fetch.log"):
        check_access(downloads)
        if can_run_models():
            _try_small_files(plan, downloads)
        for download in downloads:
            log.info("Fetching %s", download)
            download.fetch()


def _try_small_files(plan: Plan, downloads: Sequence[Download]) -> None:
    """Try each model on its config, tokenizer and processor, before any weights are fetched."""
    models = (model for job in plan.jobs.values() for model in job.models.values())
    folders, small_folders = {model.folder.value for model in models if model.folder}, {}
    for download in downloads:
        if isinstance(download, ModelDownload) and str(download.done.parent) in folders:
            small = replace(download, weights=False)
            if not small.done.exists():
                log.info("Fetching %s", small)
                small.fetch()
            small_folders[str(download.done.parent)] = small.done.parent
    try_models(plan, plan.pending()[0], small_folders)


def try_models(plan: Plan, jobs: Sequence[Job], folders: Mapping[str, Path] | None = None) -> None:
    """Check each model's classes, template, stop token and window, once for each study.

    `folders` has the small files of models whose own folders are still to come.
    """
    chosen = {job.manifest for job in jobs}
    models = {
        (study, model.name): (model, model.folder, job.values[role])
        for study, planned in plan.studies.items()  # which may borrow another study's jobs
        for job in planned.jobs
        if job.manifest in chosen
        for role, model in job.models.items()
        if model.folder
    }
    problems = []
    for (study, name), (model, weights, fields) in models.items():
        chats, room = plan.studies[study].trial()
        if name not in plan.studies[study].checked.models:
            room = 0  # the prompts of a supporting role are others
        entry = model.entry
        tried = [weights.identity, entry.plain, entry.thinking, fields.get("vision"), chats, room]
        passed = plan.results / "logs" / "tried" / key_of(tried)
        folder = (folders or {}).get(weights.value, Path(weights.value))
        if folder.exists() and not passed.exists():  # which saves importing transformers
            source = ModelSource(**fields | {"endpoint": entry.endpoint, "folder": folder})
            its_faults = list(faults(source, chats, room))
            problems += [f"{name} in {study}: {fault}" for fault in its_faults]
            if not its_faults:
                write_text(passed, "")
    if problems:
        raise listing("No job was started. A model's `studies` can leave a study out.", problems)


def _is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:
        return False


def _missing_packages(jobs: Sequence[Job]) -> Iterator[str]:
    missing = [name for name in MODEL_PACKAGES if not _is_installed(name)]
    if jobs and missing:
        yield f"Running models needs {', '.join(missing)}. {install('train')}"
    models = [model for job in jobs for model in job.models.values()]
    if any(model.is_endpoint for model in models) and not missing and not _is_installed("openai"):
        yield f"Calling an endpoint needs openai. {install('train')}"
    trainers = [job.settings for job in jobs if isinstance(job.settings, TrainingConfig)]
    in_few_bits = (
        any(job.tuning == "qlora" for job in jobs)
        or any("8bit" in trainer.optimizer for trainer in trainers)
        or any(model.precision == "nf4" for model in models)
    )
    if in_few_bits and not _is_installed("bitsandbytes"):
        yield f"This run needs bitsandbytes. {install('qlora')}"


def _too_large(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
    """Name the jobs that cannot fit even without activations. Closer cases are left to run."""
    estimates, site, found = Estimates(plan), plan.site, {}
    for job in jobs if plan.config.device == "cuda" else ():
        needs, kind = estimates.of(job), (job.study, job.step, job.labels.get("model"))
        if needs.weights_gb > site.gpu_memory_gb:
            found[kind] = (
                f"{job} would put {needs.weights_gb:.0f} GB on a card of {site.gpu_memory_gb:.0f}. "
                f"{_ways_to_fit(job, needs)}"
            )
        elif needs.all_gpus > site.gpus_per_node:
            found[kind] = (
                f"{job} needs {needs.all_gpus} GPUs with its servers, and a node has "
                f"{site.gpus_per_node}. Serve a model elsewhere, and set its `url_variable`."
            )
    yield from found.values()


def _ways_to_fit(job: Job, needs: Needs) -> str:
    """Return the remedies that this job has not used yet, and that would help it."""
    ways = ["more or larger cards" if needs.sharded else "a larger card", "a smaller model"]
    if job.tuning in ("full", "lora"):
        ways.append("`tuning: lora` or `qlora`" if job.tuning == "full" else "`tuning: qlora`")
    # A model that is trained, here or earlier, cannot be served.
    servable = [role for role, model in job.local_models.items() if not model.tuned]
    if job.stage == "train":
        servable = [role for role in servable if role != "model"]
    ways += [f"a `server` for the {role.replace('_', ' ')}" for role in servable[:1]]
    return f"Use {', or '.join(ways)}."
