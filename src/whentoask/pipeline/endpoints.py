"""Which of a run's endpoints cannot be used, found out before any job starts."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from whentoask.core import credentials
from whentoask.core.errors import UserError
from whentoask.core.stored import Manifest, read_stored
from whentoask.core.terminal import say
from whentoask.models.served import reported, spending
from whentoask.models.served.reported import OtherModelError
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job, response_folder

if TYPE_CHECKING:
    from whentoask.models.served.endpoint import EndpointModel

SECONDS_TO_CONNECT = 3
CALLS_TOOLS = "agent"  # the role of a job's model that does
# For a server that no job needs any more, and that must not hold up the report.
IMPATIENT = {"retries": 0, "patience_minutes": 0, "timeout": 20}


def unavailable(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
    """A sentence for each model that these jobs call, and whose key, price or server is missing."""
    for name, endpoint in _called(plan, jobs).items():
        if lack := _lack(endpoint):
            yield f"{name} is not available: {lack}{_way_out(plan, name)}"


def failing(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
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
                (reported.hold if own else reported.compare)(_responses(plan), endpoint, now)
        except OtherModelError as error:
            yield f"{name} has changed. {error}"
        except UserError as error:
            yield f"{name} failed its first request. {error}{_way_out(plan, name)}"


def _responses(plan: Plan) -> Path:
    return response_folder(plan.scale, plan.rehearsal)


def _connected(plan: Plan, name: str, endpoint: Endpoint, changes: dict) -> "EndpointModel":
    from whentoask.models.served.endpoint import EndpointModel

    _responses(plan).parent.mkdir(parents=True, exist_ok=True)  # where the cost is counted
    source = ModelSource(
        endpoint=endpoint.model_copy(update=changes),
        plain=plan.config.models[name].plain,
        response_cache=_responses(plan),
    )
    return EndpointModel(source)


def _reported_now(plan: Plan, name: str, endpoint: Endpoint) -> str | None:
    """Ask a server whose jobs are finished. It may be off, or lack its key, or be over the cap."""
    with suppress(UserError, ImportError):
        return _connected(plan, name, endpoint, IMPATIENT).check()
    before = reported.noted(_responses(plan), endpoint)
    whose = f", which came from {before!r}," if before else ""
    say(f"{name} cannot be asked which model it serves now. Its results{whose} are kept.")
    return None


def _manifests(plan: Plan) -> dict[Job, Path]:
    """Return the manifest of each finished job: its own, or the copy among the outcomes."""
    found = {}
    for study in plan.studies.values():
        for job in study.jobs:
            copy = study.outcomes / "manifests" / f"{job.stage}-{job.name}.json"
            if job.manifest.exists() or (copy.exists() and study.stamp.exists()):
                found[job] = job.manifest if job.manifest.exists() else copy
    return found


def _recall(plan: Plan, endpoint: Endpoint, manifests: Sequence[Path]) -> None:
    """Hold later replies to the model of these finished jobs, even if the cache is gone."""
    for file in manifests:
        if name := read_stored(file, Manifest).statistics.get(reported.statistic(endpoint)):
            reported.hold(_responses(plan), endpoint, str(name))


def _called(plan: Plan, jobs: Sequence[Job], role: str | None = None) -> dict[str, Endpoint]:
    """The endpoints that others serve, in one role or in any, by the names of their entries."""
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


def _way_out(plan: Plan, name: str) -> str:
    tested = any(name in study.checked.models for study in plan.studies.values())
    return f" To go on with the other models, pass --without {name}." if tested else ""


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
