import numpy as np
import pytest
from latent_designs import CASES, create_engine, simulate_design
from scipy.special import expit

from evidencelab.inference.laplace import basis


def create_objective(case, spec, **sizes):
    design, likelihood = simulate_design(case, **sizes)
    engine = create_engine(design, spec, likelihood)
    objective = engine.create_objective(engine.model.design)
    objective.builder.truncation_tolerance = 1e-7
    return objective, objective.create_start(np.array(engine.model.get_prior_centre().shapes))


@pytest.mark.parametrize(
    "spec", ["linear:ard", "rbf:6,ard", "gp:ard", "linear(x0)+gp(x1):matern52"]
)
@pytest.mark.parametrize("case", CASES)
def test_gradient_matches_differences(case, spec):
    objective, position = create_objective(case, spec)
    expected = [
        (objective.evaluate(position + step).value - objective.evaluate(position - step).value)
        / 2e-3
        for step in 1e-3 * np.eye(len(position))
    ]
    gradient = objective.evaluate(position, with_gradient=True).gradient
    np.testing.assert_allclose(gradient, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("max_dense_rows", [0, 500])
@pytest.mark.parametrize("log_bandwidth", [-1.5, 0.0, 3.0])
def test_process_evidence_matches_the_dense_formula(log_bandwidth, max_dense_rows, monkeypatch):
    monkeypatch.setattr(basis, "MAX_DENSE_ROWS", max_dense_rows)
    objective, _ = create_objective("bernoulli", "gp")
    z, y = objective.design.z, objective.design.y
    kernel = np.exp(-0.5 * np.square(z[:, None] - z).sum(axis=2) / np.exp(2 * log_bandwidth))
    centring = np.eye(len(y)) - 1 / len(y)
    kernel = centring @ kernel @ centring
    intercept_variance = 1e7
    kernel = np.e * len(y) * np.pi**2 / 3 * kernel / kernel.trace() + intercept_variance
    latent = np.zeros(len(y))
    for _ in range(30):
        curvature = expit(latent) * expit(-latent)
        matrix = np.eye(len(y)) + curvature[:, None] * kernel
        duals = np.linalg.solve(matrix, curvature * latent + y - expit(latent))
        latent = kernel @ duals
    expected = y @ latent - np.logaddexp(0, latent).sum() - duals @ latent / 2
    expected += 0.5 * np.log(2 * np.pi * intercept_variance) - 0.5 * np.linalg.slogdet(matrix)[1]
    assert objective.evaluate(np.array([1.0, log_bandwidth])).value == pytest.approx(
        expected, abs=1e-4
    )


def test_truncating_a_kernel_stays_within_its_stated_error():
    objective, position = create_objective("bernoulli", "gp", row_count=400, input_count=3)
    exact = objective.evaluate(position)
    objective.builder.truncation_tolerance = 0.02
    system = objective.builder.build_at_point(exact.point, exact.log_ratio)
    assert system.problem.features.weight_count < 200
    assert (
        abs(objective.evaluate(position).value - exact.value) < 2 * system.truncation_error < 0.04
    )
