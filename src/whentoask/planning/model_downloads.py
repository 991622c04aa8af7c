"""Pinned models from the Hub, adapters merged into them, and the environment that serves them."""

import json
import logging
import math
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from whentoask.core import backoff, credentials
from whentoask.core.backoff import Result, TransientError
from whentoask.core.credentials import hidden
from whentoask.core.errors import UserError, install
from whentoask.core.files import PARTIAL, atomic, write_text
from whentoask.core.layout import ENVS, RESOURCES
from whentoask.core.settings import read_yaml
from whentoask.planning.arguments import key_of
from whentoask.planning.downloads import as_failure, checksum

WEIGHTS = "*.safetensors"  # never a pickle
MODEL_FILES = (WEIGHTS, "*.json", "*.jinja", "*.model", "merges.txt")
MODEL_CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
AS_ADAPTER = "Give it as `adapter`, beside the `repo` or `path` of the model that it adapts."

log = logging.getLogger(__name__)


def check_folder(folder: Path, marker: str, weights: bool) -> None:
    if marker == MODEL_CONFIG and (folder / ADAPTER_CONFIG).is_file():
        raise UserError(f"{folder} holds a PEFT adapter. {AS_ADAPTER}")
    if not (folder / marker).is_file():
        kind = "a model's" if marker == MODEL_CONFIG else "an adapter's"
        raise UserError(f"{folder} is not {kind} folder: it has no {marker}.")
    if weights and not any(folder.glob(WEIGHTS)):
        raise UserError(f"{folder} has no safetensors weights, and pickles are not loaded.")


@dataclass(frozen=True)
class ModelDownload:
    repo: str
    revision: str
    weights: bool  # an endpoint needs only the tokenizer
    parameters: float | None = None
    marker: str = MODEL_CONFIG  # a file that it must have

    def __str__(self) -> str:
        return f"{self.repo}{'' if self.weights else ' (tokenizer only)'} from the Hugging Face Hub"

    @property
    def done(self) -> Path:
        name = f"{self.repo.replace('/', '--')}-{self.revision[:12]}"
        return RESOURCES / "models" / (name if self.weights else f"{name}-tokenizer") / "fetched"

    @property
    def gigabytes(self) -> float:
        return 2 * (self.parameters or 0) / 1e9 * self.weights

    def check_access(self) -> None:
        """Make one small request, so that a missing licence shows before any large download."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        with self._explained():
            url = hf_hub_url(self.repo, self.marker, revision=self.revision)
            _patiently(lambda: get_hf_file_metadata(url))

    def fetch(self) -> None:
        folder = self.done.parent
        # Under a fixed name, so that an interrupted download of many gigabytes goes on.
        draft = folder.with_name(PARTIAL + folder.name)
        with self._explained():
            checksums = _patiently(lambda: self._download(draft))
        write_text(draft / self.done.name, json.dumps(checksums, indent=1))
        with atomic(folder) as finished:
            draft.rename(finished)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError

        credentials.key_in(credentials.HUB_TOKEN)
        try:
            yield
        except UserError:
            raise
        except RemoteEntryNotFoundError:
            advice = f" Is it an adapter? {AS_ADAPTER}" if self.marker == MODEL_CONFIG else ""
            raise UserError(f"{self.repo} has no {self.marker} at that revision.{advice}") from None
        except Exception as error:  # the Hub's client has no one base class for its failures
            log.debug("The download failed", exc_info=True)
            advice = (
                f"Accept its licence at https://huggingface.co/{self.repo}, then set HF_TOKEN."
                if isinstance(error, GatedRepoError)
                else "Check the network and the model's `repo` and `revision`, then run again. For "
                f"an offline machine, run `whentoask fetch` elsewhere and copy {RESOURCES}/ over."
            )
            reason = error if isinstance(error, TransientError) else type(error).__name__
            raise UserError(f"Could not download {self.repo} ({reason}). {advice}") from None

    def _download(self, draft: Path) -> dict[str, str]:
        from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_download, hf_hub_url

        patterns = [pattern for pattern in MODEL_FILES if self.weights or pattern != WEIGHTS]
        listed = HfApi().model_info(self.repo, revision=self.revision).siblings or []
        checksums = {}
        for name in (file.rfilename for file in listed):
            if "/" in name or not any(Path(name).match(pattern) for pattern in patterns):
                continue
            path = Path(hf_hub_download(self.repo, name, revision=self.revision, local_dir=draft))
            # The Hub tags a large file with its SHA-256, and a small one with its git blob id.
            tag = get_hf_file_metadata(hf_hub_url(self.repo, name, revision=self.revision)).etag
            checksums[name] = checksum(path, "sha256" if len(tag or "") == 64 else "git_blob")
            if checksums[name].partition(":")[2] != tag:
                path.unlink()
                raise UserError(f"{name} of {self.repo} arrived damaged. Run again to refetch it.")
        if self.weights and not any(Path(name).match(WEIGHTS) for name in checksums):
            raise UserError(f"{self.repo} has no safetensors weights, and pickles are not loaded.")
        shutil.rmtree(draft / ".cache")
        return checksums


def _patiently(request: Callable[[], Result]) -> Result:
    """Wait for a Hub that is busy. Its client keeps each finished file in the meantime."""

    def attempt() -> Result:
        try:
            return request()
        except Exception as error:
            # The client may wrap the response's error in one of its own.
            for cause in (error, error.__cause__):
                if isinstance(cause, Exception) and isinstance(
                    failure := as_failure(cause), TransientError
                ):
                    raise failure from None
            raise

    return backoff.retry(attempt, "the Hugging Face Hub")


class ServingEnvironment:
    """vLLM pins a torch of its own, so it cannot live beside the trainers."""

    gigabytes = 12.0

    def __str__(self) -> str:
        return (
            f"{', '.join(_serving_pins())} from the package index, into an environment of its own"
        )

    @property
    def done(self) -> Path:
        return RESOURCES / "envs" / f"serving-{key_of(_serving_pins())}" / "fetched"

    @property
    def command(self) -> list[str]:
        return [
            *(str(self.done.parent / "bin" / "vllm"), "serve", "{folder}"),
            *("--served-model-name", "{model}", "--host", "127.0.0.1", "--port", "{port}"),
            *("--tensor-parallel-size", "{gpus}"),
            *("--generation-config", "vllm"),  # a model's bundled settings must not shape a sample
        ]

    def fetch(self) -> None:
        folder = self.done.parent  # in place, since an environment does not survive a rename
        install = [str(folder / "bin" / "python"), "-m", "pip", "install", *_serving_pins()]
        for command in ([sys.executable, "-m", "venv", "--clear", str(folder)], install):
            ended = subprocess.run(command, capture_output=True, text=True)
            log.debug("%s", hidden(ended.stdout + ended.stderr))
            if ended.returncode:
                said = hidden(ended.stderr)[-1000:]
                raise UserError(
                    f"Could not install {self}:\n{said}\nTo use a server that you "
                    "have, give the model's `server` a `command`, or set its `url_variable`."
                )
        write_text(self.done, "")


@cache
def _serving_pins() -> list[str]:
    return read_yaml(ENVS / "serving.yaml")["dependencies"][-1]["pip"]


@cache
def parameters_in(folder: Path) -> int:
    """Count a model's parameters from the headers of its safetensors files."""
    count = 0
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            if size >= path.stat().st_size:
                raise UserError(f"{path} is not a safetensors file. Is it a pointer of Git LFS?")
            tensors = json.loads(file.read(size))
        count += sum(math.prod(entry["shape"]) for entry in tensors.values() if "shape" in entry)
    return count


@dataclass(frozen=True)
class Merge:
    base: Path
    adapter: Path
    key: str
    parts: tuple[Path, ...]  # the downloads that come first
    parameters: float | None

    def __str__(self) -> str:
        return f"{self.adapter}, merged into {self.base}"

    @property
    def done(self) -> Path:
        return RESOURCES / "models" / f"merged-{self.key}" / "fetched"

    @property
    def gigabytes(self) -> float:
        return 4 * (self.parameters or 0) / 1e9

    def fetch(self) -> None:
        try:
            from peft import PeftModel
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError:
            raise UserError(f"Merging an adapter needs PEFT. {install('train')}") from None

        # An adapter may bring a chat template of its own, and tokens for it.
        has_tokenizer = (self.adapter / "tokenizer_config.json").exists()
        tokenizer = AutoTokenizer.from_pretrained(self.adapter if has_tokenizer else self.base)
        network = AutoModelForCausalLM.from_pretrained(
            self.base, dtype="float32", use_safetensors=True
        )
        if len(tokenizer) > network.get_input_embeddings().num_embeddings:
            network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "(?s).*Found (missing|unexpected) adapter keys")
                adapted = PeftModel.from_pretrained(network, self.adapter, torch_device="cpu")
            network = adapted.merge_and_unload()
        except (AttributeError, RuntimeError, UserWarning, ValueError) as error:
            raise UserError(
                f"Could not merge {self.adapter} into {self.base}. Is it an adapter of that model, "
                f"and of a kind that can be merged, such as LoRA?\n{str(error)[:400]}"
            ) from None
        with atomic(self.done.parent) as draft:
            network.save_pretrained(draft)
            tokenizer.save_pretrained(draft)
            write_text(draft / self.done.name, "")
