import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from evidencelab.cli.main import run_command

COMPARE = ["compare", "data.csv", "--input", "x", "--model", "linear"]


@pytest.fixture(autouse=True)
def data_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, size = rng.normal(size=60), rng.integers(3, 9, 60)
    rain = np.where(rng.random(60) < expit(2 * x), "yes", "no")
    frame = pd.DataFrame({"x": x, "size": size, "hits": rng.binomial(size, expit(x)), "rain": rain})
    frame.to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {"target": "rain", "target_type": "binary", "positive_class": "yes"}),
        (["--target", "hits", "--trials", "size"], {"target_type": "binary", "trials": "size"}),
        (["--target", "hits", "--exposure", "size"], {"target_type": "count", "exposure": "size"}),
        (["--target", "hits", "--target-type", "continuous"], {"target_type": "continuous"}),
    ],
)
def test_run_is_saved_rerun_and_predicted_with_its_type(capsys, options, expected):
    assert run_command([*COMPARE, *options, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary.items() >= expected.items()
    assert (summary["models"][0]["sigma_y"] is None) == (expected["target_type"] != "continuous")
    assert run_command(["history", "rerun", "1"]) == 0
    capsys.readouterr()
    assert run_command(["predict", "1", "data.csv", "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert output["target_type"] == expected["target_type"]
    assert all(row["lower"] < row["upper"] for row in output["predictions"])


def test_text_has_the_parameters_of_the_likelihood(capsys):
    assert run_command([*COMPARE, "--target", "hits", "--target-type", "count"]) == 0
    headings = capsys.readouterr().out.splitlines()[3].split()
    assert "θ" in headings
    assert "σ_y" not in headings
