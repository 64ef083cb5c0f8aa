"""The window's longest stalls while it opens, scrolls and selects a large table.

Run as `python -m benchmarks.window.opening [ROWS COLUMNS]`. A stall is the gap between two
ticks of a timer on the window's thread, so it includes time used by other processes.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from benchmarks.timing import format_duration, print_heading, print_row
from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.state.session import Session
from evidencelab.app.tabs.data.tab import DataTab
from evidencelab.app.transfer.data_loader import DataLoader
from evidencelab.app.widgets.theme import get_theme

SCROLL_STEP_COUNT = 100


def measure_stalls(title: str, step: Callable[[int], bool]) -> None:
    """Call `step(tick_index)` at every timer tick until it returns True, and print the stalls."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=2), [time.perf_counter()]

    def on_tick() -> None:
        ticks.append(time.perf_counter())
        if step(len(ticks) - 2) and len(ticks) > 4:
            loop.quit()

    timer.timeout.connect(on_tick)
    timer.start()
    loop.exec()
    timer.stop()
    gaps = np.diff(ticks)
    print_row(title, *map(format_duration, (gaps.sum(), gaps.max(), np.median(gaps))))


def benchmark_data_tab(path: Path, row_count: int) -> None:
    session = Session(Dispatcher())
    tab = DataTab(session)
    loader = DataLoader(session, tab)
    tab.resize(1600, 720)
    tab.show()
    session.data_opened.connect(lambda: QTimer.singleShot(0, session.stop_study))

    def create_single_action_step(action: Callable[[], object]) -> Callable[[int], bool]:
        def run_step(tick_index: int) -> bool:
            if tick_index == 0:
                action()
            return session.dispatcher.is_idle

        return run_step

    def scroll_grid(tick_index: int) -> bool:
        for bar in (tab.grid.verticalScrollBar(), tab.grid.horizontalScrollBar()):
            bar.setValue(bar.maximum() * tick_index // SCROLL_STEP_COUNT)
        return tick_index >= SCROLL_STEP_COUNT

    print_heading(f"The Data tab, {row_count:,} rows", "Time", "Longest stall", "Median stall")
    measure_stalls(
        "Starting the workers and opening an example",
        create_single_action_step(lambda: loader.open_example("nile")),
    )
    measure_stalls("Opening", create_single_action_step(lambda: loader.open_path(path)))
    measure_stalls("Scrolling", scroll_grid)
    measure_stalls(
        "Selecting every tenth row",
        create_single_action_step(lambda: session.select_rows(range(0, row_count, 10))),
    )
    measure_stalls("Scrolling with them selected", scroll_grid)
    measure_stalls(
        "Selecting every row",
        create_single_action_step(lambda: tab.grid.rows_selected.emit(np.arange(row_count))),
    )
    session.close()


def main(row_count: int = 1_000_000, column_count: int = 10) -> None:
    application = QApplication([])
    get_theme().set_mode("light")
    values = np.random.default_rng(0).normal(size=(min(row_count, 10_000), column_count)).round(5)
    header, _, body = pd.DataFrame(values).add_prefix("x").to_csv(index=False).partition("\n")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.csv")
        path.write_text(f"{header}\n{body * (row_count // len(values))}")
        benchmark_data_tab(path, row_count)
    application.quit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
