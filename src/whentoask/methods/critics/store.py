"""Arrays that are costly to compute, kept on disk for every job that needs them."""

import hashlib
import json
import time
import uuid
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whentoask.core.files import atomic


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
        for path in sorted(folder.glob("*.npz")) if folder else ():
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
