"""A served model as a job's argument: how to reach or start it, and what its results depend on."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.models.source import Endpoint
from whentoask.planning.config import ModelEntry, Vllm, Weights
from whentoask.planning.downloads import Download, checksum
from whentoask.planning.jobs import KeyedArgument, function_argument, key_of
from whentoask.planning.model_downloads import ServingEnvironment

LLAMA_SERVER = [
    *("llama-server", "--model", "{folder}", "--alias", "{model}"),
    *("--host", "127.0.0.1", "--port", "{port}", "--jinja"),
    *("--top-k", "0", "--min-p", "0"),  # its defaults would cut the tail off every sample
]
WITH_ADAPTERS = ["--enable-lora", "--max-lora-rank", "64", "--dtype", "bfloat16"]
SAMPLES_AT_ONCE = 256
GGUF_MAGIC = b"GGUF"

Locate = Callable[[Weights], KeyedArgument]
Require = Callable[[Download], tuple[Path]]


def endpoint_argument(
    entry: ModelEntry,
    tokenizer: KeyedArgument | None,
    locate: Locate,
    require: Require,
) -> KeyedArgument:
    """Return the entry's endpoint, with the server that a job starts if it has no address.

    `locate` gives the folder of some weights, and `require` adds a download to the plan.
    """
    endpoint, server = entry.endpoint, entry.server
    assert endpoint is not None
    if endpoint.python:
        return KeyedArgument(
            endpoint.model_dump(), {"python": function_argument(endpoint.python).identity}
        )
    has_address = bool(endpoint.url or os.environ.get(endpoint.url_variable or ""))
    # The address is left out: whoever serves the same weights gives the same results.
    identity = endpoint.model_dump(include={"model", "extra_body", "reasoning_tokens"})
    identity |= endpoint.model_dump(include={"tools_in_words"}, exclude_defaults=True)
    value = endpoint.model_dump()
    if weights := _served_weights(entry, tokenizer, locate, has_address):
        identity["weights"] = weights
        value["weights"] = key_of(weights)  # for the key of each cached response
    if server and _is_gguf(server):
        value["scoring"] = endpoint.scoring or "token_by_token"
    if not server or has_address:
        return KeyedArgument(value, identity)

    if _is_gguf(server):
        location, command = KeyedArgument(str(Path(str(server.path)).expanduser())), LLAMA_SERVER
        needs = location.needs
    else:
        location, vllm = locate(server), ServingEnvironment()
        command, needs = vllm.command, location.needs + (() if server.command else require(vllm))
    value["server"] = server.model_dump(include={"memory_gb", "startup_minutes", "on_gpu"}) | {
        "folder": location.value,
        "command": [*(server.command or command), *server.arguments],
    }
    return KeyedArgument(value, identity, needs)


def sampler_argument(
    name: str, vllm: Vllm, tokenizer: KeyedArgument, weights: KeyedArgument, require: Require
) -> KeyedArgument:
    """Return the endpoint that generates for a local model, with the server that a job starts."""
    environment = ServingEnvironment()
    command = vllm.command or [*environment.command, "--tokenizer", tokenizer.value, *WITH_ADAPTERS]
    server = vllm.model_dump(include={"memory_gb", "startup_minutes"}) | {
        "on_gpu": True,
        "folder": weights.value,
        "command": [*command, *vllm.arguments],
        "environment": {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"},
    }
    endpoint = Endpoint(model=f"{name}-{key_of(weights.identity)}", concurrency=SAMPLES_AT_ONCE)
    needs = () if vllm.command else require(environment)
    identity = vllm.model_dump(include={"command", "arguments"})
    return KeyedArgument(endpoint.model_dump() | {"server": server}, identity, needs)


def _served_weights(
    entry: ModelEntry, tokenizer: KeyedArgument | None, locate: Locate, has_address: bool
) -> dict[str, Any]:
    """Return all that the config says about what answers under the endpoint's name."""
    found: dict[str, Any] = {"label": entry.endpoint and entry.endpoint.weights}
    found["tokenizer"] = tokenizer and tokenizer.identity
    if server := entry.server:
        elsewhere = has_address and server.path and not server.path.expanduser().exists()
        found["server"] = str(server.path) if elsewhere else _identity(server, locate)
        found |= {"command": server.command, "arguments": server.arguments}
    return {name: value for name, value in found.items() if value}


def _identity(origin: Weights, locate: Locate) -> str:
    if not origin.path:  # without `locate`, which would have the weights downloaded
        return f"{origin.repo}@{origin.revision}"
    if _is_gguf(origin):
        return _checksum_of_gguf(origin.path.expanduser().absolute())
    return str(locate(origin).identity)


def _is_gguf(origin: Weights) -> bool:
    return origin.path is not None and origin.path.suffix == ".gguf"


@cache
def _checksum_of_gguf(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    with path.open("rb") as file:
        if file.read(len(GGUF_MAGIC)) != GGUF_MAGIC:
            raise UserError(f"{path} is not a GGUF file. Is it a pointer of Git LFS?")
    return checksum(path, "sha256")
