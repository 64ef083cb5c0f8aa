from copy import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog

from evidencelab.app.views.table_view import TableView
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row, build_percent_cell

TABLE = ReportTable(
    "scores",
    "Scores",
    (Heading("Model", "<i>tip</i>", "left"), Heading("σ_w"), Heading("Why", "", "left", True)),
    tuple(
        Row(
            (
                Cell(key, colour=index),
                build_percent_cell(1 / 3, index, True),
                Cell("word " * 30 * index),
            ),
            key,
        )
        for index, key in enumerate(("<b>a</b>", "b", "c"))
    ),
    ("A footnote.",),
)


@pytest.fixture
def table_view(qtbot):
    view = TableView()
    qtbot.addWidget(view)
    view.resize(520, 400)
    with qtbot.waitActive(view):
        view.show()
        view.activateWindow()
    view.show_table(TABLE)
    view.setFocus()
    return view


def test_text_wraps_and_columns_fill_viewport(table_view):
    heights = [table_view.view.rowHeight(row) for row in range(3)]
    assert heights[0] < heights[1] < heights[2]
    assert table_view.view.horizontalHeader().length() == table_view.view.viewport().width()


def test_only_user_selection_emits_and_selection_persists_across_tables(table_view, qtbot):
    selected_keys = []
    table_view.row_selected.connect(selected_keys.append)
    table_view.select_row("<b>a</b>")
    qtbot.keyClick(table_view.view, Qt.Key.Key_Down)
    table_view.show_table(replace(TABLE, rows=TABLE.rows[1:]))
    assert (selected_keys, table_view.selected_key) == (["b"], "b")


def test_tooltips_are_plain_text(table_view):
    tooltip = table_view.view.model().headerData(
        0, Qt.Orientation.Horizontal, Qt.ItemDataRole.ToolTipRole
    )
    assert "&lt;i&gt;tip" in tooltip


def test_copy_shortcut_copies_html_and_full_precision_text(table_view, qtbot):
    qtbot.keyClick(table_view.view, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    qtbot.waitUntil(table_view.toast.isVisible)
    mime_data = QGuiApplication.clipboard().mimeData()
    assert "σ<sub>w</sub>" in mime_data.html()
    assert "&lt;b&gt;a" in mime_data.html()
    assert f"\t{1 / 3}\t" in mime_data.text()


def test_export_writes_file_or_shows_error(table_view, qtbot, tmp_path):
    table_view.prompt_export("md")
    with qtbot.waitSignal(table_view.exported):
        table_view.findChild(QFileDialog).fileSelected.emit(str(tmp_path / "t.md"))
    assert "A footnote." in (tmp_path / "t.md").read_text("utf-8")
    table_view.save_file(tmp_path / "nowhere" / "t.csv")
    qtbot.waitUntil(lambda: "Cannot write" in table_view.toast.text())


def test_stale_and_empty_states(table_view):
    undimmed_image = table_view.grab().toImage()
    table_view.set_stale(True)
    assert table_view.grab().toImage() != undimmed_image
    table_view.show_message("Fitting…")
    assert table_view.message_label.isVisible()
    assert not table_view.copy_action.isEnabled()
    assert not table_view.footnotes_label.isVisible()
