import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import evidencelab as el
from benchmarks import datasets


@pytest.mark.parametrize("sigma_w", [None, 0.01, 100])
def test_bic_does_not_depend_on_the_prior(sigma_w):
    fit = el.fit(np.arange(5), [1.1, 1.9, 3.2, 3.9, 5.1], "linear", sigma_w=sigma_w)
    assert fit.bic == pytest.approx(-2.1849363, abs=1e-7)
    assert fit.details.least_squares.parameters == 3


def test_bic_matches_r():
    cars = datasets.load_mtcars()
    assert el.fit(cars[["wt", "hp"]], cars.mpg).bic == pytest.approx(162.515282, abs=1e-6)
    cubic = el.fit(*datasets.to_arrays(datasets.load_cars()), "poly:3")
    assert (cubic.aic, cubic.bic) == pytest.approx((419.884989362448, 429.445104389589), abs=1e-8)


def test_rbf_bic_uses_maximum_likelihood_bandwidth():
    details = el.fit(*datasets.to_arrays(datasets.load_mcycle()), "rbf:10").details
    assert details.bic == pytest.approx(1258.1863, abs=5e-5)
    assert details.bic_bandwidths == pytest.approx([6.3224], abs=5e-5)
    assert details.least_squares.parameters == 13


def test_categories_and_weights_match_statsmodels():
    penguins = datasets.load_example_frame("penguins").dropna()
    x, y = penguins.drop(columns="body_mass_g"), penguins.body_mass_g
    weights = np.linspace(1, 4, len(y))
    dummies = sm.add_constant(pd.get_dummies(x, drop_first=True, dtype=float))
    expected = sm.WLS(y, dummies, weights).fit()
    fit = el.fit(x, y, weights=weights)
    assert fit.bic == pytest.approx(expected.bic + np.log(len(y)), abs=1e-7)
    assert not fit.details.least_squares.redundant


def test_longley_has_its_certified_residual_sd():
    longley = sm.datasets.longley.load_pandas()
    assert el.fit(longley.exog, longley.endog).residual_sd == pytest.approx(
        304.854073561965, rel=1e-10
    )


@pytest.mark.parametrize("row_count", [82, 50_000])
@pytest.mark.parametrize("noise", [3e-3, 1e-9])
def test_degree_ten_polynomial_with_offset_input_is_accurate(row_count, noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(-8.8, -3.1, row_count)
    basis = np.linalg.qr(np.polynomial.chebyshev.chebvander((x + 6) / 3, 10))[0]
    errors = noise * rng.normal(size=row_count)
    errors -= basis @ (basis.T @ errors)
    y = basis @ rng.normal(size=11) * row_count**0.5 / 10 + errors
    expected = np.sqrt(errors @ errors / (row_count - 11))
    assert el.fit(x, y, "poly:10").residual_sd == pytest.approx(expected, rel=1e-7)


def test_collinear_column_is_reported_and_excluded_from_rank():
    frame = datasets.to_frame(*datasets.make_plane(40, 2))
    original = el.fit(frame[["x1", "x2"]], frame.y)
    copied = el.fit(frame[["x1", "x2"]].assign(again=3 * frame.x1, flat=7.0), frame.y)
    assert copied.bic == pytest.approx(original.bic)
    assert "“flat” is constant" in copied.notes[0]
    assert any("x1 and again" in note for note in copied.notes)


def test_more_weights_than_rows_have_evidence_and_no_bic():
    fit = el.fit(np.arange(5), [1.1, 1.9, 3.2, 3.9, 5.1], "poly:9")
    assert np.isfinite(fit.log_evidence) and fit.bic is None
    assert any("parameters and only 5 rows" in note for note in fit.notes)
    low, high = fit.predict([0.5]).interval()
    assert high - low > 2


def test_ard_deviance_does_not_exceed_shared_bandwidth_deviance():
    x, y = datasets.make_surface(300, 2)
    shared, per_input = (
        el.fit(x, y, spec).details.least_squares for spec in ("rbf:12", "rbf:12,ard")
    )
    assert per_input.deviance <= shared.deviance + 1e-6
    assert per_input.parameters == shared.parameters + 1
