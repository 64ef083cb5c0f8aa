"""Inducing features against the exact kernel and finite differences."""

import numpy as np
import pytest

import evidencelab as el
from benchmarks.datasets import make_surface, to_frame
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.inducing.residual_patterns import find_patterned_columns
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.preparation import prepare_study
from evidencelab.study.settings import Settings


def create_model(spec, inducing_count):
    table = el.load(to_frame(*make_surface(200, 3)))
    design = prepare_study(table, Settings(target="y", models=("constant",)), None).design
    return Model(parse_spec(spec), design, [range(inducing_count)])


@pytest.mark.parametrize("spec", ["gp", "gp:ard", "gp:matern32,ard", "gp:ard+linear"])
@pytest.mark.parametrize("log_bandwidth", [0.2, 2.0], ids=["narrow", "broad"])
def test_gradient_matches_finite_differences(spec, log_bandwidth):
    model = create_model(spec, 25)
    objective = GaussianEngine(model).create_objective(model.design)
    position = log_bandwidth + 0.1 * np.arange(len(objective.low))
    differences = [
        (objective.evaluate(position + step).value - objective.evaluate(position - step).value)
        / 2e-4
        for step in 1e-4 * np.eye(len(position))
    ]
    gradient = objective.evaluate(position, with_gradient=True).gradient
    assert gradient == pytest.approx(differences, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("log_bandwidth", [0.0, 2.0], ids=["narrow", "broad"])
def test_inducing_every_row_gives_exact_evidence(log_bandwidth):
    values = []
    for model in (create_model("gp", 0), create_model("gp", 200)):
        objective = GaussianEngine(model).create_objective(model.design)
        values.append(objective.evaluate(np.array([1.0, log_bandwidth])).value)
    assert values[1] == pytest.approx(values[0], abs=1e-4)


@pytest.mark.parametrize("spec", ["gp", "gp:matern52"])
@pytest.mark.parametrize("log_unit", [None, 2.0])
def test_partial_dependence_averages_predictions(spec, log_unit):
    model = create_model(spec, 30)
    posterior = GaussianEngine(model).solver.build_posterior(model.create_point([0.3]), np.ones(1))
    varied = np.array([True, False, False])
    grid, background = np.linspace(-1, 1, 4)[:, None] * varied, model.design.z[:20] * ~varied
    averaging = Averaging(grid, background, np.full(20, 0.05), varied)
    means = np.array([posterior.predict_moments(point + background)[0][0] for point in grid])
    expected = log_unit * np.log(np.exp(means / log_unit).mean(1)) if log_unit else means.mean(1)
    assert posterior.predict_average_moments(averaging, log_unit, True)[0][0] == pytest.approx(
        expected
    )


def test_variance_returns_to_prior_far_from_inducing_rows():
    model = create_model("gp", 60)
    posterior = GaussianEngine(model).solver.build_posterior(model.create_point([0.5]), np.ones(1))
    assert posterior.predict_moments(np.full((1, 3), 30.0))[1][0, 0] > 0.8 * np.e


def test_finds_columns_with_residual_pattern():
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(3_000, 4)), rng.normal(size=3_000)
    assert find_patterned_columns(z, noise) == []
    assert find_patterned_columns(z, noise + 0.4 * np.sin(8 * z[:, 2])) == [2]
    assert find_patterned_columns(z, noise + np.sin(3 * z[:, 0]) * np.sin(3 * z[:, 3])) == [0, 3]
