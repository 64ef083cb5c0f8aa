import json

import numpy as np
import pandas as pd
import pytest

from evidencelab.api.subsets import subsets
from evidencelab.cli.main import run_command
from evidencelab.history.store import Store
from evidencelab.study.analyses.subsets import get_cached_subset_analysis

RNG = np.random.default_rng(5)
X = pd.DataFrame(RNG.normal(size=(80, 3)), columns=list("abc"))
Y = np.exp(X["a"] + 0.3 * RNG.normal(size=80))


@pytest.fixture
def run_subsets(tmp_path, capsys):
    X.assign(y=Y).to_csv(path := tmp_path / "trial.csv", index=False)
    return lambda *arguments: (run_command(["subsets", str(path), *arguments]), capsys.readouterr())


def test_the_json_matches_python_and_is_saved(run_subsets):
    status, captured = run_subsets(
        "--json", "--prior", "eb", "--input", "c", "--input", "a", "--force", "b"
    )
    actual = json.loads(captured.out)
    expected = subsets(X[["c", "a", "b"]], Y, "eb", forced="b").inclusion
    assert (status, actual["target"], actual["inputs"]) == (0, "y", ["c", "a", "b"])
    assert actual["inclusion"] == pytest.approx(expected)
    assert actual["log_bayes_factor"][2] is None
    assert get_cached_subset_analysis(
        Store().load_run(actual["run"])
    ).subsets.inclusion == pytest.approx(expected)


def test_log_transform_requires_log_target_option(run_subsets, history_path):
    assert "try --log-target" in run_subsets("--no-save")[1].out
    actual = json.loads(run_subsets("--no-save", "--json", "--log-target")[1].out)
    assert actual["inclusion"] == pytest.approx(subsets(X, np.log(Y)).inclusion)
    assert (actual["run"], history_path.exists()) == (None, False)


@pytest.mark.parametrize(
    "arguments", [("--prior", "flat"), ("--model-prior", "x"), ("--force", "z")]
)
def test_usage_error_prints_one_line_and_saves_nothing(run_subsets, history_path, arguments):
    status, captured = run_subsets(*arguments)
    assert (status, captured.out, captured.err.count("\n")) == (2, "", 1)
    assert not history_path.exists()


def test_a_forced_column_is_an_input_although_the_defaults_omit_it(run_subsets, tmp_path):
    X.assign(b=X["b"].where(X.index >= 30), y=Y).to_csv(tmp_path / "trial.csv", index=False)
    for arguments, expected in (((), ["a", "c"]), (("--force", "b"), ["a", "c", "b"])):
        assert (
            json.loads(run_subsets("--json", "--no-save", *arguments)[1].out)["inputs"] == expected
        )
