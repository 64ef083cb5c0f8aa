from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from evidencelab.api.methods import explore as api
from evidencelab.data.readers.load import load_frame
from evidencelab.errors import InputError
from evidencelab.inference.laplace.engine import LaplaceEngine
from evidencelab.study.compare import compare_models
from evidencelab.study.exploration import laplace_evaluator, size_sweep
from evidencelab.study.exploration.coordinates import (
    Coordinates,
    build_pinned_spec,
    get_settings,
    get_slider_range,
    optimise_free_parameters,
)
from evidencelab.study.exploration.evaluators import compute_score
from evidencelab.study.exploration.evidence_grids import (
    choose_default_axes,
    compute_evidence_profile,
    compute_evidence_surface,
)
from evidencelab.study.exploration.laplace_evaluator import LaplaceEvaluator
from evidencelab.study.settings import Settings

STUDIES = [
    ("gp", "event"),
    ("linear", "count"),
    ("linear", "kind"),
    ("linear:likelihood=heteroscedastic", "size"),
    ("linear:likelihood=student,target=log", "size"),
]


@cache
def run_study(spec, target):
    rng = np.random.default_rng(2)
    x = rng.uniform(-2, 2, 90)
    frame = pd.DataFrame(
        {
            "x": x,
            "event": np.where(rng.random(90) < expit(2 * np.sin(2 * x)), "yes", "no"),
            "count": rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.7 * x))),
            "kind": np.array(["a", "b", "c"])[np.digitize(x + rng.normal(size=90), [-0.7, 0.7])],
            "size": 20 + 2 * x + np.exp(x / 2) * rng.normal(size=90),
        }
    )
    return compare_models(load_frame(frame), Settings(target, ("x",), (spec,)))


@pytest.mark.parametrize(("spec", "target"), STUDIES)
def test_values_convert_to_optimum_that_no_slider_improves(spec, target):
    run = run_study(spec, target)
    fit = run.result.get_model(spec)
    values = get_settings(fit.hyperparameters)
    position = Coordinates.from_model(run.get_engine(spec).model).to_position(values)
    assert (position.log_ratio, position.variance) == pytest.approx(
        (fit.optimum.log_ratio, fit.optimum.variance)
    )
    assert compute_score(run, spec, values).log_evidence == pytest.approx(fit.max_log_evidence)
    for index, factor in np.ndindex(len(values), 2):
        moved = np.array(values)
        moved[index] *= 4 ** (2 * factor - 1)
        assert compute_score(run, spec, tuple(moved)).log_evidence < fit.max_log_evidence - 0.05
        low, high = get_slider_range(fit, index)
        assert low < values[index] < high


@pytest.mark.parametrize(("spec", "target"), STUDIES)
def test_profile_peaks_at_optimum_and_bounds_fixed_profile(spec, target):
    run = run_study(spec, target)
    fit = run.result.get_model(spec)
    index = len(fit.hyperparameters) - 1
    profile = compute_evidence_profile(run, spec, index)
    assert np.nanmax(np.array(profile.log_evidence, float)) == pytest.approx(
        fit.max_log_evidence, abs=0.05
    )
    for setting, value in list(zip(profile.settings, profile.log_evidence, strict=True))[3:-3:9]:
        values = (*get_settings(fit.hyperparameters)[:-1], setting)
        assert value > compute_score(run, spec, values).log_evidence - 0.05


def test_matches_closed_form_score_and_reoptimisation_for_gaussian_noise():
    run = run_study("rbf:6", "size")
    fit, model = run.result.get_model("rbf:6"), run.get_engine("rbf:6").model
    evaluator = LaplaceEvaluator(LaplaceEngine(model).objective, fit)
    closed_form = Coordinates.from_model(model)
    coordinates = Coordinates(1, 1.0, closed_form.factors, (1.0,), has_closed_form=False)
    evaluator.optimum = coordinates.to_position(get_settings(fit.hyperparameters))
    values = (3.0, 2.5, 0.8)
    expected = compute_score(run, "rbf:6", values)
    actual = evaluator.compute_score(coordinates.to_position(values))
    assert (actual.fit, actual.penalty) == pytest.approx((expected.fit, expected.penalty), abs=0.03)
    profile = compute_evidence_profile(run, "rbf:6", 2)
    index = np.searchsorted(profile.settings, 0.8)
    position = coordinates.to_position((3.0, 2.5, profile.settings[index]))
    cells = evaluator.evaluate_positions([position], {"sigma_w", "sigma_y"})
    assert cells[0, 0] == pytest.approx(profile.log_evidence[index], abs=0.03)


def test_surface_cell_equals_score_at_its_values():
    run = run_study("linear", "count")
    fit = run.result.get_model("linear")
    axes = choose_default_axes(fit)
    assert [fit.hyperparameters[index].name for index in axes] == ["sigma_w", "theta"]
    surface = compute_evidence_surface(run, "linear", *axes, False)
    score = api.evaluate_evidence(run, {"sigma_w": surface.x[4], "theta": surface.y[9]}, "linear")
    assert surface.log_evidence[9][4] == pytest.approx(score.log_evidence, abs=1e-3)


def test_pins_theta_while_optimising_the_rest():
    run = run_study("linear", "count")
    fit = run.result.get_model("linear")
    assert str(build_pinned_spec(fit, (1.0, 0.25), {1})) == "linear:theta=0.25"
    sigma_w, theta = optimise_free_parameters(run, "linear", (9.0, 0.25), {1})
    assert theta.setting == pytest.approx(0.25) and theta.pinned and sigma_w.setting < 2


def test_skips_costly_positions(monkeypatch):
    run = run_study("gp:matern32", "event")
    monkeypatch.setattr(laplace_evaluator, "MAX_MODE_SECONDS", 0.0)
    monkeypatch.setattr(laplace_evaluator, "MAX_MODE_COST_RATIO", 0.5)
    assert set(compute_evidence_profile(run, "gp:matern32", 0).log_evidence) == {None}


def test_model_without_hyperparameters_has_score_but_no_profile():
    run = run_study("constant", "event")
    score = api.evaluate_evidence(run, {}, "constant")
    assert (score.fit, score.penalty) == pytest.approx((run.result.best.max_log_evidence, 0))
    with pytest.raises(InputError, match="it has none"):
        compute_evidence_profile(run, "constant", 0)


def test_sweep_keeps_likelihood(monkeypatch):
    monkeypatch.setattr(size_sweep, "CANDIDATE_SIZES", (1, 2))
    run = run_study("poly:2,likelihood=poisson", "count")
    sweep = size_sweep.compute_size_sweep(run, "poly:2,likelihood=poisson", "poly")
    constant = run_study("constant:likelihood=poisson", "count").result
    expected = (
        run.result.get_model("poly:2,likelihood=poisson").log_evidence
        - constant.get_model("constant:likelihood=poisson").log_evidence
    )
    assert sweep.sizes[1].log_evidence == pytest.approx(expected, abs=1e-6)
