"""A model by the name that a user gives it, with no config: an endpoint, weights or a function."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from whentoask.core.errors import UserError, invalid, nearest
from whentoask.core.layout import located
from whentoask.planning.config import COMMIT, ModelEntry
from whentoask.planning.downloads import ADAPTER_CONFIG, ModelDownload

FUNCTION = re.compile(r"(?P<place>.+\.py|[A-Za-z_][\w.]*):(?P<name>[A-Za-z_][\w.]*)")
ON_HUB = re.compile(r"(?P<repo>\w[\w.-]*/[\w.-]+)(@(?P<revision>[\w./-]+))?")


def model_named(
    name: str, known: Mapping[str, ModelEntry], endpoint: Mapping[str, Any], **more: Any
) -> tuple[str, ModelEntry]:
    """Return what to call the model, and its entry. `more` has further keys of that entry.

    With a `url` in `endpoint`, the name is the server's. Otherwise it is one of the `known` models,
    a folder, `file.py:function`, or `owner/name` on the Hub.
    """
    values: dict[str, Any]
    if "url" in endpoint:
        label, values = name, {"endpoint": {"model": name, **endpoint}}
    elif endpoint:
        raise UserError(f"--{min(endpoint).replace('_', '-')} is for an endpoint. Give its --url.")
    elif name in known:
        more.pop("vision", None)  # which its entry knows best
        return name, known[name].model_copy(update=more)
    elif (folder := Path(name).expanduser()).is_dir():
        label, values = folder.resolve().name, _in_folder(folder, known)
    elif function := FUNCTION.fullmatch(name):
        place = located(Path(function["place"]))
        label, values = function["name"], {"python": f"{place}:{function['name']}"}
    else:
        values = _on_hub(name, known)
        label = values["repo"].partition("/")[2]
    try:
        return label, ModelEntry.model_validate(values | more)
    except ValidationError as error:
        raise invalid("The model", error) from None


def _in_folder(folder: Path, known: Mapping[str, ModelEntry]) -> dict[str, Any]:
    """An adapter names the model that it adapts."""
    if not (file := folder / ADAPTER_CONFIG).is_file():
        return {"path": folder}
    try:
        config = json.loads(file.read_bytes())
        base, revision = config["base_model_name_or_path"] + "", config.get("revision")
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{file} does not name the model that it adapts.") from None
    on_hub = f"{base}@{revision}" if revision else base
    weights = {"path": base} if Path(base).is_dir() else _on_hub(on_hub, known)
    return weights | {"adapter": {"path": folder}}


def _on_hub(name: str, known: Mapping[str, ModelEntry]) -> dict[str, Any]:
    """Return its repository and commit. A model that the config pins stays at that commit."""
    match = ON_HUB.fullmatch(name)
    if not match or Path(name).parent.is_dir():  # so a mistyped folder is not sent to the Hub
        hint = f" Did you mean '{meant}'?" if (meant := nearest(name, known)) else ""
        raise UserError(
            f"There is no model {name!r}.{hint} Give a folder, OWNER/NAME on the Hub, "
            "FILE.py:FUNCTION, or the name by which a server knows it, with --url."
        )
    repo, revision = match["repo"], match["revision"]
    for entry in known.values():
        if entry.repo == repo and revision in (None, entry.revision) and not entry.endpoint:
            return entry.model_dump(include={"repo", "revision", "parameters", "plain"})
    if not re.fullmatch(COMMIT, revision or ""):
        revision = ModelDownload(repo, revision or "main", weights=True).commit()
    return {"repo": repo, "revision": revision}
