"""Sliders, profiles and pins of a curve's shape parameters."""

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.study.exploration.coordinates import (
    build_pinned_spec,
    get_settings,
    get_slider_range,
    optimise_free_parameters,
)
from evidencelab.study.exploration.evaluators import compute_score
from evidencelab.study.exploration.evidence_grids import compute_evidence_profile

SIGNED, NAMED = 'formula:"a*exp(k*x)"', "curve:logistic4"


@pytest.fixture(scope="module")
def run():
    x = np.linspace(0, 3, 25)
    y = 4 * np.exp(-1.5 * x) + 0.1 * np.random.default_rng(0).standard_normal(25)
    return el.compare(pd.DataFrame({"x": x, "y": y}), target="y", models=[SIGNED, NAMED]).run


@pytest.mark.parametrize("spec", [SIGNED, NAMED])
def test_profile_peaks_at_the_maximum(run, spec):
    fit = run.result.get_model(spec)
    profile = compute_evidence_profile(run, spec, 2)
    values = np.array(profile.log_evidence, dtype=float)
    assert np.nanmax(values) == pytest.approx(fit.max_log_evidence, abs=1e-3)
    setting = fit.hyperparameters[2].setting
    assert profile.settings[np.nanargmax(values)] == pytest.approx(setting, rel=1e-3)
    low, high = get_slider_range(fit, 2)
    assert low < setting < high


@pytest.mark.parametrize(("spec", "value"), [(SIGNED, -1.2), (NAMED, 0.7)])
def test_slider_pin_equals_a_pin_in_the_spec(run, spec, value):
    fit = run.result.get_model(spec)
    values = list(get_settings(fit.hyperparameters))
    values[2] = value
    optimum = get_settings(optimise_free_parameters(run, spec, tuple(values), {2}))
    assert optimum[2] == pytest.approx(value)
    pinned_spec = str(build_pinned_spec(fit, tuple(values), {2}))
    expected = el.compare(run.table, target="y", models=[pinned_spec]).best.max_log_evidence
    assert compute_score(run, spec, optimum).log_evidence == pytest.approx(expected, abs=1e-3)


def test_value_outside_the_prior_is_refused(run):
    with pytest.raises(el.InputError, match="ec50 = -1 is outside its prior"):
        compute_score(run, NAMED, (1.0, 1.0, -1.0, 1.0))
