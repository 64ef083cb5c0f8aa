import numpy as np
import pytest

from evidencelab.api.design import build_design
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.gaussian.signal_search import SignalSearch
from evidencelab.inference.search.multistart import MultistartSearch
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.reduced_system import SystemReducer
from evidencelab.models.model import Covariance, Model
from evidencelab.models.spec import parse_spec


def create_objective(spec, seed=0, noise_sd=1.0, **settings):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 4)) + rng.normal(size=(150, 1))
    x[:, 2] = x[:, 2].round(1)
    y = np.sin(2 * x[:, 0]) * (noise_sd > 0.1) + x[:, 1] + noise_sd * rng.normal(size=len(x))
    design = build_design(x, y, weights=rng.uniform(0.5, 2, len(x)), **settings)[1]
    return GaussianEvidenceObjective(Solver(Model(parse_spec(spec), design)))


@pytest.mark.parametrize(
    "settings", [{"seed": 1}, {"seed": 2}, {"noise": 0.8}, {"noise_sd": 1e-5}], ids=str
)
def test_newton_search_reaches_the_multistart_maximum(settings):
    actual, expected = (
        search(create_objective("smooth", **settings), None).optimum
        for search in (SignalSearch, MultistartSearch)
    )
    assert expected.value - 1e-3 < actual.value < expected.value + 0.1


def test_gram_hessian_matches_differences():
    objective, position = create_objective("smooth(x1,x2)"), np.array([0.5, -1.0, 1.0, -3.0])
    gradients = [
        [objective.evaluate(position + sign * step, True).gradient for step in 1e-5 * np.eye(4)]
        for sign in (1, -1)
    ]
    variance = objective.evaluate(position, True).variance
    hessian = objective.gram_system.compute_ratio_hessian(variance, 149)
    assert hessian == pytest.approx(np.subtract(*gradients) / 2e-5, abs=1e-5)


def test_reduced_system_matches_the_general_one(monkeypatch):
    spec = "gp(x1)+gp(x2)+gp(x3)+linear(x4)"
    # The bandwidths select the lattice, the series and the factorised kernel.
    position = np.array([0.5, 3.0, -1.0, -2.0, -0.8, 2.0, -2.2])
    objective = create_objective(spec)
    reducer = SystemReducer(objective.model, objective.solver.source.distinct)
    assert reducer.build_system(Covariance(objective.model, objective.to_point(position)))
    actual = objective.evaluate(position, True)
    monkeypatch.setattr(SystemReducer, "is_applicable", lambda model: False)
    expected = create_objective(spec).evaluate(position, True)
    assert actual.value == pytest.approx(expected.value, abs=1e-7)
    assert actual.gradient == pytest.approx(expected.gradient, abs=1e-5)
