"""Qt item model of a `Table`, which formats cells on demand."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt
from PySide6.QtGui import QColor

from evidencelab.app.views.decimal_alignment import DecimalAlignedColumn
from evidencelab.app.widgets.table_painter import Index
from evidencelab.app.widgets.theme import get_theme
from evidencelab.arrays import Flags, Integers
from evidencelab.data.row_formatting import format_cell_value
from evidencelab.data.table import Column, Kind, Table
from evidencelab.figures.text import to_rich_text, to_single_line
from evidencelab.formatting import MISSING

REASON_COLUMN = 0
"""Index of the column with each dropped row's reason. The table's columns follow it."""
TOOLTIP_LENGTH_THRESHOLD = 7
MAX_CELL_CHARACTERS = 500
CELL_PADDING = "QTableView::item { padding: 0 4px; }"

_ROOT = QModelIndex()
_DISPLAY, _ALIGNMENT, _FOREGROUND, _BACKGROUND, _TOOLTIP, _ACCESSIBLE_TEXT = (
    int(getattr(Qt.ItemDataRole, f"{name}Role"))
    for name in (
        "Display",
        "TextAlignment",
        "Foreground",
        "Background",
        "ToolTip",
        "AccessibleText",
    )
)
_ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class DataModel(QAbstractTableModel):
    """Filterable item model, in which `view_row` indexes the model and `row` the table.

    The selection is a boolean mask, because Qt's selection ranges are slow on a million rows.
    """

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.table: Table | None = None
        self.selection_mask: Flags = np.zeros(0, bool)
        self.reasons, self._reason_codes = [""], np.zeros(0, np.int32)
        self._visible_rows: Integers | None = None
        self._column_cache: dict[int, Any] = {}
        self._shape = (0, 0)

    def show_table(self, table: Table | None) -> None:
        self.beginResetModel()
        row_count = len(table.frame) if table else 0
        self.table, self._column_cache, self._visible_rows = table, {}, None
        self.selection_mask = np.zeros(row_count, bool)
        self._reason_codes = np.zeros(row_count, np.int32)
        self._shape = (row_count, len(table.columns) + 1 if table else 0)
        self.endResetModel()

    def set_row_filter(self, rows: Integers | None) -> None:
        if rows is self._visible_rows or np.array_equal(rows, self._visible_rows):
            return
        self.beginResetModel()
        self._visible_rows = rows
        self._shape = (len(self.selection_mask if rows is None else rows), self._shape[1])
        self.endResetModel()

    def set_dropped_rows(self, reasons: Mapping[str, Integers]) -> None:
        self.reasons, self._reason_codes[:] = ["", *reasons], 0
        for code, rows in enumerate(reasons.values(), start=1):
            self._reason_codes[rows] = code

    def set_selected(self, rows: Sequence[int]) -> None:
        self.selection_mask[:] = False
        self.selection_mask[np.fromiter(rows, int, len(rows))] = True

    @property
    def dropped_rows(self) -> Integers:
        return np.flatnonzero(self._reason_codes)

    def get_column(self, section: int) -> Column | None:
        return (
            self.table.columns[section - 1] if self.table and 0 < section < self._shape[1] else None
        )

    def to_table_row(self, view_row: int) -> int:
        return view_row if self._visible_rows is None else int(self._visible_rows[view_row])

    def get_rows_between(self, view_row: int, other_view_row: int) -> Integers:
        """Return the table rows between two view rows, inclusive and in either order."""
        first_row, last_row = sorted((view_row, other_view_row))
        return (
            np.arange(first_row, last_row + 1)
            if self._visible_rows is None
            else self._visible_rows[first_row : last_row + 1]
        )

    def to_view_row(self, row: int) -> int:
        """Return the view index of table `row`, or of the next visible row if it is hidden."""
        return row if self._visible_rows is None else int(np.searchsorted(self._visible_rows, row))

    def format_cell(self, view_row: int, column: int, full_precision: bool = False) -> str:
        row = self.to_table_row(view_row)
        if column == REASON_COLUMN or self.table is None:
            return to_single_line(self.reasons[self._reason_codes[row]])
        if column not in self._column_cache:
            cells = self.table.frame[self.table.columns[column - 1].name]
            is_numeric = cells.dtype.kind == "f"
            self._column_cache[column] = (
                DecimalAlignedColumn(cells.to_numpy()) if is_numeric else cells.array
            )
        if isinstance(cells := self._column_cache[column], DecimalAlignedColumn):
            return (
                format_cell_value(cells.values[row]) if full_precision else cells.format_value(row)
            ) or MISSING
        return to_single_line(format_cell_value(cells[row])[:MAX_CELL_CHARACTERS]) or MISSING

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else self._shape[0]

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else self._shape[1]

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role in (_DISPLAY, _ACCESSIBLE_TEXT):
            return self.format_cell(index.row(), index.column())
        if role == _ALIGNMENT:
            return self._get_alignment(index.column())
        if role == _FOREGROUND and self._reason_codes[self.to_table_row(index.row())]:
            return get_theme().get_colour("warning" if index.column() == REASON_COLUMN else "muted")
        if role == _BACKGROUND and self.selection_mask[self.to_table_row(index.row())]:
            return QColor(get_theme().colours.selected)
        if role == _TOOLTIP:
            text = self.format_cell(index.row(), index.column(), full_precision=True)
            return to_rich_text(text) if len(text) > TOOLTIP_LENGTH_THRESHOLD else None
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if role not in (_DISPLAY, _ALIGNMENT) or self.table is None:
            return None
        if orientation is Qt.Orientation.Vertical:
            if role == _ALIGNMENT:
                return _ALIGN_RIGHT
            return f"{self.to_table_row(section) + 1:,}" if 0 <= section < self._shape[0] else None
        if role == _ALIGNMENT:
            return self._get_alignment(section)
        if (column := self.get_column(section)) is None:
            return "Left out"
        return to_single_line(f"{column.name} ({column.unit})" if column.unit else column.name)

    def _get_alignment(self, section: int) -> Qt.AlignmentFlag:
        column = self.get_column(section)
        return _ALIGN_RIGHT if column and column.kind is Kind.NUMERIC else _ALIGN_LEFT
