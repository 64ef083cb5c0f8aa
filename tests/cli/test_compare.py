import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.cli.options import ReadingOptions

FILES = {
    "empty.csv": "",
    "flat.csv": "x,y\n1,4\n2,4\n3,4\n4,4\n",
    "short.csv": "x,y\n1,2\n2,5\n",
    "dates.csv": "day,y\n01/02/2024,1\n01/03/2024,3\n01/04/2024,2\n01/05/2024,5\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.linspace(1, 5, 30)
    frame = pd.DataFrame({"x": x, "se": 0.1 * x, "y": np.sin(2 * x) + 0.2 * np.sin(40 * x)})
    frame.to_csv("wide.csv", index=False)
    frame.drop(columns="se").to_csv("bend.csv", index=False)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


def run_compare_json(capsys, *arguments):
    assert run_command(["compare", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def test_json_is_strict_and_matches_python_api(capsys):
    actual, expected = run_compare_json(capsys, "bend.csv"), el.compare("bend.csv")
    keys = ("run", "target", "inputs", "rows_used", "rows_dropped", "notes")
    assert [actual[key] for key in keys] == [1, "y", ["x"], 30, 0, []]
    for model, fit in zip(actual["models"], expected.models, strict=True):
        assert model["spec"] == fit.spec and model["bandwidths"] == list(fit.bandwidths)
        assert {name: model[name] for name in fit.scores} == pytest.approx(fit.scores)


def test_a_missing_number_is_null_with_its_reason(capsys):
    models = run_compare_json(capsys, "bend.csv", "--model", "gp")["models"]
    notes = " ".join(models[0]["notes"])
    for key, label in (("bic", "BIC"), ("gaic", "GAIC"), ("gbic_p", "GBICp"), ("xbic", "XBIC")):
        assert models[0][key] is None and label in notes
    assert "infinitely many weights" in notes


def test_bayes_factor_compares_with_best_other_model(capsys):
    best_model, second_model, *remaining_models = run_compare_json(capsys, "bend.csv")["models"]
    assert best_model["bayes_factor"]["against"] == second_model["spec"]
    log_factor = best_model["log_evidence"] - second_model["log_evidence"]
    assert best_model["bayes_factor"]["log_factor"] == pytest.approx(log_factor)
    assert {model["bayes_factor"]["against"] for model in (second_model, *remaining_models)} == {
        best_model["spec"]
    }


def test_expensive_analyses_require_thorough(capsys):
    arguments = "bend.csv", "--model", "poly:3", "--no-save"
    default_output, thorough_output = (
        run_compare_json(capsys, *arguments),
        run_compare_json(capsys, *arguments, "--thorough"),
    )
    assert default_output["decision"] is None and thorough_output["decision"]
    for name in ("validity", "prior_sensitivity", "accumulation"):
        assert default_output["models"][0][name] is None and thorough_output["models"][0][name]


def test_applies_options_and_no_save_creates_no_file(capsys, history_path):
    options = "--model linear --model poly:3 --prior linear=9 --rank-by bic --errors se"
    actual = run_compare_json(
        capsys, "wide.csv", *options.split(), "--exclude", "1", "--log", "x", "--no-save"
    )
    expected = el.compare(
        "wide.csv",
        models=["linear", "poly:3"],
        priors={"linear": 9},
        rank_by="bic",
        errors="se",
        excluded_rows=[0],
        logged=["x"],
    )
    probabilities = [model["bic_probability"] for model in actual["models"]]
    assert probabilities == pytest.approx([model.bic_probability for model in expected.models])
    assert (actual["run"], actual["rows_used"]) == (None, 29) and not history_path.exists()


def test_text_lists_failed_checks_of_best_model(capsys):
    assert run_command(["compare", "bend.csv", "--model", "poly:2"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Run 1: y in bend.csv, 30 of 30 rows"
    assert any(line.startswith("Check of") and "too simple" in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.csv", "nowhere.csv"),
        ("empty.csv", "empty"),
        ("bend.csv --target z", "“z”"),
        ("bend.csv --input z", "“z”"),
        ("bend.csv --model spline", "“spline”"),
        ("flat.csv", "constant"),
        ("short.csv", "at least 3"),
        ("dates.csv", "--date-order"),
        ("bend.csv --rank-by aic", "“aic”"),
        ("bend.csv --prior gp=high", "must be a number, not “high”"),
        ("bend.csv --colour red", "--colour"),
    ],
)
def test_usage_error_prints_one_line_and_saves_nothing(arguments, message, capsys, history_path):
    assert run_command(["compare", *arguments.split()]) == 2
    captured = capsys.readouterr()
    assert message in captured.err and captured.err.count("\n") == 1
    assert not captured.out and not history_path.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("compar bend.csv", "“compar”"), ("none.csv", "“none.csv”"), ("bend.csv --json", "one file")],
)
def test_treats_unknown_command_as_file_path(arguments, message, capsys):
    assert run_command(arguments.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", ["compare", "subsets", "predict"])
def test_help_lists_reading_options_last(command, capsys):
    assert run_command([command, "--help"]) == 0
    names = re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE)
    assert names[-len(ReadingOptions._fields)] == "--sheet"
    assert {"--encoding", "--header-row", "--kind"} <= set(names[names.index("--sheet") :])


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "evidencelab", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "compare" in process.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "PySide6", "sqlalchemy"}
