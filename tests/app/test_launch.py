"""End-to-end tests that launch the application in a subprocess."""

import json
import subprocess
import sys

import numpy as np
import psutil
import pytest

PROGRAM = """
import gc, json, sys
import psutil
from PySide6.QtCore import QSettings, QTimer
from evidencelab.app import launch

def open_and_save(window, observations):
    observations["slow_imports"] = sorted({"scipy", "pandas", "sqlalchemy"} & sys.modules.keys())
    yield lambda: window.is_ready and window.session.run and window.session.run.number
    window.window_actions.add_model.trigger()
    record_state(window, observations)

def reopen_run(window, observations):
    window.welcome_page.buttons["History"].click()
    yield lambda: window.is_ready and window.controller.history_page.open_button.isEnabled()
    window.controller.history_page.open_button.click()
    yield lambda: window.current_page == "workbench"
    record_state(window, observations)
    window.open_example("concrete")
    yield lambda: window.session.table.name == "concrete"
    window.session.change_settings("Models", models=("gp:ard", "gp:matern52,ard"))
    yield lambda: window.session.runner.pending_progress.get("gp:ard")

def record_state(window, observations):
    study_page = window.controller.study_page
    observations["gc_enabled"] = gc.isenabled()
    observations["run"] = window.session.run.number
    observations["verdict"] = study_page.verdict_bar.headline_label.plain_text
    rows = study_page.ranking_view.table_view.table.rows
    observations["ranking"] = [[cell.raw_value for cell in row.cells[:-1]] for row in rows]

class ScriptedWindow(launch.MainWindow):
    def __init__(self):
        super().__init__()
        self.script = globals()[sys.argv[1]](self, observations)
        self.condition = next(self.script)
        self.timer = QTimer(self, interval=20, timeout=self.advance_script)
        self.timer.start()

    def advance_script(self):
        if self.condition():
            self.condition = next(self.script, None)
            if self.condition is None:
                self.timer.stop()
                observations["children"] = [child.pid for child in psutil.Process().children()]
                self.close()

if __name__ == "__main__":
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "preferences")
    observations, launch.MainWindow = {}, ScriptedWindow
    status = launch.launch_application(*sys.argv[2:])
    print(json.dumps(observations))
    sys.exit(status)
"""


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "drive.py").write_text(PROGRAM)

    def run_program(*arguments):
        command = [sys.executable, "drive.py", *arguments]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
        assert process.returncode == 0 and "Traceback" not in process.stderr, process.stderr
        observations = json.loads(process.stdout)
        assert observations["children"]
        remaining_children = [
            child for child in psutil.process_iter() if child.pid in observations["children"]
        ]
        alive = psutil.wait_procs(remaining_children, timeout=3)[1]
        assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
        return observations

    return run_program


def test_reopens_saved_run_and_exits_cleanly_during_fit(launch, tmp_path):
    x, path = np.linspace(0, 6, 40), tmp_path / "wave.csv"
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 40)
    np.savetxt(path, np.c_[x, y], delimiter=",", header="x,y", comments="")
    first_launch = launch("open_and_save", str(path))
    assert first_launch["slow_imports"] == []
    assert not first_launch["gc_enabled"]
    assert first_launch["run"] == 1
    assert len(first_launch["ranking"]) == 10  # the first stage, and three from the search
    assert "ruled out" in first_launch["verdict"]
    path.unlink()
    second_launch = launch("reopen_run")
    assert all(second_launch[key] == first_launch[key] for key in ("run", "verdict", "ranking"))
