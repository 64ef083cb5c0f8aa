import multiprocessing

import numpy as np
import pandas as pd

import evidencelab as el
from evidencelab.app.state.session import SessionState
from evidencelab.data.examples.registry import load_example
from evidencelab.data.readers.load import load_frame
from evidencelab.study.fingerprint import compute_fingerprint
from evidencelab.study.settings import Settings


def test_session_result_matches_python_api(session, wait_until_idle):
    table = load_example("nile")
    session.open_table(table)
    wait_until_idle()
    assert session.state is SessionState.DONE
    expected = el.compare(table)
    assert [model.spec for model in session.run.result.models] == [
        model.spec for model in expected.models
    ]
    assert np.isclose(session.run.result.best.log_evidence, expected.best.log_evidence)


def test_adding_model_reuses_other_fits_and_is_undoable(session, wait_until_idle):
    session.open_table(load_example("nile"))
    wait_until_idle()
    original_result = session.run.result
    session.add_model("poly:5")
    assert session.state is SessionState.WAITING
    wait_until_idle()
    assert session.focus == "poly:5"
    assert session.run.result.get_model("gp").nodes is original_result.get_model("gp").nodes
    session.undo_stack.undo()
    wait_until_idle()
    assert session.run.result == original_result


def test_discards_results_of_superseded_jobs(session, wait_until_idle):
    session.open_table(load_example("concrete"), Settings(models=("gp:ard",)))
    session.open_table(load_example("nile"))
    wait_until_idle()
    superseded_results, latest_results = [], []
    for results in (superseded_results, latest_results):
        session.submit_job(
            "key", compute_fingerprint, on_success=results.append, on_failure=results.append
        )
    wait_until_idle()
    assert superseded_results == []
    assert latest_results == [compute_fingerprint(session.run)]
    session.change_settings("Raw", raw=True)
    wait_until_idle()
    assert session.run.result.setup.target == "volume"
    assert session.run.result.settings.raw


def test_failed_model_does_not_affect_other_models(session, wait_until_idle):
    frame = pd.DataFrame({"x": np.arange(9.0) ** 2, "y": np.sin(np.arange(9.0))})
    session.open_table(load_frame(frame), Settings(models=("linear", "linear:target=log")))
    wait_until_idle()
    assert "logarithm" in session.run.result.failures["linear:target=log"]
    assert len(session.run.result.models) == 2
    session.change_settings("Target", target="z")
    wait_until_idle()
    assert (session.state, session.run) == (SessionState.FAILED, None)
    assert "no column “z”" in session.error_message


def test_merges_duplicate_rows(session, wait_until_idle):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(20, 2)), columns=["x", "y"])
    session.open_table(load_frame(pd.concat([frame] * 3)))
    wait_until_idle()
    assert session.run.result.setup.rows_used == 20


def test_reports_and_replaces_crashed_worker(qtbot, session, wait_until_idle):
    session.open_table(load_example("concrete"), Settings(models=("gp:ard", "linear")))
    qtbot.waitUntil(lambda: session.runner.pending_progress.get("gp:ard", 0) > 0, timeout=60_000)
    qtbot.waitUntil(lambda: len(session.runner.pending_progress) == 1, timeout=60_000)
    for child in multiprocessing.active_children():
        child.kill()
    wait_until_idle()
    assert "replaced" in session.run.result.failures["gp:ard"]
    assert session.run.result.best.spec == "linear"
    session.change_settings("Models", models=("poly:2",))
    wait_until_idle()
    assert session.run.result.best.spec == "poly:2"
