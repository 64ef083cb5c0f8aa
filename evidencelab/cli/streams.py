"""Standard streams: UTF-8 when redirected, and a log file when there is no console."""

import faulthandler
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

GUI_PROGRAM = "evidencelab-gui"
MAX_LOG_BYTES = 1_000_000


def configure_encoding() -> None:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            # A terminal keeps its own encoding, and must not raise on a character that it lacks.
            reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def has_console() -> bool:
    """False under pythonw, and for the GUI program unless a terminal started it."""
    if sys.stderr is None:
        return False
    return Path(sys.argv[0]).stem != GUI_PROGRAM or sys.stderr.isatty()


def start_log_file() -> Path | None:
    """Send stderr, log records and fatal signals to the log file. None if it cannot be opened."""
    from platformdirs import user_log_path

    path = user_log_path("EvidenceLab", appauthor=False) / "evidencelab.log"
    # Results contain the user's data, so stdout is discarded instead of logged.
    sys.stdout = sys.stdout or open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(OSError):  # it does not exist yet, or another instance has it open
            if path.stat().st_size > MAX_LOG_BYTES:
                path.replace(path.with_suffix(".log.1"))
        path.touch(mode=0o600)
        sys.stderr = path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
    except OSError:
        sys.stderr = sys.stderr or sys.stdout
        return None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    faulthandler.enable()
    return path
