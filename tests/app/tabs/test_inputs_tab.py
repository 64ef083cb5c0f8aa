import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt

from evidencelab.api.subsets import subsets
from evidencelab.app.tabs.inputs.subsets_view import SubsetsView
from evidencelab.data.readers.load import load_frame
from evidencelab.study.settings import Settings

LEFT_BUTTON = Qt.MouseButton.LeftButton


def create_frame(input_count=4):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(60, input_count))).add_prefix("dose, ")
    return x.assign(y=np.exp(x["dose, 0"] - x["dose, 2"] + 0.3 * rng.normal(size=60)))


@pytest.fixture
def tab(qtbot, session):
    qtbot.addWidget(tab := SubsetsView(session))
    tab.resize(1000, 400)
    tab.show()
    return tab


@pytest.fixture
def open_frame(session, wait_until_idle):
    def open_and_wait(data, *models):
        session.open_table(load_frame(data), Settings(models=models or ("linear",)))
        wait_until_idle()

    return open_and_wait


def test_controls_set_subset_options(tab, open_frame, wait_until_idle):
    open_frame(data := create_frame())
    tab.prior_combo.setCurrentIndex(tab.prior_combo.findData("unit"))
    tab.prior_combo.activated.emit(1)
    tab.forced_menu.aboutToShow.emit()
    tab.forced_menu.actions()[1].trigger()
    wait_until_idle()
    expected = subsets(data.drop(columns="y"), data["y"], "unit", forced="dose, 1")
    assert tab.subset_analysis.subsets.inclusion == pytest.approx(expected.inclusion)
    assert [cell.text for cell in tab.table.table.rows[0].cells[:4]] == [
        "dose, 1",
        "always",
        "always",
        "–",
    ]


def test_log_target_defaults_to_best_model_until_toggled(tab, open_frame, wait_until_idle):
    open_frame(create_frame(), "linear", "linear:target=log")
    assert "log y" in tab.headline_label.plain_text
    assert "log-target model ranks first" in tab.method_label.text()
    tab.log_target_checkbox.click()
    wait_until_idle()
    assert tab.subset_analysis.target == "y"


def test_add_cell_ranks_subset_and_reuses_cached_analysis(
    qtbot, tab, open_frame, session, wait_until_idle
):
    open_frame(create_frame(), "linear", "linear:target=log")
    qtbot.mouseClick(tab.page_selector.buttons["subsets"], LEFT_BUTTON)
    view, cached_analyses = tab.table.view, dict(session.run.analysis_records)
    add_cell_index = view.model().index(0, view.model().columnCount() - 1)
    qtbot.mouseClick(view.viewport(), LEFT_BUTTON, pos=view.visualRect(add_cell_index).center())
    session.analyses_added.connect(lambda *_: pytest.fail("The subsets were scored again."))
    wait_until_idle()
    assert session.focus == 'linear("dose, 0","dose, 2"):target=log'
    assert session.run.result.best.inputs == ("dose, 0", "dose, 2")
    assert session.run.analysis_records == cached_analyses
    assert tab.table.table.rows[0].cells[-1].text == "Ranked"
    qtbot.mouseClick(tab.median_button, LEFT_BUTTON)
    assert len(session.settings.models) == 3


def test_expensive_job_starts_on_request_and_can_be_cancelled(
    qtbot, tab, open_frame, session, wait_until_idle
):
    open_frame(create_frame(22))
    assert tab.subset_analysis is None
    tab.banner.buttons["Score the subsets"].click()
    tab.banner.buttons["Stop"].click()
    assert session.dispatcher.is_idle
    tab.banner.buttons["Score the subsets"].click()
    session.set_focus(session.run.result.models[-1].spec)
    qtbot.waitUntil(lambda: tab.progress_bar.value() > 0, timeout=60_000)
    wait_until_idle()
    assert len(tab.table.table.rows) == 22


def test_reopened_run_restores_subset_options(tab, open_frame, session, wait_until_idle):
    open_frame(create_frame())
    tab.log_target_checkbox.click()
    wait_until_idle()
    run, subset_analysis = session.run, tab.subset_analysis
    open_frame(create_frame(3))
    assert not tab.log_target_checkbox.isChecked()
    session.open_run(run)
    assert (tab.subset_analysis, session.dispatcher.is_idle) == (subset_analysis, True)


def test_input_error_is_shown_inline(tab, open_frame, wait_until_idle):
    open_frame(create_frame().assign(y=np.arange(60.0) % 7 - 3))
    tab.log_target_checkbox.click()
    wait_until_idle()
    assert "no logarithm" in tab.plot.get_current_figure().panels[0].message
    assert not tab.median_button.isVisible()


def test_short_table_is_below_plot_in_tall_window(tab, open_frame, qtbot):
    open_frame(create_frame())
    tab.resize(1500, 800)
    qtbot.waitUntil(lambda: tab.table.y() > tab.plot.geometry().bottom())
    assert tab.table.view.verticalScrollBar().maximum() == 0
    tab.resize(1000, 400)
    qtbot.waitUntil(lambda: tab.table.x() > tab.plot.geometry().right())
