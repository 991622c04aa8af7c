"""The rows of a data set, wherever it is."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core import credentials
from whentoask.core.credentials import hidden
from whentoask.core.errors import UserError, install, shortened
from whentoask.core.layout import located
from whentoask.core.plugin_files import resolve
from whentoask.data.items.fields import holds_messages
from whentoask.data.items.layout import CHATS, OPTIONAL, REQUIRED, Headings, Layout, LayoutError
from whentoask.data.odd_rows import is_pinned
from whentoask.data.rows import Entry, decoded, look_up, numbered, paths_in, read_entries
from whentoask.data.sheets import NoHeaderError, as_heading, is_among

ROWS_SEARCHED = 2_000  # for the names of nested fields to list
CHATS_SEARCHED = 20  # rows, to tell whether a column has lists of messages


class Part(NamedTuple):
    """A file, or a split on the Hub."""

    name: str
    split: str  # if the whole of it is one
    entries: list[Entry]
    no_header: str = ""  # the complaint, if its rows were read under a guess at the header


class MappedPart:
    """A part, with our columns found in it."""

    def __init__(self, part: Part, layout: Layout) -> None:
        self.part, self.layout = part, layout
        self.present = set(chain.from_iterable(entry.values for entry in part.entries))
        # A column called `conversation` may as well hold an id.
        no_chats = {name for name in CHATS if name in self.present and not self.has_chats(name)}
        self.headings = layout.headings(self.present - no_chats)
        self.paths = [*chain(*self.headings.values()), *map(as_heading, layout.slices)]
        self.entries = part.entries
        for path in self.paths:
            if path not in self.present and is_among(path, self.present):
                self.entries = _with_field_of_cells(self.entries, path)

    def has(self, path: str) -> bool:
        if path in self.present or not is_among(path, self.present):
            return path in self.present
        return any(
            _is_filled(look_up(entry.values, path)) or path in paths_in(given.values)
            for entry, given in zip(self.entries, self.part.entries, strict=True)
        )

    def has_chats(self, path: str) -> bool:
        searched = self.part.entries[:CHATS_SEARCHED]
        return any(holds_messages(look_up(entry.values, path)) for entry in searched)

    def filled(self) -> Headings:
        """The headings, without paths for the columns in which no row need be searched."""
        return {
            name: paths if any(is_among(path, self.present) for path in paths) else []
            for name, paths in self.headings.items()
        }

    def unused(self) -> set[str]:
        return self.present - {*self.paths, *(path.partition(".")[0] for path in self.paths)}

    def names(self) -> list[str]:
        """The paths of its fields, in the order of the file."""
        searched = self.part.entries[:ROWS_SEARCHED]
        nested = (path for entry in searched for path in paths_in(entry.values))
        return list(dict.fromkeys([*nested, *sorted(self.present)]))

    def check(self) -> None:
        """Refuse it if it lacks a column that is required, or that an option names."""
        name, layout = self.part.name, self.layout
        if self.part.no_header:
            raise LayoutError(self.part.no_header)
        if layout.all_ambiguous and self.headings["ambiguous"]:
            raise UserError(f"{name} has labels under `ambiguous`, so leave out --all-ambiguous.")
        # A released training file may lack the further annotations of its test file.
        needed = 1 if is_pinned(Path(name)) else None
        wanted = [
            typed
            for ours in (*REQUIRED, *layout.columns)
            for typed in (layout.as_typed(ours) or self.headings[ours])[:needed]
        ]
        if not self.present or all(entry.problem for entry in self.entries):
            return  # its rows have faults of their own to report
        for typed in (*wanted, *layout.slices):
            if not self.has(as_heading(typed)):
                names = shortened(", ".join(self.names()))
                raise LayoutError(f"{name} has no column {typed[:200]!r}. It has: {names}.")


def read_parts(layout: Layout, flattened: Callable[[dict], dict] | None) -> list[Part]:
    if layout.function:
        name = layout.function.rpartition(":")[2]
        parts = [Part(name, "", numbered(resolve(layout.function)(), name, decode=True))]
    elif layout.hub:
        parts = list(_from_the_hub(layout))
    else:
        files: dict = layout.splits or {"": layout.path}
        parts = [_from_a_file(path, split, layout) for split, path in files.items()]
    if not flattened:
        return parts
    return [
        part._replace(entries=[_flatten(entry, flattened) for entry in part.entries])
        for part in parts
    ]


def _flatten(entry: Entry, flattened: Callable[[dict], dict]) -> Entry:
    try:
        return entry if entry.problem else entry._replace(values=flattened(entry.values))
    except (LookupError, TypeError, AttributeError) as error:
        return entry._replace(problem=f"it is not in the released form ({error!r})")


def _from_a_file(path: Path, split: str, layout: Layout) -> Part:
    file, mapped = located(path), layout.mapped()
    named = {heading for name in (*OPTIONAL, *mapped) for heading in mapped.get(name, [name])}
    try:
        entries = read_entries(file, layout.required(), named, layout.rows, decode=True)
        return Part(str(path), split, entries)
    except NoHeaderError as error:
        # The rows under the likeliest header are what a hint is tried on.
        entries = []
        if error.headings:
            with suppress(UserError):
                entries = read_entries(file, error.headings, (), decode=True)
        return Part(str(path), split, entries, str(error))


def _from_the_hub(layout: Layout) -> Iterator[Part]:
    try:
        from datasets import load_dataset
    except ImportError:
        raise UserError(f"A data set on the Hub needs `datasets`. {install('train')}") from None
    credentials.key_in(credentials.HUB_TOKEN)
    try:
        splits = load_dataset(layout.hub, layout.subset, revision=layout.revision)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Could not load {layout.hub}: {hidden(str(error))}") from None
    for split, rows in splits.items():
        name = f"{layout.hub}, {split}"
        yield Part(name, split if "test" in splits else "", numbered(rows, name))


def _with_field_of_cells(entries: list[Entry], path: str) -> list[Entry]:
    """Where a path leads into a column of JSON text, add what it finds as a column of its own."""
    column, _, inside = path.partition(".")
    if any(isinstance(entry.values.get(column), dict | list) for entry in entries):
        return entries

    def with_field(entry: Entry) -> Entry:
        cell = entry.values.get(column)
        if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
            return entry
        try:
            return entry._replace(values=entry.values | {path: look_up(decoded(cell), inside)})
        except ValueError as error:
            return entry._replace(problem=f"`{column}` cannot be read, since {error}")

    return list(map(with_field, entries))


def _is_filled(value: Any) -> bool:
    return any(map(_is_filled, value)) if isinstance(value, list) else value is not None
