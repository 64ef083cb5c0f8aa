"""History page latency with 10,000 runs, and GUI stalls during saves."""

import gc
import os
import statistics
import tempfile
import time
from copy import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer
from PySide6.QtWidgets import QApplication

import evidencelab as el
from benchmarks.timing import format_duration, print_heading, print_row
from evidencelab.app.main_window import MainWindow
from evidencelab.app.state.gc_timer import GarbageCollectionTimer
from evidencelab.history import records
from evidencelab.history.store import Store
from evidencelab.history.table_format import pack_table

RUN_COUNT, REPEAT_COUNT = 10_000, 5
QUERIES = ("lot 4242", "gp", "column:year probability>0.2", "")


def populate_store(store, run, run_count):
    """Insert `run_count` copies of `run` in one transaction, since only reads are timed."""
    result = records.pack_result(run.result)
    with store.database.begin_write() as connection:
        tables = (pack_table(replace(run.table, name=f"trial {index}.csv")) for index in range(100))
        datasets = [records.add_dataset(connection, table, {}) for table in tables]
        for index in range(run_count):
            labels = (
                {"name": f"Batch {index}", "note": f"Checked against lot {index}."}
                if index % 2
                else {}
            )
            labels |= {"saved_at": records.get_timestamp(), "last_run_at": records.get_timestamp()}
            labels |= {"identity": str(index), "dataset": datasets[index % 100]}
            records.add_run(connection, run.result, result, "{}", **labels)


def wait_until(condition):
    """Run the event loop until `condition()` is true, and return its longest stall in seconds."""
    loop, tick_times = QEventLoop(), [time.perf_counter()]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start()
    loop.exec()
    timer.stop()
    return np.diff(tick_times).max()


def wait_until_idle(window, seconds=0.3):
    deadline = time.perf_counter() + seconds
    store_thread = window.controller.autosaver.store_thread
    return wait_until(
        lambda: (
            time.perf_counter() > deadline
            and window.dispatcher.is_idle
            and not store_thread.is_busy
        )
    )


def benchmark_browsing(window):
    page, session = window.controller.history_page, window.session

    def show_history_page():
        page.entries, load_events = [], []  # Forces the list to be rebuilt.
        page.list_loaded.connect(on_list_loaded := partial(load_events.append, True))
        window.show_page("history")
        wait_until(lambda: load_events)
        page.list_loaded.disconnect(on_list_loaded)
        assert len(page.entries) == RUN_COUNT

    def reopen_run():
        previous_run = session.run
        page.history_actions.open.trigger()
        wait_until(lambda: session.run is not previous_run and window.current_page == "workbench")

    steps = {"The page opens": show_history_page}
    for query in QUERIES:
        name = f"Search for `{query}`" if query else "Clear the search"
        steps[name] = partial(page.search_edit.setText, query)
    steps["A run reopens"] = reopen_run
    times = {name: [] for name in steps}
    for _ in range(REPEAT_COUNT):
        for name, step in steps.items():
            start, cpu_start = time.perf_counter(), time.process_time()
            step()
            window.repaint()
            times[name].append((time.perf_counter() - start, time.process_time() - cpu_start))
            wait_until_idle(window)
    print_heading(
        f"With {RUN_COUNT:,} runs", "First time", "Its CPU time", f"Median of {REPEAT_COUNT}"
    )
    for name, samples in times.items():
        median = statistics.median(wall_seconds for wall_seconds, _ in samples)
        print_row(name, *map(format_duration, (*samples[0], median)))


def create_runs():
    rng, row_count = np.random.default_rng(0), 1_000_000
    numbers = pd.DataFrame(rng.normal(size=(row_count, 5))).add_prefix("x")
    names = pd.Series(rng.permutation(row_count)).map("sample {}".format)
    frames = {
        "The first, of 100 rows": numbers[:100],
        "1,000,000 rows of 5 numbers": numbers,
        "1,000,000 rows with names": numbers.assign(name=names),
    }
    return {name: el.compare(frame, models=["linear"]).run for name, frame in frames.items()}


def benchmark_saving(window, runs):
    print()
    print_heading("Saving a run beside them", "Takes", "Longest stall of the window")
    autosaver = window.controller.autosaver
    for name, run in runs.items():
        start = time.perf_counter()
        autosaver.queue_run(run)
        stall = wait_until(lambda: not autosaver.pending_saves)
        print_row(name, format_duration(time.perf_counter() - start), format_duration(stall))
        wait_until_idle(window)


def main():
    with tempfile.TemporaryDirectory() as directory:
        os.environ["EVIDENCELAB_HISTORY"] = str(Path(directory, "history.sqlite"))
        QSettings.setDefaultFormat(QSettings.Format.IniFormat)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, directory)
        populate_store(Store(), el.compare(el.example("nile"), search=False).run, RUN_COUNT)
        runs, application = create_runs(), QApplication([])
        GarbageCollectionTimer(application)  # Matches `launch`, as does gc.freeze().
        window = MainWindow()
        window.resize(1280, 720)
        window.show()
        wait_until(lambda: window.is_ready)
        gc.freeze()
        wait_until_idle(window, 3)
        benchmark_browsing(window)
        benchmark_saving(window, runs)
        window.close()
        application.quit()


if __name__ == "__main__":
    main()
