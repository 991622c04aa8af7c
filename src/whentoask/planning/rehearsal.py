"""What a rehearsal changes in a plan: short settings, the longest items, and perhaps stand-ins."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.files import atomic, write_text
from whentoask.core.layout import CONFIG, RESOURCES
from whentoask.core.settings import Settings, read_yaml
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.models.architecture import Architecture
from whentoask.planning.arguments import KeyedArgument, key_of
from whentoask.planning.config import Config, ModelEntry
from whentoask.planning.downloads import ModelDownload

LONGEST = Step("prepare.longest", 1, f"{__name__}:keep_longest")
NUMERICS = Step("predict.numerics", 1, "whentoask.models.local.numerics:check")
UPDATES, FEWEST_RECORDS = 2, 4
STAND_IN_PARAMETERS = 2e5
UNLIMITED_IF_NULL = ("retail", "airline", "collected_tasks")  # elsewhere, null turns a thing off

# For an endpoint of which nothing is known.
ANY_ARCHITECTURE = Architecture(
    model_type="llama", num_hidden_layers=2, hidden_size=64, num_attention_heads=4
)
STAND_INS = RESOURCES / "stand-ins"


class Rehearsal(StrEnum):
    REAL = "real"  # the configured models and data
    STAND_INS = "stand-ins"  # tiny random models and invented data
    FULL_SIZE = "full-size"  # random models of the real shapes, and invented data padded in length

    @property
    def stands_in(self) -> bool:
        return self is not Rehearsal.REAL

    def configure(self, config: Config, has_gpu: bool) -> Config:
        changes: dict[str, Any] = {"seeds": config.seeds[:1]}
        if self is Rehearsal.STAND_INS:
            small = {"parameters": STAND_IN_PARAMETERS}
            models = {name: entry.model_copy(update=small) for name, entry in config.models.items()}
            changes |= {"models": models, "device": config.device if has_gpu else "cpu"}
        return config.model_copy(update=changes)

    def shorten(self, study: str, settings: Settings) -> dict[str, Any]:
        """Return a study's settings as config/rehearsal.yaml changes them."""
        rules = _rules()
        values = _capped(settings.model_dump(mode="json"), rules["caps"])
        values |= {key: value for key, value in rules["values"].items() if key in values}
        if not values["methods"]:  # a study whose methods always run
            del values["methods"]
        if self is Rehearsal.REAL:
            return values
        values = _replaced(values, rules["stand_ins"]["studies"].get(study, {}))
        size = "full_size" if self is Rehearsal.FULL_SIZE else "stand_ins"
        return _capped(values, rules[size]["caps"])


def records_to_rehearse(settings: Settings) -> int:
    """Return how many records fill a whole batch of an evaluation, and a few updates."""
    sizes = [FEWEST_RECORDS]
    for key, value in _leaves(settings.model_dump()):
        if key.endswith("_per_batch") or key == "groups_per_step":
            sizes.append(value * (UPDATES if key == "groups_per_step" else 1))
    return max(sizes)


def keep_longest(workspace: Workspace, records: Path, count: int, label: str | None) -> Statistics:
    """Copy a split's longest records: as many with the `label` as without, where it has both."""
    kinds: tuple[list[bytes], list[bytes]] = [], []
    for line in sorted(records.read_bytes().splitlines(keepends=True), key=len, reverse=True):
        kinds[bool(label and json.loads(line)[label])].append(line)
    ranked = sorted((rank, line) for kind in kinds for rank, line in enumerate(kind))
    (workspace.out / records.name).write_bytes(b"".join(line for _, line in ranked[:count]))
    return {"records": min(count, len(ranked))}


@cache
def _rules() -> dict[str, Any]:
    return read_yaml(CONFIG / "rehearsal.yaml")


def _capped(values: dict[str, Any], caps: dict[str, int]) -> dict[str, Any]:
    capped = {}
    for key, value in values.items():
        if isinstance(value, dict):
            value = _capped(value, caps)
        elif key in caps and (value is not None or key in UNLIMITED_IF_NULL):
            value = caps[key] if value is None else min(value, caps[key])
        capped[key] = value
    return capped


def _replaced(values: Any, changes: Any) -> Any:
    """Change only what the study has, so that nothing that it leaves out comes back."""
    if not (isinstance(values, dict) and isinstance(changes, dict)):
        return changes if values is not None or not isinstance(changes, dict) else None
    return {
        key: _replaced(value, changes[key]) if key in changes else value
        for key, value in values.items()
    }


def _leaves(values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield from _leaves(value) if isinstance(value, dict) else [(key, value)]


@dataclass(frozen=True)
class StandIn:
    """A random model of an entry's architecture, which is built where another is downloaded."""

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
    def folder(self) -> KeyedArgument:
        return KeyedArgument(str(self.done.parent), self.done.parent.name, (self.done,))

    def fetch(self) -> None:
        from whentoask.models.local.random_models import write_random_model

        with atomic(self.done.parent) as draft:
            write_random_model(draft, self.architecture, self.full_size)
            write_text(draft / self.done.name, "")
