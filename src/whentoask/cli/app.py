"""The `whentoask` command."""

import atexit
import gc
import sys
import traceback
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from whentoask.cli import running, using_data, using_results
from whentoask.cli.options import with_option_groups
from whentoask.core.credentials import hidden
from whentoask.core.errors import UserError
from whentoask.core.layout import __version__, this_commit
from whentoask.core.stopping import Stopped, stop_on_signals
from whentoask.core.terminal import as_text, say


class Command(TyperCommand):
    """An option that takes one value is refused a second, which would replace the first unseen."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        _, _, given = self.make_parser(context).parse_args(list(arguments))
        for option in given:
            takes_one = not (option.multiple or getattr(option, "is_flag", False))
            if takes_one and given.count(option) > 1:
                raise UserError(f"{option.opts[0]} takes one value. Give it once.")
        return super().parse_args(context, arguments)


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"obj": []},  # the arguments after `--`
)
PANELS = {"The workflow": running, "Results": using_results, "Benchmarks and data": using_data}
for panel, module in PANELS.items():
    for command in module.COMMANDS:
        app.command(cls=Command, rich_help_panel=panel)(with_option_groups(command))


def _print_version(asked: bool) -> None:
    if asked:
        commit = this_commit()
        say(f"whentoask {__version__}, commit {commit}" if commit else f"whentoask {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Replicate studies on when a language model should ask instead of answer."""


def main() -> None:
    # Imports make millions of lasting objects, and looking through them takes a third of the time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    arguments = sys.argv[1:]
    split = arguments.index("--") if "--" in arguments else len(arguments)
    if arguments[:1] != ["make"]:  # a job ends at once, and its guards end what it has started
        stop_on_signals()
    try:
        app(arguments[:split], prog_name="whentoask", obj=arguments[split + 1 :])
    except (UserError, OSError) as error:
        sys.exit(as_text(hidden(f"Error: {error}")))
    except Exception:  # such as a plug-in's, whose message may hold anything
        sys.exit(as_text(hidden(traceback.format_exc())))
    except Stopped as stop:
        with suppress(OSError):  # the terminal may have gone
            print(f"Stopped by {stop.signal.name}. The same command goes on.", file=sys.stderr)
        sys.exit(128 + stop.signal)
