"""The frozen model beneath the critics. What it makes of a state is computed once, and stored."""

import hashlib
import json
import time
import uuid
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from torch import Tensor

from whentoask.core.files import atomic
from whentoask.methods.critics import Proposals
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, Completion, LanguageModel, Sampling, continue_from, say
from whentoask.models.local.model import LocalModel, drop_caches
from whentoask.models.source import ModelSource

BranchProposals = tuple[list[Completion], list[Completion]]  # questions, answers
_BRANCHES = TypeAdapter(BranchProposals)


class Store:
    """A cache of tensors on disk.

    Each batch is a file of its own, so jobs share it without locks.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.values: dict[str, NDArray] = {}
        self.costs: dict[str, float] = {}
        self.computed = 0  # by this job
        self.seconds_saved = 0.0  # what the values that it found had cost, for honest latencies
        paths = sorted(folder.glob("*.npz")) if folder else []
        for path in paths:
            if not zipfile.is_zipfile(path):  # cut short, so its values are computed again
                continue
            with np.load(path) as batch:
                self._keep(batch["keys"].tolist(), batch["values"], float(batch["seconds"]))

    def get(self, inputs: Sequence[Any], compute: Callable[[list], NDArray]) -> list[NDArray]:
        keys = [hashlib.sha256(json.dumps(given).encode()).hexdigest() for given in inputs]
        missing = {
            key: given for key, given in zip(keys, inputs, strict=True) if key not in self.values
        }
        self.seconds_saved += sum(self.costs[key] for key in set(keys) - missing.keys())
        if missing:
            # Keys and values that were kept round otherwise, and a resumed job would lack them.
            drop_caches()
            start = time.perf_counter()
            values = compute(list(missing.values()))
            seconds = (time.perf_counter() - start) / len(missing)
            self._keep(list(missing), values, seconds)
            self.computed += len(missing)
            if self.folder:
                with atomic(self.folder / f"{uuid.uuid4().hex}.npz") as draft:
                    np.savez(draft, keys=list(missing), values=values, seconds=seconds)
        return [self.values[key] for key in keys]

    def _keep(self, keys: list[str], values: NDArray, seconds: float) -> None:
        self.values.update(zip(keys, values, strict=True))
        self.costs.update(dict.fromkeys(keys, seconds))


def propose(
    model: LanguageModel,
    chats: Sequence[Chat],
    labels: tuple[str, str],
    settings: Proposals,
    seed: int,
) -> list[BranchProposals]:
    """`labels` begin a question and an answer."""
    openings = [label for label in labels for _ in range(settings.samples)]
    # A second action after the first would turn a question into an answer, or the reverse.
    sampling = Sampling(settings.max_new_tokens, settings.temperature, seed, ("\n", *labels))
    repeated = [chat for chat in chats for _ in openings]
    written = continue_from(model, repeated, openings * len(chats), sampling)
    halves = [
        written[at : at + settings.samples] for at in range(0, len(written), settings.samples)
    ]
    return list(zip(halves[::2], halves[1::2], strict=True))


class Backbone:
    def __init__(
        self, source: ModelSource, settings: Proposals, seed: int, cache: Path | None
    ) -> None:
        model = connect(source.model_copy(update={"reply_tokens": None}))  # as in its training
        assert isinstance(model, LocalModel)
        self.model, self.settings, self.seed = model, settings, seed
        self.hidden_size: int = self.model.network.config.hidden_size
        self._proposals = Store(cache and cache / "proposals")
        self._hidden = Store(cache and cache / "hidden")

    @property
    def seconds_saved(self) -> float:
        return self._proposals.seconds_saved + self._hidden.seconds_saved

    @property
    def states_computed(self) -> int:
        return self._hidden.computed

    def proposals(self, chats: Sequence[Chat], labels: tuple[str, str]) -> list[BranchProposals]:
        def compute(missing: list[Chat]) -> NDArray:
            proposed = propose(self.model, missing, labels, self.settings, self.seed)
            return np.array([_BRANCHES.dump_json(branches) for branches in proposed])

        return [
            _BRANCHES.validate_json(bytes(proposal))
            for proposal in self._proposals.get(chats, compute)
        ]

    def hidden(self, chats: Sequence[Chat], actions: Sequence[str]) -> Tensor:
        """The last hidden state after each action, or before any if that is empty."""
        whole = [[*chat, say("assistant", text)] for chat, text in zip(chats, actions, strict=True)]
        rows = self._hidden.get(whole, lambda missing: self.model.embed(missing).numpy())
        return torch.from_numpy(np.stack(rows))
