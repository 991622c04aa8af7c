"""When a language model should ask instead of answer: benchmarks, baselines and replications."""

from whentoask.core.layout import __version__ as __version__

__all__ = [
    "GymEnvironment",
    "Results",
    "UserError",
    "dataset",
    "environment",
    "evaluate",
    "items",
    "load",
    "score",
]

_HOMES = {"load": "report.loaded", "Results": "report.loaded", "UserError": "core.errors"}


def __getattr__(name: str) -> object:
    """Import a name only when it is wanted, since every job starts through here."""
    if name not in __all__:
        raise AttributeError(f"module 'whentoask' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"whentoask.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
