"""A user's Python files: loading them, naming what is in them, and knowing them by content."""

import hashlib
import importlib.util
import pkgutil
import sys
import traceback
from functools import reduce
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from whentoask.core.errors import UserError

PREFIX = "whentoask_plugin_"
_digests: dict[str, str] = {}  # by module


class _Uncached(SourceFileLoader):
    """Python's bytecode cache would miss an edit that keeps a file's size within one second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def load(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    path = path.resolve()
    name = PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12]
    if name not in sys.modules or _digests[name] != _digest(path):
        spec = importlib.util.spec_from_file_location(name, path, loader=_Uncached(name, str(path)))
        assert spec and spec.loader
        sys.modules[name] = watched(importlib.util.module_from_spec(spec))
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            line = "".join(
                [f", line {at.lineno}" for at in frames if at.filename == str(path)][-1:]
            )
            raise UserError(f"{path}{line}: {type(error).__name__}: {error}") from error
    return sys.modules[name]


def watched(module: ModuleType) -> ModuleType:
    """Let the module's content into the key of each job that uses something from it."""
    _digests[module.__name__] = _digest(Path(str(module.__file__)))
    return module


def digest_of(module: str) -> str | None:
    """None for this package's own code, which keys know by its version."""
    return _digests.get(module)


def reference_to(thing: Any) -> str:
    """A text from which another process can `resolve` a class or a function."""
    module = thing.__module__
    place = sys.modules[module].__file__ if module.startswith(PREFIX) else module
    return f"{place}:{thing.__qualname__}"


def resolve(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not place.endswith(".py"):
        return pkgutil.resolve_name(reference)
    try:
        return reduce(getattr, name.split("."), load(Path(place)))
    except AttributeError:
        raise UserError(f"{place} defines no `{name}`.") from None


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
