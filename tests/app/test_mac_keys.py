import pytest
from PySide6.QtCore import Qt

import evidencelab as el
from evidencelab.app.history.autosave import Autosaver
from evidencelab.app.history.page import HistoryPage
from evidencelab.app.views.table_view import TableView
from evidencelab.history.store import Store
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row


@pytest.mark.parametrize("key", [Qt.Key.Key_Return, Qt.Key.Key_Enter])
@pytest.mark.parametrize("is_macos", [True, False])
def test_enter_activates_the_selected_row_once(qtbot, key, is_macos):
    qtbot.addWidget(table := TableView())
    table.show_table(ReportTable("name", "Title", (Heading("Model"),), (Row((Cell("a"),), "a"),)))
    table.select_row("a")
    table.row_activated.connect((activated_keys := []).append)
    table.view.blockSignals(is_macos)  # there, Qt does not emit `activated` for Enter
    qtbot.keyClick(table.view, key)
    assert activated_keys == ["a"]


@pytest.mark.parametrize("key", [Qt.Key.Key_Delete, Qt.Key.Key_Backspace])
def test_both_delete_keys_move_a_run_to_the_trash(qtbot, session, key):
    Store().save_run(el.compare(el.example("nile"), models=["linear"]).run)
    autosaver = Autosaver(session)
    page = HistoryPage(session, autosaver)
    try:
        with qtbot.waitActive(page):
            page.show()
            page.activateWindow()
        qtbot.waitUntil(
            lambda: any(list_row.entry for list_row in page.run_list.list_rows), timeout=60_000
        )
        page.run_list.select_runs({1})
        page.run_list.setFocus()
        qtbot.keyClick(page.run_list, key)
        qtbot.waitUntil(lambda: len(Store().list_entries(trash=True)) == 1, timeout=20_000)
    finally:
        autosaver.close()
        page.close()
