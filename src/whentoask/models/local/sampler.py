"""Let a vLLM server generate for a local model. Prompts and replies travel as tokens.

The server holds the base weights, and is handed each adapter as a folder on this node.
"""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from peft import PeftModel

from whentoask.models.interface import Sampling
from whentoask.models.local.decoding import Generated, Noise
from whentoask.models.local.tree import Tokens
from whentoask.models.served.responses import Choice, RequestBody
from whentoask.models.source import Endpoint, ModelSource


class Sampler:
    def __init__(self, endpoint: Endpoint) -> None:
        from whentoask.models.served.client import Client  # whose import takes a second

        self.client = Client(ModelSource(endpoint=endpoint))
        self.base = self.name = endpoint.model
        self._saved: tempfile.TemporaryDirectory | None = None

    def use(self, adapter: Path) -> None:
        """Sample with this adapter from now on."""
        if self.name != self.base:
            self.client.tell("/unload_lora_adapter", {"lora_name": self.name})
        # A name of its own, or the server would reuse what it computed with an earlier adapter.
        self.name = f"{adapter.name}-{np.random.default_rng().integers(2**62)}"
        loaded = {"lora_name": self.name, "lora_path": str(adapter.absolute())}
        self.client.tell("/load_lora_adapter", loaded)

    def follow(self, network: PeftModel) -> None:
        """Sample with the network's adapter as it is now."""
        saved = tempfile.TemporaryDirectory(prefix="whentoask-adapter-")
        network.save_pretrained(saved.name, selected_adapters=["default"])
        self.use(Path(saved.name))
        self._saved = saved  # kept, since the server may read it again

    def generate(
        self,
        prompts: Sequence[Tokens],
        noise: Noise,
        sampling: Sampling,
        stops: Collection[int],
    ) -> list[Generated]:
        options = {
            "model": self.name,
            "max_tokens": sampling.max_new_tokens,
            "temperature": sampling.temperature,
            "stop_token_ids": sorted(stops),
            "ignore_eos": True,  # only our own stops end a reply
            "logprobs": 0,
            "return_token_ids": True,
        }
        requests = [
            options | {"prompt": list(prompt), "seed": int(row[0] * 2**53)}
            for prompt, row in zip(prompts, noise, strict=True)
        ]
        return self.client.ask_all(requests, self._read)

    def _read(self, request: RequestBody, choice: Choice) -> Generated:
        given = (choice.logprobs and choice.logprobs.token_logprobs) or []
        logprobs = [value for value in given if value is not None]
        if not choice.token_ids or len(logprobs) != len(choice.token_ids):
            lack = "its reply lacks `token_ids` with their log-probabilities, which vLLM gives"
            raise self.client.failure(lack)
        return Generated(choice.token_ids, logprobs)
