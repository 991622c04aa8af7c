"""Which of a run's endpoints cannot be used, found out before any job starts."""

import os
import socket
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from whentoask.core.errors import UserError
from whentoask.models import spending
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job
from whentoask.planning.planner import response_folder

SECONDS_TO_CONNECT = 3
CALLS_TOOLS = "agent"  # the role of a job's model that does


def unavailable(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
    """A sentence for each model that these jobs call, and whose key, price or server is missing."""
    for name, endpoint in _called(plan, jobs).items():
        if lack := _lack(endpoint):
            yield f"{name} is not available: {lack}.{_way_out(plan, name)}"


def failing(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
    """Send each endpoint one short request, which finds a retired model or a wrong key.

    One that is to call tools gets a second, which finds a server that does not parse calls.
    """
    agents = _called(plan, jobs, CALLS_TOOLS)
    for name, endpoint in _called(plan, jobs).items():
        from whentoask.models.endpoint import EndpointModel

        quick = endpoint.model_copy(update={"retries": min(endpoint.retries, 2)})
        responses = response_folder(plan.scale, plan.rehearsal)  # beside which the cost is counted
        responses.parent.mkdir(parents=True, exist_ok=True)
        plain = plan.config.models[name].plain
        try:
            model = EndpointModel(
                ModelSource(endpoint=quick, plain=plain, response_cache=responses)
            )
            model.check()
            if name in agents:
                model.check_tools()
        except UserError as error:
            yield f"{name} failed its first request. {error}{_way_out(plan, name)}"


def _called(plan: Plan, jobs: Sequence[Job], role: str | None = None) -> dict[str, Endpoint]:
    """The endpoints that others serve, in one role or in any, by the names of their entries."""
    cast = [pair for job in jobs for pair in job.models.items()]
    sources = [source for its, source in cast if role in (None, its) and "endpoint" in source]
    remote = [source["endpoint"] for source in sources if "server" not in source["endpoint"]]
    remote = [endpoint for endpoint in remote if not endpoint.get("python")]
    fields = {"model", "url", "url_variable", "key_variable"}
    places = [{field: endpoint[field] for field in fields} for endpoint in remote]
    return {
        name: entry.endpoint
        for name, entry in plan.config.models.items()
        if entry.endpoint and entry.endpoint.model_dump(include=fields) in places
    }


def _way_out(plan: Plan, name: str) -> str:
    tested = any(name in study.checked.models for study in plan.studies.values())
    return f" To go on with the other models, pass --without {name}." if tested else ""


def _lack(endpoint: Endpoint) -> str | None:
    if endpoint.key_variable and not os.environ.get(endpoint.key_variable):
        return f"set {endpoint.key_variable} to its API key"
    if endpoint.lacks_price and spending.cap() is not None:
        return "--max-cost cannot hold until its `endpoint` has a `price`"
    if not endpoint.address:
        return f"serve {endpoint.model}, and set {endpoint.url_variable} to the server's base URL"
    if not endpoint.url:  # a server of one's own. Public ones are not probed, so plans work offline
        place = urlsplit(endpoint.address)
        try:
            port = place.port or (443 if place.scheme == "https" else 80)
            socket.create_connection((place.hostname, port), SECONDS_TO_CONNECT).close()
        except (OSError, ValueError):
            return f"no server answers at {endpoint.address}"
    return None
