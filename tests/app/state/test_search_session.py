import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QPoint, Qt

import evidencelab as el
from evidencelab.app.ranking.ranking_view import RankingView
from evidencelab.app.sidebar.models_section import ModelsSection
from evidencelab.app.state.check_scheduler import CheckScheduler
from evidencelab.app.state.session import SessionState
from evidencelab.app.tabs.checks_tab import ChecksTab
from evidencelab.study.compare import compare_models
from evidencelab.study.fingerprint import encode_canonical_result
from evidencelab.study.settings import Settings

pytestmark = pytest.mark.search


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = np.exp(rng.uniform(0, 7, 30))
    return el.load(pd.DataFrame({"x": x, "y": 3 + np.log(x) + rng.normal(0, 0.3, 30)}))


@pytest.fixture(scope="module")
def searched_run(table):
    return compare_models(table, Settings())


@pytest.fixture
def finished_runs(session):
    runs = []
    session.run_finished.connect(runs.append)
    return runs


def list_specs(run):
    return [model.spec for model in run.result.models]


def test_search_matches_python_and_finishes_one_run(
    session, wait_until_idle, table, searched_run, finished_runs
):
    rounds = []
    session.run_changed.connect(lambda: session.is_searching and rounds.append(session.run.result))
    session.open_table(table)
    wait_until_idle()
    assert finished_runs == [session.run]
    assert encode_canonical_result(session.run.result) == encode_canonical_result(
        searched_run.result
    )
    assert len(rounds[0].models) < len(rounds[-1].models)
    assert session.focus == searched_run.result.best.spec != rounds[0].best.spec
    assert session.run.result.colours["linear"] == rounds[0].colours["linear"]
    rounds.clear()
    session.change_settings("Change the ranking", rank_by="maximised")
    wait_until_idle()
    assert not rounds
    assert set(list_specs(session.run)) == set(list_specs(searched_run))


def test_stop_keeps_ranking_and_run_resumes(
    qtbot, session, wait_until_idle, table, searched_run, finished_runs
):
    session.open_table(table)
    qtbot.waitUntil(lambda: session.is_searching, timeout=60_000)
    session.set_focus("constant")
    session.stop_study()
    assert (session.state, session.search.is_stopped) == (SessionState.DONE, True)
    assert finished_runs == [session.run]
    assert set(list_specs(session.run)) == set(session.run.result.settings.models)
    assert len(session.run.result.models) < len(searched_run.result.models)
    session.start_study()
    wait_until_idle()
    assert session.run.result == searched_run.result
    assert (session.focus, session.search.is_stopped) == ("constant", False)


def test_sidebar_edits_whole_candidates(qtbot, session, wait_until_idle, searched_run):
    section = ModelsSection(session)
    qtbot.addWidget(section)
    session.open_run(searched_run)
    checked_names = {item.text for item in section.check_list.items if item.checked}
    assert checked_names == {candidate.name for candidate in searched_run.result.candidates}
    assert section.search_box.isChecked()
    section.toggle_model("linear")
    wait_until_idle()
    assert checked_names - {item.name for item in session.run.result.candidates} == {"Linear"}
    assert not section.search_box.isChecked()
    session.open_run(session.run)
    assert [item.checked for item in section.check_list.items if item.key == "linear"] == [False]
    section.toggle_model("linear")
    wait_until_idle()
    probabilities = {item.name: item.probability for item in session.run.result.candidates}
    expected = {item.name: item.probability for item in searched_run.result.candidates}
    assert probabilities == pytest.approx(expected)


def test_checkbox_gives_first_stage_alone(qtbot, session, wait_until_idle, searched_run):
    section = ModelsSection(session)
    qtbot.addWidget(section)
    session.open_run(searched_run)
    section.search_box.click()
    wait_until_idle()
    assert session.run.result.settings.search is False
    assert not session.run.result.settings.variants


def test_new_roles_remove_searched_models_and_keep_added_one(
    session, wait_until_idle, searched_run
):
    session.open_run(searched_run)
    session.add_model("poly:4")
    wait_until_idle()
    assert len(session.run.result.candidates) == len(searched_run.result.candidates) + 1
    session.change_settings("Take the logarithm", logged=("x",))
    wait_until_idle()
    assert "poly:4" in list_specs(session.run)
    assert not any("log(x)" in spec for spec in list_specs(session.run))


def test_ranking_folds_variants_and_shows_trail(qtbot, session, searched_run):
    view = RankingView(session, CheckScheduler(session, session))
    qtbot.addWidget(view)
    view.resize(800, 400)
    view.show()
    session.open_run(searched_run)
    candidates, table_view = searched_run.result.candidates, view.table_view
    best_specs = [candidate.best.spec for candidate in candidates]
    assert [row.key for row in table_view.table.rows] == best_specs
    assert table_view.view.horizontalHeader().length() <= table_view.view.viewport().width()
    qtbot.mouseClick(table_view.view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(12, 10))
    variant_specs = [model.spec for model in candidates[0].models]
    assert [row.key for row in table_view.table.rows] == variant_specs + best_specs[1:]
    session.set_focus(variant_specs[1])
    qtbot.keyClick(table_view.view, Qt.Key.Key_Left)
    assert [row.key for row in table_view.table.rows] == best_specs
    assert session.focus == best_specs[0]
    view.page_selector.buttons["trail"].click()
    assert table_view.table.name == "trail"
    assert table_view.selected_key == best_specs[0]


def test_cure_button_adds_model_to_named_ones(qtbot, session, wait_until_idle, table):
    tab = ChecksTab(session)
    qtbot.addWidget(tab)
    tab.show()
    session.open_table(table, Settings(models=("linear",)))
    wait_until_idle()
    tab.cure_bar.buttons["correlated_residuals"]["Add logged inputs"].click()
    wait_until_idle()
    assert list_specs(session.run) == ["linear(log(x))", "linear", "constant"]
    assert not tab.cure_bar.isVisible()
    session.set_focus("linear")
    wait_until_idle()
    tab.cure_bar.buttons["correlated_residuals"]["Show logged inputs"].click()
    assert session.focus == "linear(log(x))"
