"""One model's test outside any study: on one data set, or on only some of its items."""

import json
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from whentoask.core.step import Statistics, Step, Workspace

PART = Step("prepare.part", 1, f"{__name__}:part")


class Alone(NamedTuple):
    """The model that is tested, and the positions of the items that it meets."""

    model: str
    dataset: str
    start: int = 0
    stop: int | None = None


def part(
    workspace: Workspace, records: Path, start: int, stop: int | None, within: str | None
) -> Statistics:
    """Write a run of a split's items. A record is one item, or lists several `within` a field."""
    with records.open("rb") as lines, (workspace.out / records.name).open("wb") as out:
        kept = list(_cut(lines, within, stop) if within else islice(lines, start, stop))
        out.writelines(kept)
    assert not (within and start), "an item of such a record needs those before it"
    return {"records": len(kept)}


def _cut(lines: Iterator[bytes], within: str, stop: int | None) -> Iterator[bytes]:
    places = islice(count(), stop)
    for record in map(json.loads, lines):
        if not (items := [item for item, _ in zip(record[within], places, strict=False)]):
            return
        yield json.dumps(record | {within: items}).encode() + b"\n"
