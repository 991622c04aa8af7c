"""The two domains, each a set of tools and the tables that every episode starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from whentoask.core.errors import UserError, unknown
from whentoask.environments.taubench import airline, retail
from whentoask.environments.taubench.data import Task, read_table, read_tasks
from whentoask.environments.taubench.database import Records
from whentoask.environments.taubench.tools import Tool

TOOLS = {"airline": airline.TOOLS, "retail": retail.TOOLS}
TABLES: dict[str, Mapping[str, tuple[str, ...]]] = {
    "airline": airline.TABLES,
    "retail": retail.TABLES,
}


@dataclass(frozen=True)
class Domain:
    """Read it once: any number of episodes can share it, and none changes it."""

    name: str
    tools: Mapping[str, Tool] = field(repr=False)
    tables: Mapping[str, Records] = field(repr=False)


def read_domain(name: str, files: Mapping[str, Path]) -> Domain:
    """Read a domain. `files` gives the JSON file of each of its tables."""
    needed = _tables_of(name)
    if missing := [table for table in needed if table not in files]:
        raise UserError(f"The {name} domain needs a file for each of: {', '.join(missing)}.")
    tables = {table: read_table(files[table], fields) for table, fields in needed.items()}
    return Domain(name, TOOLS[name], tables)


def read_folder(folder: Path, name: str) -> tuple[Domain, list[Task]]:
    """A domain and its test tasks, from `<name>/<table>.json` and `<name>/tasks_test.json`."""
    files = {table: folder / name / f"{table}.json" for table in _tables_of(name)}
    return read_domain(name, files), read_tasks(folder / name / "tasks_test.json")


def _tables_of(name: str) -> Mapping[str, tuple[str, ...]]:
    if name not in TABLES:
        raise UserError(unknown("domain", name, TABLES))
    return TABLES[name]
