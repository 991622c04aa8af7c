"""Faster paths for a GPU, which the config turns on. None is a default: none has run on one.

Like torch's own backend flags, they hold for the whole process, which is one job.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, get_args

Speedup = Literal["flex_attention", "fused_loss", "unsynced_decoding"]
ALL: tuple[Speedup, ...] = get_args(Speedup)

enabled: set[Speedup] = set()


def choose(names: Iterable[Speedup]) -> None:
    enabled.intersection_update(names := set(names))
    enabled.update(names)


@contextmanager
def only(names: Iterable[Speedup]) -> Iterator[None]:
    before = set(enabled)
    choose(names)
    try:
        yield
    finally:
        choose(before)
