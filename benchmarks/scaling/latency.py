"""Latency on small tables: against scikit-learn, of whole fits, and of the command line."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import evidencelab as el
from benchmarks import datasets, peers
from benchmarks.fitting import compare_with_python_peers
from benchmarks.scaling.sweep import LIKELIHOODS, make_table, time_step
from benchmarks.timing import format_duration, measure_best_time, print_heading, print_row

GP_PEERS, RIDGE_PEERS = [peers.fit_scikit_learn_gp], [peers.fit_bayesian_ridge]
PEER_CASES = [
    ("gp:ard", "mtcars, 32 × 10", lambda: datasets.to_arrays(datasets.load_mtcars()), GP_PEERS, 1),
    ("gp", "cars, 50 × 1", lambda: datasets.to_arrays(datasets.load_cars()), GP_PEERS, 2),
    ("linear", "600 × 12", lambda: datasets.make_plane(600, 12), RIDGE_PEERS, 3),
]
WHOLE_FIT_SPECS = (
    "gp:ard",
    "linear:ard",
    "additive",
    "gp+group(g)",
    *(
        f"{family}:likelihood={likelihood}"
        for family in ("linear", "gp", "additive")
        for likelihood in LIKELIHOODS
    ),
)
WHOLE_FIT_SIZES = ((100, 5), (1_000, 10))


def print_peer_comparisons():
    print_heading("Work", "Maximum", "Integral", "Peer", "Ratio", "Target", "Optimum")
    for case in PEER_CASES:
        compare_with_python_peers(*case)


def time_whole_fit(spec, row_count, input_count):
    table = make_table(spec, row_count, input_count)
    seconds, comparison = time_step(lambda: el.compare(table, target="y", models=[spec]))
    if comparison is None:
        return "timeout"
    return f"{format_duration(seconds)}, ± {comparison[spec].log_evidence_error:.2f}"


def print_whole_fits():
    """Each cell is the CPU time of the maximum, the integral and BIC, and the integral's error."""
    print_heading("Whole fit", *(f"{rows:,} × {inputs}" for rows, inputs in WHOLE_FIT_SIZES))
    for spec in WHOLE_FIT_SPECS:
        print_row(f"`{spec}`", *(time_whole_fit(spec, *size) for size in WHOLE_FIT_SIZES))


def time_command(*arguments, history):
    environment = os.environ | {"EVIDENCELAB_HISTORY": str(history)}
    command = [sys.executable, *arguments]
    return measure_best_time(
        lambda: subprocess.run(command, env=environment, capture_output=True, check=True), 5.0
    )[0]


def time_summary_of_many_levels(**roles):
    rng = np.random.default_rng(0)
    codes, x = rng.permutation(3_000) % 1_000, rng.normal(size=3_000)
    y = x + rng.normal(size=1_000)[codes] + rng.normal(size=3_000)
    table = pd.DataFrame({"x": x, "site": np.char.add("s", codes.astype(str)), "y": y})
    return time_step(el.compare(table, target="y", **roles).to_dict)[0]


def print_other_latencies():
    print_heading("Work", "Takes", "Target")
    with tempfile.TemporaryDirectory() as directory:
        path, history = Path(directory, "mcycle.csv"), Path(directory, "history.sqlite")
        datasets.load_mcycle().to_csv(path, index=False)
        seconds = time_command("-m", "evidencelab", "compare", path, "--no-search", history=history)
        print_row("`compare --no-search`, mcycle", format_duration(seconds), "1 s")
        imports = "import pandas, scipy.linalg, scipy.special, sqlalchemy, typer"
        print_row(f"`{imports}`", format_duration(time_command("-c", imports, history=history)), "")
    for role, spec in (("a category", "linear(x, site)"), ("a group", "linear(x)+group(site)")):
        seconds = time_summary_of_many_levels(models=[spec])
        print_row(
            f"`to_dict()`, 3,000 rows, {role} of 1,000 levels", format_duration(seconds), "1 s"
        )


def main():
    for print_table in (print_peer_comparisons, print_whole_fits, print_other_latencies):
        print_table()
        print()


if __name__ == "__main__":
    main()
