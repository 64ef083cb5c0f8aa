"""`el.subsets`, coefficients included, against R's BMS in one run, and on up to 60 inputs."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import evidencelab as el
from benchmarks import datasets
from benchmarks.timing import (
    format_duration,
    measure_best_time,
    measure_peak_bytes,
    print_heading,
    print_row,
)

BMS_SCRIPT = """
data <- read.csv(commandArgs(TRUE)[1], header = FALSE)
seconds <- Inf
for (i in 1:3) seconds <- min(seconds, system.time({
  fit <- BMS::bms(data, g = "UIP", mprior = "uniform", mcmc = "enumerate", user.int = FALSE)
  table <- coef(fit, order.by.pip = FALSE)
})[["elapsed"]])
cat(format(c(seconds, table[, 1:3]), digits = 15))
"""
SIZES = ((200, 20), (200, 25), (200, 60), (1_000_000, 15))


def compare_with_bms(title, x, y):
    with tempfile.TemporaryDirectory() as directory:
        data, script = Path(directory, "data.csv"), Path(directory, "bms.R")
        np.savetxt(data, np.column_stack([y, x]), delimiter=",")
        script.write_text(BMS_SCRIPT)
        output = subprocess.check_output(["Rscript", script, data], text=True)
    bms_seconds, *table = map(float, output.split())
    seconds, result = measure_best_time(
        lambda: el.subsets(x, y, prior="unit", model_prior="uniform")
    )
    moments = result.coefficients[["mean", "sd"]].to_numpy().T
    max_difference = np.abs(np.append(result.inclusion, moments) - table).max()
    print_row(
        title,
        format_duration(seconds),
        format_duration(bms_seconds),
        f"{bms_seconds / seconds:.0f}×",
        f"{max_difference:.0e}",
    )


def make_data(row_count, input_count, effect):
    """Generate correlated inputs, where every third input has coefficient `effect`."""
    rng = np.random.default_rng(input_count)
    x = rng.normal(size=(row_count, input_count)) + rng.normal(size=(row_count, 1))
    return x, effect * x[:, ::3].sum(axis=1) + rng.normal(size=row_count)


def measure_subsets(x, y):
    seconds, result = measure_best_time(lambda: el.subsets(x, y))
    memory = f"{measure_peak_bytes(lambda: el.subsets(x, y)) / 1e6:.0f} MB"
    method = "exact"
    if result.convergence:
        method = f"sampled, standard error {result.convergence.standard_error:.3f}"
    elif x.shape[1] == 20:
        sampled = el.subsets(x, y, method="sample").inclusion
        method += f"; sampling differs by {np.abs(sampled - result.inclusion).max():.3f}"
    return format_duration(seconds), memory, method


def main():
    crime = datasets.load_r_dataset("MASS", "UScrime", "y")
    crime = np.log(crime.drop(columns="So")).assign(So=crime["So"])
    print_heading("15 inputs, `unit` prior", "EvidenceLab", "BMS", "Ratio", "Largest difference")
    compare_with_bms("UScrime", crime.drop(columns="y").to_numpy(), crime["y"].to_numpy())
    compare_with_bms("Noise, 200 rows", *make_data(200, 15, 0))
    print()
    print_heading("Default prior", "Time", "Memory", "Method")
    for row_count, input_count in SIZES:
        for title, effect in (("signal", 0.3), ("noise", 0.0)):
            print_row(
                f"{row_count:,} × {input_count}, {title}",
                *measure_subsets(*make_data(row_count, input_count, effect)),
            )


if __name__ == "__main__":
    main()
