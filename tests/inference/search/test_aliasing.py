import numpy as np
import pandas as pd
import pytest

import evidencelab as el


def make_wave(x, period):
    return np.sin(2 * np.pi * x / period)


def add_noise(signal, sd=0.2, seed=0):
    return signal + np.random.default_rng(seed).normal(0, sd, len(signal))


@pytest.mark.parametrize("spec", ["gp:periodic", "linear+gp:periodic"])
@pytest.mark.parametrize("row_count", [24, 30, 36])
def test_two_cycles_give_the_period_and_the_curve_between_rows(row_count, spec):
    x = np.arange(row_count)
    fit = el.fit(x, add_noise(5 * make_wave(x, 12), 0.3), spec)
    assert fit.predict(x[:-1] + 0.5).mean == pytest.approx(5 * make_wave(x[:-1] + 0.5, 12), abs=0.5)
    assert fit.period == pytest.approx(12, abs=0.2)


@pytest.mark.parametrize("dropped_count", [0, 9])
def test_monthly_dates_give_annual_period(dropped_count):
    months = np.sort(np.random.default_rng(1).permutation(32)[dropped_count:])
    dates = pd.Series(pd.date_range("2020", periods=32, freq="MS")[months])
    fit = el.fit(dates, add_noise(make_wave(months, 12), 0.1), "gp:periodic")
    assert fit.period == pytest.approx(365.25, rel=0.02)


@pytest.mark.parametrize(("period", "harmonic"), [(7, 2), (7, 3), (12, 5)])
@pytest.mark.parametrize("kept_fraction", [1.0, 0.8])
def test_a_dominant_harmonic_does_not_replace_the_period(period, harmonic, kept_fraction):
    x = np.flatnonzero(np.random.default_rng(2).random(72) < kept_fraction)
    y = add_noise(make_wave(x, period / harmonic) + 0.3 * make_wave(x, period), 0.1)
    fit = el.fit(x, y, "gp:periodic")
    (reported,) = (parameter for parameter in fit.hyperparameters if parameter.name == "period")
    assert reported.interval == pytest.approx((period, period), rel=0.02)
    assert fit.period == pytest.approx(period, rel=0.01)


@pytest.mark.parametrize(("row_count", "period"), [(20, 12), (40, 60)])
def test_a_cycle_beyond_the_range_is_reported_as_not_found(row_count, period):
    x = np.arange(row_count)
    fit = el.fit(x, add_noise(make_wave(x, period), 0.03), "gp:periodic")
    assert any("longest searched" in note for note in fit.notes)
    assert fit.period is None


def test_a_trend_gives_no_short_period():
    x = np.arange(40)
    y = add_noise(x / 10)
    fit = el.fit(x, y, "gp:periodic")
    assert fit.log_evidence < el.fit(x, y, "constant").log_evidence + 1
    assert fit.period is None or fit.period > 10


@pytest.mark.parametrize(
    ("period", "shape"),
    [
        (3.5, lambda phase: make_wave(phase, 1)),
        (2.18, lambda phase: make_wave(phase, 1)),
        (2.7, lambda phase: make_wave(phase, 1) + 0.5 * make_wave(phase, 0.5)),
        (7.3, lambda phase: phase % 1),
    ],
)
def test_a_true_short_period_is_kept(period, shape):
    x = np.arange(100)
    fit = el.fit(x, add_noise(shape(x / period), 0.05), "gp:periodic")
    assert np.isfinite(fit.log_evidence)
    assert fit.period == pytest.approx(period, rel=0.01)
