"""The `whentoask` command, and what each of its subcommands prints."""

from whentoask.cli.app import main

__all__ = ["main"]
