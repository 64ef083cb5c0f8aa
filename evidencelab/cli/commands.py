"""The subcommands of `evidencelab`."""

from typing import Annotated

import typer

from evidencelab import __version__
from evidencelab.cli import compare, export, history, invert, predict, subsets, switch
from evidencelab.deferred_imports import defer_numpy_modules
from evidencelab.errors import InputError

app = typer.Typer(
    help="Which model do my data support, and how sure can I be? "
    "With no command, or with only a FILE, the window opens.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (compare, subsets, predict, invert, switch, history, export):
    app.add_typer(module.app)


def _show_version(requested: bool) -> None:
    if requested:
        print(f"EvidenceLab {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    defer_numpy_modules()


def run_subcommand(arguments: list[str]) -> int | None:
    """Return the exit status, or None if `arguments` begin with neither a command nor an option.

    Raises InputError for a usage error, and KeyboardInterrupt if a prompt is aborted.
    """
    command = typer.main.get_command(app)
    if arguments[0] not in getattr(command, "commands", {}) and not arguments[0].startswith("-"):
        return None
    try:
        return command.main(arguments, "evidencelab", standalone_mode=False) or 0
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        message = " ".join(error.format_message().split()).rstrip(".")
        raise InputError(f"{message}; see --help.") from None
