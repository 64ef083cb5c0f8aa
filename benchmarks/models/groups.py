"""Random intercepts and slopes, from a DataFrame to `max_log_evidence`, against lme4 in one run."""

import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import evidencelab as el
from benchmarks.timing import format_duration, print_heading, print_row

ROW_COUNT, GROUP_COUNT, REPEAT_COUNT = 100_000, 5_000, 3
SPEC = "linear(x)+group(g)+linear(x)*group(g)"
# Both programs are timed in CPU seconds. The independent effects are the same model as SPEC.
LMER_SCRIPT = f"""
suppressMessages(library(lme4))
data <- read.csv(commandArgs(TRUE)[1])
data$g <- factor(data$g)
for (formula in c(y ~ x + (x | g), y ~ x + (x || g))) {{
  times <- replicate({REPEAT_COUNT}, system.time(model <<- lmer(formula, data))[["user.self"]])
  cat(min(times), sigma(model), "\\n")
}}
"""


def make_table():
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=ROW_COUNT), rng.integers(GROUP_COUNT, size=ROW_COUNT)
    intercepts, slopes = rng.normal(0, [[1.0], [0.5]], (2, GROUP_COUNT))
    y = 2 + intercepts[codes] + (1 + slopes[codes]) * x + rng.normal(size=ROW_COUNT)
    return pd.DataFrame({"x": x - x.mean(), "g": codes, "y": y})


def measure_cpu_time(job):
    start = time.process_time()
    value = job()
    return time.process_time() - start, value


def run_lmer(table):
    """Return (seconds, σ_y) for correlated and then for independent effects."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "groups.csv"
        table.to_csv(path, index=False)
        output = subprocess.check_output(["Rscript", "-e", LMER_SCRIPT, path], text=True)
    return np.array(output.split(), float).reshape(2, 2)


def main():
    table = make_table()
    runs = [
        measure_cpu_time(lambda: el.fit(table[["x", "g"]], table["y"], SPEC))
        for _ in range(REPEAT_COUNT)
    ]
    seconds, model = min(runs, key=lambda run: run[0])
    study_seconds = measure_cpu_time(lambda: el.compare(table, "y", models=[SPEC]))[0]
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print_heading("Program", "CPU time", "Relative time", "σ_y")
    print_row("EvidenceLab", format_duration(seconds), "1", f"{model.sigma_y:.5f}")
    names = ("lmer, (x | g)", "lmer, (x || g)")
    for name, (peer_seconds, sigma_y) in zip(names, run_lmer(table), strict=True):
        print_row(name, format_duration(peer_seconds), f"{peer_seconds / seconds:.1f}", sigma_y)
    print(f"\nA whole comparison takes {format_duration(study_seconds)}.")
    print(f"The process peaked at {peak_megabytes:.0f} MB.")


if __name__ == "__main__":
    main()
