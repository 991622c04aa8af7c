"""CSV files that are safe to open in a spreadsheet program, and that read back as written."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.core.files import write_text

# Text that a spreadsheet would run as a formula. A number, or one with its interval, is not.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBERS = re.compile(r"-?[\d.]+( \[-?[\d.]+, -?[\d.]+\])?")
_NUMERIC = {"value", "low", "high", "margin", "published", "ours", "level"}
_NUMERIC |= {"item_error", "seed_spread"}
_COUNTS = {"n", "n_groups", "n_seeds", "n_items", "seed", "step"}
_FLAGS = {"reproduced", "primary", "outdated"}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    guarded = table.map(_guard).rename(columns=_guard)
    write_text(path, guarded.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def read_csv(path: Path) -> pd.DataFrame:
    """Read metrics.csv or claims.csv. No type is guessed: a model may be called "NA"."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    for name in table:
        if name in _NUMERIC | _COUNTS:
            table[name] = pd.to_numeric(table[name])
        elif name in _FLAGS:
            table[name] = table[name] == "True"
        else:
            table[name] = table[name].map(_unguard)
    return table


def _guard(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBERS.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _unguard(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
