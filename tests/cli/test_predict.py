import io
import json

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.api.methods.predictions import predict_new_rows
from evidencelab.cli.main import run_command


@pytest.fixture(autouse=True)
def saved_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x = np.linspace(0, 5, 30)
    pd.DataFrame({"x": x, "y": np.sin(7 * x) - 2 * x}).to_csv("old.csv", index=False)
    (tmp_path / "new.csv").write_text("=name,x\n=1+1,2\nb,\nc,-50\n")
    assert run_command(["compare", "old.csv", "--model", "linear", "--model", "poly:2"]) == 0
    capsys.readouterr()


def test_csv_matches_python_and_is_safe_in_a_spreadsheet(capsys, tmp_path):
    assert run_command(["predict", "1", "new.csv", "--level", "0.8"]) == 0
    captured = capsys.readouterr()
    actual = pd.read_csv(io.StringIO(captured.out))
    expected = predict_new_rows(el.compare("old.csv", models=["linear", "poly:2"]).run, "new.csv")
    assert actual.upper.to_numpy() == pytest.approx(expected.interval(0.8)[1], nan_ok=True)
    assert actual["'=name"].tolist() == ["'=1+1", "b", "c"]
    assert actual.x[2] == -50 and actual.extrapolated.tolist() == [False, False, True]
    assert "1 row without a prediction" in captured.err
    assert run_command(["predict", "1", "new.csv", "--level", "0.8", "--out", "out.csv"]) == 0
    assert (tmp_path / "out.csv").read_text() == captured.out


def test_json_has_null_where_there_is_no_prediction(capsys):
    assert run_command(["predict", "1", "new.csv", "--json", "--model", "linear"]) == 0
    actual = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (actual["model"], len(actual["predictions"])) == ("linear", 3)
    assert actual["predictions"][1]["prediction"] is None
    assert actual["predictions"][1]["reason"] == "x is blank"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--level", "95"], "between 0 and 1"),
        (["--model", "gp"], "no model"),
        (["--out", "new.csv"], "holds the data"),
        (["--out", "old.csv"], "holds the data"),
        (["--out", "out.xlsx"], "written as CSV"),
        (["--header-row", "0"], "no column “x”"),
    ],
)
def test_usage_error_prints_one_line_and_modifies_no_file(options, message, capsys, tmp_path):
    original_contents = {path: path.read_bytes() for path in tmp_path.glob("*.csv")}
    assert run_command(["predict", "1", "new.csv", *options]) == 2
    captured = capsys.readouterr()
    assert message in captured.err and captured.err.count("\n") == 1 and not captured.out
    assert {path: path.read_bytes() for path in tmp_path.glob("*.csv")} == original_contents
