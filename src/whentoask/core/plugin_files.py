"""A user's Python files: loading them, naming what is in them, and knowing them by content."""

import hashlib
import importlib.util
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from whentoask.core import user_modules
from whentoask.core.errors import UserError

PREFIX = "whentoask_plugin_"


class _Source(NamedTuple):
    path: Path
    digest: str

    @classmethod
    def of(cls, path: Path) -> "_Source":
        return cls(path, _digest(path.read_bytes()) if path.is_file() else "")


class _Code(NamedTuple):
    """A module's file, and those of the user's modules that it imports, as they once were."""

    own: _Source
    imported: dict[str, _Source]

    @property
    def is_current(self) -> bool:
        return all(_Source.of(one.path) == one for one in (self.own, *self.imported.values()))

    @property
    def digest(self) -> str:
        """It holds the modules' names and contents, and not where they lie."""
        others = sorted(f"{name} {source.digest}" for name, source in self.imported.items())
        return (
            _digest("\n".join([self.own.digest, *others]).encode()) if others else self.own.digest
        )


class _Uncached(SourceFileLoader):
    """Python's bytecode cache would miss an edit that keeps a file's size within one second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Has Python import the very files that keys hold, those beside a plug-in included."""

    def __init__(self) -> None:
        self.folders: dict[str, Path] = {}  # of the plug-in that imports each top-level name
        self.sources: dict[str, _Source] = {}

    def expect(self, imported: dict[str, _Source], folder: Path) -> None:
        """Forget these modules if any was imported from another file, or before an edit."""
        if any(self.sources.get(name, source) != source for name, source in imported.items()):
            tops = {name.partition(".")[0] for name in imported}
            for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
                del sys.modules[name]
        self.sources |= imported
        self.folders |= {name.partition(".")[0]: folder for name in imported}
        if imported and self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (folder := self.folders.get(name.partition(".")[0])):
            return None
        spec = PathFinder.find_spec(name, path) if path else user_modules.find(name, folder)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Uncached(name, spec.loader.path)
        return spec


_finder = _Finder()
_watched: dict[str, _Code] = {}  # by module


def load(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    path = path.resolve()
    name = PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12]
    if name not in sys.modules or not _watched[name].is_current:
        spec = importlib.util.spec_from_file_location(name, path, loader=_Uncached(name, str(path)))
        assert spec and spec.loader
        _watched[name] = _read(path, "")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        searched = list(sys.path)
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            line = "".join(
                [f", line {at.lineno}" for at in frames if at.filename == str(path)][-1:]
            )
            raise UserError(f"{path}{line}: {type(error).__name__}: {error}") from error
        if sys.path != searched:  # the file has said where more of its modules are
            _watched[name] = _read(path, "")
    return sys.modules[name]


def digest_of(module: str) -> str | None:
    """Return what keys know of an imported module, and of the user's modules that it imports.

    None for this package's own code, which keys know by its version.
    """
    if module.partition(".")[0] == user_modules.OURS:
        return None
    if not module.startswith(PREFIX) and not (module in _watched and _watched[module].is_current):
        found = importlib.import_module(module)
        _watched[module] = _read(Path(str(found.__file__)), found.__package__ or "")
    return _watched[module].digest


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


def _read(file: Path, package: str) -> _Code:
    files = user_modules.imported_by(file, package)
    imported = {name: _Source.of(path) for name, path in files.items()}
    _finder.expect(imported, user_modules.folder_of(file, package))
    return _Code(_Source.of(file), imported)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
