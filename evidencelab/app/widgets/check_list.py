"""A list of checkable items, each with a leading icon and a trailing tag."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from PySide6.QtCore import QAbstractListModel, QPoint, QPointF, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QResizeEvent,
    QStaticText,
)
from PySide6.QtWidgets import (
    QListView,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from evidencelab.app.widgets.scroll_fade import ScrollFade
from evidencelab.app.widgets.table_painter import Index
from evidencelab.app.widgets.theme import get_theme, set_focus_ring
from evidencelab.figures.elements import Colour
from evidencelab.figures.text import to_rich_text, to_subscripted_html, wrap_text

CHECKBOX_WIDTH, ICON_SIZE, MENU_BUTTON_WIDTH, PADDING, SCROLL_BAR_WIDTH = 26, 16, 24, 6, 14
MIN_ROWS, MAX_ROWS = 4, 16
Role = Qt.ItemDataRole


@dataclass(frozen=True)
class CheckListItem:
    """One row. Without an `icon`, a dot of `colour` is drawn; it is hollow if `colour` is None."""

    key: str
    text: str
    checked: bool
    locked: bool = False
    icon: str = ""
    colour: Colour | None = None
    tag: str = ""
    tag_colour: Colour = "muted"
    tooltip: str = ""
    progress: float | None = None
    badge: str = ""
    """Name of an icon that replaces the checkbox."""


class _CheckListModel(QAbstractListModel):
    items: Sequence[CheckListItem] = ()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.items)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if not index.isValid():
            return None
        item = self.items[index.row()]
        if role == Role.CheckStateRole:
            return Qt.CheckState.Checked if item.checked else Qt.CheckState.Unchecked
        if role == Role.ToolTipRole:
            return to_rich_text(f"{item.text}\n{item.tooltip}".strip())
        texts: dict[int, str] = {
            Role.DisplayRole: item.text,
            Role.AccessibleDescriptionRole: item.tag,
        }
        return texts.get(role)


class _CheckListDelegate(QStyledItemDelegate):
    def __init__(self, view: CheckList) -> None:
        super().__init__(view)
        self._view = view
        self._get_icon = cache(get_theme().get_icon)

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(1, self._view.get_item_height(self._view.items[index.row()]))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        view, active_theme, rect = self._view, get_theme(), option.rect
        item = view.items[index.row()]
        hovered = bool(option.state & QStyle.StateFlag.State_MouseOver)
        has_focus = bool(option.state & QStyle.StateFlag.State_HasFocus and view.property("ring"))
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if hovered or item.key == view.highlighted_key:
            is_highlighted = item.key == view.highlighted_key
            painter.setBrush(
                QColor(
                    active_theme.colours.selected if is_highlighted else active_theme.colours.hover
                )
            )
        if has_focus:
            painter.setPen(active_theme.get_colour("accent"))
        painter.drawRoundedRect(rect.toRectF().adjusted(1.5, 1.5, -1.5, -1.5), 4, 4)
        painter.setPen(Qt.PenStyle.NoPen)
        self._paint_checkbox(painter, option, item)
        left = rect.left() + CHECKBOX_WIDTH
        self._paint_icon(
            painter, QRect(left, rect.center().y() - ICON_SIZE // 2 + 1, ICON_SIZE, ICON_SIZE), item
        )
        text_rect = rect.adjusted(CHECKBOX_WIDTH + ICON_SIZE + PADDING, 0, -PADDING, 0)
        if hovered and view.has_menu:
            menu_rect = QRect(text_rect.right() - ICON_SIZE, rect.top(), ICON_SIZE, rect.height())
            self._get_icon("mdi6.dots-horizontal", "muted").paint(painter, menu_rect)
            text_rect.setRight(rect.right() - MENU_BUTTON_WIDTH - PADDING)
        font_metrics = option.fontMetrics
        if item.progress is not None:
            progress_rect = QRectF(
                text_rect.left(), rect.bottom() - 2, text_rect.width() * item.progress, 2
            )
            painter.fillRect(
                progress_rect,
                active_theme.get_colour("accent" if item.colour is None else item.colour),
            )
        painter.setPen(active_theme.get_colour(item.tag_colour))
        painter.drawText(
            text_rect, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, item.tag
        )
        width = text_rect.width() - (
            font_metrics.horizontalAdvance(item.tag) + PADDING if item.tag else 0
        )
        if (line_count := view.count_lines(item)) > 1:
            width = min(width, view.text_width)  # the width that `count_lines` assumed
        lines = wrap_text(item.text, width, font_metrics.horizontalAdvance, line_count)
        painter.setPen(active_theme.get_colour("ink" if item.checked else "muted"))
        top = rect.top() + (rect.height() - len(lines) * font_metrics.height() + 1) // 2
        for line_index, line in enumerate(lines):
            text = QStaticText(f'<p style="white-space: pre">{to_subscripted_html(line)}</p>')
            painter.drawStaticText(text_rect.left(), top + line_index * font_metrics.height(), text)
        painter.restore()

    def _paint_checkbox(
        self, painter: QPainter, option: QStyleOptionViewItem, item: CheckListItem
    ) -> None:
        checkbox_option = QStyleOptionViewItem(option)
        checkbox_option.rect = QRect(
            option.rect.left() + 5, option.rect.center().y() - 7, ICON_SIZE, ICON_SIZE
        )
        if item.badge:
            self._get_icon(item.badge, "accent").paint(painter, checkbox_option.rect)
            return
        flag = QStyle.StateFlag
        checkbox_option.state = flag.State_Enabled | (
            flag.State_On if item.checked else flag.State_Off
        )
        painter.setOpacity(0.4 if item.locked else 1)
        element = QStyle.PrimitiveElement.PE_IndicatorItemViewItemCheck
        self._view.style().drawPrimitive(element, checkbox_option, painter, self._view)
        painter.setOpacity(1)

    def _paint_icon(self, painter: QPainter, rect: QRect, item: CheckListItem) -> None:
        if item.icon:
            self._get_icon(item.icon, "muted").paint(painter, rect)
            return
        if item.colour is None:
            painter.setPen(get_theme().get_colour("muted"))
            painter.setBrush(Qt.BrushStyle.NoBrush)
        else:
            painter.setBrush(get_theme().get_colour(item.colour))
        painter.drawEllipse(QPointF(rect.toRectF().center()), 4.5, 4.5)


class CheckList(QListView):
    """A list that only emits signals; its owner responds by calling `show_items`."""

    item_toggled = Signal(str)
    item_clicked = Signal(str)
    item_activated = Signal(str)
    removal_requested = Signal(str)
    menu_requested = Signal(str, QPoint)

    def __init__(self, name: str, has_menu: bool = True, word_wrap: bool = False) -> None:
        super().__init__(uniformItemSizes=not word_wrap)
        self.setMouseTracking(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self._word_wrap = word_wrap
        self.has_menu = has_menu
        self.highlighted_key: str | None = None
        """Key of the item that is highlighted regardless of the pointer."""
        self._model = _CheckListModel(self)
        self.setModel(self._model)
        self.setItemDelegate(_CheckListDelegate(self))
        self.setAccessibleName(name)
        ScrollFade(self)
        self.setSelectionMode(QListView.SelectionMode.NoSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)

    @property
    def items(self) -> Sequence[CheckListItem]:
        return self._model.items

    @property
    def row_height(self) -> int:
        return self.fontMetrics().height() + 9

    @property
    def text_width(self) -> int:
        """Always excludes the scroll bar, whose visibility depends on the row heights."""
        return self.width() - CHECKBOX_WIDTH - ICON_SIZE - 2 * PADDING - SCROLL_BAR_WIDTH

    def count_lines(self, item: CheckListItem) -> int:
        is_too_wide = (
            self._word_wrap and self.fontMetrics().horizontalAdvance(item.text) > self.text_width
        )
        return 2 if is_too_wide else 1

    def get_item_height(self, item: CheckListItem) -> int:
        return self.row_height + (self.count_lines(item) - 1) * self.fontMetrics().height()

    def show_items(self, items: Sequence[CheckListItem]) -> None:
        model, current_row = self._model, self.currentIndex().row()
        if [item.key for item in items] == [item.key for item in model.items]:
            model.items = items
            self.viewport().update()
            return
        model.beginResetModel()
        model.items = items
        model.endResetModel()
        if self.hasFocus():
            self.setCurrentIndex(model.index(min(current_row, len(items) - 1)))
        self.updateGeometry()

    def scroll_to_item(self, key: str | None) -> None:
        """Scroll to the item `key`, unless the pointer is over the list."""
        keys = [item.key for item in self.items]
        if key in keys and not self.underMouse():
            self.scrollTo(self._model.index(keys.index(key)))

    def sizeHint(self) -> QSize:
        return QSize(200, self._compute_height(self.items[:MAX_ROWS]))

    def minimumSizeHint(self) -> QSize:
        return QSize(120, self._compute_height(self.items[:MIN_ROWS]))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._word_wrap and event.size().width() != event.oldSize().width():
            self.updateGeometry()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        position = event.position().toPoint()
        if event.button() != Qt.MouseButton.LeftButton or not (item := self._get_item_at(position)):
            return
        if position.x() < CHECKBOX_WIDTH:
            self._toggle_item(item)
        elif self.has_menu and position.x() > self.viewport().width() - MENU_BUTTON_WIDTH:
            self.menu_requested.emit(item.key, event.globalPosition().toPoint())
        else:
            self.item_clicked.emit(item.key)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        if position.x() < CHECKBOX_WIDTH or not self.has_menu:
            self.mousePressEvent(event)
        elif item := self._get_item_at(position):
            self.item_activated.emit(item.key)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        index, key = self.currentIndex(), event.key()
        if key in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            set_focus_ring(self, True)
        if not index.isValid():
            super().keyPressEvent(event)
        elif key == Qt.Key.Key_Space:
            self._toggle_item(self.items[index.row()])
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.has_menu:
            self.item_activated.emit(self.items[index.row()].key)
        elif key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.removal_requested.emit(self.items[index.row()].key)
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        is_mouse_event = event.reason() == QContextMenuEvent.Reason.Mouse
        position = event.pos() if is_mouse_event else self.visualRect(self.currentIndex()).center()
        if item := self._get_item_at(position):
            self.menu_requested.emit(item.key, self.viewport().mapToGlobal(position))

    def _toggle_item(self, item: CheckListItem) -> None:
        if not item.locked:
            self.item_toggled.emit(item.key)

    def _get_item_at(self, position: QPoint) -> CheckListItem | None:
        index = self.indexAt(position)
        return self.items[index.row()] if index.isValid() else None

    def _compute_height(self, items: Sequence[CheckListItem]) -> int:
        return max(sum(map(self.get_item_height, items)), self.row_height) + 2 * self.frameWidth()
