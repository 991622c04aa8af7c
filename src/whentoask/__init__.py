"""When a language model should ask instead of answer: benchmarks, baselines and replications."""

__all__ = [
    "GymEnvironment",
    "Results",
    "UserError",
    "__version__",
    "dataset",
    "environment",
    "evaluate",
    "items",
    "load",
    "score",
]

_HOMES = {"load": "report.loaded", "Results": "report.loaded"}  # of the names that `api` lacks
_HOMES |= {"UserError": "core.errors", "__version__": "core.layout"}


def __getattr__(name: str) -> object:
    """Import a name only when it is wanted, since every job starts through here."""
    if name not in __all__:
        raise AttributeError(f"module 'whentoask' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"whentoask.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
