"""CPU time of every family, likelihood and analysis at three sizes, to find the slow cases.

Run as `python -m benchmarks.scaling.sweep [FILTER [ROWS...]]`. A step is stopped at its timeout.
"""

import signal
import sys
import time
from functools import partial

import numpy as np
import pandas as pd

import evidencelab as el
from benchmarks.timing import format_duration, print_heading, print_row

ROW_COUNTS = (100, 3_000, 100_000)
TIMEOUT_SECONDS = 20.0
SLOWEST_COUNT = 3
ONE_INPUT_SPECS = ("rbf:30", "gp", "gp:matern32", "gp:periodic", "curve:gaussian_peak")
FIVE_INPUT_SPECS = (
    "linear",
    "linear:ard",
    "poly:2",
    "rbf:50",
    "smooth",
    "gp",
    "gp:ard",
    "additive",
)
LIKELIHOODS = ("student", "heteroscedastic", "bernoulli", "negbin", "softmax")
CASES = (
    *((spec, 1) for spec in ONE_INPUT_SPECS),
    *((spec, 5) for spec in FIVE_INPUT_SPECS),
    ("linear+group(g)", 5),
    ("gp+group(g)", 5),
    *(
        (f"{family}:likelihood={likelihood}", input_count)
        for likelihood in LIKELIHOODS
        for family, input_count in (
            ("linear", 5),
            ("linear+group(g)", 2),
            ("gp", 1),
            ("additive", 5),
        )
    ),
)


class StepTimeout(BaseException):
    """A BaseException, so that no handler in the product catches it."""


def make_table(spec, row_count, input_count):
    """Simulate a target `y` that suits the likelihood of `spec`, with groups `g` if it has them."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, input_count))
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(input_count)])
    latent = np.sin(1.5 * x[:, 0]) + 0.6 * x[:, -1]
    if input_count > 3:
        latent += 0.4 * x[:, 1] * x[:, 2]
    if "group" in spec:
        level_count = int(np.clip(row_count // 12, 5, 200))
        codes = rng.integers(level_count, size=row_count)
        frame["g"] = np.char.add("g", codes.astype(str))
        latent += 0.6 * rng.normal(size=level_count)[codes]
    match spec.partition("likelihood=")[2]:
        case "bernoulli":
            y = np.where(2 * latent + rng.logistic(size=row_count) > 0, "yes", "no")
        case "negbin":
            y = rng.poisson(np.exp(0.7 * latent + 0.5) * rng.gamma(4, 0.25, row_count))
        case "softmax":
            utilities = np.c_[1.5 * latent, -latent, x[:, -1]] + rng.gumbel(size=(row_count, 3))
            y = np.array(["a", "b", "c"])[utilities.argmax(axis=1)]
        case "student":
            y = latent + 0.3 * rng.standard_t(3, row_count)
        case "heteroscedastic":
            y = latent + 0.4 * np.exp(0.4 * x[:, 0]) * rng.normal(size=row_count)
        case _:
            y = latent + 0.4 * rng.normal(size=row_count)
    return frame.assign(y=y)


def time_step(step):
    """Return the CPU seconds of `step`, and its value: None after a timeout or an InputError."""

    def raise_timeout(*_):
        raise StepTimeout

    signal.signal(signal.SIGPROF, raise_timeout)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
    try:
        value = step()
    except StepTimeout, el.InputError:
        value = None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - start, value


def format_step(seconds):
    return f"over {TIMEOUT_SECONDS:g} s" if seconds >= TIMEOUT_SECONDS else format_duration(seconds)


def list_analyses(comparison, spec):
    """Map a label to each figure and table of `spec`, which between them run every analysis."""
    kinds = {
        "figure": (comparison.figure_names(), comparison.figure),
        "table": (comparison.table_names(), comparison.table),
    }
    return {
        f"{name} {kind}": partial(build, name, model=spec)
        for kind, (names, build) in kinds.items()
        for name in names
    }


def print_case(spec, row_count, input_count):
    table = make_table(spec, row_count, input_count)
    label = f"`{spec}`, {row_count:,} × {input_count}"
    fit_seconds, comparison = time_step(lambda: el.compare(table, target="y", models=[spec]))
    if comparison is None:
        outcome = format_step(fit_seconds) if fit_seconds >= TIMEOUT_SECONDS else "refused"
        print_row(label, outcome, "", "", "")
        return
    summary_seconds = time_step(comparison.to_dict)[0]
    times = {name: time_step(step)[0] for name, step in list_analyses(comparison, spec).items()}
    slowest = sorted(times, key=times.get, reverse=True)[:SLOWEST_COUNT]
    print_row(
        label,
        format_step(fit_seconds),
        format_step(summary_seconds),
        format_duration(sum(times.values())),
        ", ".join(f"{name} {format_step(times[name])}" for name in slowest),
    )


def main(name_filter="", *row_counts):
    el.compare(make_table("linear", 50, 1), target="y", models=["linear"]).to_dict()  # imports
    print_heading("Work", "Fit", "`to_dict()`", "All figures and tables", "Slowest of those")
    for row_count in map(int, row_counts or ROW_COUNTS):
        for spec, input_count in CASES:
            if name_filter in spec:
                print_case(spec, row_count, input_count)


if __name__ == "__main__":
    main(*sys.argv[1:])
