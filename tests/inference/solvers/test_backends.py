"""Backends agree with dense formulas, and gradients with finite differences."""

import numpy as np
import pytest
import reference
from scipy.special import gammainc

import evidencelab as el
from benchmarks import datasets
from evidencelab.api.fit import build_design
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.gaussian.ratio_profile import RatioProfile
from evidencelab.inference.numerics.gauss_rules import compute_gauss_rule
from evidencelab.inference.solvers import dispatch
from evidencelab.inference.solvers import row_compression as row_module
from evidencelab.inference.solvers.backends.kernel import KernelBackend
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec


def create_solver(x, y, spec, **options):
    return Solver(Model(parse_spec(spec), build_design(x, y, **options)[1]))


GRADIENT_CASES = [
    ("gp:ard", 3),
    ("gp:matern12,ard", 2),
    ("linear+gp:matern12", 1),
    ("gp:matern32,ard", 2),
    ("gp:matern52,ard", 2),
    ("rbf:6,ard", 3),
    ("rbf:70,ard", 2),
    ("linear:ard", 3),
    ("gp:periodic", 1),
    ("gp+gp:periodic", 1),
    ("gp:matern32+gp:periodic", 1),
    ("linear+gp", 2),
    ("rbf:5+gp", 2),
    ("poly:2+rbf:5", 1),
    ("linear:sigma_w=0.5+gp", 2),
    ("gp:ard,sigma_y=0.4", 2),
]


@pytest.mark.parametrize("options", [{}, {"raw": True}, {"weights": np.linspace(1, 3, 60)}])
@pytest.mark.parametrize("shift", [-0.6, 2.0])
@pytest.mark.parametrize(("spec", "input_count"), GRADIENT_CASES)
def test_gradients_match_finite_differences(spec, input_count, shift, options):
    objective = GaussianEvidenceObjective(
        create_solver(*datasets.make_surface(60, input_count), spec, **options)
    )
    position = (objective.low + objective.high) / 2 + np.linspace(0.1, 0.3, len(objective.low))
    position[objective.signal_slice] = 0.7
    position[objective.shape_slice] += [
        shift * bool(shape.prior_sd) for shape in objective.free_shapes
    ]
    if objective.has_noise_coordinate:
        position[-1] = -1.0
    differences = [
        (objective.evaluate(position + step).value - objective.evaluate(position - step).value)
        / 2e-6
        for step in 1e-6 * np.eye(len(position))
    ]
    gradient = objective.evaluate(position, with_gradient=True).gradient
    assert gradient == pytest.approx(differences, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("spec", ["rbf:25", "gp", "gp:bandwidth=0.1"])
@pytest.mark.parametrize("shape", [np.asarray, np.exp, np.round], ids=["even", "skewed", "gridded"])
def test_compressed_rows_match_uncompressed_rows(spec, shape, monkeypatch):
    x, y = datasets.make_curve(20_000)
    x = shape(x / 2)
    compressed_fit = el.fit(x, y, spec)
    actual = (
        compressed_fit.max_log_evidence,
        compressed_fit.log_evidence,
        compressed_fit.predict(x[:5]).mean,
    )
    assert "compressed" in compressed_fit.details.method or "bandwidth" in spec
    monkeypatch.setattr(row_module, "MIN_ROWS_TO_COMPRESS", 10**9)
    uncompressed_fit = el.fit(x, y, spec)
    assert actual[0] == pytest.approx(uncompressed_fit.max_log_evidence, abs=2e-3)
    assert actual[1] == pytest.approx(uncompressed_fit.log_evidence, abs=0.02)
    assert actual[2] == pytest.approx(uncompressed_fit.predict(x[:5]).mean, abs=1e-3)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    ("row_count", "bandwidth", "backend_name"),
    [(700, 1.0, "features"), (700, 0.1, "banded"), (60, 0.1, "kernel")],
)
def test_each_backend_matches_dense_posterior(row_count, bandwidth, backend_name, raw):
    x, y = datasets.make_curve(row_count)
    x[x > 5] += 4  # a gap wider than the bandwidth
    new_x = np.array([[-30.0], [-0.15], [1.0], [5.1], [7.0], [9.2], [14.3], [1e6]])
    solver = create_solver(x, y, f"gp:bandwidth={bandwidth}", raw=raw)
    assert solver.create_plan(solver.model.get_prior_centre()).backend.name == backend_name
    fit = el.fit(x, y, "gp", bandwidths=bandwidth, sigma_w=1.2, sigma_y=0.3, raw=raw)
    covariance = 1.44 * reference.compute_squared_exponential(x, x, bandwidth) + 0.09 * np.eye(
        row_count
    )
    cross_covariance = 1.44 * reference.compute_squared_exponential(new_x, x, bandwidth)
    mean, variance = reference.compute_posterior(covariance, cross_covariance, 1.44, y)
    if raw:
        gains = np.linalg.solve(covariance, cross_covariance.T).T
        mean, variance = gains @ y, 1.44 - (gains * cross_covariance).sum(axis=1)
    prediction = fit.predict(new_x)
    assert prediction.mean == pytest.approx(mean, abs=1e-5)
    assert prediction.function_sd**2 == pytest.approx(variance, rel=1e-5)
    draws = fit._fit.predictor.sample_functions(new_x[1:5], 600)
    assert draws.std(axis=0) == pytest.approx(variance[1:5] ** 0.5, rel=0.12)


def test_plan_for_gradient_skips_backend_without_gradient():
    solver = create_solver(*datasets.make_curve(700), "gp:bandwidth=0.1")
    point = solver.model.get_prior_centre()
    plan = solver.create_plan(point)
    with pytest.raises(NotImplementedError, match="'banded' has no gradient"):
        plan.backend.build_gradient_system(plan.covariance, approximate=False)
    assert solver.create_plan(point, needs_gradient=True).backend.supports_gradient


def test_registered_backend_is_selected(monkeypatch):
    class CustomBackend(KernelBackend):
        def describe_method(self, covariance):
            return "custom"

    monkeypatch.setattr(dispatch, "STRUCTURED_BACKENDS", (CustomBackend,))
    assert el.fit(*datasets.make_curve(30), "gp").details.method == "custom"


def test_mixture_matches_hyperparameter_integral():
    x, y = datasets.make_curve(14, seed=3)
    new_x, kernel = np.array([[4.4], [11.0]]), reference.compute_squared_exponential
    weights, moments = [], []
    for log_length in np.arange(-6, 6, 0.15):
        bandwidth = np.exp(log_length) * x.std()
        matrix = kernel(x, x, bandwidth)
        log_g = np.arange(-7, 20, 0.5)
        marginal = reference.compute_ratio_profile(matrix, y, log_g)[1]
        for g, value in zip(np.exp(log_g), marginal, strict=True):
            ratio = g / (1 - matrix.mean())
            covariance = np.eye(14) + ratio * matrix
            mean, variance = reference.compute_posterior(
                covariance, ratio * kernel(new_x, x, bandwidth), ratio, y
            )
            residual = y - reference.compute_posterior(covariance, np.zeros((1, 14)), 0, y)[0]
            noise = residual @ np.linalg.solve(covariance, residual) / 11
            weights.append(np.exp(value - log_length**2 / 8) * g / (1 + g) ** 2)
            moments.append((mean, mean**2 + noise * (1 + variance)))
    mean, square = np.average(moments, axis=0, weights=weights)
    prediction = el.fit(x, y, "gp").predict(new_x)
    assert prediction.mean == pytest.approx(mean, abs=0.05)
    assert prediction.observation_sd == pytest.approx(np.sqrt(square - mean**2), rel=0.04)


def test_interval_endpoints_are_mixture_quantiles():
    from scipy import stats

    prediction = el.fit(*datasets.make_curve(12), "gp").predict([[3.0], [14.0]])
    (mixture,) = prediction.members
    for endpoint, level in zip(prediction.interval(0.9), (0.05, 0.95), strict=True):
        probabilities = stats.t.cdf(
            endpoint, 11, mixture.centres, mixture.compute_scales("observation")
        )
        assert mixture.weights @ probabilities == pytest.approx(level, abs=1e-5)


def test_gauss_rule_preserves_moments():
    rng = np.random.default_rng(0)
    points, weights = rng.gamma(3, size=500), rng.dirichlet(np.ones(500))
    nodes, node_weights = compute_gauss_rule(points, weights, 3)
    assert [node_weights @ nodes**k for k in range(6)] == pytest.approx(
        [weights @ points**k for k in range(6)]
    )


def test_rejects_model_exceeding_memory_with_remedy():
    with pytest.raises(el.InputError, match=r"GB of memory.*rbf:200"):
        el.fit(*datasets.make_surface(400_000, 2), "gp+gp:matern32")


def test_thread_limits_are_restored():
    from threadpoolctl import threadpool_info, threadpool_limits

    el.fit(*datasets.make_curve(30), "gp")
    with threadpool_limits(2):
        expected_counts = [pool["num_threads"] for pool in threadpool_info()]
        el.fit(*datasets.make_curve(30), "gp").predict([[1.0]])
        assert [pool["num_threads"] for pool in threadpool_info()] == expected_counts


@pytest.mark.parametrize(("spec", "input_count"), [("gp", 2), ("gp", 3), ("gp:matern52", 1)])
@pytest.mark.parametrize("row_count", [250, 1500])
def test_rounding_does_not_reduce_quadratic_form_at_max_ratio(spec, input_count, row_count):
    """A very broad kernel has low rank, so Q can fall by only a few noise variances."""
    solver = create_solver(*datasets.make_plane(row_count, input_count), spec)
    for log_length in np.arange(6.0, 8.01, 0.25):
        spectrum = solver.decompose_covariance(solver.model.create_point([log_length]))
        profile = RatioProfile(spectrum, GaussianNoise.from_solver(solver))
        quadratic_forms = spectrum.compute_terms(profile.grid[-1] + profile.offset - [2, 0])[0]
        assert -0.2 < row_count * (1 - quadratic_forms[-1] / quadratic_forms[0]) < 15
        assert not profile.at_cap


@pytest.mark.parametrize("order", [3, 5])
def test_matern_kernel_is_accurate_at_large_bandwidth(order):
    z = np.array([[0.0], [1e-3], [0.5], [3.0]])
    component = (
        create_solver(*datasets.make_curve(9), f"gp:matern{order}2").model.components[0].component
    )
    for log_length in (3.2, 8.0):
        s = order**0.5 * z[1:, 0] * np.exp(-log_length)
        drop = gammainc(2, s) if order == 3 else gammainc(3, s) + s * s * np.exp(-s) / 6
        assert component.compute_kernel(z[:1], z[1:], [log_length])[0] == pytest.approx(
            -drop, rel=1e-14, abs=0
        )


def generate_low_noise_data(signal):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    return x, signal(x) + 1e-4 * rng.normal(size=200)


@pytest.mark.parametrize("weights", [None, np.linspace(1, 3, 200)])
def test_gradients_are_accurate_at_high_signal_to_noise(weights):
    objective = GaussianEvidenceObjective(
        create_solver(*generate_low_noise_data(lambda x: x.sum(1)), "gp:ard", weights=weights)
    )
    position = np.array([17.5, 6.0, 6.5])
    differences = [
        (objective.evaluate(position + step).value - objective.evaluate(position - step).value)
        / 2e-2
        for step in 1e-2 * np.eye(3)
    ]
    gradient = objective.evaluate(position, with_gradient=True).gradient
    assert gradient == pytest.approx(differences, abs=0.01)


@pytest.mark.parametrize("signal", [lambda x: x.sum(1), lambda x: x.sum(1) + x[:, 0] ** 2])
def test_ard_reaches_isotropic_maximum_on_low_noise_data(signal):
    x, y = generate_low_noise_data(signal)
    fit = el.fit(x, y, "gp:ard")
    assert fit.max_log_evidence > el.fit(x, y, "gp").max_log_evidence - 0.05
    assert fit.log_evidence < fit.max_log_evidence and fit.log_evidence_error < 0.2
