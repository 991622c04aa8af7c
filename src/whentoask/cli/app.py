"""The `whentoask` command."""

import atexit
import gc
import sys

import typer

from whentoask.cli import running, using_data, using_results
from whentoask.core.errors import UserError

app = typer.Typer(
    help="Replicate studies on when a language model should ask instead of answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PANELS = {"The workflow": running, "Results": using_results, "Benchmarks and data": using_data}
for panel, module in PANELS.items():
    for command in module.COMMANDS:
        app.command(rich_help_panel=panel)(command)


def main() -> None:
    # Imports make millions of lasting objects, and looking through them takes a third of the time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    arguments = sys.argv[1:]
    split = arguments.index("--") if "--" in arguments else len(arguments)
    if sum(word.partition("=")[0] == "--config" for word in arguments[:split]) > 1:
        print(
            "Warning: only the last --config is read. Put all changes in one file.", file=sys.stderr
        )
    try:
        app(arguments[:split], prog_name="whentoask", obj=arguments[split + 1 :])
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
