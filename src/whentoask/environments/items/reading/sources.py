"""The rows of a data set, wherever it is."""

from collections.abc import Callable, Iterator
from pathlib import Path

from whentoask.core import credentials, redaction
from whentoask.core.errors import UserError, install, unknown
from whentoask.core.odd_rows import is_pinned
from whentoask.core.plugin_files import resolve
from whentoask.core.rows import Entry, numbered, paths_in, read_entries
from whentoask.core.sheets import NoHeaderError, as_heading
from whentoask.environments.items.reading.layout import REQUIRED, Layout, likely_options

ROWS_SEARCHED = 2_000  # for the names of nested fields to suggest


def read_parts(
    layout: Layout, flattened: Callable[[dict], dict] | None = None
) -> Iterator[tuple[str, str, list[Entry]]]:
    """Yield each part's name, its split if the whole of it is one, and its rows."""
    if layout.function:
        name = layout.function.rpartition(":")[2]
        parts = [(name, "", numbered(resolve(layout.function)(), name))]
    elif layout.hub:
        parts = list(_from_the_hub(layout))
    else:
        files: dict = layout.splits or {"": layout.path}
        parts = [(str(path), split, _from_a_file(path, layout)) for split, path in files.items()]
    for name, split, entries in parts:
        if flattened:
            entries = [_flatten(entry, flattened) for entry in entries]
        _check_columns(name, entries, layout)
        yield name, split, entries


def _flatten(entry: Entry, flattened: Callable[[dict], dict]) -> Entry:
    try:
        return entry if entry.problem else entry._replace(values=flattened(entry.values))
    except (LookupError, TypeError, AttributeError) as error:
        return entry._replace(problem=f"it is not in the released form ({error!r})")


def _from_a_file(path: Path, layout: Layout) -> list[Entry]:
    headings = layout.headings()
    required = [headings[name][0] for name in REQUIRED]
    optional = {path for paths in headings.values() for path in paths}
    try:
        return read_entries(path.expanduser(), required, optional, layout.rows)
    except NoHeaderError as error:
        raise UserError(f"{error}{likely_options(error.headings, headings)}") from None


def _from_the_hub(layout: Layout) -> Iterator[tuple[str, str, list[Entry]]]:
    try:
        from datasets import load_dataset
    except ImportError:
        raise UserError(f"A data set on the Hub needs `datasets`. {install('train')}") from None
    credentials.key_in(credentials.HUB_TOKEN)
    try:
        splits = load_dataset(layout.hub, layout.subset, revision=layout.revision)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Could not load {layout.hub}: {redaction.hidden(str(error))}") from None
    for split, rows in splits.items():
        name = f"{layout.hub}, {split}"
        yield name, split * ("test" in splits), numbered(rows, name)


def _check_columns(name: str, entries: list[Entry], layout: Layout) -> None:
    present = dict.fromkeys(heading for entry in entries for heading in entry.values)
    present |= dict.fromkeys(
        path for entry in entries[:ROWS_SEARCHED] for path in paths_in(entry.values)
    )
    headings = layout.headings()
    # A released training file may lack the further annotations of its test file.
    needed = 1 if is_pinned(Path(name)) else None
    wanted = [path for ours in (*REQUIRED, *layout.columns) for path in headings[ours][:needed]]
    for path in [*wanted, *map(as_heading, layout.slices)] if present else ():
        if path not in present and not any(path in paths_in(entry.values) for entry in entries):
            raise UserError(
                f"{name}: {unknown('column', path, present)}.{likely_options(present, headings)}"
            )
