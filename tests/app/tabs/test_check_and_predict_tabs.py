import numpy as np
import pandas as pd
import pytest
from PySide6.QtGui import QGuiApplication

from evidencelab.app.tabs.checks_tab import ChecksTab
from evidencelab.app.tabs.predict_tab import PredictTab
from evidencelab.data.readers.load import load_frame
from evidencelab.study.settings import Settings


@pytest.fixture
def open_tab(qtbot, session, wait_until_idle):
    def create_tab(tab_class, with_outlier=False):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame({"x": rng.uniform(0, 10, 40), "site": ["a", "b"] * 20})
        frame["y"] = 2 * frame.x + 5 * (frame.site == "b") + rng.normal(0, 0.1, 40)
        frame.loc[[3, 6], "y"] = np.nan, 9876 if with_outlier else frame.y[6]
        qtbot.addWidget(tab := tab_class(session))
        tab.resize(980, 400)
        tab.show()
        assert "once a model has been fitted" in tab.table.message_label.text()
        session.open_table(load_frame(frame), Settings(models=("linear",)))
        wait_until_idle()
        return tab

    return create_tab


def get_column_values(tab, column):
    return [row.cells[column].raw_value for row in tab.table.table.rows]


def test_exclude_button_excludes_flagged_outlier(open_tab, session, wait_until_idle):
    tab = open_tab(ChecksTab, with_outlier=True)
    assert (get_column_values(tab, 0)[0], get_column_values(tab, 1)[0]) == ("Outliers", "Failed")
    exclude_button = tab.cure_bar.buttons["outliers"]["Exclude row 7"]
    tab.table.view.selectRow(0)
    assert session.selection == (6,)
    exclude_button.click()
    wait_until_idle()
    assert session.settings.excluded_rows == (6,)
    assert tab.summary_label.text() == "Linear: no check failed"
    assert not tab.cure_bar.isVisible()


def test_predicts_typed_values_and_reports_invalid_input(open_tab, qtbot):
    tab = open_tab(PredictTab)
    tab.form.fields["site"].setCurrentIndex(1)
    tab.form.fields["x"].selectAll()
    qtbot.keyClicks(tab.form.fields["x"], "20")
    assert not tab.save_button.isEnabled()
    qtbot.waitUntil(tab.save_button.isEnabled)
    assert get_column_values(tab, 0) == pytest.approx([45], abs=0.3)
    assert get_column_values(tab, 3) == ["Extrapolated: x is outside the range of the data"]
    qtbot.keyClicks(tab.form.fields["x"], "z")
    qtbot.waitUntil(lambda: "must be a number" in tab.table.message_label.text())
    assert not tab.copy_button.isEnabled()


def test_rows_without_a_target_are_listed(open_tab, wait_until_idle):
    tab = open_tab(PredictTab)
    tab.source_selector.buttons["blank"].click()
    wait_until_idle()
    assert get_column_values(tab, 0) == [4]


def test_save_and_copy_include_all_predicted_rows(open_tab, wait_until_idle, qtbot, tmp_path):
    tab, input_path = open_tab(PredictTab), tmp_path / "new.csv"
    pd.DataFrame({"site": "a", "x": np.linspace(1, 9, 700)}).to_csv(input_path, index=False)
    tab.predict_file(input_path)
    wait_until_idle()
    assert 0 < len(tab.table.table.rows) < 700
    with qtbot.waitSignal(tab.table.exported):
        tab.table.save_file(tmp_path / "out.csv")
    saved = pd.read_csv(tmp_path / "out.csv")
    assert saved.prediction.to_numpy() == pytest.approx(2 * np.linspace(1, 9, 700), abs=0.1)
    tab.copy_button.click()
    qtbot.waitUntil(lambda: QGuiApplication.clipboard().text().count("\n") == 701)
    tab.table.save_file(input_path)
    qtbot.waitUntil(lambda: "holds the data" in tab.table.toast.text(), timeout=60_000)


def test_opening_table_resets_source_and_model(open_tab, session, wait_until_idle):
    tab = open_tab(PredictTab)
    tab.source_selector.buttons["blank"].click()
    tab.model_combo.setCurrentIndex(1)
    session.open_table(session.table, Settings(models=("linear",)))
    wait_until_idle()
    assert (tab.source_selector.value, tab.model_combo.currentIndex()) == ("typed", 0)


def test_predictions_include_identifier_column(open_tab, session, wait_until_idle):
    tab = open_tab(PredictTab)
    frame = session.table.frame.assign(plant=[f"P{row}" for row in range(40)])
    session.open_table(load_frame(frame), Settings(models=("linear",)))
    tab.source_selector.buttons["blank"].click()
    wait_until_idle()
    assert "P3" in [cell.text for cell in tab.table.table.rows[0].cells]


def test_residual_axis_defaults_to_flagged_input(open_tab, session, wait_until_idle):
    tab, rng = open_tab(ChecksTab), np.random.default_rng(0)
    a, b = rng.uniform(-2, 2, (2, 150))
    frame = pd.DataFrame({"a": a, "b": b, "y": 5 * a + b**2 + rng.normal(0, 0.3, 150)})
    session.open_table(load_frame(frame), Settings(models=("linear",)))
    wait_until_idle()
    assert tab.plot.canvas.figure.panels[0].x.label == "b"
    tab.x_axis_combo.setCurrentIndex(tab.x_axis_combo.findData("a"))
    tab.x_axis_combo.activated.emit(tab.x_axis_combo.currentIndex())
    tab.refresh_content()
    wait_until_idle()
    assert tab.plot.canvas.figure.panels[0].x.label == "a"
