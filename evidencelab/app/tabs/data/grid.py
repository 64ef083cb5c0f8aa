"""The Data tab's grid, which selects whole rows and measures only visible columns."""

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence, QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from evidencelab.app.tabs.data.header import DataHeader
from evidencelab.app.views.data_model import CELL_PADDING, REASON_COLUMN, DataModel
from evidencelab.app.widgets.table_painter import Index

MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH = 96, 280
WIDTH_SAMPLE_SIZE = 24
_SHIFT, _CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


class DataGrid(QTableView):
    """Grid with spreadsheet-style row selection; Space toggles the current row."""

    rows_selected = Signal(object)
    """Emitted with the table row indices of the requested selection."""
    column_selected = Signal(int)

    def __init__(self, model: DataModel) -> None:
        super().__init__(wordWrap=False, cornerButtonEnabled=False)
        self.setTabKeyNavigation(False)
        self._model, self._anchor = model, 0
        self._measured_columns: set[int] = set()
        self.header = DataHeader(model)
        self.setHorizontalHeader(self.header)
        self.setModel(model)
        self.setAccessibleName("The data")
        self.setStyleSheet(CELL_PADDING)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        row_header = self.verticalHeader()
        row_header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        row_header.setMinimumSectionSize(1)
        row_header.setDefaultSectionSize(self.fontMetrics().height() + 8)
        row_header.setStyleSheet("QHeaderView::section { padding: 0 6px; }")
        row_header.sectionPressed.connect(self._on_row_header_pressed)
        self.header.sectionClicked.connect(self.column_selected)
        self.horizontalScrollBar().valueChanged.connect(self._fit_columns)
        model.modelReset.connect(self._reset_anchor)

    def remeasure_columns(self) -> None:
        """Discard the measured column widths, measure the visible columns and repaint."""
        self._measured_columns.clear()
        self._fit_columns()
        self.header.viewport().update()
        self.viewport().update()

    def scroll_to_row(self, row: int) -> None:
        if row_count := self._model.rowCount():
            view_row = min(self._model.to_view_row(row), row_count - 1)
            scroll_x = self.horizontalScrollBar().value()
            self.scrollTo(self._model.index(view_row, max(self.columnAt(0), 1)))
            self.horizontalScrollBar().setValue(scroll_x)

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and current.column() != previous.column():
            self.column_selected.emit(current.column())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        view_row = self.rowAt(int(event.position().y()))
        if view_row < 0:
            return
        if event.button() is Qt.MouseButton.LeftButton:
            self._select_rows(view_row, event.modifiers())
        elif not self._model.selection_mask[self._model.to_table_row(view_row)]:
            self._select_rows(view_row, Qt.KeyboardModifier.NoModifier)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        previous_view_row = self.currentIndex().row()
        super().mouseMoveEvent(event)
        if (
            event.buttons() & Qt.MouseButton.LeftButton
            and self.currentIndex().row() != previous_view_row
        ):
            self._select_rows(self.currentIndex().row(), event.modifiers() | _SHIFT)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        previous_view_row, row_count = self.currentIndex().row(), self._model.rowCount()
        if event.matches(QKeySequence.StandardKey.SelectAll) and row_count:
            self.rows_selected.emit(self._model.get_rows_between(0, row_count - 1))
        elif event.key() == Qt.Key.Key_Escape:
            self.rows_selected.emit(np.zeros(0, int))
        elif event.key() == Qt.Key.Key_Space and previous_view_row >= 0:
            self._select_rows(previous_view_row, _CONTROL)
        elif event.text().isprintable() and event.text():
            event.ignore()  # Qt's keyboard search would scan every row.
        else:
            super().keyPressEvent(event)
            view_row = self.currentIndex().row()
            modifiers = event.modifiers() & (_SHIFT | _CONTROL)  # macOS adds Keypad to every arrow.
            if view_row != previous_view_row and view_row >= 0 and modifiers != _CONTROL:
                self._select_rows(view_row, modifiers & _SHIFT)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)

    def _on_row_header_pressed(self, view_row: int) -> None:
        self._select_rows(view_row, QGuiApplication.keyboardModifiers())

    def _reset_anchor(self) -> None:
        self._anchor = 0

    def _select_rows(self, view_row: int, modifiers: Qt.KeyboardModifier) -> None:
        if not modifiers & _SHIFT:
            self._anchor = view_row
        rows = self._model.get_rows_between(self._anchor, view_row)
        if modifiers & _CONTROL:
            selection_mask = self._model.selection_mask.copy()
            selection_mask[rows] = True if modifiers & _SHIFT else ~selection_mask[rows]
            rows = np.flatnonzero(selection_mask)
        self.rows_selected.emit(rows)

    def _fit_columns(self) -> None:
        model, measure_text = self._model, self.fontMetrics().horizontalAdvance
        row_count = model.rowCount()
        sampled_view_rows = np.unique(
            np.linspace(0, row_count - 1, min(row_count, WIDTH_SAMPLE_SIZE), dtype=int)
        ).tolist()
        for column in range(max(self.columnAt(0), 0), model.columnCount()):
            if self.columnViewportPosition(column) > self.viewport().width():
                break
            if column not in self._measured_columns and not self.isColumnHidden(column):
                self._measured_columns.add(column)
                texts = (
                    model.reasons
                    if column == REASON_COLUMN
                    else (model.format_cell(view_row, column) for view_row in sampled_view_rows)
                )
                cell_widths = (measure_text(text) + 26 for text in texts)
                content_width = max([self.header.measure_section_width(column), *cell_widths])
                self.setColumnWidth(
                    column, min(max(content_width, MIN_COLUMN_WIDTH), MAX_COLUMN_WIDTH)
                )
