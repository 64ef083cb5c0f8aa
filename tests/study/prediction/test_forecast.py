import json
import runpy

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.figures.builders.forecast import build_forecast_figure
from evidencelab.figures.elements import Band


def make_frame(times, name="when"):
    noise = np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({name: times, "y": 50 + np.arange(len(times)) + noise})


@pytest.fixture
def result():
    frame = make_frame(pd.date_range("2020-01-01", periods=40, freq="MS"))
    return el.compare(frame, "y", models=["linear"])


@pytest.mark.parametrize(
    ("frequency", "step"),
    [
        ("MS", "1 month"),
        ("ME", "1 month"),
        ("QS", "1 quarter"),
        ("QE", "1 quarter"),
        ("YS", "1 year"),
        ("6MS", "2 quarters"),
        ("W", "1 week"),
        ("28D", "4 weeks"),
        ("2D", "2 days"),
        ("D", "1 day"),
        ("B", "1 weekday"),
        ("h", "1 hour"),
        ("15min", "15 minutes"),
    ],
)
def test_dates_are_continued_across_gaps(frequency, step):
    dates = pd.date_range("2019-11-05", periods=54, freq=frequency, unit="us")
    frame = make_frame(dates[:40]).drop([3, 4, 20, 38]).sample(frac=1, random_state=0)
    forecast = el.compare(frame, "y", models=["linear"]).forecast(14)
    assert forecast.to_frame()["when"].tolist() == dates[40:].tolist()
    assert forecast.steps.description == step


@pytest.mark.parametrize(
    ("name", "times", "decimals"),
    [
        ("year", 1950 + np.arange(43.0), 0),
        ("time", 1949 + np.arange(43) / 12, 2),
        ("time", 1949 + np.arange(43) / 4, 2),
        ("x", 0.1 * np.arange(43), 1),
    ],
)
def test_numbers_are_continued(name, times, decimals):
    frame = make_frame(times[:40].round(decimals), name)
    forecast = el.compare(frame, "y", models=["linear"]).forecast(3)
    assert forecast.rows[name].to_numpy() == pytest.approx(times[40:], abs=5e-4)


def test_forecast_equals_prediction_and_starts_after_the_fitted_rows():
    frame = make_frame(np.arange(1900.0, 1950), "year")
    result = el.compare(
        frame, "y", models=["linear"], excluded_rows=range(45, 50), computed={"c": "cos(year)"}
    )
    forecast, expected = result.forecast(5), result.predict(frame[45:])
    assert np.array(forecast.interval()) == pytest.approx(np.array(expected.interval()))


@pytest.mark.parametrize("horizon", [0, -1, 2.5, True, "3", 10_001])
def test_invalid_horizon_is_refused(result, horizon):
    with pytest.raises(el.InputError, match="horizon must be a whole number"):
        result.forecast(horizon)


def test_irregular_or_further_inputs_are_refused():
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.choice(400, 40, replace=False), "D")
    for frame in (make_frame(dates), make_frame(np.arange(40.0) // 2, "dose")):
        with pytest.raises(el.InputError, match="regularly spaced dates or times"):
            el.compare(frame, "y", models=["linear"]).forecast(3)
    frame = make_frame(np.arange(40.0), "day").assign(price=rng.normal(size=40))
    with pytest.raises(el.InputError, match="future values of “price”"):
        el.compare(frame, "y", models=["linear"]).forecast(3)


def test_last_forecast_is_kept_with_the_run(result, tmp_path):
    assert "forecast" not in result.figure_names()
    result.forecast(3)
    expected = result.forecast(6, level=0.8)
    history = el.History(tmp_path / "history.sqlite")
    reopened = history.open(history.save(result))
    band = next(m for m in build_forecast_figure(reopened.run).panels[0].marks if type(m) is Band)
    assert band.x[0] == reopened.run.study.design.x.max()
    assert band.high[1:] == pytest.approx(expected.interval(0.8)[1])
    assert "forecast" in reopened.figure_names()
    assert "for 6 steps of 1 month" in reopened.save_report(tmp_path / "r.html").read_text("utf-8")
    repeated = runpy.run_path(str(reopened.save_script(tmp_path / "repeat.py")))["forecast"]
    assert repeated.mean == pytest.approx(expected.mean)


def test_command_line(tmp_path, capsys):
    make_frame(np.arange(1990, 2020), "year").to_csv(path := tmp_path / "data.csv", index=False)
    options = ["--model", "linear", "--computed", "late=year>=2010", "--forecast", "2", "--json"]
    assert run_command(["compare", str(path), *options]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["computed"] == {"late": "year>=2010"}
    assert [row["year"] for row in summary["forecast"]["predictions"]] == [2020, 2021]
    assert run_command(["forecast", str(summary["run"]), "3"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].startswith("2022,1,8")
