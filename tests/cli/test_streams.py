import os
import subprocess
import sys
from copy import replace

import pytest

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.history.store import Store
from evidencelab.study.run import Run

NO_CONSOLE_PROGRAM = """
import sys
from pathlib import Path
import platformdirs
from PySide6.QtWidgets import QMessageBox
from evidencelab.cli import main

platformdirs.user_log_path = lambda *args, **kwargs: Path("logs")
QMessageBox.exec = lambda box: Path("message.txt").write_text(box.text(), encoding="utf-8")
{setup}
main.main()
"""
NO_STREAMS = "sys.stdout = sys.stderr = None"
posix_only = pytest.mark.skipif(os.name == "nt", reason="the native box cannot be dismissed")


@pytest.fixture
def nile_run():
    return el.compare(el.example("nile"), models=["linear"]).run


def test_show_lists_a_failed_model(nile_run, capsys):
    result = replace(nile_run.result, failures={"gp": "It needs too much memory."})
    Store().save_run(Run(nile_run.table, result))
    assert run_command(["history", "show", "1"]) == 0
    assert "gp: It needs too much memory." in capsys.readouterr().out


def test_redirected_output_is_utf8_in_any_locale(nile_run):
    store = Store()
    store.rename_run(store.save_run(nile_run), "河 −1")
    command = [sys.executable, "-m", "evidencelab", "history", "list"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = subprocess.run(command, capture_output=True, env=environment, check=True)
    assert "河 −1" in process.stdout.decode()


def run_without_console(directory, setup, *arguments):
    command = [sys.executable, "-c", NO_CONSOLE_PROGRAM.format(setup=setup), *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, timeout=120).returncode


@posix_only
@pytest.mark.parametrize("setup", [NO_STREAMS, "sys.argv[0] = 'evidencelab-gui'"])
def test_an_input_error_without_a_console_is_shown_and_logged(tmp_path, setup):
    assert run_without_console(tmp_path, setup, "missing%s.csv") == 2
    for name in ("message.txt", "logs/evidencelab.log"):
        assert "no file or command “missing%s.csv”" in (tmp_path / name).read_text("utf-8")


@posix_only
def test_an_internal_error_without_a_console_logs_its_traceback(tmp_path):
    setup = f"{NO_STREAMS}; main._dispatch_command = lambda arguments: 1 / 0"
    assert run_without_console(tmp_path, setup) == 1
    assert "evidencelab.log" in (tmp_path / "message.txt").read_text()
    assert "Traceback" in (tmp_path / "logs/evidencelab.log").read_text()


def test_a_command_without_a_console_succeeds(tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n1.5,2\n2,4.5\n4,5\n5,9\n7,9.5\n8,14\n")
    assert run_without_console(tmp_path, NO_STREAMS, "compare", "data.csv", "--model=linear") == 0
    assert len(Store().list_entries()) == 1
