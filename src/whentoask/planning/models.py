"""Turn a config's model entry into a job's argument: its weights, its endpoint and its server."""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whentoask.core.errors import UserError
from whentoask.core.files import per_version
from whentoask.models.source import PRECISION, Endpoint
from whentoask.planning.arguments import (
    EndpointArgument,
    KeyedArgument,
    ModelArgument,
    ServerLaunch,
    function_argument,
    key_of,
)
from whentoask.planning.config import Config, ModelEntry, ServerOptions, Weights
from whentoask.planning.downloads import (
    ADAPTER_CONFIG,
    MODEL_CONFIG,
    MODEL_FILES,
    Download,
    Merge,
    ModelDownload,
    ServingEnvironment,
    check_folder,
    checksum,
    parameters_in,
)
from whentoask.planning.rehearsal import Rehearsal, StandIn

if TYPE_CHECKING:
    from whentoask.planning.jobs import Job

# The version of how a model's output becomes a reply: where it ends, and what is taken off it.
DECODING = 3
REPLY_TOKENS = 1024  # the least cap for a served model, and for a local one that thinks
LARGE = 1e9  # parameters
SAMPLES_AT_ONCE = 256
GGUF_MAGIC = b"GGUF"

LLAMA_SERVER = [
    *("llama-server", "--model", "{folder}", "--alias", "{model}"),
    *("--host", "127.0.0.1", "--port", "{port}", "--jinja"),
    *("--top-k", "0", "--min-p", "0"),  # its defaults would cut the tail off every sample
]
STAND_IN_SERVER = (sys.executable, "-m", "whentoask.models.served.stand_in_server")
WITH_ADAPTERS = ["--enable-lora", "--max-lora-rank", "64", "--dtype", "bfloat16"]


@dataclass(frozen=True)
class ModelCatalog:
    """The config's models. It adds whatever one of them needs to `downloads`."""

    config: Config
    rehearsal: Rehearsal | None
    responses: Path  # the folder in which endpoints' responses are cached
    downloads: dict[Path, Download]

    def argument(self, name: str, tuned: Sequence["Job"], tiny: bool) -> ModelArgument:
        entry, device, stand_in = self.config.models[name], self.config.device, None
        folder = None
        if self.rehearsal and self.rehearsal.stands_in:
            full_size = self.rehearsal is Rehearsal.FULL_SIZE and not (tiny or entry.endpoint)
            self._require(stand_in := StandIn.of(name, entry, full_size))
        if entry.path or entry.repo:
            folder = stand_in.folder if stand_in else self._weights(entry)
        reply_tokens = None if stand_in else self._reply_tokens(entry, is_tuned=bool(tuned))
        model = ModelArgument(name, entry, folder, device, _keyed_decoding(entry), reply_tokens)
        if entry.endpoint:
            endpoint = (
                _stand_in_endpoint(entry.endpoint, stand_in.folder)
                if stand_in
                else self._endpoint(entry.endpoint, entry, folder)
            )
            responses = KeyedArgument(str(self.responses))
            return replace(model, endpoint=endpoint, response_cache=responses)

        assert folder is not None
        precision = entry.precision or PRECISION[device]
        for key in ("precision", "training_precision"):
            if getattr(entry, key) in ("float32", "int8") and device != "cpu":
                raise UserError(f"models.{name}: `{key}: {getattr(entry, key)}` is for a CPU.")
        if entry.vllm and not stand_in:
            model = replace(model, sampler=self._sampler(name, entry.vllm, folder, tuned))
        return replace(
            model,
            tuned=tuple(tuned),
            precision=_keyed_precision(precision, PRECISION[device], tuned),
            tokens_per_pass=self.config.tokens_per_pass,
        )

    def _reply_tokens(self, entry: ModelEntry, is_tuned: bool) -> int | None:
        """Return the least cap on a model's replies, or None where a study's own caps suit it."""
        if entry.reply_tokens or entry.plain:
            return entry.reply_tokens
        if endpoint := entry.endpoint:
            return None if endpoint.python or endpoint.reasoning_tokens else REPLY_TOKENS
        if entry.thinking:
            return REPLY_TOKENS
        if is_tuned or not self.config.large_model_tokens:  # training taught it the brief form
            return None
        size = parameters_in(entry.path.expanduser().absolute()) if entry.path else entry.parameters
        return None if size and size < LARGE else self.config.large_model_tokens

    def _weights(self, entry: ModelEntry) -> KeyedArgument:
        """Return the folder of an entry's weights, into which any adapter has been merged."""
        base = self._folder(entry, weights=not entry.endpoint)
        if not entry.adapter:
            return base
        adapter = self._folder(entry.adapter, marker=ADAPTER_CONFIG)
        identity, parts = [base.identity, adapter.identity], base.needs + adapter.needs
        merge = Merge(
            Path(base.value), Path(adapter.value), key_of(identity), parts, entry.parameters
        )
        return KeyedArgument(str(merge.done.parent), identity, parts + self._require(merge))

    def _folder(
        self, origin: Weights, weights: bool = True, marker: str = MODEL_CONFIG
    ) -> KeyedArgument:
        if origin.path:
            folder = origin.path.expanduser()
            check_folder(folder, marker, weights)
            return KeyedArgument(str(folder), _checksum_of_model(folder.absolute()))
        assert origin.repo and origin.revision
        download = ModelDownload(origin.repo, origin.revision, weights, origin.parameters, marker)
        return KeyedArgument(
            str(download.done.parent), f"{origin.repo}@{origin.revision}", self._require(download)
        )

    def _endpoint(
        self, endpoint: Endpoint, entry: ModelEntry, tokenizer: KeyedArgument | None
    ) -> EndpointArgument:
        """Return the entry's endpoint, with the server that a job starts if it has no address."""
        if endpoint.python:
            function = function_argument(endpoint.python)
            return EndpointArgument(endpoint, {"python": function.identity})
        server = entry.server
        has_address = bool(endpoint.url or os.environ.get(endpoint.url_variable or ""))
        # The address is left out: whoever serves the same weights gives the same results.
        identity = endpoint.model_dump(include={"model", "extra_body", "reasoning_tokens"})
        identity |= endpoint.model_dump(include={"tools_in_words"}, exclude_defaults=True)
        # All that the config says about what answers under the endpoint's name.
        served = {"label": endpoint.weights, "tokenizer": tokenizer and tokenizer.identity}
        if server:
            served["server"] = self._identity(server, has_address)
            served |= server.model_dump(include={"command", "arguments"})
        if weights := {name: value for name, value in served.items() if value}:
            identity["weights"] = weights
            # For the key of each cached response.
            endpoint = endpoint.model_copy(update={"weights": key_of(weights)})
        if server and _is_gguf(server):
            endpoint = endpoint.model_copy(update={"scoring": endpoint.scoring or "token_by_token"})
        if not server or has_address:
            return EndpointArgument(endpoint, identity)

        if _is_gguf(server):
            location = KeyedArgument(str(Path(str(server.path)).expanduser()))
            command, needs = LLAMA_SERVER, location.needs
        else:
            location, vllm = self._folder(server), ServingEnvironment()
            command = vllm.command
            needs = location.needs + (() if server.command else self._require(vllm))
        words = (*(server.command or command), *server.arguments)
        launch = ServerLaunch(
            words, location.value, server.memory_gb, server.startup_minutes, server.on_gpu
        )
        return EndpointArgument(endpoint, identity, needs, launch)

    def _identity(self, origin: Weights, has_address: bool) -> Any:
        """Return what a key holds of a server's weights, without having them downloaded."""
        if not origin.path:
            return f"{origin.repo}@{origin.revision}"
        if has_address and not origin.path.expanduser().exists():  # they are on another machine
            return str(origin.path)
        if _is_gguf(origin):
            return _checksum_of_gguf(origin.path.expanduser().absolute())
        return self._folder(origin).identity

    def _sampler(
        self, name: str, vllm: ServerOptions, base: KeyedArgument, tuned: Sequence["Job"]
    ) -> EndpointArgument:
        """Return the endpoint that generates for a local model, and that each job starts."""
        weights = [base, *(job.output() for job in tuned if job.tuning == "full")][-1]
        environment = ServingEnvironment()
        command = vllm.command or [*environment.command, "--tokenizer", base.value, *WITH_ADAPTERS]
        launch = ServerLaunch(
            (*command, *vllm.arguments),
            weights.value,
            vllm.memory_gb,
            vllm.startup_minutes,
            on_gpu=True,
            environment=(("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "True"),),
        )
        endpoint = Endpoint(model=f"{name}-{key_of(weights.identity)}", concurrency=SAMPLES_AT_ONCE)
        identity = vllm.model_dump(include={"command", "arguments"})
        needs = () if vllm.command else self._require(environment)
        return EndpointArgument(endpoint, identity, needs, launch)

    def _require(self, download: Download) -> tuple[Path]:
        self.downloads[download.done] = download
        return (download.done,)


# These two spell a model as the keys of stored runs do. They hold for a model in any step's or
# cache's key, so they are no rows of the table in keys.py, which is by step.


def _keyed_decoding(entry: ModelEntry) -> int | None:
    """Every version reads the Smol models alike, which have one stop token and no channels."""
    is_read_alike = not entry.endpoint and (entry.repo or "").startswith("HuggingFaceTB/Smol")
    return None if is_read_alike else DECODING


def _keyed_precision(precision: str, usual: str, tuned: Sequence["Job"]) -> str | None:
    """The usual one is left out, except after QLoRA: keys without it are of runs in 4 bits."""
    after_qlora = any(job.tuning == "qlora" for job in tuned)
    return precision if precision != usual or after_qlora else None


def _stand_in_endpoint(endpoint: Endpoint, folder: KeyedArgument) -> EndpointArgument:
    """Return an endpoint with the real one's options, which each job starts on the CPU."""
    kept = endpoint.model_dump(include={"model", "concurrency", "extra_body"})
    command = (*STAND_IN_SERVER, "{folder}", "{port}")
    launch = ServerLaunch(command, folder.value, memory_gb=1, startup_minutes=5, on_gpu=False)
    stand_in = Endpoint(**kept, weights=folder.identity)
    return EndpointArgument(stand_in, [endpoint.model, folder.identity], folder.needs, launch)


def _is_gguf(origin: Weights) -> bool:
    return origin.path is not None and origin.path.suffix == ".gguf"


@per_version
def _checksum_of_gguf(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    with path.open("rb") as file:
        if file.read(len(GGUF_MAGIC)) != GGUF_MAGIC:
            raise UserError(f"{path} is not a GGUF file. Is it a pointer of Git LFS?")
    return checksum(path, "sha256")


@per_version
def _checksum_of_model(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in MODEL_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"
