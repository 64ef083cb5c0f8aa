"""The searches along one input against the exhaustive ones."""

import numpy as np
import pytest
from scipy.signal import lfilter

import evidencelab as el
from evidencelab.api.fit import build_design
from evidencelab.inference.gaussian import one_input
from evidencelab.inference.gaussian.series_objective import SeriesObjective
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec

ROW_COUNT = 700
TIMES = np.arange(ROW_COUNT) / 70
NOISE = np.random.default_rng(0).normal(size=ROW_COUNT)
TARGETS = {
    "curve": np.sin(2 * TIMES) + 0.3 * NOISE,
    "noise": NOISE,
    "two scales": 3 * np.sin(TIMES) + 0.4 * np.sin(40 * TIMES) + 0.5 * NOISE,
    "noise-free": np.sin(TIMES),
}


def fit_both_ways(monkeypatch, x, y, spec):
    actual = el.fit(x, y, spec)
    monkeypatch.setattr(one_input, "SEARCHES", ())
    return actual, el.fit(x, y, spec)


@pytest.mark.parametrize(
    ("name", "order"), [("curve", 5), ("noise", 1), ("two scales", 3), ("noise-free", 3)]
)
def test_markov_search_matches_grid_search(name, order, monkeypatch):
    actual, expected = fit_both_ways(monkeypatch, TIMES, TARGETS[name], f"gp:matern{order}2")
    assert actual.max_log_evidence == pytest.approx(expected.max_log_evidence, abs=2e-3)
    assert actual.log_evidence == pytest.approx(expected.log_evidence, abs=0.1)


def test_series_search_matches_multistart_search(monkeypatch):
    t = np.arange(100.0)
    y = 0.03 * t + np.sin(np.pi * t / 6) + 0.3 * lfilter([1], [1, -0.7], NOISE[100:200])
    actual, expected = fit_both_ways(monkeypatch, t, y, "linear+gp:periodic+gp:matern12")
    assert actual.period == pytest.approx(12, rel=0.01)
    assert actual.max_log_evidence > expected.max_log_evidence - 0.01
    assert actual.log_evidence == pytest.approx(expected.log_evidence, abs=0.5)


def test_reused_factorisation_gives_component_means():
    design = build_design(TIMES[:60], TARGETS["curve"][:60])[1]
    objective = SeriesObjective(Solver(Model(parse_spec("gp:matern12+gp:periodic"), design)))
    position, z = np.array([0.5, 1.0, -1.0, -0.5, -0.7]), np.linspace(-2, 2, 9)[:, None]
    evaluation = objective.evaluate(position)
    actual = objective.predict_component_means(evaluation, z, 1)
    objective.evaluate(position + 1)
    assert actual == pytest.approx(objective.predict_component_means(evaluation, z, 1), abs=1e-8)
