import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from evidencelab.app.state.session import SessionState
from evidencelab.app.tabs.data.tab import DataTab
from evidencelab.app.views.data_model import REASON_COLUMN
from evidencelab.app.views.decimal_alignment import DecimalAlignedColumn
from evidencelab.data.readers.load import load_text
from evidencelab.data.table import Kind
from evidencelab.study.settings import Settings

LEFT_BUTTON = Qt.MouseButton.LeftButton
CSV_TEXT = """dose,site,<b>note</b>,yield
1,1,=1+1,2.1
2,2,b,3.9
3,1,b,
4,2,=1+1,8.25
,1,b,9.7
6,2,b,12.4
7,1,=1+1,13.8
8,2,b,16.3
"""


@pytest.fixture
def tab(qtbot, session, wait_until_idle):
    qtbot.addWidget(tab := DataTab(session))
    tab.resize(980, 400)
    tab.show()
    session.open_table(load_text(CSV_TEXT), Settings(models=("linear",)))
    wait_until_idle()
    return tab


def click_cell(qtbot, tab, view_row, modifier=Qt.KeyboardModifier.NoModifier, column=1):
    position = tab.grid.visualRect(tab.model.index(view_row, column)).center()
    qtbot.mouseClick(tab.grid.viewport(), LEFT_BUTTON, modifier, position)


def get_reasons_by_row(tab):
    return {
        tab.model.to_table_row(view_row): tab.model.format_cell(view_row, REASON_COLUMN)
        for view_row in range(tab.model.rowCount())
    }


def set_kind(tab, kind):
    tab.card.kind_combo.setCurrentIndex(tab.card.kind_combo.findData(kind))
    tab.card.kind_combo.activated.emit(tab.card.kind_combo.currentIndex())


def test_filter_shows_dropped_rows_with_reasons(qtbot, tab):
    qtbot.mouseClick(tab.filter_selector.buttons["left out"], LEFT_BUTTON)
    assert get_reasons_by_row(tab) == {2: "yield is blank", 4: "dose is blank"}
    assert tab.model.headerData(1, Qt.Orientation.Vertical) == "5"
    assert "dose is blank" in tab.card.notes_label.plain_text
    click_cell(qtbot, tab, 1)
    assert tab.session.selection == (4,)


def test_mouse_and_keyboard_select_rows(qtbot, tab, session):
    click_cell(qtbot, tab, 1)
    click_cell(qtbot, tab, 3, Qt.KeyboardModifier.ShiftModifier)
    click_cell(qtbot, tab, 2, Qt.KeyboardModifier.ControlModifier)
    assert session.selection == (1, 3)
    qtbot.keyClick(tab.grid, Qt.Key.Key_Down)
    qtbot.keyClick(tab.grid, Qt.Key.Key_Down, Qt.KeyboardModifier.ShiftModifier)
    assert session.selection == (3, 4)
    qtbot.keyClick(tab.grid, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    assert session.selection == tuple(range(8))
    session.select_rows([6])
    assert np.flatnonzero(tab.model.selection_mask).tolist() == [6]


def test_drag_selects_row_range(qtbot, tab, session):
    start_position, end_position = (
        tab.grid.visualRect(tab.model.index(view_row, 1)).center() for view_row in (1, 4)
    )
    qtbot.mousePress(tab.grid.viewport(), LEFT_BUTTON, pos=start_position)
    qtbot.mouseMove(tab.grid.viewport(), end_position)
    qtbot.mouseRelease(tab.grid.viewport(), LEFT_BUTTON, pos=end_position)
    assert session.selection == (1, 2, 3, 4)


def test_excludes_and_restores_row(qtbot, tab, session, wait_until_idle):
    click_cell(qtbot, tab, 5)
    qtbot.mouseClick(tab.exclude_button, LEFT_BUTTON)
    wait_until_idle()
    assert (get_reasons_by_row(tab)[5], session.run.result.setup.rows_used) == ("excluded", 5)
    click_cell(qtbot, tab, 0)
    assert not tab.restore_button.isEnabled()
    click_cell(qtbot, tab, 5)
    qtbot.mouseClick(tab.restore_button, LEFT_BUTTON)
    wait_until_idle()
    assert (get_reasons_by_row(tab)[5], session.run.result.setup.rows_used) == ("", 6)


def test_rejected_study_shows_reasons_and_allows_restore(qtbot, tab, session, wait_until_idle):
    # Explicit inputs, since the defaults would omit `dose` to keep enough rows.
    session.change_settings("Select inputs", inputs=("dose", "site"))
    session.exclude_rows([0, 1, 3, 5])
    wait_until_idle()
    assert session.state is SessionState.FAILED
    assert [get_reasons_by_row(tab)[row] for row in (0, 2, 4, 6)] == [
        "excluded",
        "yield is blank",
        "dose is blank",
        "",
    ]
    qtbot.mouseClick(tab.restore_button, LEFT_BUTTON)
    wait_until_idle()
    assert session.run.result.setup.rows_used == 6


def test_column_card_shows_summary_and_sets_log_and_kind(qtbot, tab, session, wait_until_idle):
    click_cell(qtbot, tab, 0, column=2)
    assert "8 values, no blanks\nFrom 1 to 2\nMean 1.500" in tab.card.summary_label.plain_text
    tab.card.log_checkbox.click()
    wait_until_idle()
    assert session.run.result.setup.inputs[1].logged
    session.exclude_rows([0])
    set_kind(tab, "category")
    wait_until_idle()
    assert session.run.result.setup.inputs[1].levels == ("1", "2")
    assert (session.settings.logged, session.settings.excluded_rows) == ((), (0,))
    assert "2 levels" in tab.card.summary_label.plain_text
    session.undo_stack.undo()
    assert tab.card.kind_combo.currentData() == Kind.NUMERIC


def test_rejects_invalid_column_kind_inline(qtbot, tab, session, wait_until_idle):
    table = session.table
    click_cell(qtbot, tab, 0, column=3)
    set_kind(tab, "date")
    wait_until_idle()
    assert "<b>note</b>" in tab.banner.message
    assert (session.table, tab.card.kind_combo.currentData()) == (table, Kind.CATEGORY)


def test_copy_includes_all_columns_and_escapes_formulas(qtbot, tab, session, wait_until_idle):
    session.select_rows([3, 4])
    qtbot.mouseClick(tab.copy_button, LEFT_BUTTON)
    wait_until_idle()
    assert QGuiApplication.clipboard().text().splitlines() == [
        "dose\tsite\t<b>note</b>\tyield",
        "4\t2\t'=1+1\t8.25",
        "\t1\tb\t9.7",
    ]


def test_hidden_tab_refreshes_when_shown(tab, session, wait_until_idle):
    tab.hide()
    session.open_table(load_text("day,y\n2024-01-31,1\n2024-02-01,3\n2024-02-05,2\n2024-03-01,5"))
    session.select_rows([1])
    tab.show()
    wait_until_idle()
    tab.grab()
    assert (tab.model.format_cell(0, 1), tab.model.selection_mask.tolist()) == (
        "2024-01-31",
        [0, 1, 0, 0],
    )
    assert tab.grid.isColumnHidden(REASON_COLUMN)
    assert "From 2024-01-31 to 2024-03-01" in tab.card.summary_label.plain_text


@pytest.mark.parametrize(
    ("values", "row", "expected"),
    [
        ([1.5, 2.0, -3.25], 1, "2.00"),
        ([*range(999), 2.5], 999, "2.5"),
        ([np.pi, 1.0, -np.e], 2, "−2.71828"),
        ([np.pi, 1.0, 1.234e-9], 2, "1.23e−9"),
        ([1.7e9, 1.7e9 + 10], 1, "1700000010"),
        ([1e-20, 3e-20], 1, "3.00e−20"),
        ([1e300, np.nan], 0, "1e+300"),
    ],
)
def test_decimal_alignment_preserves_values(values, row, expected):
    assert DecimalAlignedColumn(np.array(values, float)).format_value(row) == expected


def test_adds_edits_and_removes_a_computed_column(tab, session, wait_until_idle):
    def submit_formula(formula):
        tab.editor.form.formula_edit.setText(formula)
        tab.editor.form.submit_button.click()
        wait_until_idle()

    tab.add_button.click()
    tab.editor.form.name_edit.setText("high")
    submit_formula("does > 4")
    assert "no column “does”" in tab.banner.message and tab.editor.form.isVisible()
    submit_formula("dose > 4")
    assert "high" in session.setup.settings.inputs and session.setup.target == "yield"
    tab.card.edit_button.click()
    submit_formula("dose > 6")
    assert session.table.frame["high"].sum() == 2
    tab.card.remove_button.click()
    wait_until_idle()
    assert "high" not in session.table.frame
    session.undo_stack.undo()
    assert session.table.settings.computed == {"high": "dose > 6"}
