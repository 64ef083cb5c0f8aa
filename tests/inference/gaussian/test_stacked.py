from copy import replace

import numpy as np
import pytest

import evidencelab as el
from benchmarks import datasets
from evidencelab.inference.engines import select_engine
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.gaussian.stacked.objective import StackedObjective
from evidencelab.inference.numerics.stacked_bfgs import maximise_stacked
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.preparation import prepare_study
from evidencelab.study.settings import Settings


def create_model(spec, **settings):
    """The inputs repeat, so that rows are merged and kernels are gathered from distinct pairs."""
    rng = np.random.default_rng(0)
    x = np.c_[rng.integers(6, size=60), rng.normal(size=60).round()]
    frame = datasets.to_frame(x, np.sin(x[:, 0]) + rng.normal(0, 0.3, 60))
    frame = frame.assign(g=rng.choice(list("abcde"), 60), w=rng.uniform(0.5, 2, 60))
    settings = Settings(target="y", inputs=("x1", "x2"), models=(spec,), **settings)
    return Model(parse_spec(spec), prepare_study(el.load(frame), settings).design)


@pytest.mark.parametrize("settings", [{}, {"weights": "w"}, {"noise": 0.4}])
@pytest.mark.parametrize("spec", ["gp:ard", "linear+gp(x1)+group(g)+gp(x1)*group(g)"])
def test_stacked_evidence_and_gradient_match_the_general_objective(spec, settings):
    model = create_model(spec, **settings)
    stacked = select_engine(model).create_objective(model.design)
    assert isinstance(stacked, StackedObjective)
    general = GaussianEvidenceObjective(Solver(model))
    positions = np.random.default_rng(1).normal(0, 2.5, (6, len(general.low)))
    stack = stacked.evaluate_stack(positions, with_gradient=True)
    for index, evaluation in enumerate(stacked.evaluate_positions(positions)):
        expected = general.evaluate(positions[index], with_gradient=True)
        assert evaluation.value == pytest.approx(expected.value, abs=1e-6)
        assert evaluation.log_ratio == pytest.approx(expected.log_ratio, abs=1e-6)
        assert evaluation.variance == pytest.approx(expected.variance)
        np.testing.assert_allclose(stack.gradients[index], expected.gradient, rtol=1e-5, atol=1e-5)


def test_stacked_search_agrees_with_the_first_revision():
    table = el.load(datasets.to_frame(*datasets.make_surface(40, 3)))
    design = prepare_study(table, Settings(target="y")).design
    latest, original = (
        select_engine(Model(parse_spec("gp:ard"), replace(design, revision=revision))).fit_model()
        for revision in (2, 1)
    )
    assert not isinstance(original.search.objective, StackedObjective)
    assert latest.optimum.value == pytest.approx(original.optimum.value, abs=1e-4)
    assert latest.integral.log_evidence == pytest.approx(
        original.integral.log_evidence, abs=3 * latest.integral.standard_error
    )


def test_stacked_runs_reach_their_own_maxima_and_avoid_undefined_positions():
    def evaluate_double_well(positions):
        a, b = positions.T
        values = np.where(a < 1.3, -((a**2 - 1) ** 2) - 5 * (b - a) ** 2, -np.inf)
        return values, np.c_[-4 * a * (a**2 - 1) + 10 * (b - a), -10 * (b - a)]

    starts = np.array([[0.7, 2.0], [-2.0, -1.0], [2.0, 0.0]])
    positions, values = maximise_stacked(evaluate_double_well, starts, 1e-10, 100)
    np.testing.assert_allclose(positions[:2], [[1, 1], [-1, -1]], atol=1e-3)
    assert values[2] == -np.inf


@pytest.mark.parametrize("noise", [0.0, 1e-4, 0.3, 30.0])
@pytest.mark.parametrize("input_count", [1, 3])
def test_stacked_spectra_give_the_solvers_evidence(input_count, noise):
    x = np.random.default_rng(0).normal(size=(25, input_count))
    y = x[:, 0] ** 2 + noise * np.random.default_rng(1).normal(size=25)
    design = prepare_study(el.load(datasets.to_frame(x, y)), Settings(target="y")).design
    latest, original = (
        select_engine(Model(parse_spec("gp"), replace(design, revision=revision))).fit_model()
        for revision in (2, 1)
    )
    assert latest.optimum.value == pytest.approx(original.optimum.value, abs=1e-4)
    assert latest.integral.log_evidence == pytest.approx(original.integral.log_evidence, abs=1e-3)
