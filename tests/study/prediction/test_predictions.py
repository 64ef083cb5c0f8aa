import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.api.methods.predictions import predict_new_rows
from evidencelab.errors import InputError
from evidencelab.study.prediction import predictions


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 10, 80)
    frame = pd.DataFrame({"a": a, "b": a + rng.normal(0, 0.5, 80)})
    frame["site"] = rng.choice(["North", "South"], 80)
    frame["y"] = frame.a + frame.b + 2 * (frame.site == "South") + rng.normal(0, 0.3, 80)
    frame.loc[[4, 9], "y"] = np.nan
    return frame


@pytest.fixture(scope="module")
def run(frame):
    return el.compare(frame, models=["linear", "poly:2", "linear(a)"]).run


@pytest.fixture
def write_csv(tmp_path):
    def write_file(text, name="new.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.mark.parametrize("at_optimum", [False, True])
def test_single_model_prediction_matches_direct_fit(frame, run, at_optimum):
    training_rows = frame.dropna()
    fit = el.fit(training_rows.drop(columns="y"), training_rows.y, "linear").predict(
        frame[:5], at_optimum
    )
    actual = predict_new_rows(run, frame[:5], "linear", at_optimum=at_optimum)
    for name in ("mean", "function_sd", "observation_sd"):
        assert getattr(actual, name) == pytest.approx(getattr(fit, name))
    assert np.array(actual.interval(0.8)) == pytest.approx(np.array(fit.interval(0.8)))


def test_average_is_weighted_by_model_probability(frame, run):
    weighted_means = [
        model.probability * predict_new_rows(run, frame, model.spec).mean
        for model in run.result.models
    ]
    assert predict_new_rows(run, frame).mean == pytest.approx(sum(weighted_means), abs=1e-3)


def test_returns_every_row_in_order_with_reason(run, write_csv, monkeypatch):
    monkeypatch.setattr(predictions, "MAX_BLOCK_CELLS", 20)
    text = "site,note,b,a\nNorth,x,5,5\nEast,x,5,5\nSouth,x,,5\nsouth,x,5,5\nNorth,x,5,five\n"
    actual = predict_new_rows(run, write_csv(text))
    assert actual.reasons == [
        "",
        "site “East” was not seen in the fitted rows",
        "b is blank",
        "",
        "a “five” is not a number",
    ]
    assert actual.mean == pytest.approx([10, np.nan, np.nan, 12, np.nan], abs=0.2, nan_ok=True)
    assert list(actual.to_frame()) == ["site", "note", "b", "a", *predictions.RESULT_COLUMNS]


def test_requires_only_inputs_of_contributing_models(run):
    assert np.isfinite(predict_new_rows(run, {"a": 3, "b": None}, "linear(a)").mean).all()
    assert len(predict_new_rows(run, {"other": [1, 2]}, "constant").to_frame().dropna()) == 2
    with pytest.raises(InputError, match="no column “b”"):
        predict_new_rows(run, {"a": 3, "site": "North"})


def test_extrapolation_is_marked_by_range_and_jointly(frame, run):
    actual = predict_new_rows(run, {"a": [5, 40, 1], "b": [5, 5, 9], "site": "North"})
    assert actual.extrapolated.tolist() == [False, True, True]
    assert actual.reasons[1:] == [
        "a is outside the range of the data",
        "the inputs are far from any fitted row",
    ]
    assert not predict_new_rows(run, frame.dropna()).extrapolated.any()


def test_a_wide_gap_in_one_input_is_extrapolation():
    x = np.r_[np.linspace(0, 1, 20), np.linspace(9, 10, 20)]
    run = el.compare({"x": x, "y": np.sin(x)}, models=["linear"]).run
    assert predict_new_rows(run, {"x": [0.51, 5]}, "linear").extrapolated.tolist() == [False, True]


def test_rows_without_a_target_are_predicted(run):
    actual = predict_new_rows(run).to_frame()
    assert list(actual.index) == [4, 9]
    assert (actual.lower < actual.function_lower).all() and (
        actual.function_upper < actual.upper
    ).all()


def test_preserves_index_and_renames_conflicting_column(frame, run):
    new_rows = frame[:2].set_axis(["p", "q"]).assign(prediction=[1.5, 2.5])
    actual = predict_new_rows(run, new_rows).to_frame()
    assert actual["prediction (given)"].to_dict() == {"p": 1.5, "q": 2.5}


@pytest.mark.parametrize(
    "levels", [("01", "02", "x"), ("1.50", "2.5", "x"), ("S001", "S002", "S003")]
)
def test_matches_levels_resembling_numbers_or_identifiers(levels, write_csv):
    rows = "".join(f"{levels[i % 3]},{10 * (i % 3) + i / 100}\n" for i in range(30))
    run = el.compare(write_csv("id,y\n" + rows, "old.csv"), inputs=["id"], models=["linear"]).run
    actual = predict_new_rows(run, write_csv(f"id\n{levels[1]}\n{levels[0]}\n"))
    assert actual.mean == pytest.approx([10, 0], abs=0.3)


@pytest.mark.parametrize(("date_format", "day"), [("%d/%m/%Y", 31), ("%m/%d/%Y", 1)])
def test_ambiguous_dates_are_read_in_the_order_of_the_run(date_format, day, write_csv):
    dates = pd.date_range("2024-01-01", periods=60)
    rows = "".join(f"{date:{date_format}},{i + np.sin(i) / 10}\n" for i, date in enumerate(dates))
    run = el.compare(write_csv("when,y\n" + rows, "old.csv"), models=["linear"]).run
    assert predict_new_rows(run, write_csv("when\n01/02/2024\n")).mean == pytest.approx(
        [day], abs=0.1
    )
    assert predict_new_rows(run, {"when": "01/02/2024"}).mean == pytest.approx([day], abs=0.1)


def test_preserves_empty_line_in_single_column_file(run, write_csv):
    assert predict_new_rows(run, write_csv("a\n1\n\n3\n"), "linear(a)").reasons == [
        "",
        "a is blank",
        "",
    ]


def test_interval_coverage_is_nominal_with_ten_rows():
    coverages = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 10, 110)
        y = 0.8 * x + rng.normal(size=110)
        run = el.compare({"x": x[:10], "y": y[:10]}, models=["linear", "poly:2"]).run
        low, high = predict_new_rows(run, {"x": x[10:]}).interval()
        coverages.append(np.mean((low < y[10:]) & (y[10:] < high)))
    assert 0.92 <= np.mean(coverages) <= 0.98


def test_violated_sum_constraint_is_extrapolation_with_skewed_input():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.dirichlet([3, 3, 3], 400), columns=list("abc"))
    frame += rng.uniform(-0.02, 0.02, frame.shape)
    frame = frame.assign(age=rng.lognormal(0, 1.5, 400), y=frame.a + rng.normal(0, 0.1, 400))
    new_rows = {"a": [0.33, 0.48], "b": 0.33, "c": 0.33, "age": 1}
    actual = predict_new_rows(el.compare(frame, "y", models=["linear"]).run, new_rows)
    assert actual.extrapolated.tolist() == [False, True]


def test_preserves_empty_row_and_apparent_totals_row(run, write_csv):
    text = "a,b,site\n1,1.5,North\n,,\n2,2,North\n3,2.5,North\n1,1,North\n7,7,North\n"
    assert (
        np.isnan(predict_new_rows(run, write_csv(text)).mean).tolist()
        == [False, True] + [False] * 4
    )
