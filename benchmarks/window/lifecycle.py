"""Latency of window start-up, ranking, cancellation and exit. It needs a display:

    xvfb-run -a python -m benchmarks.window.lifecycle

Each measurement comes from a new process that runs the CLI entry point.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import format_duration, print_heading, print_row

START_COUNT, CLOSE_COUNT = 5, 20
FIRST_STAGE_MODEL_COUNT = 7
SLOW_MODELS = ("linear", "rbf:50,ard", "gp:ard", "gp:matern52,ard")


class ScriptDriver:
    """Advances a generator script from a timer, and records the longest gap between ticks."""

    def __init__(self, window, script):
        from PySide6.QtCore import Qt, QTimer

        self.window, self.measurements, self.max_stall = window, {}, 0.0
        self.max_cpu_stall, self._last_cpu_time = 0.0, time.thread_time()
        self._last_tick_time = time.perf_counter()
        self._condition, self._script = lambda: True, script(self)
        self._timer = QTimer(window, interval=2, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._on_tick)
        self._timer.start()

    def record_stall(self, name):
        """Record and reset the longest stall, in wall time and in CPU time (less sensitive to
        load).
        """
        self.measurements |= {name: self.max_stall, f"{name} (CPU time)": self.max_cpu_stall}
        self.max_stall = self.max_cpu_stall = 0.0

    def reset_timers(self):
        self._last_tick_time, self._last_cpu_time = time.perf_counter(), time.thread_time()
        self.max_stall = self.max_cpu_stall = 0.0

    def is_idle(self):
        return not self.window.session.is_busy and self.window.session.dispatcher.is_idle

    def _on_tick(self):
        now = time.perf_counter()
        self.max_stall, self._last_tick_time = max(self.max_stall, now - self._last_tick_time), now
        cpu_time = time.thread_time()
        self.max_cpu_stall = max(self.max_cpu_stall, cpu_time - self._last_cpu_time)
        self._last_cpu_time = cpu_time
        if self._condition():
            self._condition = next(self._script, None)
            if self._condition is None:
                self._timer.stop()
                self.measurements["closed_at"] = time.time()
                self.window.close()


def create_delay(seconds):
    deadline = time.perf_counter() + seconds
    return lambda: time.perf_counter() > deadline


def wait_for_startup(driver):
    yield lambda: driver.window.dispatcher
    yield lambda: driver.window.is_ready
    driver.measurements["ready_at"] = time.time()
    driver.record_stall("Longest stall while getting ready")


def rank_file(driver, path):
    """Wait for the first stage; the search goes on."""
    session = driver.window.session
    driver.window.open_path(path)
    yield lambda: is_first_stage_done(session) and session.run.table.name == path


def is_first_stage_done(session):
    return session.run and len(session.run.result.models) >= FIRST_STAGE_MODEL_COUNT


def launch_with_file(driver):
    """The command line names the file."""
    yield lambda: driver.window.is_ready
    driver.measurements["ready_at"] = time.time()
    session = driver.window.session
    yield lambda: is_first_stage_done(session)
    driver.measurements["verdict_at"] = time.time()


def start_slow_fit(driver):
    session = driver.window.session
    driver.window.open_path("wide.csv")
    yield lambda: session.table and session.table.name == "wide.csv"
    session.change_settings("Slow models", models=SLOW_MODELS)
    yield lambda: "gp:ard" in session.runner.pending_progress


def run_workload(driver):
    yield from wait_for_startup(driver)
    yield create_delay(3)
    for name, path in (("first", "a.csv"), ("second", "b.csv")):
        start_time = time.perf_counter()
        yield from rank_file(driver, path)
        driver.measurements[f"500 rows ranked, {name} file"] = time.perf_counter() - start_time
        yield driver.is_idle
        yield create_delay(1)
        driver.record_stall(f"Longest stall, {name} file")
    yield from rank_file(driver, "long.csv")
    yield driver.is_idle
    driver.record_stall("Longest stall, 1,000,000 rows")
    yield from start_slow_fit(driver)
    yield create_delay(3)
    driver.record_stall("Longest stall, slow fits")
    session = driver.window.session
    jobs = [job for key, job in session.dispatcher._jobs.items() if key[0] == "fit"]
    assert jobs, "the slow fits ended too soon to be stopped"
    start_time = time.perf_counter()
    driver.window.window_actions.stop.trigger()
    yield lambda: not session.is_busy and all(job.done() for job in jobs)
    driver.measurements["Stop, until every fit has ended"] = time.perf_counter() - start_time


def close_in_fit(driver):
    yield from wait_for_startup(driver)
    yield from start_slow_fit(driver)
    yield create_delay(random.uniform(0, 1))
    import psutil

    assert driver.window.session.is_busy
    driver.measurements["children"] = [child.pid for child in psutil.Process().children()]


SCRIPTS = {
    script.__name__: script
    for script in (wait_for_startup, launch_with_file, run_workload, close_in_fit)
}


def run_script(name):
    from PySide6.QtCore import QSettings

    from evidencelab.app import launch
    from evidencelab.cli.main import main as command

    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "preferences")
    drivers = []

    class InstrumentedWindow(launch.MainWindow):
        def __init__(self):
            super().__init__()
            drivers.append(ScriptDriver(self, SCRIPTS[name]))

        def _start_preloading(self):
            """The window calls this once its first paint is on the screen."""
            drivers[0].measurements["painted_at"] = time.time()
            drivers[0].reset_timers()
            super()._start_preloading()

    launch.MainWindow = InstrumentedWindow
    sys.argv[1:] = ["a.csv"] if name == "launch_with_file" else []
    try:
        command()
    finally:
        print(json.dumps(drivers[0].measurements))


def run_in_subprocess(name, directory):
    history = Path(tempfile.mkdtemp(dir=directory), "history.sqlite")
    environment = {
        "EVIDENCELAB_HISTORY": str(history),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command, start_time = [sys.executable, "-m", "benchmarks.window.lifecycle", name], time.time()
    completed = subprocess.run(
        command,
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    sys.stderr.write(completed.stderr)
    measurements = json.loads(completed.stdout or "{}")
    for key in ("painted_at", "ready_at", "verdict_at"):
        measurements[key] = measurements.get(key, start_time) - start_time
    measurements["exit"] = time.time() - measurements.pop("closed_at", start_time)
    return measurements, completed.returncode == 0 and not completed.stderr


def write_files(directory):
    import numpy as np

    rng = np.random.default_rng(0)
    shapes = {"a": (500, 1), "b": (500, 1), "long": (1_000_000, 1), "wide": (1_500, 8)}
    for name, (row_count, input_count) in shapes.items():
        x = rng.uniform(-3, 3, (row_count, input_count))
        y = np.sin(2 * x).sum(axis=1) + rng.normal(0, 0.3, row_count)
        header = ",".join([*(f"x{index}" for index in range(input_count)), "y"])
        np.savetxt(
            Path(directory, f"{name}.csv"), np.c_[x, y], "%.5f", ",", header=header, comments=""
        )


def main():
    import psutil

    with tempfile.TemporaryDirectory() as directory:
        write_files(directory)
        print_heading("The window", "Measured")
        starts = [run_in_subprocess("wait_for_startup", directory)[0] for _ in range(START_COUNT)]
        for key, name in (("painted_at", "First paint"), ("ready_at", "Ready to open data")):
            print_row(
                f"{name}, median",
                format_duration(statistics.median(sample[key] for sample in starts)),
            )
        launches = [run_in_subprocess("launch_with_file", directory)[0] for _ in range(START_COUNT)]
        seconds = statistics.median(sample["verdict_at"] for sample in launches)
        print_row("Launch with a file to the first verdict, median", format_duration(seconds))
        for name, seconds in run_in_subprocess("run_workload", directory)[0].items():
            if name[0].isupper() or name[0].isdigit():
                print_row(name, format_duration(seconds))
        clean_exit_count, exit_times = 0, []
        for _ in range(CLOSE_COUNT):
            measurements, succeeded = run_in_subprocess("close_in_fit", directory)
            children = [
                psutil.Process(pid) for pid in measurements["children"] if psutil.pid_exists(pid)
            ]
            clean_exit_count += succeeded and not psutil.wait_procs(children, timeout=2)[1]
            exit_times.append(measurements["exit"])
        print_row(
            "Closing during a fit: status 0, no orphan", f"{clean_exit_count} of {CLOSE_COUNT}"
        )
        print_row("Closing during a fit: slowest exit", format_duration(max(exit_times)))


if __name__ == "__main__":
    sys.exit(run_script(sys.argv[1]) if sys.argv[1:] else main())
