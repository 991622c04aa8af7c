"""A random order that depends on nothing but names."""

import hashlib
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def shuffled(items: Iterable[Item], name: Callable[[Item], str] = str) -> list[Item]:
    """Shuffle by hash, which unlike `random.shuffle` is the same in every version of Python."""
    return sorted(items, key=lambda item: hashlib.sha256(name(item).encode()).digest())
