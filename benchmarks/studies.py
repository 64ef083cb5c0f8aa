"""Whole comparisons of the default candidates, and how time and memory grow with the rows."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import evidencelab as el
from benchmarks import datasets
from benchmarks.timing import (
    format_duration,
    measure_best_time,
    measure_peak_bytes,
    print_heading,
    print_row,
)

STUDIES = [
    ("mcycle", datasets.load_mcycle),
    ("co2", lambda: datasets.load_example_frame("co2")),
    ("concrete", lambda: datasets.load_example_frame("concrete")),
    ("generated, 9,568 × 4", lambda: datasets.to_frame(*datasets.make_surface(9_568, 4))),
    ("diamonds", datasets.load_diamonds),
    ("generated, 1,000,000 × 1", lambda: datasets.to_frame(*datasets.make_curve(1_000_000))),
]


def measure_cli(frame):
    """Return the CLI's wall time, including saving, and its process tree's peak RSS in bytes."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        frame.to_csv(path, index=False)
        environment = os.environ | {"EVIDENCELAB_HISTORY": str(Path(directory) / "history.sqlite")}
        command = [sys.executable, "-m", "evidencelab", "compare", str(path), "--json"]
        command.append("--no-search")
        start, peak_memory = time.perf_counter(), 0
        devnull = subprocess.DEVNULL
        process = psutil.Popen(command, stdout=devnull, stderr=devnull, env=environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                peak_memory = max(
                    peak_memory, sum(member.memory_info().rss for member in process_tree)
                )
            time.sleep(0.02)
        assert process.returncode == 0
        return time.perf_counter() - start, peak_memory


def measure_fit(x, y, spec):
    def compute_scores():
        fit = el.fit(x, y, spec)
        return fit.log_evidence, fit.bic

    return measure_best_time(compute_scores)[0], measure_peak_bytes(compute_scores)


def main():
    el.compare(datasets.load_cars())
    print_heading("Data", "Models", "`el.compare`", "Command line", "Its memory", "With the search")
    for label, make_frame in STUDIES:
        frame = make_frame()
        seconds, result = measure_best_time(lambda frame=frame: el.compare(frame, search=False))
        cli_seconds, peak_memory = measure_cli(frame)
        times = format_duration(seconds), format_duration(cli_seconds)
        search_seconds = measure_best_time(lambda frame=frame: el.compare(frame))[0]
        memory = f"{peak_memory / 1e6:.0f} MB"
        print_row(label, len(result.models), *times, memory, format_duration(search_seconds))
    print()
    print_heading("Model", "Inputs", "100,000 rows", "1,000,000 rows", "Time", "Memory")
    for spec, input_count in (("linear", 20), ("poly:3", 3), ("rbf:30", 1), ("rbf:30", 3)):
        small, large = (
            measure_fit(*datasets.make_surface(row_count, input_count), spec)
            for row_count in (10**5, 10**6)
        )
        growth = (f"{after / before:.1f}×" for before, after in zip(small, large, strict=True))
        print_row(
            f"`{spec}`", input_count, format_duration(small[0]), format_duration(large[0]), *growth
        )


if __name__ == "__main__":
    main()
