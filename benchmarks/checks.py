"""False positive rate of the checks, and coverage of the default prediction intervals.

Run as `python -m benchmarks.checks [TRIALS]`.
"""

import sys
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

import evidencelab as el
from benchmarks.timing import print_heading, print_row
from evidencelab.arrays import Floats
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.prediction.predictions import Predictions

type FrameFactory = Callable[[np.random.Generator, int], pd.DataFrame]


def make_noisy_frame(
    rng: np.random.Generator, signal: Floats, sd: float, **inputs: object
) -> pd.DataFrame:
    return pd.DataFrame(inputs | {"y": signal + sd * rng.standard_normal(len(signal))})


def make_line(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    x = rng.uniform(0, 10, row_count)
    return make_noisy_frame(rng, 1 + 0.8 * x, 1, x=x)


def make_skewed_line(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    x = rng.lognormal(0, 1.5, row_count)
    return make_noisy_frame(rng, 2 * x, 1, x=x)


def make_noise(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    return make_noisy_frame(rng, np.zeros(row_count), 1, x=rng.uniform(0, 1, row_count))


def make_rounded_doses(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    x = rng.integers(0, 5, row_count) * 2.5
    return make_noisy_frame(rng, x, 1.5, x=x).round(1).assign(y=lambda frame: frame.y.round())


def make_cubic(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    x = rng.uniform(-2, 2, row_count)
    return make_noisy_frame(rng, x**3 - 2 * x, 0.5, x=x)


def make_sine(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    x = rng.uniform(0, 1, row_count)
    return make_noisy_frame(rng, np.sin(7 * x), 0.2, x=x)


def make_bumps(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    x = rng.uniform(0, 1, row_count)
    bases = np.exp(-0.5 * ((x[:, None] - np.linspace(x.min(), x.max(), 10)) / 0.1) ** 2)
    return make_noisy_frame(rng, bases @ rng.standard_normal(10), 0.2, x=x)


def make_mixed(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    a, b, site = (
        rng.normal(size=row_count),
        rng.integers(0, 2, row_count),
        rng.integers(0, 3, row_count),
    )
    return make_noisy_frame(rng, a + b + site, 1, a=a, b=b, site=np.array(["n", "s", "w"])[site])


def make_surface(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    x = rng.normal(size=(row_count, 3))
    kernel = np.exp(-np.square(x[:, None] - x).sum(axis=2) / 4) + 1e-8 * np.eye(row_count)
    signal = np.linalg.cholesky(kernel) @ rng.standard_normal(row_count)
    return make_noisy_frame(rng, signal, 0.2, a=x[:, 0], b=x[:, 1], c=x[:, 2])


WELL_SPECIFIED_CASES: tuple[tuple[str, FrameFactory, tuple[int, ...]], ...] = (
    ("linear", make_line, (10, 30, 200, 5000)),
    ("linear", make_skewed_line, (15, 100)),
    ("linear", make_rounded_doses, (20, 500)),
    ("linear", make_mixed, (20, 300)),
    ("poly:3", make_cubic, (12, 200)),
    ("rbf:10", make_bumps, (15, 200)),
    ("gp", make_sine, (10, 40, 1000)),
    ("gp", make_noise, (30,)),
    ("gp", make_surface, (30, 120)),
)


def count_false_alarms(
    spec: str, make_frame: FrameFactory, row_count: int, trial_count: int
) -> Counter[str]:
    """Count the failed trials per check; key "any" counts trials with at least one failure."""
    failure_counts: Counter[str] = Counter(any=0)
    for seed in range(trial_count):
        run = el.compare(make_frame(np.random.default_rng(seed), row_count), "y", models=[spec]).run
        names = [check.name for check in run_model_checks(run, spec).failed]
        failure_counts.update(names + ["any"] * bool(names))
    return failure_counts


def measure_coverage(make_frame: FrameFactory, row_count: int, trial_count: int) -> float:
    """Return the fraction of test rows inside the 95% interval of the default model average."""
    coverages = []
    for seed in range(trial_count):
        frame = make_frame(np.random.default_rng(seed), row_count + 200)
        test_rows = frame[row_count:]
        low, high = Predictions(
            el.compare(frame[:row_count], "y", search=False).run, test_rows
        ).interval(0.95)
        coverages.append(np.mean((low <= test_rows.y) & (test_rows.y <= high)))
    return float(np.mean(coverages))


def format_data_name(make_frame: FrameFactory) -> str:
    return make_frame.__name__.removeprefix("make_").replace("_", " ")


def main(trial_count: int) -> None:
    print_heading("Model", "Data", "Rows", "Any false alarm")
    for spec, make_frame, row_counts in WELL_SPECIFIED_CASES:
        rates = (
            count_false_alarms(spec, make_frame, row_count, trial_count)["any"] / trial_count
            for row_count in row_counts
        )
        rows, alarms = ", ".join(map(str, row_counts)), ", ".join(f"{rate:.1%}" for rate in rates)
        print_row(f"`{spec}`", format_data_name(make_frame), rows, alarms)
    print()
    print_heading("Data", "Rows", "Inside the 95% interval")
    for make_frame, row_count in ((make_line, 10), (make_sine, 40)):
        print_row(
            format_data_name(make_frame),
            row_count,
            f"{measure_coverage(make_frame, row_count, trial_count):.1%}",
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
