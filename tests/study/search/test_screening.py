import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evidencelab.api.tables import to_table
from evidencelab.study.preparation import prepare_study
from evidencelab.study.search.noise import estimate_heteroscedastic_gain, estimate_student_gain
from evidencelab.study.search.scales import find_loggable_inputs, select_linearising_inputs
from evidencelab.study.search.time_series import list_time_series_forms
from evidencelab.study.settings import Settings


def build_design(**columns):
    return prepare_study(to_table(pd.DataFrame(columns)), Settings(target="y")).design


def test_student_gain_matches_maximum_likelihood():
    scores = np.random.default_rng(0).standard_t(3, 400)
    student = stats.t.logpdf(scores, *stats.t.fit(scores, fdf=4, floc=0)).sum()
    normal = stats.norm.logpdf(scores, *stats.norm.fit(scores, floc=0)).sum()
    assert estimate_student_gain(scores) == pytest.approx(student - normal, abs=2)


@pytest.mark.parametrize("row_count", [300, 100_000])
def test_heteroscedastic_gain_needs_varying_noise(row_count):
    x, scores = np.random.default_rng(0).normal(size=(2, row_count))
    design = build_design(x=x, y=scores)
    assert abs(estimate_heteroscedastic_gain(scores, design)) < 3
    assert estimate_heteroscedastic_gain(scores * np.exp(0.5 * x), design) > 30


def test_only_the_inputs_that_need_it_are_logged():
    rng = np.random.default_rng(0)
    a, b, c = rng.lognormal(size=(3, 200))
    y = np.log(a) + b + rng.normal(0, 0.1, 200)
    design = build_design(a=a, b=b, signed=c - 1, narrow=1000 + c, y=y)
    loggable = find_loggable_inputs(design)
    assert loggable == {"a": 0, "b": 0}
    assert select_linearising_inputs(design, loggable, False) == (("a", 0),)


@pytest.mark.parametrize(
    ("times", "cycle_lengths", "expected"),
    [
        (1920 + np.arange(240) / 12, [12], [1]),
        (np.arange(1.0, 97), [12], [12]),
        (np.arange(1.0, 97), [], []),
        (pd.date_range("2020", periods=900), [7, 365.25], [7, 365.25]),
        (pd.date_range("2020", periods=500, freq="h"), [24], [1]),
    ],
)
def test_season_has_the_customary_period(times, cycle_lengths, expected):
    steps = np.arange(len(times))
    y = np.random.default_rng(0).normal(0, 0.3, len(times)) + 0.01 * steps
    y += sum(np.sin(2 * np.pi * steps / length) for length in cycle_lengths)
    terms = list_time_series_forms(build_design(time=times, y=y))[0].terms
    assert [term.period[0] for term in terms if term.period] == expected


def test_uneven_numbers_are_no_time_series():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    assert not list_time_series_forms(build_design(x=x, y=y))
