"""Item model, cell delegate and header view for a `ReportTable`."""

from functools import lru_cache
from math import ceil
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QPointF,
    QRect,
    QRectF,
    QSize,
    QSizeF,
    Qt,
)
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QPainter,
    QPen,
    QTextCharFormat,
    QTextLayout,
    QTextOption,
)
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from evidencelab.app.widgets.theme import get_theme
from evidencelab.figures.text import split_subscripts, to_rich_text, to_single_line
from evidencelab.reports.tables.base import Align, Cell, ReportTable

type Index = QModelIndex | QPersistentModelIndex
PADDING_X, PADDING_Y = 8, 4
_DOT_SIZE, _BAR_WIDTH, _SPACING = 9, 64, 7
DEPTH_WIDTH = 16
_UNBOUNDED = 1e6
_ALIGN = {
    "left": Qt.AlignmentFlag.AlignLeft,
    "centre": Qt.AlignmentFlag.AlignHCenter,
    "right": Qt.AlignmentFlag.AlignRight,
}


def _layout_text(text: str, font: QFont, width: float, align: Align) -> tuple[QTextLayout, QSizeF]:
    """Lay out `text` with subscripts, wrapped to `width`; return the layout and its size."""
    display_text, formats = "", []
    for fragment, is_subscript in split_subscripts(to_single_line(text)):
        if is_subscript:
            format_range = QTextLayout.FormatRange()
            format_range.start = len(display_text.encode("utf-16-le")) // 2
            format_range.length = len(fragment)
            char_format = QTextCharFormat()
            char_format.setVerticalAlignment(QTextCharFormat.VerticalAlignment.AlignSubScript)
            format_range.format = char_format
            formats.append(format_range)
        display_text += fragment
    layout, option = QTextLayout(display_text, font), QTextOption(_ALIGN[align])
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    layout.setTextOption(option)
    layout.setFormats(formats)
    layout.beginLayout()
    max_width = height = 0.0
    while (line := layout.createLine()).isValid():
        line.setLineWidth(max(width, 1))
        line.setPosition(QPointF(0, height))
        max_width, height = max(max_width, line.naturalTextWidth()), height + line.height()
    layout.endLayout()
    return layout, QSizeF(max_width, height)


@lru_cache(maxsize=4096)
def _measure_text(text: str, font: QFont, width: float) -> QSizeF:
    """Cached, because the ranking is measured after every fit and most cells are unchanged."""
    return _layout_text(text, font, width, "left")[1]


def _get_cell_font(base_font: QFont, cell: Cell) -> QFont:
    font = QFont(base_font)
    if cell.emphasis == "strong":
        font.setWeight(QFont.Weight.DemiBold)
    return font


def _get_indent(cell: Cell) -> int:
    if cell.bar is not None:
        return _BAR_WIDTH + _SPACING
    return 0 if cell.colour is None else _DOT_SIZE + _SPACING


def measure_cell(cell: Cell, font: QFont, width: float = _UNBOUNDED) -> QSize:
    """Return the size of `cell`, including padding, when wrapped to at most `width` pixels."""
    margin_width = 2 * PADDING_X + DEPTH_WIDTH * cell.depth + _get_indent(cell)
    size = _measure_text(cell.text, _get_cell_font(font, cell), width - margin_width)
    return QSize(ceil(size.width()) + margin_width + 1, ceil(size.height()) + 2 * PADDING_Y)


def _paint_disclosure_arrow(painter: QPainter, centre: QPointF, is_expanded: bool) -> None:
    offsets = ((-2, -4), (2, 0), (-2, 4))
    points = [centre + (QPointF(y, x) if is_expanded else QPointF(x, y)) for x, y in offsets]
    painter.setPen(QPen(get_theme().get_colour("muted"), 1.5))
    painter.drawPolyline(points)


def _paint_cell(painter: QPainter, rect: QRect, cell: Cell, font: QFont, align: Align) -> None:
    active_theme, indent = get_theme(), _get_indent(cell)
    content_rect = rect.toRectF().adjusted(PADDING_X + DEPTH_WIDTH * cell.depth, 0, -PADDING_X, 0)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    if cell.is_expanded is not None:
        centre = QPointF(content_rect.left() - DEPTH_WIDTH + 4, content_rect.center().y())
        _paint_disclosure_arrow(painter, centre, cell.is_expanded)
    painter.setPen(Qt.PenStyle.NoPen)
    fill_colour = active_theme.get_colour("accent" if cell.colour is None else cell.colour)
    if cell.bar is not None:
        # In a wide right-aligned column, keep the bar adjacent to its value.
        aligned_left = (
            content_rect.right() - QFontMetrics(font).horizontalAdvance("100.0%") - indent
        )
        left = max(content_rect.left(), aligned_left) if align == "right" else content_rect.left()
        bar_rect = QRectF(left, content_rect.center().y() - 4, _BAR_WIDTH, 8)
        painter.setBrush(QColor(active_theme.colours.line))
        painter.drawRoundedRect(bar_rect, 2, 2)
        bar_rect.setWidth(_BAR_WIDTH * min(max(cell.bar, 0), 1))
        painter.setBrush(fill_colour)
        painter.drawRoundedRect(bar_rect, 2, 2)
    elif cell.colour is not None:
        painter.setBrush(fill_colour)
        painter.drawEllipse(
            QRectF(
                content_rect.left(), content_rect.center().y() - _DOT_SIZE / 2, _DOT_SIZE, _DOT_SIZE
            )
        )
    layout, size = _layout_text(
        cell.text, _get_cell_font(font, cell), content_rect.width() - indent, align
    )
    painter.setPen(active_theme.get_colour(cell.text_colour or "ink"))
    top = content_rect.top() + max(content_rect.height() - size.height(), 0) // 2
    layout.draw(painter, QPointF(content_rect.left() + indent, top))


class TableModel(QAbstractTableModel):
    """Exposes cell text and tooltips for screen readers and hovering."""

    table = ReportTable("table", "", (), ())
    is_dimmed = False

    def set_table(self, table: ReportTable) -> None:
        self.beginResetModel()
        self.table = table
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.table.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.table.headings)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if not index.isValid():
            return None
        cell = self.table.rows[index.row()].cells[index.column()]
        return _get_role_data(role, cell.text, cell.tooltip)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < self.columnCount():
            return None
        heading = self.table.headings[section]
        return _get_role_data(role, heading.text, heading.tooltip)


def _get_role_data(role: int, text: str, tooltip: str) -> str | None:
    if role == Qt.ItemDataRole.ToolTipRole and tooltip:
        return to_rich_text(tooltip)
    return text if role == Qt.ItemDataRole.DisplayRole else None


class CellDelegate(QStyledItemDelegate):
    def __init__(self, model: TableModel) -> None:
        super().__init__(model)
        self._model = model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        table, colours = self._model.table, get_theme().colours
        painter.save()
        painter.setClipRect(option.rect)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(colours.selected))
        painter.setOpacity(0.4 if self._model.is_dimmed else 1)
        cell = table.rows[index.row()].cells[index.column()]
        heading = table.headings[index.column()]
        _paint_cell(painter, option.rect, cell, option.font, heading.align)
        painter.restore()


class HeaderView(QHeaderView):
    def __init__(self, model: TableModel) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._model = model
        self.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.setMinimumSectionSize(2 * PADDING_X)

    def paintSection(self, painter: QPainter, rect: QRect, logical_index: int) -> None:
        heading = self._model.table.headings[logical_index]
        painter.save()
        painter.setClipRect(rect)
        painter.fillRect(
            rect.adjusted(0, rect.height() - 1, 0, 0), QColor(get_theme().colours.line)
        )
        _paint_cell(painter, rect, Cell(heading.text, emphasis="muted"), self.font(), heading.align)
        painter.restore()
