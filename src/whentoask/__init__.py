"""Replications of studies on when a language model should ask instead of answer."""

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """Import `load` only when it is wanted, since every job starts through here."""
    if name != "load":
        raise AttributeError(f"module 'whentoask' has no attribute {name!r}")
    import importlib

    return importlib.import_module("whentoask.report.loaded").load
