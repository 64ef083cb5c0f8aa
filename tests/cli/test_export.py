import os
import runpy
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.history.store import Store


@pytest.fixture
def saved_runs(tmp_path, monkeypatch):
    """Runs 1 and 2, whose data file has gone."""
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "d5.csv"
    source.write_text("x,y\n0,1.1\n1,1.9\n2,3.2\n3,3.9\n4,5.1\n5,5.8\n")
    runs = [el.compare(source, models=[spec]).run for spec in ("linear", "poly:2")]
    assert [Store().save_run(run) for run in runs] == [1, 2]
    source.unlink()
    return runs


def test_png_has_requested_size_and_run_metadata(saved_runs):
    assert (
        run_command(["figure", "1", "fit", "--out", "f.png", "--width", "85", "--dpi", "300"]) == 0
    )
    with Image.open("f.png") as image:
        assert image.width == 1004
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert image.info["Description"].startswith("run: 1; fingerprint: ")
    assert Store().get_entry(1).exported


def test_table_contains_saved_scores(saved_runs):
    assert run_command(["table", "1", "ranking", "--out", "t.csv"]) == 0
    expected = [model.bic for model in saved_runs[0].result.models]
    assert pd.read_csv("t.csv")["BIC"].tolist() == pytest.approx(expected, rel=1e-14)


def test_a_report_needs_neither_a_display_nor_qt_and_has_the_notes(saved_runs, tmp_path):
    Store().set_note(2, "Tried a curve.")
    code = (
        "import sys; from evidencelab.cli.main import run_command;"
        "status = run_command(sys.argv[1:]);"
        "sys.exit(status or 'PySide6' in sys.modules)"
    )
    display_variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {
        name: value for name, value in os.environ.items() if name not in display_variables
    }
    arguments = ["report", "1", "2", "--out", "r.html"]
    subprocess.run([sys.executable, "-c", code, *arguments], env=environment, check=True)
    assert "Tried a curve." in (tmp_path / "r.html").read_text("utf-8")


def test_script_reproduces_saved_run(saved_runs):
    assert run_command(["script", "2", "--out", "s.py"]) == 0
    script_result = runpy.run_path("s.py")["result"]
    assert script_result.best.log_evidence == pytest.approx(
        saved_runs[1].result.best.log_evidence, rel=1e-12
    )


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("figure 9 fit --out f.png", "9"),
        ("figure 1 pie --out f.png", "choose from"),
        ("figure 1 fit --out f.jpg", ".png"),
        ("figure 1 fit --out f.png --width 2", "width"),
        ("figure 1 fit --out f.png --width nan", "width"),
        ("table 1 ranking --out nowhere/t.csv", "Cannot write"),
        ("report 1 --out r.pdf", ".html, .docx or .zip"),
        ("script 1 --out s.txt", ".py"),
    ],
)
def test_usage_error_prints_one_line_and_writes_no_file(
    saved_runs, tmp_path, capsys, command_line, message
):
    assert run_command(command_line.split()) == 2
    (error_line,) = capsys.readouterr().err.splitlines()
    assert message in error_line
    assert not (tmp_path / command_line.split("--out ")[1].split()[0]).exists()
    assert not Store().get_entry(1).exported
