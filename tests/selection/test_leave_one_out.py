import math

import numpy as np
import pandas as pd
import pytest

from evidencelab.api.tables import to_table
from evidencelab.inference.solvers import evaluation_points
from evidencelab.models.model import Covariance
from evidencelab.selection.leave_one_out import compute_held_out_rows, compute_leave_one_out
from evidencelab.study.compare import compare_models
from evidencelab.study.settings import Settings


def fit_model(spec, row_count=30, noise=0.2, inputs=("a",), **settings):
    rng = np.random.default_rng(3)
    a, b = rng.uniform(0, 6, (2, row_count))
    if noise:
        a[:3], b[:3] = a[3], b[3]
    y = 5 + np.sin(2 * a) + noise * rng.standard_normal(row_count)
    frame = pd.DataFrame({"a": a, "b": b, "w": rng.uniform(0.3, 3, row_count), "y": y})
    run = compare_models(to_table(frame), Settings("y", inputs, (spec,), **settings))
    return run.get_engine(spec).solver, run.result.get_model(spec).optimum, y


def refit_without_each_row(solver, optimum):
    """Each row's predictive mean and variance from the others, by kriging with a flat mean."""
    design = solver.design
    kernel = math.exp(optimum.log_ratio) * Covariance(solver.model, optimum.point).compute_kernel(
        design.z, design.z
    )
    kernel += np.diag(1 / solver.source.all.precisions)
    if not design.raw:
        kernel = np.pad(kernel, (0, 1), constant_values=1.0)
        kernel[-1, -1] = 0.0
    y = np.append(design.y, 0.0)[: len(kernel)]
    moments = []
    for row in range(design.row_count):
        mask = np.arange(len(kernel)) != row
        gains = np.linalg.solve(kernel[mask][:, mask], kernel[mask, row])
        moments.append((gains @ y[mask], kernel[row, row] - gains @ kernel[mask, row]))
    means, variances = np.transpose(moments)
    return means, variances * optimum.variance


@pytest.mark.parametrize("settings", [{}, {"weights": "w"}, {"raw": True}, {"noise": 0.3}])
@pytest.mark.parametrize(
    ("spec", "inputs"),
    [("constant", ("a",)), ("linear", ("a", "b")), ("rbf:8", ("a",)), ("gp", ("a", "b"))],
)
def test_equals_refitting_without_each_row(spec, inputs, settings):
    solver, optimum, y = fit_model(spec, inputs=inputs, **settings)
    means, variances = refit_without_each_row(solver, optimum)
    result, weights = compute_leave_one_out(solver, optimum), solver.source.all.precisions
    density = -0.5 * (np.log(math.tau * variances) + (y - means) ** 2 / variances).sum()
    assert result.log_density == pytest.approx(density, rel=1e-8)
    assert result.rmse**2 == pytest.approx(np.average((y - means) ** 2, weights=weights), rel=1e-8)
    standardised = compute_held_out_rows(solver, optimum).standardised
    assert standardised == pytest.approx((y - means) / np.sqrt(variances), abs=1e-7)


def test_log_target_is_scored_in_original_units():
    solver, optimum, y = fit_model("poly:3,target=log")
    means, variances = refit_without_each_row(solver, optimum)
    means, variances = means / solver.model.unit, variances / solver.model.unit**2
    lognormal = -0.5 * (np.log(math.tau * variances * y**2) + (np.log(y) - means) ** 2 / variances)
    result = compute_leave_one_out(solver, optimum)
    assert result.log_density == pytest.approx(lognormal.sum())
    assert result.rmse == pytest.approx(np.sqrt(np.mean((y - np.exp(means)) ** 2)))


def test_interpolating_model_avoids_cancellation():
    solver, optimum, y = fit_model("gp:bandwidth=0.4", row_count=60, noise=0, inputs=("a", "b"))
    rows = compute_held_out_rows(solver, optimum)
    assert rows.residual_variances.min() < 1e-6
    assert rows.errors == pytest.approx(y - refit_without_each_row(solver, optimum)[0], abs=1e-6)


def test_interpolation_grid_matches_exact_scores(monkeypatch):
    solver, optimum, _ = fit_model("rbf:12", row_count=70_000)
    interpolated = compute_leave_one_out(solver, optimum)
    monkeypatch.setattr(evaluation_points, "ROWS_PER_CELL", 10**9)
    exact = compute_leave_one_out(type(solver)(solver.model), optimum)
    assert interpolated != exact
    assert interpolated.log_density == pytest.approx(exact.log_density, abs=0.01)
