"""Export durations, and GUI stalls during an export."""

import gc
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PySide6.QtWidgets import QApplication, QWidget

import evidencelab as el
from benchmarks.timing import format_duration, measure_best_time, print_heading, print_row
from benchmarks.window.browsing import wait_until
from evidencelab.api.methods import exports
from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.state.gc_timer import GarbageCollectionTimer
from evidencelab.app.transfer.export_actions import Exporter
from evidencelab.study.run import Run


def make_million_rows() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 1_000_000)
    return pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.3, len(x))})


def time_files(name: str, run: Run, output_directory: Path) -> None:
    """Time each export from a copy of `run` with no cached analyses."""
    jobs = {
        f"fit.{extension}": partial(exports.save_figure, name="fit")
        for extension in ("png", "svg", "pdf")
    }
    jobs |= {f"report.{extension}": exports.save_report for extension in ("html", "docx")}
    for file, job in jobs.items():
        seconds, path = measure_best_time(
            partial(job, Run(run.table, run.result), path=output_directory / file), 0
        )
        print_row(name, file, format_duration(seconds), format_file_size(path), "")


def time_window(name: str, run: Run, output_directory: Path) -> None:
    """Time a report export from the GUI, including the worker's first-use imports."""
    window, dispatcher = QWidget(), Dispatcher()
    window.show()
    wait_until(dispatcher.pool.submit(int).done)
    gc.freeze()  # as `launch` does
    exporter, path = Exporter(window, dispatcher), output_directory / "window.html"
    start = time.perf_counter()
    exporter.submit_export("report", path.name, [Run(run.table, run.result)], path)
    stall = wait_until(lambda: dispatcher.is_idle)
    seconds = time.perf_counter() - start
    dispatcher.close()
    print_row(
        name,
        "report.html, from the window",
        format_duration(seconds),
        format_file_size(path),
        format_duration(stall),
    )
    path.unlink()


def format_file_size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.2f} MB"


def main() -> None:
    data = {"co2": el.example("co2"), "penguins": el.example("penguins")}
    runs = {name: el.compare(table, search=False).run for name, table in data.items()}
    runs["1,000,000 rows"] = el.compare(make_million_rows(), search=False).run
    GarbageCollectionTimer(QApplication([]))
    print_heading("Data", "Export", "Takes", "Size", "Longest stall of the window")
    with tempfile.TemporaryDirectory() as directory_name:
        output_directory = Path(directory_name)
        first_seconds, path = measure_best_time(
            lambda: exports.save_figure(runs["co2"], "fit", output_directory / "a.png"), 0
        )
        print_row(
            "co2",
            "fit.png, with matplotlib's import",
            format_duration(first_seconds),
            format_file_size(path),
            "",
        )
        for name, run in runs.items():
            time_files(name, run, output_directory)
            time_window(name, run, output_directory)


if __name__ == "__main__":
    main()
