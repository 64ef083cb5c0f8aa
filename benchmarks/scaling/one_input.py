"""Gaussian processes on one long input: Matérn against celerite2, cycles, and narrow peaks."""

from copy import replace

import celerite2
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.signal import lfilter

import evidencelab as el
from benchmarks import datasets
from benchmarks.timing import (
    format_duration,
    measure_best_time,
    measure_peak_bytes,
    print_heading,
    print_row,
)
from evidencelab.api.fit import build_design
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec

MATERN = "gp:matern32"
SPECTRUM_ROWS = 3_648


def make_sorted_curve(row_count):
    x, y = datasets.make_curve(row_count)
    order = np.argsort(x[:, 0])
    return x[order, 0], y[order]


def make_series(row_count):
    """A trend, a season of 12 steps and AR(1) residuals."""
    t, rng = np.arange(row_count, dtype=float), np.random.default_rng(0)
    residuals = 0.3 * lfilter([1], [1, -0.7], rng.normal(size=row_count))
    return t, 3 * t / row_count + np.sin(5 * t / row_count) + np.sin(np.pi * t / 6) + residuals


def make_noisy_autoregression(row_count):
    rng = np.random.default_rng(0)
    signal = lfilter([1], [1, -0.98], rng.normal(size=row_count))
    return np.arange(row_count, dtype=float), signal + 2 * rng.normal(size=row_count)


def make_spectrum(peak_width):
    """25 peaks on a detector whose pixels are 0.2 nm apart."""
    pixels, rng = np.arange(SPECTRUM_ROWS), np.random.default_rng(0)
    wavelengths = 340 + 0.21 * pixels - 5e-6 * pixels**2
    centres, heights = rng.uniform(360, 1000, 25), np.exp(rng.uniform(4, 10.5, 25))
    peaks = np.exp(-0.5 * np.square((wavelengths[:, None] - centres) / peak_width)) @ heights
    return wavelengths, 800 + peaks + 5 * rng.normal(size=SPECTRUM_ROWS)


def fit_celerite(x, y):
    """Return σ_w, ℓ and σ_y from one run of L-BFGS-B."""

    def compute_loss(log_values):
        sigma_w, bandwidth, sigma_y = np.exp(log_values)
        term = celerite2.terms.Matern32Term(sigma=sigma_w, rho=bandwidth)
        process = celerite2.GaussianProcess(term, mean=y.mean())
        process.compute(x, diag=sigma_y**2, quiet=True)
        return -process.log_likelihood(y)

    start = np.log([y.std(), x.std(), y.std() / 2])
    return np.exp(minimize(compute_loss, start, method="L-BFGS-B").x)


def fit_revision(x, y, spec, revision, **options):
    """Revision 1 has the solvers and the search of release 0.1.0, so its Matérn is dense."""
    design = replace(build_design(x, y, **options)[1], revision=revision)
    return select_engine(Model(parse_spec(spec), design)).fit_model()


def compare_with_celerite():
    print_heading("Data", "Rows", "EvidenceLab", "celerite2", "Speed-up", "Gain in log evidence")
    for label, make_data in (("Curve", make_sorted_curve), ("AR(1)", make_noisy_autoregression)):
        for row_count in (3_000, 100_000):
            x, y = make_data(row_count)
            seconds, value = measure_best_time(
                lambda x=x, y=y: el.fit(x, y, MATERN).max_log_evidence
            )
            peer_seconds, peer_values = measure_best_time(lambda x=x, y=y: fit_celerite(x, y))
            pinned = dict(zip(("sigma_w", "bandwidths", "sigma_y"), peer_values, strict=True))
            gain = value - el.fit(x, y, MATERN, **pinned).max_log_evidence
            durations = map(format_duration, (seconds, peer_seconds))
            speed_up = f"{peer_seconds / seconds:.2g}×"
            print_row(label, f"{row_count:,}", *durations, speed_up, f"{gain:.2f}")


def measure_growth():
    print_heading("Model, with its integral", "10,000 rows", "100,000 rows", "Time", "Memory")
    for spec in ("gp:matern12", MATERN, "gp:matern52", "linear+gp:matern12"):
        costs = []
        for x, y in map(make_sorted_curve, (10_000, 100_000)):

            def fit_model(x=x, y=y, spec=spec):
                return el.fit(x, y, spec).log_evidence

            costs.append((measure_best_time(fit_model, 0.3)[0], measure_peak_bytes(fit_model)))
        cells = (f"{format_duration(seconds)}, {size / 1e6:.0f} MB" for seconds, size in costs)
        print_row(f"`{spec}`", *cells, *(f"{ratio:.1f}×" for ratio in np.divide(*costs[::-1])))


def compare_with_dense_solver():
    print_heading("Model on 2,000 rows", "Log evidence minus the dense solver's")
    x, y = make_sorted_curve(2_000)
    x[1::100] = x[::100] + 1e-10
    for order in (1, 3, 5):
        spec = f"linear:sigma_w=1+gp:matern{order}2,bandwidth=2,sigma_w=1,sigma_y=0.3"
        dense, linear = (fit_revision(x, y, spec, revision).optimum.value for revision in (1, 2))
        print_row(f"`linear+gp:matern{order}2`", f"{linear - dense:.0e}")


def time_searches():
    co2, rng = datasets.load_example_frame("co2").dropna(), np.random.default_rng(0)
    days = (pd.to_datetime(co2["date"]) - pd.Timestamp(0)).dt.days.to_numpy(float)
    series_spec = "linear+gp+gp:periodic,period=12+gp:matern12"
    cases = [
        ("co2", (days, co2["co2"].to_numpy()), "gp+gp:periodic", True),
        ("Uneven noise", (rng.uniform(0, 100, 3_000), rng.normal(size=3_000)), "gp:periodic", True),
        ("Series", make_series(150), "linear+gp+gp:periodic+gp:matern12", True),
        ("Series", make_series(3_000), series_spec, False),
        ("Spectrum, broad peaks", make_spectrum(2.0), "gp", True),
        ("Spectrum, narrow peaks", make_spectrum(0.15), "gp", True),
    ]
    print_heading("Data", "Rows", "Model", "Maximum", "With integral", "Gain over multistart")
    for label, (x, y), spec, has_reference in cases:
        seconds, fit = measure_best_time(lambda x=x, y=y, s=spec: fit_revision(x, y, s, 2), 0)
        total_seconds = seconds + measure_best_time(lambda fit=fit: fit.integral, 0)[0]
        gain = ""
        if has_reference:
            gain = f"{fit.optimum.value - fit_revision(x, y, spec, 1).optimum.value:.2f}"
        durations = map(format_duration, (seconds, total_seconds))
        print_row(label, f"{len(y):,}", f"`{spec}`", *durations, gain)


def main():
    el.fit(*make_sorted_curve(400), MATERN)
    for print_table in (
        compare_with_celerite,
        measure_growth,
        compare_with_dense_solver,
        time_searches,
    ):
        print_table()
        print()


if __name__ == "__main__":
    main()
