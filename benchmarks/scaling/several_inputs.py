"""Gaussian processes of five inputs on many rows, against GPBoost's Vecchia approximation.

Both programs may use every core, and are timed by the wall clock from the arrays to predictions.
"""

import time

import numpy as np

import evidencelab as el
from benchmarks.datasets import load_diamonds, to_frame
from benchmarks.timing import format_duration, measure_peak_bytes, print_heading, print_row

INPUT_COUNT, TEST_ROW_COUNT = 5, 2_000


def make_interaction(row_count, seed=0):
    """Return x and y = sin(2a)·b + 0.3c + noise of 0.1; the last two inputs are irrelevant."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, INPUT_COUNT))
    return x, np.sin(2 * x[:, 0]) * x[:, 1] + 0.3 * x[:, 2] + 0.1 * rng.normal(size=row_count)


def measure_wall_time(job, *args, **kwargs):
    start = time.perf_counter()
    value = job(*args, **kwargs)
    return time.perf_counter() - start, value


def compute_rmse(predictions, y):
    return float(np.sqrt(np.mean((predictions - y) ** 2)))


def predict_with_evidencelab(x, y, x_test):
    return el.fit(x, y, "gp:ard").predict(x_test).mean  # this includes the integral


def predict_with_gpboost(x, y, x_test):
    import gpboost

    model = gpboost.GPModel(gp_coords=x, cov_function="matern_ard", gp_approx="vecchia")
    model.fit(y=y, X=np.ones(len(y)))
    return model.predict(gp_coords_pred=x_test, X_pred=np.ones(len(x_test)))["mu"]


def compare_with_peer():
    x_test, y_test = make_interaction(TEST_ROW_COUNT, seed=1)
    print_heading("Rows", "`gp:ard`", "RMSE", "GPBoost", "RMSE", "Speed-up")
    for row_count in (2_000, 20_000):
        arrays = *make_interaction(row_count), x_test
        seconds, predictions = measure_wall_time(predict_with_evidencelab, *arrays)
        peer_seconds, peer_predictions = measure_wall_time(predict_with_gpboost, *arrays)
        print_row(
            f"{row_count:,}",
            format_duration(seconds),
            f"{compute_rmse(predictions, y_test):.4f}",
            format_duration(peer_seconds),
            f"{compute_rmse(peer_predictions, y_test):.4f}",
            f"{peer_seconds / seconds:.1f}×",
        )


def measure_fit(spec, row_count):
    """Return the seconds and peak bytes of one fit with its integral."""
    x, y = make_interaction(row_count)
    return measure_wall_time(measure_peak_bytes, lambda: el.fit(x, y, spec).log_evidence)


def measure_growth():
    print_heading("Model", "10,000 rows", "100,000 rows", "Time ratio", "Memory ratio")
    for spec in ("gp", "gp:ard"):
        small, large = (measure_fit(spec, row_count) for row_count in (10_000, 100_000))
        cells = (f"{format_duration(cost[0])}, {cost[1] / 1e6:.0f} MB" for cost in (small, large))
        print_row(f"`{spec}`", *cells, *(f"{ratio:.1f}" for ratio in np.divide(large, small)))


def time_default_comparisons():
    print_heading("Default comparison without the search", "Time", "Best model")
    tables = {"diamonds": load_diamonds(), "200,000 × 5": to_frame(*make_interaction(200_000))}
    for name, table in tables.items():
        seconds, result = measure_wall_time(el.compare, table, table.columns[-1], search=False)
        print_row(name, format_duration(seconds), f"`{result.best.spec}`")


def main():
    for benchmark in (compare_with_peer, measure_growth, time_default_comparisons):
        benchmark()
        print()


if __name__ == "__main__":
    main()
