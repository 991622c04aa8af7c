"""The modules of the user's own that a Python file imports, found by reading it.

Nothing is run, and `sys.modules` is never asked. So an import inside a function counts before it
has happened, and the answer is the same in every process of a run.
"""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path

OURS = __name__.partition(".")[0]
INSTALLED = {"site-packages", "dist-packages"}
STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
BY_NAME = {"import_module", "__import__", "run_module"}
BY_PATH = {"spec_from_file_location", "SourceFileLoader", "run_path"}
NEARBY = ("*.py", "[!.]*/*.py")  # what a file may mean, if it works out what to import as it runs


def imported_by(file: Path, package: str = "") -> dict[str, Path]:
    """Return the file of each such module, at any remove, by its name.

    If the file is part of a `package`, that package is the user's even where it is installed.
    """
    home, folder = package.partition(".")[0], folder_of(file, package)
    found: dict[str, Path] = {}
    waiting, tried = [(file, package)], set[str]()
    while waiting:
        for name in sorted(set(_names_in(*waiting.pop())) - tried):
            tried.add(name)
            for module, spec in _specs(name, folder):
                path = Path(str(spec.origin)).resolve()
                counts = is_own(spec) or (spec.has_location and module.split(".")[0] == home)
                if counts and module not in found and path != file.resolve():
                    found[module] = path
                    is_package = spec.submodule_search_locations is not None
                    waiting.append((path, module if is_package else module.rpartition(".")[0]))
    return found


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
