"""The state-space backend against the dense one, and against high-precision arithmetic."""

import math
import tracemalloc
from decimal import Decimal, localcontext

import numpy as np
import pytest

import evidencelab as el
from benchmarks import datasets
from evidencelab.api.fit import build_design
from evidencelab.inference.solvers import dispatch
from evidencelab.inference.solvers.backends.kernel import KernelBackend
from evidencelab.inference.solvers.backends.markov import MarkovBackend
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.inference.solvers.row_compression import RowSource
from evidencelab.models.model import Covariance, Model
from evidencelab.models.spec import parse_spec

ROW_COUNT = 121
SPECS = [
    "gp(x1):matern12",
    "gp(x1):matern32",
    "gp(x1):matern52",
    "linear+gp(x1):matern32+gp(x2)+gp(x1):periodic",
    "gp(x1):matern52+gp(x1):matern12+smooth(x2)",
]


def make_data(row_count=ROW_COUNT):
    """Rows with a repeat, a tie in x1 alone, and an x1 within 1e-11 of another."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (row_count, 2))
    x[1], x[2, 0], x[3, 0] = x[0], x[0, 0], x[0, 0] + 1e-11
    return x, np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] + 0.3 * rng.normal(size=row_count)


def create_backends(spec, log_bandwidth, data=None, **options):
    """Return a covariance, the state-space backend and the dense one."""
    model = Model(parse_spec(spec), build_design(*(data or make_data()), **options)[1])
    source, component_count = RowSource(model.design), len(model.components)
    markov = MarkovBackend(model, source)
    shapes = [
        log_bandwidth if index in markov.processes else -0.3
        for index, bound in enumerate(model.components)
        for _ in bound.component.shapes
    ]
    offsets = -0.3 * np.arange(component_count) if component_count > 1 else ()
    covariance = Covariance(model, model.create_point(shapes, offsets))
    return covariance, markov, KernelBackend(model, source)


def compute_outputs(backend, covariance, log_ratio):
    log_ratios, design = np.array([log_ratio, log_ratio - 1]), backend.design
    decomposition = backend.decompose_covariance(covariance)
    system = backend.build_gradient_system(covariance, approximate=log_ratio < 2)
    terms = system.compute_terms(covariance.variance_ratios * math.exp(log_ratio))
    ratio_gradient = system.compute_ratio_gradient(0.1)
    posterior = backend.build_posterior(covariance, log_ratios)
    new_z = 1.5 * np.random.default_rng(1).normal(size=(30, design.z.shape[1]))
    z = np.vstack((new_z, design.z[:5]))
    component_means = posterior.predict_component_means(z)
    outputs = {
        "trace": decomposition.trace,
        "terms": [*decomposition.compute_terms(log_ratios), terms],
        "ratio gradient": ratio_gradient,
        "shape gradient": system.compute_shape_gradient(0.1, ratio_gradient / system.traces),
        "moments": posterior.predict_moments(z),
        "means": posterior.predict_moments(z, return_variance=False)[0],
        "residuals": backend.compute_residuals(posterior, None),
        "component means": component_means - component_means.mean(axis=1, keepdims=True),
    }
    for varied in np.eye(2, dtype=bool) if z.shape[1] == 2 else ():
        averaging = Averaging(z[:7] * varied, design.z[:20] * ~varied, np.full(20, 0.05), varied)
        for log_unit in (None, 2.0):
            moments = posterior.predict_average_moments(averaging, log_unit, True)
            outputs[f"average {varied} {log_unit}"] = moments
    return outputs


@pytest.mark.parametrize(
    ("log_bandwidth", "log_ratio", "options"),
    [
        (-6.0, 0.0, {}),
        (-1.0, 1.0, {"raw": True}),
        (-1.0, 3.0, {"weights": np.geomspace(1e-3, 1e3, ROW_COUNT)}),
        (2.0, 6.0, {}),
    ],
)
@pytest.mark.parametrize("spec", SPECS)
def test_backend_matches_dense_backend(spec, log_bandwidth, log_ratio, options):
    covariance, markov, dense = create_backends(spec, log_bandwidth, **options)
    actual = compute_outputs(markov, covariance, log_ratio)
    for name, expected in compute_outputs(dense, covariance, log_ratio).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-5, atol=1e-6, err_msg=name)


def compute_decimal_terms(rows, rate, ratio, size):
    """Compute Q and D by the textbook Kalman filter in the current decimal context."""
    degrees = size - 1 - np.arange(size)
    scale = Decimal(ratio) * 4 ** (size - 1) / math.comb(2 * size - 2, size - 1)
    prior = np.array(
        [[scale * math.comb(a + b, a) / int(2 ** (a + b)) for b in degrees] for a in degrees]
    )
    covariance, means, gram = prior, np.full((size, 2), Decimal()), np.full((2, 2), Decimal())
    log_determinant, inputs = Decimal(), list(map(Decimal, rows.z[:, 0]))
    for z, next_z, y in zip(inputs, [*inputs[1:], inputs[-1] + 1], rows.y, strict=True):
        variance, innovations = covariance[0, 0] + 1, np.array([1, Decimal(y)]) - means[0]
        gram += np.outer(innovations, innovations) / variance
        log_determinant += variance.ln()
        gain, s = covariance[:, 0] / variance, (next_z - z) * Decimal(rate)
        terms = [(-s).exp() * s**power / math.factorial(power) for power in range(size)]
        transition = np.array([[0] * row + terms[: size - row] for row in range(size)])
        means = transition @ (means + np.outer(gain, innovations))
        covariance = covariance - np.outer(gain, gain) * variance
        covariance = transition @ (covariance - prior) @ transition.T + prior
    quadratic_form = gram[1, 1] - gram[0, 1] ** 2 / gram[0, 0]
    return float(quadratic_form), float(log_determinant + (gram[0, 0] / len(rows)).ln())


@pytest.mark.parametrize("log_bandwidth", [0.0, 8.0])
@pytest.mark.parametrize("order", [1, 3, 5])
def test_evidence_is_accurate_at_max_signal_to_noise(order, log_bandwidth):
    data = datasets.make_plane(400, 1)
    covariance, markov, _ = create_backends(f"gp:matern{order}2", log_bandwidth, data)
    decomposition, process = markov.decompose_covariance(covariance), markov.processes[0]
    ratio, rate = 1e12 * 400 / decomposition.trace, process.compute_decay_rate([log_bandwidth])
    with localcontext(prec=60):
        expected = compute_decimal_terms(markov.source.distinct, rate, ratio, process.state_size)
    actual = np.ravel(decomposition.compute_terms(np.log([ratio])))
    assert actual == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("spec", SPECS[2:4])
def test_sampled_deviations_have_posterior_variance(spec):
    covariance, markov, _ = create_backends(spec, -1.0)
    posterior = markov.build_posterior(covariance, np.array([2.0]))
    z = np.array([[-2.2, 0.1], [0.3, 1.0], [0.3, -1.0], [2.5, 0.0]])[:, : markov.design.z.shape[1]]
    rng = np.random.default_rng(0)
    draws = np.array([posterior.sample_deviation(z, rng) for _ in range(300)])
    expected = np.sqrt(posterior.predict_moments(z)[1][0])
    assert np.sqrt(np.square(draws).mean(axis=0)) == pytest.approx(expected, rel=0.15)


def test_fit_matches_dense_fit_on_2000_rows(monkeypatch):
    x, y = make_data(2_000)
    pinned = {"bandwidths": 2.0, "sigma_w": 1.1, "sigma_y": 0.9}

    def compute_results():
        fit = el.fit(x[:, 0], y, "gp:matern52", **pinned)
        prediction = fit.predict(np.array([-1.0, 4.2, 11.0]))
        values = [fit.max_log_evidence, *prediction.mean, *prediction.function_sd]
        return fit.details.method, values

    method, actual = compute_results()
    assert "Kalman" in method
    monkeypatch.setattr(dispatch, "STRUCTURED_BACKENDS", ())
    assert actual == pytest.approx(compute_results()[1], abs=1e-6)


def test_fit_allocates_no_square_matrix():
    x, y = datasets.make_curve(20_000)
    el.fit(x[:400], y[:400], "gp:matern32")
    tracemalloc.start()
    prediction = el.fit(x, y, "gp:matern32").predict([[3.0]])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert prediction.mean == pytest.approx(math.sin(6) + 0.9, abs=0.05)
    assert peak_bytes < 10_000 * len(y)
