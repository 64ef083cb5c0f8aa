"""Safe text and progress for a terminal, shared by the command line and Python."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PROGRESS_LOG_STEP = 0.1
PROGRESS_DELAY_SECONDS = 2.0


def replace_control_characters(text: str) -> str:
    """Replace unprintable characters with spaces, so that `text` cannot control the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


class ProgressDisplay:
    """Progress on stderr: a `bar`, or without one, log lines after `PROGRESS_DELAY_SECONDS`."""

    def __init__(self, bar: Progress | None = None) -> None:
        self._bar, self._task = bar, bar.add_task("", total=1.0) if bar else None
        self._start_time, self._logged_fraction = time.monotonic(), 0.0
        self._message = self._printed_message = ""

    def __call__(self, fraction: float, description: str) -> None:
        """Show the completed `fraction`, which starts again from 0 in each stage."""
        description = replace_control_characters(description)
        if self._bar and self._task is not None:
            self._bar.update(self._task, completed=fraction, description=description)
        elif self._is_visible and abs(fraction - self._logged_fraction) >= PROGRESS_LOG_STEP:
            self.show_message(self._message)
            self._logged_fraction = fraction
            print(f"{fraction:4.0%} {description}", file=sys.stderr, flush=True)

    def show_message(self, message: str) -> None:
        """Print `message` once progress is visible, unless it repeats the previous one."""
        self._message = message
        if self._is_visible and message != self._printed_message:
            self._printed_message = message
            print(replace_control_characters(message), file=sys.stderr, flush=True)

    @property
    def _is_visible(self) -> bool:
        return bool(self._bar) or time.monotonic() > self._start_time + PROGRESS_DELAY_SECONDS


def is_interactive() -> bool:
    """Whether stderr is a terminal or a notebook."""
    return bool(sys.stderr) and (sys.stderr.isatty() or "ipykernel" in sys.modules)


@contextmanager
def show_progress() -> Iterator[ProgressDisplay]:
    """Yield a display, which has a bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield ProgressDisplay()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield ProgressDisplay(bar)
