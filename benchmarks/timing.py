"""Timing shared by the benchmarks."""

import math
import time
import tracemalloc


def measure_best_time(job, budget_seconds=1.0):
    """Repeat `job` for `budget_seconds` (at least once); return its minimum time and last value."""
    best_seconds, start = math.inf, time.perf_counter()
    while True:
        job_start = time.perf_counter()
        value = job()
        best_seconds = min(best_seconds, time.perf_counter() - job_start)
        if time.perf_counter() - start > budget_seconds:
            return best_seconds, value


def measure_peak_bytes(job):
    """Return the peak memory allocated by `job`, according to tracemalloc."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def format_duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")
