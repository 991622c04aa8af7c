"""Test, development and training folds, cut by group in an order that depends only on names."""

import hashlib
from collections.abc import Callable, Iterable
from typing import ClassVar, Generic, Self, TypeVar

from pydantic import model_validator

from whentoask.core.settings import Settings

Item = TypeVar("Item")


def shuffled(items: Iterable[Item], name: Callable[[Item], str] = str) -> list[Item]:
    """Shuffle by hash, which unlike `random.shuffle` is the same in every version of Python."""
    return sorted(items, key=lambda item: hashlib.sha256(name(item).encode()).digest())


class Fold(Settings):
    """A study adds its size, under the name of its groups. None takes all that is left."""

    unit: ClassVar[str]
    file: str  # a name in data.yaml, or "demo"

    @property
    def size(self) -> int | None:
        return getattr(self, self.unit)


Sized = TypeVar("Sized", bound=Fold)


class Folds(Settings, Generic[Sized]):
    """Cut in this order, so that more training data leaves the other two as they were."""

    test: Sized
    dev: Sized
    train: Sized

    def taken_before(self, name: str) -> int:
        folds = dict(self)
        file, earlier = folds[name].file, list(folds.values())[: list(folds).index(name)]
        sizes = [fold.size for fold in earlier if fold.file == file]
        if None in sizes:
            raise ValueError(f"only the last fold cut from {file} may take all of it")
        return sum(sizes)

    @model_validator(mode="after")
    def _leave_something(self) -> Self:
        for name, _ in self:
            self.taken_before(name)
        return self
