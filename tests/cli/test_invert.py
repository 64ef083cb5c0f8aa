import json

import numpy as np
import pandas as pd
import pytest

from evidencelab.cli.main import run_command


def test_invert_reads_a_saved_curve_as_text_and_json(tmp_path, capsys):
    x = np.linspace(0, 5, 30)
    y = -4 * x / (1 + x) + np.random.default_rng(0).normal(0, 0.01, 30)
    pd.DataFrame({"x": x, "y": y}).to_csv(path := tmp_path / "data.csv", index=False)
    assert run_command(["compare", str(path), "--model", "curve:michaelis_menten"]) == 0
    assert "Vmax" in capsys.readouterr().out
    assert run_command(["invert", "1", "-2", "7", "--json"]) == 0
    solved, unsolved = json.loads(capsys.readouterr().out)["rows"]
    assert solved["estimate"] == pytest.approx(1, abs=0.02)
    assert solved["lower"] < solved["estimate"] < solved["upper"]
    assert unsolved["estimate"] is None
    assert run_command(["invert", "1", "7"]) == 0
    assert unsolved["reason"] in capsys.readouterr().out
    assert run_command(["invert", "1", "-2", "--model", "constant"]) == 2
    assert "one numeric input" in capsys.readouterr().err
