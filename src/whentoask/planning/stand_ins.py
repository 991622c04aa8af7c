"""A random model in place of a configured one, as something that a plan fetches."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.files import atomic, write_text
from whentoask.core.layout import RESOURCES
from whentoask.models.architecture import Architecture
from whentoask.models.source import Endpoint
from whentoask.planning.config import ModelEntry
from whentoask.planning.jobs import Given, key_of
from whentoask.planning.model_downloads import ModelDownload

# For an endpoint of which nothing is known.
ANY_ARCHITECTURE = Architecture(
    model_type="llama", num_hidden_layers=2, hidden_size=64, num_attention_heads=4
)
STAND_INS = RESOURCES / "stand-ins"
SERVER = [sys.executable, "-m", "whentoask.models.stand_in_server", "{folder}", "{port}"]


@dataclass(frozen=True)
class StandIn:
    name: str
    architecture: Architecture
    full_size: bool = False
    gigabytes = 0.0

    @classmethod
    def of(cls, name: str, entry: ModelEntry, full_size: bool = False) -> "StandIn":
        folder = entry.path and entry.path.expanduser()
        if entry.repo and entry.revision:
            folder = ModelDownload(entry.repo, entry.revision, weights=True).done.parent
        known = entry.architecture or (Architecture.from_folder(folder) if folder else None)
        if not (known or entry.endpoint):
            raise UserError(
                f"models.{name}: a stand-in needs the model's shape. Give the entry an "
                "`architecture`, or run `whentoask fetch` first."
            )
        if full_size and not (known and known.vocab_size):
            raise UserError(f"models.{name}: --full-size needs `architecture.vocab_size`.")
        return cls(name, known or ANY_ARCHITECTURE, full_size)

    def __str__(self) -> str:
        size = "full-size" if self.full_size else "tiny"
        return f"a {size} stand-in for {self.name}, which is built here"

    @property
    def done(self) -> Path:
        key = key_of([self.name, self.architecture.model_dump(), self.full_size])
        return STAND_INS / f"{self.architecture.model_type}-{key}" / "fetched"

    @property
    def folder(self) -> Given:
        return Given(str(self.done.parent), self.done.parent.name, (self.done,))

    def served_as(self, endpoint: Endpoint) -> Given:
        """Return an endpoint with the real one's options, which each job starts on the CPU."""
        kept = endpoint.model_dump(include={"model", "concurrency", "extra_body"})
        server: dict[str, Any] = {"memory_gb": 1, "startup_minutes": 5, "on_gpu": False}
        server |= {"folder": self.folder.value, "command": SERVER}
        value = Endpoint(**kept, weights=self.folder.identity).model_dump() | {"server": server}
        return Given(value, [endpoint.model, self.folder.identity], self.folder.needs)

    def fetch(self) -> None:
        from whentoask.models.random_models import write_random_model

        with atomic(self.done.parent) as draft:
            write_random_model(draft, self.architecture, self.full_size)
            write_text(draft / self.done.name, "")
