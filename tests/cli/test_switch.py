import html
import json

import pytest

from evidencelab.cli.main import run_command
from evidencelab.data.examples.registry import load_example


def test_switch_is_printed_saved_and_exported(tmp_path, capsys):
    load_example("disagreement").frame.to_csv(path := tmp_path / "data.csv", index=False)
    assert run_command(["compare", str(path), "--model", "linear", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["switch"] is None
    assert run_command(["switch", "1", "--order", "table", "--json"]) == 0
    switch = json.loads(capsys.readouterr().out)
    assert len(switch["weights"]["linear"]) == 40
    assert switch["weights"]["linear"][-1] == pytest.approx(1, abs=0.02)
    assert run_command(["history", "show", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["switch"]["summary"] == switch["summary"]
    assert run_command(["report", "1", "--out", str(report := tmp_path / "report.html")]) == 0
    assert "each model's weight in the switch distribution" in html.unescape(report.read_text())
    assert run_command(["switch", "1"]) == 0
    assert "Model average" in capsys.readouterr().out
    assert run_command(["switch", "1", "--order", "time"]) == 2
    assert "needs a date column" in capsys.readouterr().err
