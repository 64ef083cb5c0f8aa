"""The list of saved runs, grouped by data set.

It is a flat table that paints its groups, because QTreeView queries every row on expansion.
"""

from collections.abc import Collection, Sequence
from itertools import chain, islice

from PySide6.QtCore import (
    QItemSelection,
    QItemSelectionModel,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QKeyEvent, QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QVBoxLayout,
)

from evidencelab.app.history.list_model import (
    COLUMNS,
    DATE,
    PROBABILITY,
    ROWS,
    RUN,
    STUDY,
    WINNER,
    Align,
    Index,
    ListRow,
    RunListModel,
    build_rows,
)
from evidencelab.app.widgets.controls import Label, describe_widget
from evidencelab.app.widgets.theme import get_theme
from evidencelab.figures.elements import Colour
from evidencelab.figures.text import to_single_line
from evidencelab.formatting import format_count
from evidencelab.history.entries import Entry, fold_entries

PADDING, ICON_SIZE = 7, 16


class RunDelegate(QStyledItemDelegate):
    def __init__(self, view: RunList) -> None:
        super().__init__(view)
        self.view = view

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        list_row = self.view.list_rows[index.row()]
        colours = get_theme().colours
        cell_rect = option.rect
        painter.save()
        painter.setClipRect(cell_rect)
        painter.setFont(option.font)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(cell_rect, QColor(colours.selected))
        elif list_row.entry is None:
            painter.fillRect(cell_rect, QColor(colours.hover))
        rect = cell_rect.adjusted(PADDING, 0, -PADDING, 0)
        if list_row.entry is None:  # each cell paints its clipped part of the group heading
            rect = QRect(
                PADDING,
                cell_rect.top(),
                self.view.viewport().width() - 2 * PADDING,
                cell_rect.height(),
            )
            _paint_icon(painter, rect, _get_chevron_icon(list_row), "muted")
            _paint_text(painter, rect, list_row.key[1:], "ink", bold=True)
            _paint_text(painter, rect, format_count(list_row.child_count, "run"), "muted")
        else:
            self._paint_run(painter, rect, list_row, list_row.entry, index.column())
        painter.restore()

    def _paint_run(
        self, painter: QPainter, rect: QRect, list_row: ListRow, entry: Entry, column: int
    ) -> None:
        list_column = COLUMNS[column]
        text_colour: Colour = "muted" if list_row.is_earlier_edit or column == DATE else "ink"
        if column == RUN and entry.starred:
            _paint_icon(painter, QRect(rect), "star", "warning")
        elif column == PROBABILITY and entry.probability is not None:
            available_width = (
                rect.width() - painter.fontMetrics().horizontalAdvance(">99%") - PADDING
            )
            bar_rect = QRect(rect.left(), rect.center().y() - 2, available_width, 6)
            _paint_rounded_rect(painter, bar_rect, QColor(get_theme().colours.line))
            bar_rect.setWidth(round(available_width * min(1.0, max(0.0, entry.probability))))
            _paint_rounded_rect(
                painter,
                bar_rect,
                get_theme().get_colour("muted" if list_row.is_earlier_edit else "accent"),
            )
        elif column == STUDY:
            _paint_icon(
                painter, rect, _get_chevron_icon(list_row) if list_row.child_count else "", "muted"
            )
            rect.adjust(ICON_SIZE if list_row.is_earlier_edit else 0, 0, 0, 0)
        badges = (
            [f"+{list_row.child_count:,}"] * bool(list_row.child_count) + entry.tags[:3]
            if column == STUDY
            else []
        )
        widths = [painter.fontMetrics().horizontalAdvance(badge) + 12 for badge in badges]
        reserved_width = min(sum(widths) + 4 * len(widths), rect.width() // 3)
        rect.adjust(0, 0, -reserved_width, 0)
        _paint_text(
            painter,
            rect,
            list_row.get_text(column),
            text_colour,
            column == STUDY and bool(entry.name),
            list_column.align,
        )
        rect.adjust(0, 0, reserved_width + PADDING, 0)
        for badge, width in zip(badges, widths, strict=True):
            if (width := min(width, rect.width())) < 24:
                break
            badge_rect = QRect(rect.left(), rect.top() + 5, width, rect.height() - 10)
            _paint_rounded_rect(painter, badge_rect, QColor(get_theme().colours.line))
            _paint_text(painter, badge_rect.adjusted(5, 0, -4, 0), badge, "ink")
            rect.setLeft(badge_rect.right() + 5)


class RunList(QTableView):
    selection_changed = Signal()
    run_activated = Signal()
    star_clicked = Signal(object)
    """Emitted with the Entry."""

    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setTabKeyNavigation(False)
        describe_widget(self, "Saved runs")
        self._model, self._is_rebuilding = RunListModel(self), False
        self._entries: Sequence[Entry] = ()
        self._toggled_keys: set[str] = set()
        self._collapse_chains, self._max_number_and_rows = True, (0, 0)
        self.setModel(self._model)
        self.setItemDelegate(RunDelegate(self))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 13)
        header = self.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setHighlightSections(False)
        header.setSortIndicatorShown(True)
        header.setSortIndicator(DATE, Qt.SortOrder.DescendingOrder)
        header.sortIndicatorChanged.connect(lambda: self._rebuild_rows())
        # A header that shares the selection model queries every selected row on each paint.
        header.setSelectionModel(QItemSelectionModel(self._model, self))
        self.message_label = Label(kind="muted", wrap=True)
        self.message_label.setAlignment(Align.AlignCenter)
        QVBoxLayout(self.viewport()).addWidget(self.message_label)
        self.selectionModel().selectionChanged.connect(self._on_selection_changed)

    @property
    def list_rows(self) -> Sequence[ListRow]:
        return self._model.rows

    def show_entries(
        self, entries: Sequence[Entry], empty_message: str, collapse_chains: bool = True
    ) -> None:
        self._entries, self._collapse_chains = entries, collapse_chains
        self.message_label.set_text(empty_message)
        self.message_label.setVisible(not entries)
        if entries:
            self._max_number_and_rows = (
                max(entries).number,
                max(entry.rows_used for entry in entries),
            )
        self._resize_columns()
        self._rebuild_rows(select_nearest=True)

    def get_selected_entries(self, include_collapsed: bool = False) -> list[Entry]:
        """Return the selected entries, and their collapsed earlier edits if `include_collapsed`."""
        spans = self.selectionModel().selection().toList()
        rows = sorted({row for span in spans for row in range(span.top(), span.bottom() + 1)})
        list_rows = [self.list_rows[row] for row in rows]
        entries = [list_row.entry for list_row in list_rows if list_row.entry]
        if include_collapsed and (
            collapsed_entries := {
                list_row.entry
                for list_row in list_rows
                if list_row.child_count and not list_row.is_expanded
            }
        ):
            entries += [
                entry
                for head, earlier_entries in fold_entries(self._entries)
                if head in collapsed_entries
                for entry in earlier_entries
            ]
        return entries

    def select_runs(self, numbers: Collection[int]) -> None:
        rows = [
            i
            for i, list_row in enumerate(self.list_rows)
            if list_row.entry and list_row.entry.number in numbers
        ]
        self._select_rows(rows)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row, key = self.currentIndex().row(), event.key()
        if row >= 0 and key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            if self.list_rows[row].is_expanded == (key == Qt.Key.Key_Left):
                self._toggle_expanded(row)
        elif row >= 0 and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.run_activated.emit() if self.list_rows[row].entry else self._toggle_expanded(row)
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self._handle_control_click(event):
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (
            not self._handle_control_click(event)
            and self.indexAt(event.position().toPoint()).isValid()
        ):
            self.run_activated.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._resize_columns()

    def _resize_columns(self) -> None:
        """Set the column widths, hiding Date and then Rows if the list is too narrow."""
        measure_text = self.fontMetrics().horizontalAdvance
        available_width = self.viewport().width()
        widths = [
            measure_text(list_column.width_sample) + 2 * PADDING + 2
            if list_column.width_sample
            else 0
            for list_column in COLUMNS
        ]
        widths[RUN] = max(
            widths[RUN], measure_text(f"{self._max_number_and_rows[0]}0") + ICON_SIZE + 2 * PADDING
        )
        widths[ROWS] = max(
            widths[ROWS], measure_text(f"{self._max_number_and_rows[1]:,}0") + 2 * PADDING
        )
        winner_width = measure_text("≈ Gaussian process") + 2 * PADDING + 2
        for column in (DATE, ROWS):
            if available_width - sum(widths) < 2.3 * winner_width:
                widths[column] = 0
            self.setColumnHidden(column, not widths[column])
        remaining_width = available_width - sum(widths)
        widths[WINNER] = remaining_width // 2
        widths[STUDY] = remaining_width - widths[WINNER]
        for column, width in enumerate(widths):
            if width:
                self.setColumnWidth(column, width)

    def _handle_control_click(self, event: QMouseEvent) -> bool:
        index = self.indexAt(position := event.position().toPoint())
        if not index.isValid() or event.button() != Qt.MouseButton.LeftButton:
            return False
        list_row = self.list_rows[index.row()]
        on_icon = position.x() - self.visualRect(index).left() < PADDING + ICON_SIZE + 3
        if list_row.entry is None or (on_icon and index.column() == STUDY and list_row.child_count):
            self._toggle_expanded(index.row())
        elif on_icon and index.column() == RUN:
            self.star_clicked.emit(list_row.entry)
        else:
            return False
        return True

    def _toggle_expanded(self, row: int) -> None:
        if (list_row := self.list_rows[row]).child_count:
            self._toggled_keys ^= {list_row.key}
            self._rebuild_rows()
            if not self.get_selected_entries():
                self._select_rows([row])

    def _rebuild_rows(self, select_nearest: bool = False) -> None:
        """If `select_nearest`, select an adjacent run when the selected ones are removed."""
        header, scroll_position = self.horizontalHeader(), self.verticalScrollBar().value()
        descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        selected_numbers = {entry.number for entry in self.get_selected_entries()}
        row = self.currentIndex().row()
        list_rows = build_rows(
            self._entries,
            header.sortIndicatorSection(),
            descending,
            self._toggled_keys,
            self._collapse_chains,
        )
        self._is_rebuilding = True
        self._model.beginResetModel()
        self._model.rows = list_rows
        self._model.endResetModel()
        self.select_runs(selected_numbers)
        if select_nearest and not self.selectionModel().hasSelection():
            start = min(max(row, 0) if self._collapse_chains else 0, len(list_rows))
            nearest = chain(range(start, len(list_rows)), reversed(range(start)))
            self._select_rows(list(islice((i for i in nearest if list_rows[i].entry), 1)))
        self.verticalScrollBar().setValue(scroll_position)
        self._is_rebuilding = False
        self.selection_changed.emit()

    def _select_rows(self, rows: Sequence[int]) -> None:
        selection = QItemSelection()
        index = self._model.index
        flag = QItemSelectionModel.SelectionFlag
        row_set = set(rows)
        range_starts = [row for row in rows if row - 1 not in row_set]
        for first, last in zip(
            range_starts, (row for row in rows if row + 1 not in row_set), strict=True
        ):
            selection.select(index(first, 0), index(last, len(COLUMNS) - 1))
        if rows:
            self.selectionModel().setCurrentIndex(index(rows[0], STUDY), flag.NoUpdate)
        self.selectionModel().select(selection, flag.ClearAndSelect)

    def _on_selection_changed(self) -> None:
        if not self._is_rebuilding:
            self.selection_changed.emit()


def _get_chevron_icon(list_row: ListRow) -> str:
    return "chevron-down" if list_row.is_expanded else "chevron-right"


def _paint_icon(painter: QPainter, rect: QRect, name: str, colour: Colour) -> None:
    """Paint the icon `name` and, like `_paint_text`, advance the left edge of `rect` past it."""
    if name:
        icon_rect = QRect(rect.left(), rect.center().y() - ICON_SIZE // 2 + 1, ICON_SIZE, ICON_SIZE)
        get_theme().get_icon(f"mdi6.{name}", colour).paint(painter, icon_rect)
    rect.adjust(ICON_SIZE + 3, 0, 0, 0)


def _paint_text(
    painter: QPainter,
    rect: QRect,
    text: str,
    colour: Colour,
    bold: bool = False,
    align: Qt.AlignmentFlag = Align.AlignLeft,
) -> None:
    painter.save()
    font = painter.font()
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    painter.setFont(font)
    painter.setPen(get_theme().get_colour(colour))
    metrics = painter.fontMetrics()
    elided_text = metrics.elidedText(
        to_single_line(text[:300]), Qt.TextElideMode.ElideRight, rect.width()
    )
    painter.drawText(rect, align | Align.AlignVCenter, elided_text)
    rect.adjust(metrics.horizontalAdvance(elided_text) + PADDING, 0, 0, 0)
    painter.restore()


def _paint_rounded_rect(painter: QPainter, rect: QRect, colour: QColor) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawRoundedRect(rect, rect.height() / 2, rect.height() / 2)
