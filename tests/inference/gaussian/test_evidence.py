"""The evidence against dense formulas and published values."""

import numpy as np
import pytest
import reference
from scipy import special, stats

import evidencelab as el
from benchmarks import datasets

FIVE_POINTS = np.arange(5.0)[:, None], np.array([1.1, 1.9, 3.2, 3.9, 5.1])
FIXED_SIGMAS = {"sigma_w": 1.3, "sigma_y": 0.4}


def make_sine_data(row_count, input_count=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, (row_count, input_count))
    return x, np.sin(x.sum(axis=1)) + 0.3 * rng.normal(size=row_count)


def make_standardised_kernel(kernel, length):
    return lambda x: kernel(
        reference.standardise_columns(x), reference.standardise_columns(x), length
    )


def compute_gram(features):
    return features @ features.T


def build_legendre_features(x, degree):
    scaled_x = 2 * (x[:, 0] - x.min()) / np.ptp(x) - 1
    return reference.standardise_columns(np.polynomial.legendre.legvander(scaled_x, degree)[:, 1:])


KERNELS = [
    ("linear", 3, lambda x: compute_gram(reference.standardise_columns(x))),
    ("poly:4", 1, lambda x: compute_gram(build_legendre_features(x, 4))),
    ("rbf:8,bandwidth=0.7", 1, lambda x: compute_gram(reference.build_even_rbfs(x, 8, 0.7))),
    ("rbf:500,bandwidth=0.2", 1, lambda x: compute_gram(reference.build_even_rbfs(x, 500, 0.2))),
    ("rbf:8,bandwidth=30", 1, lambda x: compute_gram(reference.build_even_rbfs(x, 8, 30))),
    ("gp:bandwidth=20", 1, lambda x: reference.compute_squared_exponential(x, x, 20)),
    ("gp:bandwidth=0.9", 1, lambda x: reference.compute_squared_exponential(x, x, 0.9)),
    ("gp:bandwidth=0.08", 1, lambda x: reference.compute_squared_exponential(x, x, 0.08)),
    ("gp:bandwidth=1.5", 3, make_standardised_kernel(reference.compute_squared_exponential, 1.5)),
    ("gp:bandwidth=9", 2, make_standardised_kernel(reference.compute_squared_exponential, 9)),
    (
        "gp:ard,bandwidth=1/2/4",
        3,
        make_standardised_kernel(reference.compute_squared_exponential, np.array([1, 2, 4])),
    ),
    ("gp:matern12,bandwidth=0.8", 1, lambda x: reference.compute_matern12(x, x, 0.8)),
    ("gp:matern12,bandwidth=9", 2, make_standardised_kernel(reference.compute_matern12, 9)),
    ("gp:matern32,bandwidth=0.8", 1, lambda x: reference.compute_matern32(x, x, 0.8)),
    ("gp:matern52,bandwidth=0.8", 1, lambda x: reference.compute_matern52(x, x, 0.8)),
    ("gp:matern32,bandwidth=9", 2, make_standardised_kernel(reference.compute_matern32, 9)),
    ("gp:matern52,bandwidth=9", 2, make_standardised_kernel(reference.compute_matern52, 9)),
    ("gp:periodic,bandwidth=0.9,period=2", 1, lambda x: reference.compute_periodic(x, x, 0.9, 2)),
    ("gp:periodic,bandwidth=0.05,period=2", 1, lambda x: reference.compute_periodic(x, x, 0.05, 2)),
]


@pytest.mark.parametrize("row_count", [40, 450])
@pytest.mark.parametrize(
    ("spec", "input_count", "kernel"), KERNELS, ids=[case[0] for case in KERNELS]
)
def test_every_kernel_matches_the_dense_density(spec, input_count, kernel, row_count):
    x, y = make_sine_data(row_count, input_count)
    x[1] = x[0]  # a repeated input, which the product merges
    expected = reference.compute_log_evidence(1.3**2 * kernel(x) + 0.4**2 * np.eye(row_count), y)
    assert el.fit(x, y, spec, **FIXED_SIGMAS).max_log_evidence == pytest.approx(expected, abs=1e-7)


RAW_KERNELS = [
    ("constant", 2, lambda x: np.ones((len(x), len(x)))),
    ("linear", 3, compute_gram),
    ("poly:3", 1, lambda x: compute_gram(np.vander(x[:, 0], 4))),
    *(case for case in KERNELS if case[0].startswith(("rbf", "gp"))),
]


@pytest.mark.parametrize(
    ("spec", "input_count", "kernel"), RAW_KERNELS, ids=[case[0] for case in RAW_KERNELS]
)
def test_raw_mode_matches_multivariate_normal_density(spec, input_count, kernel):
    x, y = make_sine_data(30, input_count)
    expected = stats.multivariate_normal(cov=1.3**2 * kernel(x) + 0.4**2 * np.eye(30)).logpdf(y)
    assert el.fit(x, y, spec, raw=True, **FIXED_SIGMAS).max_log_evidence == pytest.approx(
        expected, abs=1e-8
    )


def test_a_sum_adds_its_kernels():
    x, y = make_sine_data(50)
    spec = "linear:sigma_w=0.5+gp:sigma_w=2,bandwidth=1+gp:matern32,sigma_w=0.3,bandwidth=0.2"
    kernel = 0.25 * compute_gram(
        reference.standardise_columns(x)
    ) + 4 * reference.compute_squared_exponential(x, x, 1)
    kernel += 0.09 * reference.compute_matern32(x, x, 0.2)
    expected = reference.compute_log_evidence(kernel + 0.16 * np.eye(50), y)
    assert el.fit(x, y, spec, sigma_y=0.4).max_log_evidence == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("spec", ["linear", "gp:bandwidth=0.9", "gp:matern32,bandwidth=0.9"])
def test_weights_are_relative_precisions(spec):
    x, y = make_sine_data(40)
    weights = np.random.default_rng(1).lognormal(size=40)
    kernel = dict(
        zip(
            ["linear", "gp:bandwidth=0.9", "gp:matern32,bandwidth=0.9"],
            [
                compute_gram(reference.standardise_columns(x)),
                reference.compute_squared_exponential(x, x, 0.9),
                reference.compute_matern32(x, x, 0.9),
            ],
            strict=True,
        )
    )[spec]
    noise = np.diag(0.16 * stats.gmean(weights) / weights)
    actual = el.fit(x, y, spec, weights=1000 * weights, **FIXED_SIGMAS).max_log_evidence
    assert actual == pytest.approx(
        reference.compute_log_evidence(1.69 * kernel + noise, y), abs=1e-8
    )


def test_known_noise_integrates_over_the_signal_alone():
    x, y = make_sine_data(25)
    kernel, log_g = compute_gram(reference.standardise_columns(x)), np.arange(-20, 20, 0.1)
    log_evidences = [
        reference.compute_log_evidence(0.49 * (np.exp(g) * kernel + np.eye(25)), y)
        for g in log_g[:330]
    ]
    expected = special.logsumexp(log_evidences + stats.logistic.logpdf(log_g[:330])) + np.log(0.1)
    fit = el.fit(x, y, "linear", noise=0.7)
    assert fit.log_evidence == pytest.approx(expected, abs=1e-3)
    assert fit.sigma_y == pytest.approx(0.7)


def test_a_log_target_is_a_density_of_the_target_itself():
    x, y = make_sine_data(30)
    plain, logged = el.fit(x, y, "poly:3"), el.fit(x, np.exp(y), "poly:3,target=log")
    # The intercept's flat prior has density 1 in the target's units, hence the last term.
    assert logged.log_evidence == pytest.approx(plain.log_evidence - y.sum() + y.mean())
    assert logged.sigma_y == pytest.approx(plain.sigma_y)
    assert logged.predict(x).interval()[1] == pytest.approx(
        np.exp(plain.predict(x).interval()[1]), rel=1e-4
    )


# From a dense eigendecomposition on grids of 0.02 in log g and 0.04 in log ℓ.
DENSE_RESULTS = [
    (datasets.load_mcycle, "constant", -701.6262745, -703.4940479),
    (datasets.load_mcycle, "linear", -697.3266094, -699.8800495),
    (datasets.load_mcycle, "poly:6", -660.8031519, -663.6889222),
    (datasets.load_mcycle, "rbf:10", -617.1949509, -623.734844),
    (datasets.load_mcycle, "gp", -617.0317669, -623.1129955),
    (datasets.load_cars, "rbf:30", -207.9467361, -211.2082512),
    (datasets.load_cars, "gp", -207.4801633, -210.7073241),
    (lambda: datasets.load_example_frame("nile"), "rbf:10", -633.2065183, -637.4721566),
    (datasets.load_mtcars, "gp", -79.89947837, -83.15259673),
    (datasets.load_diabetes_frame, "linear", -2403.90566, -2407.589093),
    (datasets.load_diabetes_frame, "gp", -2400.278836, -2405.89582),
]


@pytest.mark.parametrize(("data", "spec", "maximum", "integral"), DENSE_RESULTS)
def test_real_data_match_a_dense_computation(data, spec, maximum, integral):
    fit = el.fit(*datasets.to_arrays(data()), spec)
    assert fit.max_log_evidence == pytest.approx(maximum, abs=1e-3)
    assert fit.log_evidence == pytest.approx(integral, abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_search_finds_global_maximum(seed):
    rng = np.random.default_rng(seed)
    x = reference.standardise_columns(rng.lognormal(sigma=0.5, size=(35, 1)))
    y = np.sin(x[:, 0]) + 0.5 * np.sin(rng.uniform(4, 25) * x[:, 0]) + 0.2 * rng.normal(size=35)
    maximum, integral = reference.compute_grid_evidence(
        lambda bandwidth: np.expm1(-((x - x.T) ** 2) / (2 * bandwidth * bandwidth)), y
    )
    fit = el.fit(x, y, "gp")
    assert maximum - 1e-4 < fit.max_log_evidence < maximum + 0.05
    assert fit.log_evidence == pytest.approx(integral, abs=0.02)


def test_five_points_match_closed_form():
    fit = el.fit(*FIVE_POINTS, "poly:1", raw=True, sigma_w=2, sigma_y=0.5)
    assert fit.max_log_evidence == pytest.approx(-6.2806929069, abs=1e-9)
    assert fit.weights == pytest.approx([1.01453484, 1.00639174])
    assert fit.log_evidence is None
    prediction = fit.predict([[1.0], [7.0]])
    assert prediction.observation_sd**2 - prediction.function_sd**2 == pytest.approx(0.25)


def test_unidentified_weight_keeps_prior_variance():
    fit = el.fit([[1, 0, 0], [0, 1, 0]], [1, 2], "linear", raw=True, sigma_w=2, sigma_y=0.5)
    assert fit.weight_covariance == pytest.approx(np.diag([4 / 17, 4 / 17, 4]))
    assert fit.bic is None


@pytest.mark.parametrize("spec", ["linear", "gp", "gp:ard"])
@pytest.mark.parametrize("pinned", ["sigma_w", "sigma_y"])
def test_pinning_a_value_at_its_optimum_changes_nothing(spec, pinned):
    x, y = make_sine_data(40, 2)
    y = y + x[:, 0]
    free_fit = el.fit(x, y, spec)
    at_optimum = el.fit(x, y, spec, **{pinned: getattr(free_fit, pinned)})
    off_optimum = el.fit(x, y, spec, **{pinned: 1.5 * getattr(free_fit, pinned)})
    assert at_optimum.max_log_evidence == pytest.approx(free_fit.max_log_evidence, abs=1e-3)
    assert off_optimum.max_log_evidence < free_fit.max_log_evidence - 0.005
    assert getattr(off_optimum, pinned) == pytest.approx(1.5 * getattr(free_fit, pinned))
