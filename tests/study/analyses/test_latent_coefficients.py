import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import evidencelab as el


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    x, site = rng.normal(50, 10, 1000), rng.choice(["a", "b", "c"], 1000)
    latent, hours = (x - 50) / 10 + 0.7 * (site == "b"), rng.uniform(1, 3, 1000)
    utilities = rng.gumbel(size=(3, 1000)) + np.outer([0, 1, -1], latent)
    targets = {
        "binary": 1 * (rng.random(1000) < expit(latent)),
        "count": rng.poisson(hours * np.exp(latent / 2)),
        "category": utilities.argmax(axis=0),
    }
    return pd.DataFrame({"site": site, "x": x, "hours": hours} | targets)


@pytest.mark.parametrize("target", ["binary", "count", "category"])
def test_coefficients_match_statsmodels(frame, target):
    spec, options, formula = "linear", {}, f"{target} ~ site + x"
    if target == "count":
        spec, options = "linear:likelihood=poisson", {"exposure": "hours"}
        model = smf.poisson(formula, frame, exposure=frame.hours)
    else:
        model = smf.mnlogit(formula, frame)
    expected = model.fit(disp=False)
    estimates, errors = (np.ravel(values, "F") for values in (expected.params, expected.bse))
    result = el.compare(frame, target, ["site", "x"], [spec], target_type=target, **options)
    table = result.coefficients(spec)
    assert table.least_squares.to_numpy() == pytest.approx(estimates, abs=1e-4)
    assert table.standard_error.to_numpy() == pytest.approx(errors, rel=1e-3)
    assert (np.abs(table["mean"] - estimates) < 0.5 * errors).all()
    assert (table.high - table.low).to_numpy() == pytest.approx(3.92 * errors, rel=0.08)
    ratios = table[["ratio", "ratio_low", "ratio_high"]].to_numpy()
    assert np.log(ratios) == pytest.approx(table[["mean", "low", "high"]].to_numpy())
    heading = "Rate ratio" if target == "count" else "Odds ratio"
    assert result.table("coefficients", spec)[heading].to_numpy() == pytest.approx(ratios[:, 0])
    if target == "category":
        assert list(table.index.unique("level")) == ["1", "2"]


def test_separated_classes_have_a_posterior_but_no_maximum_likelihood():
    x = np.linspace(-1, 1, 40)
    table = el.compare({"x": x, "y": 1 * (x > 0)}, "y", models=["linear"]).coefficients("linear")
    assert table.least_squares.isna().all()
    assert 0 < table.low["x"] < table.high["x"] < np.inf


@pytest.mark.parametrize("likelihood", ["student", "heteroscedastic"])
def test_log_target_coefficients_are_in_log_units(frame, likelihood):
    noise = np.random.default_rng(0).normal(0, 0.1, len(frame))
    spec = f"linear:target=log,likelihood={likelihood}"
    result = el.compare(frame.assign(y=np.exp(2 + 0.05 * frame.x + noise)), "y", ["x"], [spec])
    table = result.coefficients(spec)
    assert "ratio" not in table
    for column in ("mean", "least_squares"):
        assert table[column].to_numpy() == pytest.approx([2, 0.05], rel=0.03)
