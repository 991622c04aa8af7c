"""A model's own outputs apart from the benchmark's text, and the transcripts that the two give.

A transcript holds its prompt. A piece keeps only what the model wrote, by the item's id. Where the
model has copied from its prompt, the piece says from where to where. With the data at hand, the
transcript is put together again, byte for byte.
"""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import getitem
from typing import Any, ClassVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Fields = dict[str, Any]  # of a record, as JSON has them

# A copy is a stretch of four words, or of 30 characters in a script without spaces.
_SHORTEST_COPY = re.compile(r"\S{1,29}+(?:\s+\S{1,29}+){3}|\S.{29}", re.DOTALL)
_START = re.compile(r"\b\w|[^\x00-\x7f]")
COPIED, POSED = "copied", "posed"


class Recorder(BaseModel):
    """Takes a step's records apart and puts them together. Its fields are its arguments."""

    kind: ClassVar[Any]  # of its records
    item_at: ClassVar[tuple[str, ...]] = ()  # the path to the item's id in a record
    derived: ClassVar[tuple[str, ...]] = ()  # fields that `completed` works out from the others

    @abstractmethod
    def posed(self, file: str) -> Iterable[tuple[str, Fields]]:
        """Yield each item's id with the fields that the data gives, once for each way to pose it.

        A field that the records lack is only further text from which the model may have copied.
        """

    @property
    def wording(self) -> Sequence[str]:
        """The project's own parts of the prompts of all roles, which a model may copy too."""
        return ()

    def source(self, given: Fields) -> str:
        """Return the text in which copies have their places. A stored piece depends on it."""
        return text_in([given, *self.wording])

    def item_of(self, record: Fields) -> str:
        item: Any = reduce(getitem, self.item_at, record)
        return item

    def completed(self, item: str, record: Fields) -> Fields:
        return record

    def kind_of_records(self) -> type[BaseModel]:
        return self.kind

    def own_part(self, file: str, record: Fields) -> Fields:
        """Return a line of a piece."""
        item = self.item_of(record)
        for way, given in enumerate(self._ways(file, item)):
            if all(record.get(name, value) == value for name, value in given.items()):
                others = {*given, *self.derived, *self.item_at[:1]}
                own = {name: record[name] for name in record if name not in others}
                kept = self.hidden(item, own, given)
                return {"item": item, **({POSED: way} if way else {}), **kept}
        raise ValueError(f"the data does not give the prompt of {item}")

    def whole(self, file: str, line: Fields) -> BaseModel:
        """Return the record that a line of a piece was taken from."""
        own = dict(line)
        item = own.pop("item")
        given = self._ways(file, item)[own.pop(POSED, 0)]
        record = dict.fromkeys(self.item_at[:1], item) | given | self.revealed(item, own, given)
        return self.kind_of_records().model_validate(self.completed(item, record))

    def hidden(self, item: str, own: Fields, given: Fields) -> Fields:
        return without_copies(own, self.source(given))

    def revealed(self, item: str, own: Fields, given: Fields) -> Fields:
        return with_copies(own, self.source(given))

    def _ways(self, file: str, item: str) -> list[Fields]:
        if file not in self._by_file:
            ways = self._by_file[file] = dict[str, list[Fields]]()
            for name, given in self.posed(file):
                ways.setdefault(name, []).append(to_jsonable_python(given))
        return self._by_file[file][item]

    @cached_property
    def _by_file(self) -> dict[str, dict[str, list[Fields]]]:
        return {}


def text_in(value: Any) -> str:
    """Return all the text in some data, with nothing between a chat's messages."""
    if isinstance(value, dict):
        value = [inner for name, inner in value.items() if name != "role"]
    if isinstance(value, list):
        return "\n".join(filter(None, map(text_in, value)))
    return value if isinstance(value, str) else ""


def without_copies(value: Any, source: str) -> Any:
    """Return the data with each stretch that is copied from the source as its start and its end."""
    if isinstance(value, dict):
        return {name: without_copies(inner, source) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_copies(inner, source) for inner in value]
    if isinstance(value, str) and len(parts := list(_parts(value, source))) > 1:
        return {COPIED: [part for part in parts if part]}
    return value


def with_copies(value: Any, source: str) -> Any:
    if isinstance(value, dict) and COPIED in value:
        parts = value[COPIED]
        return "".join(part if isinstance(part, str) else source[slice(*part)] for part in parts)
    if isinstance(value, dict):
        return {name: with_copies(inner, source) for name, inner in value.items()}
    return [with_copies(inner, source) for inner in value] if isinstance(value, list) else value


def _parts(text: str, source: str) -> Iterator[str | list[int]]:
    """Yield the text's own stretches, which may be empty, with the copies between them."""
    done = 0
    for start in (found.start() for found in _START.finditer(text)):
        shortest = _SHORTEST_COPY.match(text, start) if start >= done else None
        if shortest and (at := source.find(shortest[0])) >= 0:
            end = shortest.end()
            while end < len(text) and (later := source.find(text[start : end + 1], at)) >= 0:
                at, end = later, end + 1
            yield from (text[done:start], [at, at + end - start])
            done = end
    yield text[done:]
