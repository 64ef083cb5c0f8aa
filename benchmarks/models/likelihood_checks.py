"""False positive and detection rates of the checks, for likelihoods other than the Gaussian.

Run as `python -m benchmarks.models.likelihood_checks [TRIALS]`.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import evidencelab as el
from benchmarks.timing import print_heading, print_row
from evidencelab.study.analyses.checks import run_model_checks

POISSON = "linear:likelihood=poisson"
TARGETS = {
    "logistic": lambda rng, a, b: rng.random(len(a)) < expit(1.5 * a - b),
    "rare events": lambda rng, a, b: rng.random(len(a)) < expit(a - 3.5),
    "coin flips": lambda rng, a, b: rng.random(len(a)) < 0.5,
    "10 trials": lambda rng, a, b: rng.binomial(10, expit(a - b)),
    "three levels": lambda rng, a, b: (
        rng.gumbel(size=(3, len(a))) + np.array([a, b, 0 * a])
    ).argmax(0),
    "Poisson": lambda rng, a, b: rng.poisson(np.exp(0.5 + 0.6 * a - 0.3 * b)),
    "negative binomial": lambda rng, a, b: rng.poisson(
        np.exp(1 + 0.6 * a) * rng.gamma(2, 0.5, len(a))
    ),
    "Student's t": lambda rng, a, b: a - b + rng.standard_t(4, len(a)),
    "varying noise": lambda rng, a, b: a - b + np.exp(0.5 * a) * rng.standard_normal(len(a)),
    "20% extra zeros": lambda rng, a, b: (
        rng.poisson(np.exp(1.2 + 0.4 * a)) * (rng.random(len(a)) > 0.2)
    ),
    "beta-binomial": lambda rng, a, b: rng.binomial(10, rng.beta(6 * expit(a), 6 * expit(-a))),
    "risk capped at 60%": lambda rng, a, b: rng.random(len(a)) < 0.6 * expit(4 * a),
    "log odds a² − 1": lambda rng, a, b: rng.random(len(a)) < expit(a * a - 1),
}
# Each case is a spec, a key of `TARGETS`, the target type and the number of rows.
WELL_SPECIFIED_CASES = (
    ("linear", "logistic", "binary", 100),
    ("linear", "logistic", "binary", 1000),
    ("linear", "rare events", "binary", 500),
    ("linear", "coin flips", "binary", 100),
    ("rbf:10", "logistic", "binary", 100),
    ("linear", "10 trials", "trials", 60),
    ("linear", "three levels", "category", 150),
    (POISSON, "Poisson", "count", 30),
    (POISSON, "Poisson", "count", 500),
    ("linear", "negative binomial", "count", 100),
    ("linear:likelihood=student", "Student's t", "continuous", 100),
    ("linear:likelihood=heteroscedastic", "varying noise", "continuous", 100),
)
MISSPECIFIED_CASES = {
    (POISSON, "negative binomial", "count", 100): "overdispersion",
    (POISSON, "20% extra zeros", "count", 200): "excess_zeros",
    ("linear", "beta-binomial", "trials", 60): "overdispersion",
    ("linear", "risk capped at 60%", "binary", 500): "calibration",
    ("linear", "log odds a² − 1", "binary", 200): "correlated_residuals",
}


def count_failures(case: tuple[str, str, str, int], trial_count: int) -> Counter[str]:
    """Count the failed trials per check; key "any" counts trials with at least one failure."""
    spec, data_name, target_type, row_count = case
    options = {"trials": "n"} if target_type == "trials" else {"target_type": target_type}
    failure_counts: Counter[str] = Counter()
    for seed in range(trial_count):
        rng = np.random.default_rng(seed)
        a, b = rng.standard_normal((2, row_count))
        frame = pd.DataFrame({"a": a, "b": b, "n": 10, "y": 1 * TARGETS[data_name](rng, a, b)})
        run = el.compare(frame, "y", ["a", "b"], [spec], **options).run
        names = [check.name for check in run_model_checks(run, spec).failed]
        failure_counts.update(names + ["any"] * bool(names))
    return failure_counts


def main(trial_count: int) -> None:
    print_heading("Model", "Data", "Rows", "Counted", "Fails")
    for case, name in (dict.fromkeys(WELL_SPECIFIED_CASES, "any") | MISSPECIFIED_CASES).items():
        spec, data_name, _, row_count = case
        rate = count_failures(case, trial_count)[name] / trial_count
        label = "any false alarm" if name == "any" else f"`{name}`"
        print_row(f"`{spec}`", data_name, row_count, label, f"{rate:.0%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
