"""The `evidencelab` command. Each command imports what it needs only when it runs."""

import gc
import logging
import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from evidencelab.app.error_box import has_display, show_error_box
from evidencelab.cli import streams
from evidencelab.errors import InputError

EXIT_INTERNAL_ERROR = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130
GC_THRESHOLD = 10_000


def _open_window(arguments: list[str]) -> int:
    file = Path(arguments[0]) if arguments else None
    if file is not None and not file.exists():
        raise InputError(f"There is no file or command “{file}”; see evidencelab --help.")
    if len(arguments) > 1:
        raise InputError(
            f"Unexpected argument “{arguments[1]}”: the window takes one file and no options; "
            "see evidencelab --help."
        )
    if not has_display():
        raise InputError(
            "There is no display for the window; see --help for commands that need none."
        )
    try:
        from evidencelab.app.launch import launch_application
    except ImportError as error:
        raise InputError(
            f"Qt cannot start ({error}); the README lists the libraries it needs."
        ) from None
    return launch_application(file)


def _dispatch_command(arguments: list[str]) -> int:
    # No command name has a dot, so a file name can skip the 0.2 s of loading the commands.
    if not arguments or ("." in arguments[0] and not arguments[0].startswith("-")):
        return _open_window(arguments)
    from evidencelab.cli.commands import run_subcommand

    status = run_subcommand(arguments)
    return _open_window(arguments) if status is None else status


def _print_error(message: str) -> None:
    print(message, file=sys.stderr)


def run_command(
    arguments: Sequence[str], report_error: Callable[[str], None] = _print_error
) -> int:
    """Run the command line `arguments` and return the exit status.

    Usage errors are passed to `report_error` instead of being raised.
    """
    try:
        return _dispatch_command(list(arguments))
    except InputError as error:
        message = str(error)
    except MemoryError:
        message = "There is not enough memory; use fewer rows or simpler models."
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    report_error(message)
    return EXIT_USAGE_ERROR


def _run_without_console(arguments: Sequence[str]) -> int:
    """Call `run_command`, sending errors to the log file and to a message box."""
    log_path, logger = streams.start_log_file(), logging.getLogger("evidencelab")

    def report_error(message: str) -> None:
        logger.error(message)
        show_error_box(message)

    try:
        return run_command(arguments, report_error)
    except Exception as error:
        logger.exception("Unhandled exception")
        details = f" The traceback is in {log_path}." if log_path else ""
        show_error_box(f"EvidenceLab stopped on an internal error ({error!r:.300}).{details}")
        return EXIT_INTERNAL_ERROR


def main() -> None:
    multiprocessing.freeze_support()
    streams.configure_encoding()
    # Garbage collection during imports and at exit otherwise takes 20% of a short command's time.
    gc.set_threshold(GC_THRESHOLD)
    try:
        status = (run_command if streams.has_console() else _run_without_console)(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    gc.freeze()
    sys.exit(status)
