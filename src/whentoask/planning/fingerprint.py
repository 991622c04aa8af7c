"""Hashes of the code that a step runs, blind to comments, docstrings and blank lines."""

import ast
import hashlib
import io
import tokenize
from functools import cache
from pathlib import Path

from whentoask.core.layout import PACKAGE

# They shape messages and progress bars, never a result.
IGNORED = {"whentoask.core.errors", "whentoask.core.progress"}


def code_of(module: str) -> dict[str, str]:
    """The hash of this module and of each project module that it imports, however indirectly."""
    found: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in found and name not in IGNORED:
            found[name], imports = _read(name)
            waiting += imports
    return dict(sorted(found.items()))


def essence(source: str) -> str:
    """The source as text. A dump of its syntax tree would differ between versions of Python."""
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            lines[token.start[0] - 1] = lines[token.start[0] - 1][: token.start[1]]

    docstrings: set[int] = set()
    open_strings: set[int] = set()  # lines that end inside a string, where every space counts
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            if not lines[node.lineno - 1][: node.col_offset].strip():
                docstrings.update(range(node.lineno, (node.end_lineno or 0) + 1))
        elif isinstance(node, ast.Constant | ast.JoinedStr):
            text = ast.get_source_segment(source, node) if node.lineno != node.end_lineno else ""
            if text and text.endswith(('"""', "'''")):
                open_strings.update(range(node.lineno, node.end_lineno or 0))
    return "\n".join(
        line if number in open_strings else line.rstrip()
        for number, line in enumerate(lines, 1)
        if number not in docstrings and (number in open_strings or line.strip())
    )


@cache
def _read(module: str) -> tuple[str, list[str]]:
    source = _file(module).read_text(encoding="utf-8")
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.append(submodule if _file(submodule).exists() else node.module)
    imports = [name for name in names if name.partition(".")[0] == PACKAGE.name]
    return hashlib.sha256(essence(source).encode()).hexdigest()[:16], imports


def _file(module: str) -> Path:
    path = PACKAGE.parent.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
