"""Global and secondary optima, limits and periods."""

import numpy as np
import pytest

import evidencelab as el
from benchmarks import datasets
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.numerics.bfgs import SearchBounds, maximise_bfgs
from evidencelab.inference.search import importance_sampling
from evidencelab.inference.search.base_objective import BaseObjective


def load_co2():
    frame = datasets.load_example_frame("co2").dropna()
    return frame[["date"]], frame["co2"]


def get_bandwidth(optimum):
    return next(
        parameter.value for parameter in optimum.hyperparameters if parameter.name == "bandwidth"
    )


def test_co2_has_seasonal_optimum_and_broad_secondary_optimum():
    fit = el.fit(*load_co2(), "gp")
    assert 80 < fit.bandwidths[0] < 130
    assert any(get_bandwidth(optimum) > 5 * 365 for optimum in fit.rivals)
    assert all(optimum.max_log_evidence < fit.max_log_evidence - 100 for optimum in fit.rivals)


@pytest.mark.parametrize("row_count", [200, 1500, 60_000])
def test_finds_high_frequency_signal_on_trend(row_count):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, row_count)
    y = 0.3 * x + 0.3 * np.sin(14 * x) + 0.05 * rng.normal(size=row_count)
    fit = el.fit(x, y, "gp")
    assert fit.bandwidths[0] < 0.4
    assert fit.sigma_y == pytest.approx(0.05, rel=0.2)
    if row_count < 10_000:  # with more rows the broad bandwidth is no longer a local maximum
        assert max(get_bandwidth(optimum) or np.inf for optimum in fit.rivals) > 2


def test_each_hyperparameter_limit_has_a_note():
    rng = np.random.default_rng(0)
    x = np.arange(20.0)
    no_signal = el.fit(x, (x - 9.5) ** 2, "linear")
    assert no_signal.sigma_w == 0 and no_signal.details.sigma_w is None
    assert "no effect" in no_signal.notes[0]
    broad = el.fit(*datasets.to_arrays(datasets.load_cars()), "rbf:10")
    assert broad.bandwidths[0] == np.inf and broad.details.bandwidths == (None,)
    assert "low-order polynomial" in broad.notes[0]
    exact = el.fit(x, 2 * x + 1, "linear")
    assert exact.details.sigma_y is None and "six digits" in exact.notes[0]
    assert exact.bic is None and exact.details.sigma_w is None
    interpolating = el.fit(np.arange(6.0), [0, 1.0, 1.7, 1.2, 0.1, -0.2], "gp")
    assert "cannot be told apart" in interpolating.notes[0]
    repeated = el.fit(
        np.repeat(x, 3), np.repeat((-1) ** x, 3) + 0.1 * rng.normal(size=60), "gp:matern32"
    )
    assert repeated.bandwidths[0] == 0 and "spacing" in repeated.notes[0]


@pytest.mark.parametrize("spec", ["gp:ard", "rbf:30,ard", "linear:ard"])
def test_relevance_identifies_informative_input(spec):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 4))
    fit = el.fit(x, np.tanh(2 * x[:, 2]) + 0.1 * rng.normal(size=120), spec)
    assert fit.relevance["x3"] > 0.9
    assert 0 < fit.log_evidence_error < 0.5
    assert fit.max_log_evidence >= el.fit(x, np.tanh(2 * x[:, 2]), "constant").max_log_evidence


def test_the_ard_optimum_is_a_maximum_and_its_integral_matches_a_long_run():
    x, y = datasets.to_arrays(datasets.load_r_dataset("datasets", "stackloss", "stack.loss"))
    fit = el.fit(x, y, "gp:ard")
    for factor in (0.9, 1.1):
        perturbed = el.fit(x, y, "gp:ard", bandwidths=fit.bandwidths * [factor, 1, 1])
        assert perturbed.max_log_evidence < fit.max_log_evidence
    at_optimum = el.fit(x, y, "gp:ard", bandwidths=fit.bandwidths)
    assert at_optimum.max_log_evidence == pytest.approx(fit.max_log_evidence, abs=1e-3)
    assert fit.log_evidence == pytest.approx(-62.05, abs=0.15)  # benchmarks/integration.py


def test_ard_on_many_rows_is_no_worse_than_scikit_learn():
    from benchmarks.peers import fit_scikit_learn_gp

    x, y = datasets.make_surface(350, 3)
    sklearn_fit = el.fit(x, y, "gp:ard", **fit_scikit_learn_gp(x, y, "gp:ard").fixed_values)
    assert el.fit(x, y, "gp:ard").max_log_evidence >= sklearn_fit.max_log_evidence - 1e-3


def test_pure_noise_inflates_only_maximised_evidence():
    gains = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(50, 10)), rng.normal(size=50)
        baseline, gp, linear = (el.fit(x, y, spec) for spec in ("constant", "gp:ard", "linear:ard"))
        integrated = [fit.log_evidence - baseline.log_evidence for fit in (gp, linear)]
        gains.append([gp.max_log_evidence - baseline.max_log_evidence, *integrated])
    maximised_gain, gp, linear = np.median(gains, axis=0)
    assert maximised_gain > 2
    assert -1.5 < gp < 0.5
    assert -8 < linear < -3


def test_a_failed_start_does_not_end_the_search(monkeypatch):
    x, y = datasets.make_surface(40, 2)
    expected, evaluate, calls = (
        el.fit(x, y, "gp:ard").max_log_evidence,
        GaussianEvidenceObjective.evaluate,
        [],
    )

    def fail_some_evaluations(self, position, with_gradient=False):
        calls.extend([1] * with_gradient)
        return (
            None
            if with_gradient and len(calls) in (1, 2, 9)
            else evaluate(self, position, with_gradient)
        )

    monkeypatch.setattr(GaussianEvidenceObjective, "evaluate", fail_some_evaluations)
    assert el.fit(x, y, "gp:ard").max_log_evidence == pytest.approx(expected, abs=1e-3)


def test_bfgs_matches_scipy_on_bounded_rosenbrock():
    from scipy.optimize import minimize, rosen, rosen_der

    box = SearchBounds(np.full(3, -2.0), np.array([0.6, 2, 2]), np.ones(3))
    maximum = maximise_bfgs(
        lambda position: (-rosen(position), -rosen_der(position)), np.array([-1.2, 1, 0]), box, 1e-9
    )
    expected = minimize(
        rosen, np.zeros(3), jac=rosen_der, bounds=list(zip(box.low, box.high, strict=True))
    )
    assert maximum.position == pytest.approx(expected.x, abs=1e-3)
    assert maximum.position[0] == 0.6


@pytest.mark.parametrize("spec", ["gp:periodic", "linear+gp:periodic"])
@pytest.mark.parametrize("period", [0.37, 2.9, 17.0])
def test_a_period_is_found_among_uneven_inputs(period, spec):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 100, 150)
    phase = 2 * np.pi * x / period
    y = 0.5 * np.sin(phase) + np.cos(2 * phase) + 0.3 * rng.normal(size=150)
    assert el.fit(x, y + 0.1 * x * ("+" in spec), spec).period == pytest.approx(period, rel=0.01)


def test_sum_finds_best_trend_bandwidth():
    fit = el.fit(*load_co2(), "gp+gp:periodic,period=365.1")
    narrow = el.fit(*load_co2(), "gp:bandwidth=240+gp:periodic,period=365.1")
    assert fit.max_log_evidence >= narrow.max_log_evidence - 0.01


def test_co2_has_trend_and_annual_period():
    x, y = (column.iloc[::4] for column in load_co2())
    fit = el.fit(x, y, "gp+gp:periodic")
    assert fit.period == pytest.approx(365.25, rel=0.01)
    assert fit.max_log_evidence > el.fit(x, y, "gp").max_log_evidence + 50


def test_roulette_skips_expensive_draws_without_changing_integral(monkeypatch):
    """On linear data the GP's bandwidth posterior is its prior, which includes narrow values."""
    x, y = datasets.make_plane(700, 1)
    fit, is_expensive = el.fit(x, y, "linear+gp"), []
    evaluate = BaseObjective.evaluate_positions

    def record_cost(objective, positions):
        points = map(objective.to_point, positions)
        is_expensive.extend(objective.estimate_seconds(point) > 0.02 for point in points)
        return evaluate(objective, positions)

    monkeypatch.setattr(BaseObjective, "evaluate_positions", record_cost)
    roulette_evidence, expensive_count = fit.log_evidence, sum(is_expensive)
    is_expensive.clear()
    monkeypatch.setattr(importance_sampling, "MIN_EXPENSIVE_SECONDS", 1e9)
    assert roulette_evidence == pytest.approx(el.fit(x, y, "linear+gp").log_evidence, abs=0.1)
    assert expensive_count < sum(is_expensive) / 2
