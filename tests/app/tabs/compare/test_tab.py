import numpy as np
import pytest
from PySide6.QtCore import Qt

from evidencelab.api.tables import to_table
from evidencelab.app.tabs.compare import score_views
from evidencelab.app.tabs.compare.tab import CompareTab
from evidencelab.study.settings import Settings


@pytest.fixture
def tab(qtbot, session, wait_until_idle):
    tab = CompareTab(session)
    qtbot.addWidget(tab)
    tab.resize(980, 400)
    tab.show()
    assert (
        tab.views["probabilities"].progress_stack.message_label.plain_text
        == "Nothing has been fitted."
    )
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 6, 60)
    table = to_table({"x": x, "y": np.sin(x) + 0.2 * rng.standard_normal(60)})
    session.open_table(table, Settings(models=("linear", "poly:3", "gp")))
    wait_until_idle()
    return tab


def open_view(tab, settle, key):
    tab.view_selector.buttons[key].click()
    settle()
    return tab.views[key]


def enter_text(qtbot, edit, text):
    edit.selectAll()
    qtbot.keyClicks(edit, text)
    qtbot.keyClick(edit, Qt.Key.Key_Return)


def test_hidden_views_compute_nothing(tab, session):
    assert tab.views["probabilities"].ranking_plot.get_current_figure().name == "ranking"
    assert not session.run.analysis_records


def test_criteria_are_grouped_by_question_and_rank_models(tab, wait_until_idle):
    view = open_view(tab, wait_until_idle, "criteria")
    assert "AIC" not in [heading.text for heading in view.table.table.headings]
    view.question_selector.buttons["PREDICTION"].click()
    view.criterion_combo.setCurrentText("AIC")
    view.criterion_combo.activated.emit(view.criterion_combo.currentIndex())
    wait_until_idle()
    assert "BIC" not in [heading.text for heading in view.table.table.headings]
    assert [row.key for row in view.table.table.rows] == ["poly:3", "linear", "constant", "gp"]


def test_visible_view_recomputes_when_rows_change(tab, session, wait_until_idle):
    view = open_view(tab, wait_until_idle, "criteria")
    previous_table = view.table.table
    session.exclude_rows([0, 1])
    wait_until_idle()
    assert view.table.isVisible()
    assert view.table.table != previous_table
    assert {row.key for row in view.table.table.rows} == {row.key for row in previous_table.rows}


def test_validity_view_shows_focused_model(tab, session, wait_until_idle):
    view = open_view(tab, wait_until_idle, "validity")
    view.table.view.selectRow([row.key for row in view.table.table.rows].index("linear"))
    wait_until_idle()
    assert session.focus == "linear"
    assert view.summary_label.plain_text.startswith("BIC is valid for Linear")
    assert "Linear" in view.figure.get_current_figure().title


def test_expensive_refits_start_on_request_and_can_be_cancelled(
    tab, session, wait_until_idle, monkeypatch
):
    monkeypatch.setattr(score_views, "MAX_AUTO_REFIT_ROWS", 10)
    view = open_view(tab, wait_until_idle, "growth")
    view.progress_stack.start_button.click()
    assert view.progress_stack.progress_bar.isVisible()
    view.progress_stack.stop_button.click()
    assert session.dispatcher.is_idle
    assert not session.run.analysis_records
    view.progress_stack.start_button.click()
    wait_until_idle()
    assert view.evidence_plot.get_current_figure().name == "switch"
    assert "with switching than with the model average" in view.summary_label.text()
    view.analysis_combo.setCurrentText("BIC's error")
    view.refresh_content()
    view.progress_stack.start_button.click()
    wait_until_idle()
    assert view.evidence_plot.isVisible()
    assert view.bic_error_plot.get_current_figure().name == "bic_error"


def test_prior_edit_reranks_and_can_be_undone(qtbot, tab, session, wait_until_idle):
    view, best_spec = open_view(tab, wait_until_idle, "decide"), session.run.result.best.spec
    enter_text(qtbot, view.prior_editor.edits[best_spec], "0")
    wait_until_idle()
    assert session.settings.priors == {best_spec: 0}
    assert view.table.table.rows[-1].key == best_spec
    session.undo_stack.undo()
    wait_until_idle()
    assert view.prior_editor.edits[best_spec].text() == "1"
    assert view.table.table.rows[0].key == best_spec


@pytest.mark.parametrize(
    ("text", "expected"), [("-1", "cannot be negative"), ("many", "must be a number")]
)
def test_rejects_invalid_prior_inline(qtbot, tab, session, wait_until_idle, text, expected):
    view = open_view(tab, wait_until_idle, "decide")
    enter_text(qtbot, view.prior_editor.edits["gp"], text)
    assert view.error_banner.isVisible()
    assert expected in view.error_banner.message
    assert session.settings.priors == {}
