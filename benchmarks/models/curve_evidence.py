"""The evidence of curves: its speed, its agreement with nested sampling, and its calibration.

Run as `python -m benchmarks.models.curve_evidence [speed|nested|selection|noise ...]`.
"""

import math
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.integrate import quad
from scipy.special import betaln, expit, logit, ndtri

import evidencelab as el
from benchmarks.timing import format_duration, print_heading, print_row
from evidencelab.data.formulas.expression import Program
from evidencelab.data.formulas.parser import parse_formula
from evidencelab.inference.engines import select_engine
from evidencelab.models.curves.named_curves import NAMED_CURVES
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.preparation import prepare_study
from evidencelab.study.settings import Settings

TRIAL_COUNT = 100
LIVE_POINTS = 1_000
DOSES = np.geomspace(0.05, 10, 30)
TYPED_SINES = ('formula:"c+a*sin(w*x+p)"', 'formula:"c+a*sin(w*x)+b*cos(w*x)"')


def create_design(x, y, trials=None):
    frame = pd.DataFrame({"x": x, "y": y} | ({"n": trials} if trials else {}))
    roles = {"trials": "n", "target_type": "binary"} if trials else {"target_type": "continuous"}
    return prepare_study(el.load(frame), Settings(target="y", inputs=("x",), **roles)).design


def fit_spec(spec, design):
    return select_engine(Model(parse_spec(spec), design)).fit_model()


def compute_evidence(spec, design):
    return fit_spec(spec, design).integral.log_evidence


def simulate_example(name, row_count, sd, seed=0):
    curve, x = NAMED_CURVES[name], np.linspace(0, 1, row_count)
    symbols = {"x": x, "x0": 0, "pi": math.pi} | curve.example
    mean = Program([parse_formula(curve.formula, True).expression]).evaluate(symbols)[0]
    return create_design(x, mean + sd * np.random.default_rng(seed).standard_normal(row_count))


def measure_speed():
    print_heading("Curve, on 100 rows", "Maximum and integral (CPU)", "Standard error")
    for name in NAMED_CURVES:
        design, seconds = simulate_example(name, 100, 0.05), []
        for _ in range(3):
            start = time.process_time()
            integral = fit_spec(f"curve:{name}", design).integral
            seconds.append(time.process_time() - start)
        print_row(name, format_duration(min(seconds)), f"{integral.standard_error:.3f}")


def compute_dense_evidence(features, y, g, has_intercept):
    """Evaluate log p(y | g) for `features` (rows × k), independently of the engine."""
    row_count = len(y)
    if has_intercept:
        features, y = features - features.mean(axis=0), y - y.mean()
    features = features / np.sqrt(np.square(features).mean(axis=0) + 1e-300)
    precision = features.T @ features + np.eye(features.shape[1]) * features.shape[1] / g
    weights = np.linalg.solve(precision, features.T @ y)
    quadratic_form = y @ y - y @ features @ weights
    log_determinant = np.linalg.slogdet(precision * g / features.shape[1])[1]
    log_determinant += math.log(row_count) * has_intercept
    half_dof = (row_count - has_intercept) / 2
    constant = math.lgamma(half_dof) - math.log(2)
    return constant - half_dof * math.log(math.pi * quadratic_form) - log_determinant / 2


def integrate_over_signal(compute_log_density):
    """Integrate over g, where g/(1 + g) is uniform."""
    peak = max(compute_log_density(math.exp(log_g)) for log_g in range(-10, 12))

    def compute_density(t):
        return math.exp(compute_log_density(math.exp(t)) - peak) * expit(t) * expit(-t)

    return peak + math.log(quad(compute_density, -20, 20, points=range(-8, 12, 2), limit=200)[0])


def run_nested_sampling(compute_log_likelihood, dimension):
    """Return the log evidence and its error, for a likelihood on the unit cube."""
    import dynesty

    sampler = dynesty.NestedSampler(
        compute_log_likelihood,
        lambda levels: levels,
        dimension,
        nlive=LIVE_POINTS,
        bootstrap=0,
        enlarge=1.5,
        rstate=np.random.default_rng(0),
    )
    with warnings.catch_warnings(action="ignore"):
        sampler.run_nested(dlogz=0.1, print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def sample_gaussian_evidence(fit, compute_features, has_intercept):
    design, mean = fit.model.design, fit.model.curves[0][0].mean
    x, y = design.x[:, 0], design.y

    def compute_log_likelihood(levels):
        features = compute_features(x, *mean.compute_prior_quantiles(levels[1:]))
        return compute_dense_evidence(features.T, y, math.exp(logit(levels[0])), has_intercept)

    value, error = run_nested_sampling(compute_log_likelihood, 1 + mean.shape_count)
    if not has_intercept:
        ones = np.ones((len(y), 1))
        value += compute_dense_evidence(ones, y, 1.0, True)
        value -= integrate_over_signal(lambda g: compute_dense_evidence(ones, y, g, False))
    return value, error


def sample_binomial_evidence(fit, trials):
    """Sample g, the weight and the LD50 together, with no Laplace approximation."""
    x, y, prior = (
        fit.model.design.x[:, 0],
        fit.model.design.y,
        fit.model.curves[0][0].mean.priors[0],
    )

    def compute_log_kernel(latent):
        return np.sum(y * latent - trials * np.logaddexp(0, latent), axis=-1)

    def compute_log_likelihood(levels):
        feature = np.log(x / prior.compute_quantiles(levels[2]))
        sigma_w = math.pi * math.sqrt(math.exp(logit(levels[0])) / 3 / np.mean(feature**2))
        return compute_log_kernel(sigma_w * ndtri(levels[1]) * feature)

    intercepts, step = np.linspace(-3, 3, 6_001, retstep=True)
    likelihoods = np.exp(compute_log_kernel(intercepts[:, None]))

    def compute_raw_constant(g):
        variance = g * math.pi**2 / 3 + step**2
        prior_densities = np.exp(-(intercepts**2) / (2 * variance)) / math.sqrt(math.tau * variance)
        return math.log(likelihoods @ prior_densities * step)

    value, error = run_nested_sampling(compute_log_likelihood, 3)
    value += betaln(y.sum(), trials * len(y) - y.sum()) - integrate_over_signal(
        compute_raw_constant
    )
    return value + sum(math.log(math.comb(trials, int(event_count))) for event_count in y), error


def compare_with_nested_sampling():
    print_heading("Model", "EvidenceLab", "dynesty", "Difference")
    cases = (
        ("hill", False, lambda x, k, h: np.array([x**h / (k**h + x**h)])),
        ("biexponential", True, lambda x, a, b: np.exp(-np.outer([a, b], x))),
        ("gaussian_peak", True, lambda x, c, w: np.array([np.exp(-0.5 * ((x - c) / w) ** 2)])),
        ("step", True, lambda x, change: np.array([x >= change], float)),
    )

    def print_comparison(fit, reference):
        value, error = fit.integral.log_evidence, fit.integral.standard_error
        cells = (f"{pair[0]:.2f} ± {pair[1]:.2f}" for pair in ((value, error), reference))
        print_row(fit.model.spec, *cells, f"{value - reference[0]:+.2f}")

    for name, has_intercept, compute_features in cases:
        fit = fit_spec(f"curve:{name}", simulate_example(name, 40, 0.08))
        print_comparison(fit, sample_gaussian_evidence(fit, compute_features, has_intercept))
    doses = 2.0 ** np.arange(6).repeat(2)
    deaths = np.random.default_rng(0).binomial(20, expit(1.5 * np.log(doses / 7)))
    fit = fit_spec('formula:"b*log(x/ld50)",ld50=1..32', create_design(doses, deaths, 20))
    print_comparison(fit, sample_binomial_evidence(fit, 20))


def simulate_selection():
    """Simulate 30 doses with K = 1, and noise of 5% of Vmax."""
    rng, counts = np.random.default_rng(0), np.zeros(3, int)
    for _ in range(TRIAL_COUNT):
        design = create_design(DOSES, DOSES / (1 + DOSES) + 0.05 * rng.standard_normal(30))
        fit = fit_spec("curve:michaelis_menten", design)
        integral = fit.integral
        parameters = fit.summarise_optimum(fit.optimum).list_hyperparameters({}, integral.samples)
        low, high = parameters[-1].interval
        counts[:2] += integral.log_evidence > compute_evidence("gp", design), low < 1 < high
        design = create_design(DOSES, 1 / (1 + DOSES**-2.5) + 0.05 * rng.standard_normal(30))
        hill, michaelis_menten = (
            compute_evidence(f"curve:{name}", design) for name in ("hill", "michaelis_menten")
        )
        counts[2] += hill > michaelis_menten
    print_heading("Outcome", f"Of {TRIAL_COUNT} tables")
    print_row("Michaelis–Menten is true, and beats gp", counts[0])
    print_row("Its 95% interval covers K", counts[1])
    print_row("The Hill slope is 2.5, and hill beats Michaelis–Menten", counts[2])


def simulate_noise():
    """Half of the tables have a mean of 0, and half a mean of 10 standard deviations."""
    rng, specs = np.random.default_rng(0), [*(f"curve:{n}" for n in NAMED_CURVES), *TYPED_SINES]
    counts = np.zeros(len(specs), int)
    for trial in range(TRIAL_COUNT):
        design = create_design(rng.uniform(0, 10, 30), 10 * (trial % 2) + rng.standard_normal(30))
        threshold = compute_evidence("constant", design) + math.log(3)
        counts += [compute_evidence(spec, design) > threshold for spec in specs]
    print_heading("Model", f"Beats constant by 3, of {TRIAL_COUNT} tables of noise")
    for spec, count in zip(specs, counts, strict=True):
        print_row(spec, count)


SECTIONS = {
    "speed": measure_speed,
    "nested": compare_with_nested_sampling,
    "selection": simulate_selection,
    "noise": simulate_noise,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
        print()
