"""All that could stop a run later, tried before it starts: packages, models and endpoints."""

import importlib.util
import logging
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from whentoask.core import credentials
from whentoask.core.errors import UserError, install, listing
from whentoask.core.files import write_text
from whentoask.core.stored import Manifest, read_stored
from whentoask.core.terminal import say
from whentoask.models.checks import faults
from whentoask.models.served import reported, spending
from whentoask.models.served.reported import OtherModelError
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.cluster.needs import Estimates, Needs
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.plan import JobPlan
from whentoask.planning.arguments import key_of
from whentoask.planning.downloads import Download, ModelDownload
from whentoask.planning.jobs import Job
from whentoask.training.settings import TrainingConfig

if TYPE_CHECKING:
    from whentoask.models.served.endpoint import EndpointModel

# What the `train` extra and its own requirements must provide, by the name that is imported.
MODEL_PACKAGES = (
    *("torch", "transformers", "tokenizers", "safetensors", "accelerate", "peft", "trl"),
    *("datasets", "rouge_score"),
)

SECONDS_TO_CONNECT = 3
CALLS_TOOLS = "agent"  # the role of a job's model that does
# For a server that no job needs any more, and that must not hold up the report.
IMPATIENT = {"retries": 0, "patience_minutes": 0, "timeout": 20}

log = logging.getLogger(__name__)


def obstacles(plan: JobPlan, jobs: Sequence[Job]) -> list[str]:
    """Say what would stop these jobs, without loading a model or sending a request."""
    return [*_missing_packages(jobs), *unavailable(plan, jobs), *_too_large(plan, jobs)]


def require_ready(plan: JobPlan, jobs: Sequence[Job]) -> None:
    """Raise for every obstacle or, if there is none, for every endpoint that fails a request."""
    if problems := obstacles(plan, jobs) or list(failing(plan, jobs)):
        raise UserError("\n".join(problems))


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


def fetch(plan: JobPlan, downloads: Sequence[Download]) -> None:
    with logging_to(plan.results / "logs" / "fetch.log"):
        check_access(downloads)
        if can_run_models():
            _try_small_files(plan, downloads)
        for download in downloads:
            log.info("Fetching %s", download)
            download.fetch()


def _try_small_files(plan: JobPlan, downloads: Sequence[Download]) -> None:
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


def try_models(
    plan: JobPlan, jobs: Sequence[Job], folders: Mapping[str, Path] | None = None
) -> None:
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
        if name not in plan.studies[study].settings.models:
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


def _needs_torch(job: Job) -> bool:
    """Weights or a tokenizer do. So does a network of our own, which is no job's model."""
    has_own_network = job.stage in ("train", "predict") and not job.models
    return has_own_network or any(model.folder for model in job.models.values())


def _missing_packages(jobs: Sequence[Job]) -> Iterator[str]:
    models = [model for job in jobs for model in job.models.values()]
    on_cpu = ["numba"] if any(model.folder and model.device == "cpu" for model in models) else []
    missing = [name for name in [*MODEL_PACKAGES, *on_cpu] if not _is_installed(name)]
    if missing and any(map(_needs_torch, jobs)):
        yield f"Running models needs {', '.join(missing)}. {install('train')}"
    trainers = [job.settings for job in jobs if isinstance(job.settings, TrainingConfig)]
    in_few_bits = (
        any(job.tuning == "qlora" for job in jobs)
        or any("8bit" in trainer.optimizer for trainer in trainers)
        or any(model.precision == "nf4" for model in models)
    )
    if in_few_bits and not _is_installed("bitsandbytes"):
        yield f"This run needs bitsandbytes. {install('qlora')}"


def _too_large(plan: JobPlan, jobs: Sequence[Job]) -> Iterator[str]:
    """Name the jobs that cannot fit even without activations. Closer cases are left to run."""
    if plan.config.device != "cuda":
        return
    estimates, site, problems = Estimates(plan), plan.site, {}
    for job in jobs:
        needs, kind = estimates.of(job), (job.study, job.step, job.labels.get("model"))
        if needs.weights_gb > site.gpu_memory_gb:
            problems[kind] = (
                f"{job} would put {needs.weights_gb:.0f} GB on a card of {site.gpu_memory_gb:.0f}. "
                f"{_ways_to_fit(job, needs)}"
            )
        elif needs.all_gpus > site.gpus_per_node:
            problems[kind] = (
                f"{job} needs {needs.all_gpus} GPUs with its servers, and a node has "
                f"{site.gpus_per_node}. Serve a model elsewhere, and set its `url_variable`."
            )
    yield from problems.values()


def _ways_to_fit(job: Job, needs: Needs) -> str:
    """Return the remedies that this job has not used yet, and that would help it."""
    ways = ["more or larger cards" if needs.sharded else "a larger card", "a smaller model"]
    if job.tuning in ("full", "lora"):
        ways.append("`tuning: lora` or `qlora`" if job.tuning == "full" else "`tuning: qlora`")
    # A model that is trained, here or earlier, cannot be served.
    trained = "model" if job.stage == "train" else None
    local = job.local_models.items()
    servable = [role for role, model in local if not model.tuned and role != trained]
    ways += [f"a `server` for the {role.replace('_', ' ')}" for role in servable[:1]]
    return f"Use {', or '.join(ways)}."


def unavailable(plan: JobPlan, jobs: Sequence[Job]) -> Iterator[str]:
    """Name each model that these jobs call, and whose key, price or server is missing."""
    for name, endpoint in _called(plan, jobs).items():
        if lack := _lack(endpoint):
            yield f"{name} is not available: {lack}{plan.way_out(name)}"


def failing(plan: JobPlan, jobs: Sequence[Job]) -> Iterator[str]:
    """Send each endpoint one short request, which finds a wrong key, or a retired or other model.

    One that is to call tools gets a second, which finds a server that does not parse calls. One
    that none of these jobs calls need not answer, but must not name another model than before.
    """
    needed, agents = _called(plan, jobs), _called(plan, jobs, CALLS_TOOLS)
    finished = _manifests(plan)
    for name, endpoint in (_called(plan, list(finished)) | needed).items():
        own = [file for job, file in finished.items() if name in _called(plan, [job])]
        try:
            _recall(plan, endpoint, own)
            if name in needed:
                model = _connected(plan, name, endpoint, {"retries": min(endpoint.retries, 2)})
                now = model.check()
                if name in agents:
                    model.check_tools()
            else:
                now = _reported_now(plan, name, endpoint)
            if now:
                # Finished jobs that recorded no model are taken to be this one's from here on.
                (reported.hold if own else reported.compare)(plan.responses, endpoint, now)
        except OtherModelError as error:
            yield f"{name} has changed. {error}"
        except UserError as error:
            yield f"{name} failed its first request. {error}{plan.way_out(name)}"


def _connected(plan: JobPlan, name: str, endpoint: Endpoint, changes: dict) -> "EndpointModel":
    from whentoask.models.served.endpoint import EndpointModel

    plan.responses.parent.mkdir(parents=True, exist_ok=True)  # where the cost is counted
    source = ModelSource(
        endpoint=endpoint.model_copy(update=changes),
        plain=plan.config.models[name].plain,
        response_cache=plan.responses,
    )
    return EndpointModel(source)


def _reported_now(plan: JobPlan, name: str, endpoint: Endpoint) -> str | None:
    """Ask a server whose jobs are finished. It may be off, or lack its key, or be over the cap."""
    with suppress(UserError, ImportError):
        return _connected(plan, name, endpoint, IMPATIENT).check()
    before = reported.noted(plan.responses, endpoint)
    whose = f", which came from {before!r}," if before else ""
    say(f"{name} cannot be asked which model it serves now. Its results{whose} are kept.")
    return None


def _manifests(plan: JobPlan) -> dict[Job, Path]:
    """Return the manifest of each finished job: its own, or the copy among the outcomes."""
    manifests = {}
    for study in plan.studies.values():
        for job in study.jobs:
            copy = study.outcomes / "manifests" / f"{job.stage}-{job.name}.json"
            if job.manifest.exists() or (copy.exists() and study.stamp.exists()):
                manifests[job] = job.manifest if job.manifest.exists() else copy
    return manifests


def _recall(plan: JobPlan, endpoint: Endpoint, manifests: Sequence[Path]) -> None:
    """Hold later replies to the model of these finished jobs, even if the cache is gone."""
    for file in manifests:
        if name := read_stored(file, Manifest).statistics.get(reported.statistic(endpoint)):
            reported.hold(plan.responses, endpoint, str(name))


def _called(plan: JobPlan, jobs: Sequence[Job], role: str | None = None) -> dict[str, Endpoint]:
    """Return the endpoints that others serve, in one role or in any, by their entries' names."""
    fields = {"model", "url", "url_variable", "key_variable", "extra_body", "weights"}
    places = {
        name: entry.endpoint.model_dump(include=fields)
        for name, entry in plan.config.models.items()
        if entry.endpoint
    }
    return {
        name: model.remote
        for job in jobs
        for its_role, model in job.models.items()
        if model.remote and role in (None, its_role)
        for name, place in places.items()
        if place == places[model.name]  # since two entries of one endpoint share their jobs
    }


def _lack(endpoint: Endpoint) -> str | None:
    try:
        if endpoint.key_variable and not credentials.key_in(endpoint.key_variable):
            return f"set {credentials.named(endpoint.key_variable)} to its API key."
    except UserError as error:
        return str(error)
    if endpoint.lacks_price and spending.cap() is not None:
        return "--max-cost cannot hold until its `endpoint` has a `price`."
    if endpoint.price and spending.cap() is None:
        return "it costs money, so say with --max-cost how many dollars this scale may spend."
    if not endpoint.address:
        variable = credentials.named(endpoint.url_variable)
        if os.environ.get(endpoint.url_variable or ""):
            return (
                f"{variable} must be an http or https URL with no password or query in it. "
                "An API key goes in the variable that `key_variable` names."
            )
        return f"serve {endpoint.model}, and set {variable} to the server's base URL."
    if not endpoint.url:  # a server of one's own. Public ones are not probed, so plans work offline
        place = urlsplit(endpoint.address)
        try:
            port = place.port or (443 if place.scheme == "https" else 80)
            socket.create_connection((place.hostname, port), SECONDS_TO_CONNECT).close()
        except (OSError, ValueError):
            return f"no server answers at {endpoint.address}."
    return None
