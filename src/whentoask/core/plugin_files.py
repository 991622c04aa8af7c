"""A user's Python files: loading them, and knowing them by their content and their imports'.

Imports are found by reading the source, and `sys.modules` is never asked. So one inside a function
counts before it has happened, and the answer is the same in every process of a run.
"""

import ast
import hashlib
import importlib.util
import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from whentoask.core.errors import UserError

OURS = __name__.partition(".")[0]
INSTALLED = {"site-packages", "dist-packages"}
STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
BY_NAME = {"import_module", "__import__", "run_module"}
BY_PATH = {"spec_from_file_location", "SourceFileLoader", "run_path"}
NEARBY = ("*.py", "[!.]*/*.py")  # what a file may mean, if it works out what to import as it runs
PREFIX = "whentoask_plugin_"


def load(path: Path) -> ModuleType:
    """Import a user's file as a module, and again whenever it or one of its imports has changed."""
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
            numbers = [frame.lineno for frame in frames if frame.filename == str(path)]
            line = f", line {numbers[-1]}" if numbers else ""
            raise UserError(f"{path}{line}: {type(error).__name__}: {error}") from error
        if sys.path != searched:  # the file has said where more of its modules are
            _watched[name] = _read(path, "")
    return sys.modules[name]


def digest_of(module: str) -> str | None:
    """Return what keys know of an imported module, and of the user's modules that it imports.

    None for this package's own code, which keys know by its version.
    """
    if module.partition(".")[0] == OURS:
        return None
    if not module.startswith(PREFIX) and not (module in _watched and _watched[module].is_current):
        imported = importlib.import_module(module)
        _watched[module] = _read(Path(str(imported.__file__)), imported.__package__ or "")
    return _watched[module].digest


def reference_to(thing: Any) -> str:
    """Return a text from which another process can `resolve` a class or a function."""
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


def _read(file: Path, package: str) -> "_Code":
    files = imported_by(file, package)
    imported = {name: _Source.of(path) for name, path in files.items()}
    _finder.expect(imported, folder_of(file, package))
    return _Code(_Source.of(file), imported)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def imported_by(file: Path, package: str) -> dict[str, Path]:
    """Return the user's modules that a file imports, at any remove, as files by their names.

    If the file is part of a `package`, that package is the user's even where it is installed.
    """
    home, folder = package.partition(".")[0], folder_of(file, package)
    files: dict[str, Path] = {}
    waiting, tried = [(file, package)], set[str]()
    while waiting:
        for name in sorted(set(_names_in(*waiting.pop())) - tried):
            tried.add(name)
            for module, spec in _specs(name, folder):
                path = Path(str(spec.origin)).resolve()
                counts = is_own(spec) or (spec.has_location and module.split(".")[0] == home)
                if counts and module not in files and path != file.resolve():
                    files[module] = path
                    is_package = spec.submodule_search_locations is not None
                    waiting.append((path, module if is_package else module.rpartition(".")[0]))
    return files


def folder_of(file: Path, package: str) -> Path:
    """Return the folder in which the file, or the package that it is part of, lies."""
    return file.absolute().parents[package.count(".") + 1 if package else 0]


def find(name: str, folder: Path) -> ModuleSpec | None:
    """Look for a top-level module on Python's path, then in `folder`, then in the working one.

    Python itself looks in the working folder first or never, depending on how it was started.
    """
    if name == OURS or name in sys.builtin_module_names:
        return None
    elsewhere = [entry for entry in sys.path if Path(entry).resolve() != Path.cwd()]
    spec = PathFinder.find_spec(name, [*elsewhere, str(folder), str(Path.cwd())])
    if spec and spec.has_location:
        return spec
    # `pip install -e` may leave a finder in place of an entry on the path.
    editable = (finder for finder in sys.meta_path if "editable" in repr(finder).lower())
    return next(filter(None, (finder.find_spec(name, None) for finder in editable)), spec)


def is_own(spec: ModuleSpec) -> bool:
    path = Path(str(spec.origin))
    is_library = INSTALLED.intersection(path.parts) or path.resolve().is_relative_to(STANDARD)
    return spec.has_location and not is_library


def _specs(name: str, folder: Path) -> Iterator[tuple[str, ModuleSpec]]:
    """Yield each package on the way to a dotted name, as far as that name is one of a module."""
    module, *inner = name.split(".")
    spec = find(module, folder)
    while spec:
        yield module, spec
        places = list(spec.submodule_search_locations or ())
        if not (inner and places):
            return
        module, spec = f"{module}.{inner[0]}", PathFinder.find_spec(inner.pop(0), places)


def _names_in(file: Path, package: str) -> Iterator[str]:
    """Yield every dotted name that the file may import as a module."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # it is compiled, or importing it will say what is wrong
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside any package
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call):
            yield from _names_in_call(node, file, package)
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            # `from package import *` imports the modules that this lists.
            listed = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
            yield from (f"{package}.{name!s}" for name in listed if package)


def _names_in_call(call: ast.Call, file: Path, package: str) -> Iterator[str]:
    called = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    name = getattr(call.args[0], "value", None) if call.args else None
    if called in BY_NAME and isinstance(name, str) and not name.startswith("."):
        yield name
    elif called in BY_NAME | BY_PATH:
        for path in (path for pattern in NEARBY for path in file.parent.glob(pattern)):
            parts = path.relative_to(file.parent).with_suffix("").parts
            yield ".".join(filter(None, [package, *parts])).removesuffix(".__init__")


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
        """The digest covers the modules' names and contents, and not where they lie."""
        others = sorted(f"{name} {source.digest}" for name, source in self.imported.items())
        combined = "\n".join([self.own.digest, *others])
        return _digest(combined.encode()) if others else combined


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
        spec = PathFinder.find_spec(name, path) if path else find(name, folder)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Uncached(name, spec.loader.path)
        return spec


_finder = _Finder()
_watched: dict[str, _Code] = {}  # by module
