"""What a server reports beside its replies: which model it runs, and what its filter withheld.

Replies under one key must all come from the same model. So the first name that a server reports is
noted beside the cached responses, and in each job that uses them. It is never compared with the
name that was asked for, which may be an alias.
"""

import json
from pathlib import Path

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.step import Statistics
from whentoask.models.counters import FILTERED_REPLIES
from whentoask.models.served.spending import locked
from whentoask.models.source import Endpoint

MODELS, FILTERED = "reported", "filtered"  # the folders of the notes


class OtherModelError(UserError):
    """A server runs another model than the one whose replies are stored."""

    def __init__(self, endpoint: Endpoint, before: str, now: str) -> None:
        before, now = json.dumps(before), json.dumps(now)
        super().__init__(
            f"The server of '{endpoint.model}' now reports the model {now}, but it reported "
            f"{before} for the stored replies. Nothing was mixed or deleted.\n"
            f"  To run the new model, give its `endpoint` a new label, such as `weights: {now}`. "
            "With `whentoask eval --url`, give a new --name."
            "\n  To go on with the old one, serve it again. `whentoask report` rebuilds a finished "
            "run's report without a server.\n"
            f"  If both names mean the same weights, give it `aliases: [{before}, {now}]`."
        )


def statistic(endpoint: Endpoint) -> str:
    """Return the name under which a manifest has the model that this endpoint reported."""
    return f"model reported by {endpoint.model} ({_stem(endpoint)})"


def noted(folder: Path, endpoint: Endpoint) -> str | None:
    return _read(_file(folder, endpoint)).get(statistic(endpoint))


def compare(folder: Path, endpoint: Endpoint, name: str) -> None:
    """Raise if the folder holds the replies of another model."""
    before = noted(folder, endpoint)
    if before and before != name and not {before, name} <= {*endpoint.aliases}:
        raise OtherModelError(endpoint, before, name)


def hold(folder: Path, endpoint: Endpoint, name: str) -> None:
    """Note that the folder holds this model's replies, or raise if it holds another's."""
    if not noted(folder, endpoint):
        file = _file(folder, endpoint)
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(file):
            if not noted(folder, endpoint):  # another job may have been first
                write_text(file, json.dumps({statistic(endpoint): name}))
    compare(folder, endpoint, name)


def note_filtered(scratch: Path, request_digest: str) -> None:
    """Count a request once, however many attempts and processes of the job make it."""
    (scratch / FILTERED).mkdir(parents=True, exist_ok=True)
    (scratch / FILTERED / request_digest).touch()


def totals(scratch: Path) -> Statistics:
    """Return the notes for a job's manifest: how many replies were withheld, and each model."""
    filtered = len(list((scratch / FILTERED).glob("*")))
    statistics: Statistics = {FILTERED_REPLIES: filtered} if filtered else {}
    for file in sorted((scratch / MODELS).glob("*.model")):
        statistics |= _read(file)
    return statistics


def _stem(endpoint: Endpoint) -> str:
    return endpoint.digest_of({})[:8]


def _file(folder: Path, endpoint: Endpoint) -> Path:
    return folder / MODELS / f"{_stem(endpoint)}.model"


def _read(file: Path) -> dict[str, str]:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
