"""An episode's view of the database: records are shared until they are edited."""

import hashlib
import json
from collections import ChainMap
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

Record = dict[str, Any]
Records = dict[str, Record]  # by id, in the file's order, on which the tools' outputs depend


class Table(Mapping[str, Record]):
    """Look a record up only to read it, since other episodes share it. To change it, `edit` it."""

    def __init__(self, originals: Records) -> None:
        self._originals = originals
        self._own: Records = {}

    def __getitem__(self, key: str) -> Record:
        return self._own[key] if key in self._own else self._originals[key]

    def __iter__(self) -> Iterator[str]:
        return iter(ChainMap(self._own, self._originals))

    def __len__(self) -> int:
        return len(ChainMap(self._own, self._originals))

    def edit(self, key: str) -> Record:
        if key not in self._own:
            self._own[key] = deepcopy(self._originals[key])
        return self._own[key]

    def put(self, key: str, record: Record) -> None:
        self._own[key] = record

    def changes(self) -> Records:
        """The records that are new, or that differ from the originals."""
        return {
            key: record
            for key, record in self._own.items()
            if _canonical(record) != _canonical(self._originals.get(key))
        }


class Database:
    def __init__(self, originals: Mapping[str, Records]) -> None:
        self._tables = {name: Table(records) for name, records in originals.items()}

    def __getitem__(self, name: str) -> Table:
        return self._tables[name]

    def changes(self) -> dict[str, Records]:
        return {name: found for name, table in self._tables.items() if (found := table.changes())}

    def hash(self) -> str:
        """Covers only the changes, so it compares states that began from the same files."""
        return hashlib.sha256(_canonical(self.changes()).encode()).hexdigest()


def _canonical(value: object) -> str:
    """Blind to the order of keys but, unlike `==`, not to the difference between 1 and 1.0."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
