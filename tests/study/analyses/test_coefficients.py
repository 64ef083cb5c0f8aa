import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.datasets import longley

import evidencelab as el
from evidencelab.api.methods.checks import tabulate_coefficients
from evidencelab.api.methods.predictions import predict_new_rows
from evidencelab.errors import InputError


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(5, 9, (50, 3)), columns=["a", "b", "w"])
    frame["g"] = rng.choice(["p", "q", "r"], 50)
    return frame.assign(y=frame.a * frame.b + 3 * (frame.g == "q") + rng.normal(size=50))


def compute_coefficient_table(frame, spec, **options):
    return tabulate_coefficients(el.compare(frame, "y", models=[spec], **options).run, spec)


@pytest.mark.parametrize(
    ("spec", "options", "formula"),
    [
        ("constant", {}, "y ~ 1"),
        ("linear(g,a)", {}, "y ~ g + a"),
        ("linear(g,a):ard", {}, "y ~ g + a"),
        ("linear(a,b):target=log", {"logged": ["a"]}, "np.log(y) ~ np.log(a) + b"),
        ("poly(a,b,g):2", {}, "y ~ g + a + b + I(a**2) + I(a*b) + I(b**2)"),
        ("poly(a):3", {"raw": True}, "y ~ a + I(a**2) + I(a**3)"),
        ("linear(a,b)", {"raw": True}, "y ~ 0 + a + b"),
        ("linear(g)+poly(a):2", {}, "y ~ g + a + I(a**2)"),
    ],
)
def test_least_squares_matches_statsmodels(frame, spec, options, formula):
    actual = compute_coefficient_table(
        frame[["g", "a", "b", "w", "y"]], spec, weights="w", **options
    )
    reference = smf.wls(formula, frame, weights=frame.w).fit()
    assert actual.least_squares.to_numpy() == pytest.approx(reference.params, rel=1e-7)
    assert actual.standard_error.to_numpy() == pytest.approx(reference.bse, rel=1e-7)


def test_longley_matches_the_values_certified_by_nist():
    actual = compute_coefficient_table(
        longley.load().data.rename(columns={"TOTEMP": "y"}),
        "linear",
        inputs=longley.load().exog_name,
    )
    assert actual.least_squares.iloc[:2].tolist() == pytest.approx(
        [-3482258.63459582, 15.0618722713733], rel=1e-9
    )
    assert actual.standard_error["Intercept"] == pytest.approx(890420.383607373, rel=1e-9)


def test_posterior_coefficients_reproduce_predictions(frame):
    run = el.compare(frame, "y", ["a", "g"], ["poly:2"]).run
    actual = tabulate_coefficients(run, "poly:2", level=0.8)
    assert list(actual.index) == ["Intercept", "a", "g: q (vs p)", "g: r (vs p)", "a²"]
    predicted = predict_new_rows(run, {"a": [0, 6], "g": ["p", "r"]}, "poly:2")
    assert predicted.mean[1] == pytest.approx(actual["mean"] @ [1, 6, 0, 1, 36])
    bounds = np.array(predicted.interval(0.8, "function"))[:, 0]
    assert bounds == pytest.approx(actual.loc["Intercept", ["low", "high"]].to_numpy(), rel=1e-4)


@pytest.mark.parametrize("bandwidth", [0.8, 5.0])
def test_rbf_coefficients_are_basis_heights(frame, bandwidth):
    spec = f"rbf:4,bandwidth={bandwidth}"
    run = el.compare(frame, "y", ["a"], [spec]).run
    bases = np.exp(-0.5 * ((7 - np.linspace(frame.a.min(), frame.a.max(), 4)) / bandwidth) ** 2)
    reconstructed = tabulate_coefficients(run, spec)["mean"] @ np.append(1, bases)
    assert reconstructed == pytest.approx(predict_new_rows(run, {"a": 7}, spec).mean[0])


def test_date_origin_is_the_earliest_date():
    days = np.arange(0, 3000, 100)
    y = 5 + 2 * days / 365.25 + 1e-3 * np.sin(days)
    dates = pd.Timestamp("2001-03-04") + pd.to_timedelta(days, "D")
    actual = compute_coefficient_table(pd.DataFrame({"when": dates, "y": y}), "linear")["mean"]
    expected = {"Intercept": 5, "when (years since 2001-03-04)": 2}
    assert actual.to_dict() == pytest.approx(expected, abs=1e-3)


def test_collinear_column_has_posterior_but_no_least_squares(frame):
    actual = compute_coefficient_table(
        frame.assign(c=2 * frame.a), "linear", inputs=["a", "b", "c"]
    )
    assert actual.least_squares.isna()[["a", "b", "c"]].tolist() == [True, False, True]
    assert np.isfinite(actual[["mean", "low", "high"]]).all(axis=None)


def test_gp_coefficients_raise_with_reason(frame):
    with pytest.raises(InputError, match="infinitely many weights"):
        compute_coefficient_table(frame, "gp(a)")
