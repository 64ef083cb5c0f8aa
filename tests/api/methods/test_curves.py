import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import evidencelab as el
from evidencelab.errors import InputError

KINETICS = "curve(conc):michaelis_menten,by=state"


@pytest.fixture(scope="module")
def kinetics():
    conc = np.tile(np.geomspace(0.02, 2, 8), 4)
    state = np.repeat(["treated", "untreated"], 16)
    rate = np.where(state == "treated", 210, 150) * conc / (0.1 + conc)
    rate += np.random.default_rng(0).normal(0, 4, 32)
    frame = pd.DataFrame({"conc": conc, "state": state, "rate": rate})
    return el.compare(frame, "rate", models=[KINETICS])


@pytest.fixture(scope="module")
def line_data():
    x = np.linspace(0, 10, 200)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + np.random.default_rng(1).normal(0, 0.5, 200)})


def test_decay_parameters_match_scipy_and_include_the_half_life():
    t = np.linspace(0, 10, 40)
    y = 2 + 8 * np.exp(-0.5 * t) + np.random.default_rng(2).normal(0, 0.2, 40)
    result = el.compare({"t": t, "y": y}, "y", models=["curve:exp_decay"])
    expected, covariance = curve_fit(lambda t, p, i, k: p + (i - p) * np.exp(-k * t), t, y)
    errors, names = np.sqrt(covariance.diagonal()), ["plateau", "initial", "rate"]
    table = result.coefficients()
    assert list(table.columns) == ["mean", "low", "high", "least_squares", "standard_error"]
    assert table.least_squares[names].to_numpy() == pytest.approx(expected, rel=1e-5)
    assert table.standard_error[names].to_numpy() == pytest.approx(errors, rel=1e-3)
    assert table.least_squares["half_life"] == pytest.approx(np.log(2) / expected[2], rel=1e-5)
    widths = (table.high - table.low) / table.standard_error
    assert widths.to_numpy() == pytest.approx(4.05, rel=0.15)
    correlations = covariance / np.outer(errors, errors)
    for least_squares, tolerance in ((True, 1e-3), (False, 0.1)):
        actual = result.correlations(least_squares=least_squares).loc[names, names].to_numpy()
        assert actual == pytest.approx(correlations, abs=tolerance)


def test_levels_have_rows_equations_and_a_finding(kinetics, tmp_path):
    table = kinetics.coefficients(KINETICS)
    assert list(table.index) == ["Vmax[treated]", "Vmax[untreated]", "K[treated]", "K[untreated]"]
    vmax, k = table.least_squares[["Vmax[untreated]", "K[untreated]"]]
    equation = f"state untreated: rate = {vmax:.5g}*conc/({k:.5g} + conc)"
    assert kinetics.equation().splitlines()[1] == equation
    sentence = "Vmax differs between the states; K shows no sign of it."
    assert kinetics.sharing().sentence == sentence
    summary = json.loads(json.dumps(kinetics.to_dict(), allow_nan=False))["models"][0]["curve"]
    assert (summary["equations"][1], summary["sharing"]["sentence"]) == (equation, sentence)
    report = kinetics.save_report(tmp_path / "report.html").read_text()
    assert all(
        text in output for text in (equation, sentence) for output in (report, repr(kinetics))
    )
    assert "Correlations:" in report


def test_unidentified_parameters_have_no_least_squares(line_data):
    result = el.compare(line_data.iloc[::5], "y", models=['formula:"a*b*x + c"'])
    assert result.coefficients().least_squares.isna().to_dict() == {
        "a": True,
        "b": True,
        "c": False,
    }


def test_inversion_of_a_line_has_the_classical_interval(line_data):
    result = el.compare(line_data, "y", models=["linear"])
    slope, intercept = np.polyfit(line_data.x, line_data.y, 1)
    sd = np.std(line_data.y - intercept - slope * line_data.x, ddof=2)
    for band, variance in (("observation", 1 + 1 / 200), ("function", 1 / 200)):
        row = result.invert([11.0], band=band).iloc[0]
        assert row.estimate == pytest.approx((11 - intercept) / slope, rel=1e-4)
        assert row.upper - row.lower == pytest.approx(2 * 1.972 * sd * variance**0.5 / slope, 0.01)
        assert row.reason == ""


def test_inversion_is_per_level_and_explains_missing_numbers(kinetics):
    frame = kinetics.invert([100, 197, np.nan])
    assert list(frame.columns) == ["rate", "state", "estimate", "lower", "upper", "reason"]
    solved = frame.dropna(subset="estimate")
    predicted = kinetics.predict({"conc": solved.estimate, "state": solved.state}, KINETICS).mean
    assert predicted == pytest.approx([100, 100, 197], rel=1e-5)
    assert frame.upper[2] == np.inf and "beyond the data" in frame.reason[2]
    assert frame.reason[3].startswith("Out of range: above")
    assert frame.reason[4] == "The value is missing."


def test_inversion_lists_several_solutions():
    x = np.linspace(-3, 3, 40)
    y = x**2 + np.random.default_rng(3).normal(0, 0.001, 40)
    row = el.compare({"x": x, "y": y}, "y", models=["poly:2"]).invert(4).iloc[0]
    assert np.isnan(row.estimate) and row.reason == "Several solutions: x = −2.00 and 2.00."


def test_inversion_of_a_probability_gives_the_median_dose():
    dose = np.geomspace(0.5, 50, 12)
    dead = np.round(200 / (1 + (5 / dose) ** 1.5))
    data = {"dose": dose, "n": np.full(12, 200), "dead": dead}
    result = el.compare(data, "dead", models=["linear(log(dose))"], trials="n")
    row = result.invert([0.5]).iloc[0]
    assert row.estimate == pytest.approx(5, rel=0.01) and 4.5 < row.lower < 5 < row.upper < 5.5
    with pytest.raises(InputError, match="band=function"):
        result.invert([0.5], band="observation")


def test_inversion_refuses_invalid_models_and_values(line_data):
    result = el.compare(
        line_data.assign(z=np.cos(line_data.x)), "y", models=["linear", "linear(x)"]
    )
    with pytest.raises(InputError, match="has x and z"):
        result.invert([5], "linear")
    with pytest.raises(InputError, match="list of numbers"):
        result.invert(["five"], "linear(x)")
    with pytest.raises(InputError, match="no curve"):
        result.equation()


@pytest.mark.parametrize("groups", [None, ["plate"]])
def test_by_reads_numbers_as_levels(groups):
    x, plate = np.tile(np.arange(1.0, 9), 3), np.repeat([1, 2, 3], 8)
    y = plate * x + np.random.default_rng(4).normal(0, 0.01, 24)
    data = {"x": x, "plate": plate, "y": y}
    result = el.compare(data, "y", models=['formula:"b*x",by=plate'], groups=groups)
    expected = {"b[1]": 1, "b[2]": 2, "b[3]": 3}
    assert result.coefficients()["mean"].to_dict() == pytest.approx(expected, abs=0.01)
    assert result.invert(6).estimate.tolist() == pytest.approx([6, 3, 2], abs=0.02)


def test_interval_excludes_a_separate_range_and_mentions_it():
    x = np.linspace(-2.6, 3, 60)
    y = x**2 + np.random.default_rng(5).normal(0, 0.3, 60)
    row = el.compare({"x": x, "y": y}, "y", models=["poly:2"]).invert(7.1).iloc[0]
    assert 2.4 < row.lower < row.estimate < row.upper < 2.9
    assert row.reason.startswith("The band also contains the value elsewhere, as far as −2.6")
