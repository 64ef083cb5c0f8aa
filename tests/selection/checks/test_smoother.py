from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.inference.solvers.kernel_posterior import KernelPosterior
from evidencelab.inference.solvers.posterior import FeaturePosterior
from evidencelab.selection.checks.duplicates import estimate_duplicate_count
from evidencelab.study.analyses.checks import compute_residuals


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("spec", ["linear", "rbf:5", "gp"])
def test_residuals_and_simulations_match_dense_formula(spec, raw):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 4, (30, 3)), columns=["a", "b", "w"])
    frame["y"] = np.sin(2 * frame.a) + frame.b + 0.1 * rng.normal(size=30)
    residuals = compute_residuals(
        el.compare(frame, "y", models=[spec], weights="w", raw=raw).run, spec
    )
    rows, smoother = residuals.rows, residuals.smoother
    prior = np.exp(residuals.optimum.log_ratio) * residuals.covariance.compute_kernel(
        rows.z, rows.z
    )
    inverse = np.linalg.inv(np.eye(30) + prior * np.outer(rows.sqrt_weights, rows.sqrt_weights))
    weighted_intercept = inverse @ rows.sqrt_weights
    expected = (
        inverse
        if raw
        else inverse
        - np.outer(weighted_intercept, weighted_intercept)
        / (weighted_intercept @ rows.sqrt_weights)
    )

    assert smoother.compute_residuals(np.eye(30)) == pytest.approx(expected, abs=1e-5)
    assert smoother.residual_variances == pytest.approx(
        residuals.held_out.residual_variances[residuals.sample_indices], abs=1e-5
    )
    simulated = smoother.simulate_residuals(40_000, rng)
    assert simulated.T @ simulated / 40_000 == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("spec", "posterior_type"), [("rbf:5", FeaturePosterior), ("gp:matern32", KernelPosterior)]
)
def test_smoother_and_leave_one_out_share_one_posterior(spec, posterior_type):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 40).round(1)  # repeated inputs are merged in the posterior
    columns = {"x": x, "w": rng.uniform(1, 3, 40), "y": np.sin(x) + 0.2 * rng.normal(size=40)}
    residuals = compute_residuals(el.compare(columns, "y", models=[spec], weights="w").run, spec)
    constructor = posterior_type.__init__
    with patch.object(posterior_type, "__init__", autospec=True, side_effect=constructor) as spy:
        smoother, held_out = residuals.smoother, residuals.held_out
    assert spy.call_count == 1
    expected = held_out.residuals[residuals.sample_indices] * residuals.rows.sqrt_weights
    assert smoother.compute_residuals(residuals.target) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("group_size", "noise"), [(2, 3.0), (10, 0.4), (200, 20.0)])
def test_estimated_duplicate_count_matches_simulation(group_size, noise):
    rng = np.random.default_rng(0)
    values = np.sort(
        np.round(rng.uniform(0, 1, (20_000, 1)) + rng.normal(0, noise, (20_000, group_size)))
    )
    duplicate_count = (np.diff(values) == 0).sum(axis=1).mean()
    assert estimate_duplicate_count(np.array([group_size, 1]), noise) == pytest.approx(
        duplicate_count, rel=0.05
    )
