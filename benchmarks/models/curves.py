"""Each named curve on 100 rows, against `scipy.optimize.differential_evolution` with bounds."""

import math
import time

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks.timing import format_duration, print_heading, print_row
from evidencelab.data.design import make_design
from evidencelab.data.input_encoding import Input
from evidencelab.inference.curves.least_squares import find_least_squares
from evidencelab.inference.engines import select_engine
from evidencelab.models.curves.named_curves import NAMED_CURVES
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.curve import build_mean_function

ROW_COUNT = 100
NOISE_SD = 0.03
PEER_FUNCTIONS = {
    "michaelis_menten": lambda x, a, k: a * x / (k + x),
    "hill": lambda x, a, k, h: a / (1 + (k / x) ** h),
    "logistic4": lambda x, a, b, k, h: a + (b - a) / (1 + (k / x) ** h),
    "logistic5": lambda x, a, b, k, h, s: (
        a + (b - a) / (1 + (2 ** (1 / s) - 1) * (k / x) ** h) ** s
    ),
    "exp_growth": lambda x, a, k: a * np.exp(k * x),
    "exp_decay": lambda x, a, b, k: b + (a - b) * np.exp(-k * x),
    "biexponential": lambda x, c, a, b, k, m: c + a * np.exp(-k * x) + b * np.exp(-m * x),
    "power": lambda x, a, k: a * x**k,
    "logistic_growth": lambda x, a, k, c: a / (1 + np.exp(-k * (x - c))),
    "gompertz": lambda x, a, k, c: a * np.exp(-np.exp(-k * (x - c))),
    "gaussian_peak": lambda x, a, b, c, w: a + b * np.exp(-0.5 * ((x - c) / w) ** 2),
    "lorentzian_peak": lambda x, a, b, c, w: a + b / (1 + ((x - c) / w) ** 2),
    "sine": lambda x, c, a, b, p: c + a * np.sin(math.tau / p * x) + b * np.cos(math.tau / p * x),
    "step": lambda x, a, b, c: np.where(x < c, a, b),
    "hinge": lambda x, a, b, d, c: a + np.where(x < c, b, d) * (x - c),
}
"""Plain NumPy, with the parameters in the order of `MeanFunction.labels`."""


def measure_cpu_time(job, repeat_count=3):
    """Return the least CPU time of `job`, and its last value."""
    seconds = []
    for _ in range(repeat_count):
        start = time.process_time()
        value = job()
        seconds.append(time.process_time() - start)
    return min(seconds), value


def simulate_curve(name, seed=0):
    """Return the curve's term, and a design simulated from its example values."""
    rng, term = np.random.default_rng(seed), parse_spec(f"curve:{name}").terms[0]
    x = np.linspace(0.01, 1, ROW_COUNT)[:, None]
    mean = build_mean_function(term, make_design(x, x[:, 0], [Input("x")]))
    values = np.array([NAMED_CURVES[name].example[label] for label in mean.labels], dtype=float)
    y = mean.compute_mean(x, values) + NOISE_SD * rng.standard_normal(ROW_COUNT)
    return term, make_design(x, y, [Input("x")])


def run_peer(name, mean, design):
    """Minimise with default settings. Amplitudes lie within ±3, and shapes within the central 99%
    of their priors, which is narrower than our search."""
    x, function = design.x[:, 0], PEER_FUNCTIONS[name]
    bounds = [(-3, 3)] * mean.amplitude_count
    bounds += [tuple(prior.compute_quantiles(np.array([0.005, 0.995]))) for prior in mean.priors]

    def compute_squares(values):
        residuals = design.y - function(x, *values)
        return residuals @ residuals

    with np.errstate(all="ignore"):
        return differential_evolution(compute_squares, bounds, rng=0).fun


def measure_curve(name):
    term, design = simulate_curve(name)
    spec, mean = parse_spec(f"curve:{name}"), build_mean_function(term, design)
    seconds, optima = measure_cpu_time(
        lambda: find_least_squares(build_mean_function(term, design), design)
    )
    peer_seconds, peer_squares = measure_cpu_time(lambda: run_peer(name, mean, design), 2)
    evidence_seconds, _ = measure_cpu_time(lambda: select_engine(Model(spec, design)).fit_model())
    integral_seconds, _ = measure_cpu_time(
        lambda: select_engine(Model(spec, design)).fit_model().integral
    )
    print_row(
        name,
        format_duration(peer_seconds),
        f"{format_duration(seconds)} ({peer_seconds / seconds:.1f}×)",
        f"{peer_squares / optima[0].squares - 1:.0e}",
        f"{format_duration(evidence_seconds)} ({peer_seconds / evidence_seconds:.1f}×)",
        format_duration(integral_seconds),
    )


def main():
    print_heading(
        "Curve",
        "Differential evolution",
        "Least squares",
        "Its excess RSS",
        "Evidence maximum",
        "Maximum and integral",
    )
    for name in NAMED_CURVES:
        measure_curve(name)


if __name__ == "__main__":
    main()
