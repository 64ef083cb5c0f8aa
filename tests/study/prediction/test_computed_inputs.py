import runpy

import numpy as np
import pandas as pd
import pytest

import evidencelab as el

COMPUTED = {"ratio": "a / b", "log_y": "log(y + 1)", "previous": "lag(y)", "wet": "y > 3"}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (50, 2)), columns=["a", "b"])
    frame.insert(0, "month", pd.date_range("2020-01-01", periods=50, freq="MS"))
    return frame.assign(y=3 * frame.a / frame.b + rng.uniform(0, 0.5, 50))


@pytest.fixture(scope="module")
def result(frame):
    return el.compare(frame[:45], "y", ["ratio", "previous"], ["linear"], computed=COMPUTED)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (None, ["month", "a", "b", "ratio", "previous"]),
        ("log_y", ["month", "a", "b", "ratio", "previous"]),
        ("wet", ["month", "a", "b", "ratio", "previous"]),
        ("ratio", ["month", "y", "log_y", "previous", "wet"]),
    ],
)
def test_default_inputs_share_no_source_with_the_target(frame, target, expected):
    result = el.compare(frame, target, models=["linear"], computed=COMPUTED)
    assert (result.target, result.inputs) == (target or "y", expected)
    assert result.target_type == ("binary" if target == "wet" else "continuous")


def test_new_rows_that_continue_the_table_take_their_lag_from_it(frame, result, tmp_path):
    explicit = frame.assign(ratio=frame.a / frame.b, previous=frame.y.shift())
    expected = result.predict(explicit[["ratio", "previous"]][45:]).mean
    frame[45:].to_csv(tmp_path / "new.csv", index=False)
    assert result.predict(frame[45:]).mean == pytest.approx(expected)
    assert result.predict(tmp_path / "new.csv").mean == pytest.approx(expected)
    detached = result.predict(frame[47:])
    assert detached.reasons[0] == "previous = lag(y) has no value"
    assert detached.mean[1:] == pytest.approx(expected[3:])


def test_undefined_or_missing_source_is_explained(result):
    actual = result.predict({"a": [1, 1, "x", 2], "b": [0, 1, 1, 1], "previous": 3})
    assert np.isnan(actual.mean).tolist() == [True, False, True, False]
    assert actual.reasons[0] == "ratio = a / b has no value"
    with pytest.raises(el.InputError, match="no column “b”"):
        result.predict({"a": 1, "previous": 3})


def test_formulas_survive_the_history(frame, result, tmp_path):
    history = el.History(tmp_path / "history.sqlite")
    reopened = history.open(history.save(result))
    assert reopened.run.table.settings.computed == COMPUTED
    assert reopened.predict(frame[45:]).mean == pytest.approx(result.predict(frame[45:]).mean)


@pytest.mark.parametrize("has_source_file", [False, True])
def test_script_computes_the_used_columns(frame, has_source_file, tmp_path):
    frame.to_csv(tmp_path / "data.csv", index=False)
    data = tmp_path / "data.csv" if has_source_file else frame
    result = el.compare(data, "log_y", ["ratio", "previous"], ["linear"], computed=COMPUTED)
    script = result.save_script(tmp_path / "repeat.py")
    repeated = runpy.run_path(str(script))["result"]
    assert set(repeated.run.table.settings.computed) == {"log_y", "ratio", "previous"}
    assert repeated.best.log_evidence == pytest.approx(result.best.log_evidence)
