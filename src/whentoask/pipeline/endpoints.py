"""Which of a run's endpoints cannot be used, found out before any job starts."""

import os
import socket
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from whentoask.models.source import Endpoint
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job

SECONDS_TO_CONNECT = 3


def unavailable(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
    """A sentence for each model that these jobs call, and whose key or server is missing."""
    # One that a job starts for itself has a `server` too, and so equals no entry's.
    called = [one["endpoint"] for job in jobs for one in job.models.values() if "endpoint" in one]
    tested = {model for study in plan.studies.values() for model in study.settings["models"]}
    for name, entry in plan.config.models.items():
        needed = entry.endpoint and entry.endpoint.model_dump() in called
        if entry.endpoint and needed and (lack := _lack(entry.endpoint)):
            way_out = f" To go on with the other models, pass --without {name}." * (name in tested)
            yield f"{name} is not available: {lack}.{way_out}"


def _lack(endpoint: Endpoint) -> str | None:
    if endpoint.key_variable and not os.environ.get(endpoint.key_variable):
        return f"set {endpoint.key_variable} to its API key"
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
