"""Widget that displays, copies and exports a `ReportTable`."""

from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QMimeData, QObject, QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QLabel, QMenu, QTableView, QVBoxLayout, QWidget

from evidencelab.app.state.thread_executor import ThreadExecutor
from evidencelab.app.views.export_dialog import prompt_save_path
from evidencelab.app.widgets.table_painter import (
    PADDING_Y,
    CellDelegate,
    HeaderView,
    TableModel,
    measure_cell,
)
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.app.widgets.toast import Toast
from evidencelab.figures.text import to_rich_text
from evidencelab.reports.documents.table_formats import (
    TABLE_FORMATS,
    format_html_table,
    format_tsv_table,
    save_table,
)
from evidencelab.reports.tables.base import Cell, ReportTable

_MAX_COLUMN_WIDTH, _MIN_WRAPPED_WIDTH, _MAX_EXTRA_WIDTH = 420, 150, 48
_MEASURED_CELL_COUNT = 6


class TableView(QWidget):
    """Shows a `ReportTable`, with its footnotes below unless `footnotes` is false.

    Columns are sized to their content; headings and wrapping columns shrink first. A click or an
    arrow key emits `row_selected` with the row's key, and a double click or Enter emits
    `row_activated`. Actions added with `addAction` appear in the context menu and can read
    `selected_key`. `view` is the inner QTableView.
    """

    row_selected = Signal(object)
    row_activated = Signal(object)
    sections_resized = Signal()  # emitted after column widths and row heights are set
    exported = Signal(object)  # the Path of the written file

    def __init__(self, parent: QWidget | None = None, footnotes: bool = True) -> None:
        super().__init__(parent)
        self._with_footnotes, self._signals_suppressed = footnotes, False
        self._model = TableModel(self)
        self._width_ranges: list[tuple[int, int]] = []
        self.view = view = QTableView(self, showGrid=False)
        view.setAlternatingRowColors(True)
        view.setHorizontalHeader(HeaderView(self._model))
        view.setModel(self._model)
        view.setItemDelegate(CellDelegate(self._model))
        view.verticalHeader().hide()
        view.setTabKeyNavigation(False)
        view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        view.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        view.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        view.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(self._show_menu)
        view.selectionModel().selectionChanged.connect(self._on_selection_changed)
        view.activated.connect(lambda: self.row_activated.emit(self.selected_key))
        view.verticalScrollBar().valueChanged.connect(self._resize_visible_rows)
        view.viewport().installEventFilter(self)
        view.installEventFilter(self)
        self.setFocusProxy(view)
        self.setAccessibleName("Table")
        self.message_label = set_style_kind(QLabel(wordWrap=True), "muted")
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        QVBoxLayout(view.viewport()).addWidget(self.message_label)
        self.footnotes_label = set_style_kind(QLabel(self, wordWrap=True), "muted")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(view, 1)
        layout.addWidget(self.footnotes_label)

        self.toast = Toast(self)
        self._executor = ThreadExecutor(self)
        self._executor.failed.connect(self.toast.show_failure)
        self._resize_timer = QTimer(self, singleShot=True, interval=0)
        self._resize_timer.timeout.connect(self._resize_sections)
        self.copy_action = self._create_action("Copy table", self.copy_table)
        self.copy_action.setShortcut(QKeySequence.StandardKey.Copy)
        self.copy_action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        self._builtin_actions = [self.copy_action] + [
            self._create_action(
                f"Export as {table_format.label}…", partial(self.prompt_export, extension)
            )
            for extension, table_format in TABLE_FORMATS.items()
        ]
        self.show_message("")

    @property
    def table(self) -> ReportTable:
        return self._model.table

    @property
    def selected_key(self) -> Hashable | None:
        """The key of the selected row."""
        selected = self.view.selectionModel().selectedRows()
        return self.table.rows[selected[0].row()].key if selected else None

    def show_table(self, table: ReportTable, empty_message: str = "Nothing to show.") -> None:
        """Show `table` undimmed, or `empty_message` if it has no rows; keep the selected key."""
        key, self._signals_suppressed = self.selected_key, True
        self._model.set_table(table)
        self.select_row(key, scroll=False)
        self.set_stale(False)
        self.view.setAccessibleName(table.title or "Table")
        self.view.horizontalHeader().setVisible(bool(table.rows))
        self.message_label.setText(to_rich_text(empty_message))
        self.message_label.setVisible(not table.rows)
        # A footnote that is not a sentence, such as an equation, ends its line.
        notes = (note + (" " if note.endswith(".") else "\n") for note in table.footnotes)
        self.footnotes_label.setText(to_rich_text("".join(notes).rstrip()))
        self.footnotes_label.setVisible(self._with_footnotes and bool(table.footnotes))
        for action in self._builtin_actions:
            action.setEnabled(bool(table.rows))
        self._measure_columns()
        self._resize_sections()
        self.updateGeometry()

    def show_message(self, message: str) -> None:
        """Show `message` instead of a table, for the empty, busy and error states."""
        self.show_table(TableModel.table, message)

    def set_stale(self, stale: bool) -> None:
        """Dim the table if `stale`, to show that an update is pending."""
        self._model.is_dimmed = stale
        self.view.viewport().update()

    def select_row(self, key: Hashable | None, scroll: bool = True) -> None:
        """Select the row with `key`, or no row if it is absent, without emitting `row_selected`."""
        self._signals_suppressed = True
        self.view.setAutoScroll(scroll)
        self.view.clearSelection()
        keys = [row.key for row in self.table.rows]
        if key is not None and key in keys:
            self.view.selectRow(keys.index(key))
        self.view.setAutoScroll(True)
        self._signals_suppressed = False

    def compute_height_for_rows(self, row_count: int) -> int:
        """Return the height in pixels of the header and `row_count` rows, excluding footnotes."""
        view = self.view
        rows_height = sum(map(view.rowHeight, range(min(row_count, len(self.table.rows)))))
        has_scroll_bar = view.horizontalHeader().length() > view.viewport().width()
        scroll_bar_height = view.horizontalScrollBar().sizeHint().height() * has_scroll_bar
        return (
            view.horizontalHeader().height()
            + rows_height
            + scroll_bar_height
            + 2 * view.frameWidth()
        )

    def copy_table(self) -> None:
        """Copy the whole table to the clipboard as HTML and tab-separated text."""
        table = self.table
        self._executor.submit_job(
            lambda: (format_html_table(table, for_pasting=True), format_tsv_table(table)),
            self._set_clipboard_content,
        )

    def prompt_export(self, extension: str) -> None:
        """Prompt for a path with `extension` and write the table to it."""
        prompt_save_path(self, self.table.name, extension, self.save_file)

    def save_file(self, path: Path) -> None:
        self._executor.submit_job(partial(save_table, self.table, path), self._on_file_saved)

    def sizeHint(self) -> QSize:
        width = sum(max_width for _, max_width in self._width_ranges) + 2 * self.view.frameWidth()
        return QSize(max(width, 240), max(self.compute_height_for_rows(12), 80))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._resize_timer.start()  # deferred, since resizing sections can toggle a scroll bar
        elif event.type() == QEvent.Type.FontChange:
            self._measure_columns()
            self._resize_timer.start()
        elif _is_enter_press(event) and self.selected_key is not None:
            # On macOS, Qt treats Enter as the edit key and does not emit `activated`.
            self.row_activated.emit(self.selected_key)
            return True
        return False

    def _create_action(self, text: str, slot: Callable[[], object]) -> QAction:
        action = QAction(text, self)
        action.triggered.connect(lambda: slot())
        self.addAction(action)
        return action

    def _measure_columns(self) -> None:
        """Compute the minimum and maximum useful width of each column."""
        font = self.view.font()
        self._width_ranges = []
        for index, heading in enumerate(self.table.headings):
            cells = sorted(
                (row.cells[index] for row in self.table.rows),
                key=_estimate_cell_length,
                reverse=True,
            )
            body_width = max(
                (measure_cell(cell, font).width() for cell in cells[:_MEASURED_CELL_COUNT]),
                default=0,
            )
            word_cells = [Cell(word) for word in heading.text.split()]
            word_width = max(
                (measure_cell(word_cell, font).width() for word_cell in word_cells), default=0
            )
            title_width = measure_cell(Cell(heading.text), font).width()
            min_width = min(body_width, _MIN_WRAPPED_WIDTH) if heading.wraps else body_width
            min_width = min(
                max(min_width, word_width, title_width // 2 + 12 * (len(word_cells) > 1)),
                _MAX_COLUMN_WIDTH,
            )
            max_width = body_width if heading.wraps else min(body_width, _MAX_COLUMN_WIDTH)
            self._width_ranges.append(
                (min_width, max(min_width, max_width, min(title_width, _MAX_COLUMN_WIDTH)))
            )

    def _hide_optional_columns(self, available_width: int) -> list[int]:
        """Hide optional columns, last first, until the others fit; return the visible indices."""
        widths = {
            index: min(max_width, _MAX_COLUMN_WIDTH)
            for index, (_, max_width) in enumerate(self._width_ranges)
        }
        for index, heading in reversed(list(enumerate(self.table.headings))):
            if heading.is_optional and sum(widths.values()) > available_width:
                del widths[index]
            self.view.setColumnHidden(index, index not in widths)
        return list(widths)

    def _resize_sections(self) -> None:
        if not self._width_ranges:
            return
        view, available_width = self.view, self.view.viewport().width()
        columns = self._hide_optional_columns(available_width)
        headings = [self.table.headings[index] for index in columns]
        width_ranges = [self._width_ranges[index] for index in columns]
        min_width, max_width = map(sum, zip(*width_ranges, strict=True))
        fraction = min(max((available_width - min_width) / max(max_width - min_width, 1), 0), 1)
        widths = [int(low + fraction * (high - low)) for low, high in width_ranges]
        spare_width = max(available_width - sum(widths), 0)
        left_aligned_columns = (
            column_index for column_index, heading in enumerate(headings) if heading.align == "left"
        )
        # Stretch the last text column. Stretching column 0 would separate the row names from
        # their values, so in that case distribute the spare width evenly.
        stretch_column = max(left_aligned_columns, default=0)
        spare_per_column = spare_width // len(widths)
        widths = [
            width
            + (min(spare_per_column, _MAX_EXTRA_WIDTH) if stretch_column else spare_per_column)
            for width in widths
        ]
        widths[stretch_column] += max(available_width - sum(widths), 0)
        heights = []
        for index, heading, width in zip(columns, headings, widths, strict=True):
            view.setColumnWidth(index, width)
            heights.append(measure_cell(Cell(heading.text), view.font(), width).height())
        view.horizontalHeader().setFixedHeight(max(heights) + 2)
        view.verticalHeader().setMinimumSectionSize(1)
        view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 2 * PADDING_Y)
        view.updateGeometries()
        self._resize_visible_rows()
        self.sections_resized.emit()

    def _resize_visible_rows(self) -> None:
        """Measure only the visible rows, so that the cost is independent of the row count."""
        view, font = self.view, self.view.font()
        default_height = view.verticalHeader().defaultSectionSize()
        first_row = max(view.rowAt(0), 0)
        wrapping_columns = [
            index
            for index, (_, max_width) in enumerate(self._width_ranges)
            if not view.isColumnHidden(index)
            if view.columnWidth(index) < max_width or max_width >= _MAX_COLUMN_WIDTH
        ]
        visible_rows = self.table.rows[
            first_row : first_row + max(view.height() // default_height + 2, 12)
        ]
        for row_index, row in enumerate(visible_rows, first_row):
            heights = (
                measure_cell(row.cells[column_index], font, view.columnWidth(column_index)).height()
                for column_index in wrapping_columns
            )
            view.setRowHeight(row_index, max([default_height, *heights]))

    def _on_selection_changed(self) -> None:
        if not self._signals_suppressed and self.selected_key is not None:
            self.row_selected.emit(self.selected_key)

    def _show_menu(self, position: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addActions(
            [action for action in self.actions() if action not in self._builtin_actions]
        )
        menu.addSeparator()
        menu.addActions(self._builtin_actions)
        menu.popup(self.view.viewport().mapToGlobal(position))

    def _set_clipboard_content(self, html_and_text: tuple[str, str]) -> None:
        mime_data = QMimeData()
        mime_data.setHtml(f'<meta charset="utf-8">{html_and_text[0]}')
        mime_data.setText(html_and_text[1])
        QGuiApplication.clipboard().setMimeData(mime_data)
        self.toast.show_message("Copied to the clipboard", "good")

    def _on_file_saved(self, path: Path) -> None:
        self.toast.show_message(f"Saved {path}", "good")
        self.exported.emit(path)


def _is_enter_press(event: QEvent) -> bool:
    return (
        isinstance(event, QKeyEvent)
        and event.type() == QEvent.Type.KeyPress
        and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
    )


def _estimate_cell_length(cell: Cell) -> int:
    return len(cell.text) + 10 * (cell.bar is not None) + 2 * bool(cell.emphasis == "strong")
