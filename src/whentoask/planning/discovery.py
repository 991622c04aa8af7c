"""Find the methods or the benchmarks of a package, so that a new one needs no entry anywhere."""

import importlib
import pkgutil
from typing import Any

from whentoask.core.errors import UserError


def discover(package: str, attribute: str) -> dict[str, Any]:
    """Return, by name, the entries that the package's modules list in this attribute."""
    found: dict[str, Any] = {}
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        for entry in getattr(importlib.import_module(module.name), attribute, ()):
            if found.setdefault(entry.name, entry) is not entry:
                raise UserError(f"{module.name} uses the name '{entry.name}', which is taken.")
    return found
