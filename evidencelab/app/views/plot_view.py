"""Interactive figure widget with a context menu, hover buttons and keyboard shortcuts."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from PySide6.QtCore import QEvent, QObject, QPointF, QSize, Qt, Signal
from PySide6.QtGui import (
    QAction,
    QColor,
    QContextMenuEvent,
    QFocusEvent,
    QGuiApplication,
    QHideEvent,
    QImage,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QMenu,
    QSizePolicy,
    QToolButton,
    QToolTip,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.state.thread_executor import ThreadExecutor
from evidencelab.app.views.export_dialog import ExportDialog, save_figure_csv
from evidencelab.app.views.plot_canvas import PlotCanvas
from evidencelab.app.views.style_dialog import StyleDialog
from evidencelab.app.views.style_state import StyleState
from evidencelab.app.widgets.theme import get_theme, set_style_kind
from evidencelab.app.widgets.toast import Toast
from evidencelab.arrays import Integers
from evidencelab.figures.axis_limits import apply_views
from evidencelab.figures.elements import Figure
from evidencelab.figures.export_options import ExportOptions
from evidencelab.figures.rendering.render import render_figure
from evidencelab.figures.styling.series import get_axes
from evidencelab.figures.text import to_rich_text

# The (x_fraction, y_fraction, scale) arguments of PlotCanvas.pan_and_zoom for each key.
_KEY_TRANSFORMS = {
    Qt.Key.Key_Left: (-0.1, 0, 1),
    Qt.Key.Key_Right: (0.1, 0, 1),
    Qt.Key.Key_Up: (0, 0.1, 1),
    Qt.Key.Key_Down: (0, -0.1, 1),
    Qt.Key.Key_Plus: (0, 0, 0.8),
    Qt.Key.Key_Equal: (0, 0, 0.8),
    Qt.Key.Key_Minus: (0, 0, 1.25),
}


class PlotView(QWidget):
    """Interactive view of a `Figure`.

    Dragging pans, the wheel zooms and a double click resets. A click selects a point, Ctrl+click
    toggles it and Shift+drag selects an area. Set `describe_row` to format the tooltip and
    `metadata` to identify the run in exported files. Actions added with `addAction` appear in the
    context menu. With `styles`, the user can edit the style of the figure.
    """

    selection_changed = Signal(object)  # sorted rows; not emitted by `set_selection`
    marker_moved = Signal(str, float, float)  # handle, x, y; emitted during a drag
    marker_released = Signal(str, float, float)
    exported = Signal(object)  # the Path of the written file
    resized = Signal()

    def __init__(self, parent: QWidget | None = None, styles: StyleState | None = None) -> None:
        super().__init__(parent)
        self.styles = styles or StyleState(self)
        self._unstyled_figure = Figure("plot", ())
        self._style_dialog: StyleDialog | None = None
        self.describe_row: Callable[[int], str] = "Row {}".format
        self.metadata: Mapping[str, str] = {}
        self.selection: Integers = np.empty(0, int)
        self.canvas = PlotCanvas(self)
        self.canvas.rows_picked.connect(self._on_rows_picked)
        self.canvas.marker_dragged.connect(self._on_marker_dragged)
        self.canvas.zoomed.connect(self._enable_actions)
        self.canvas.viewport().installEventFilter(self)
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addWidget(self.canvas)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setAccessibleName("Plot")

        self.toast = Toast(self)
        self._executor = ThreadExecutor(self)
        self._executor.failed.connect(self.toast.show_failure)
        self._keyboard_focus = False
        self._button_bar: QFrame | None = None

        self._icon_names: dict[QAction, str] = {}
        self.style_action = self._create_action(
            "Style…", "mdi6.palette-outline", self.open_style_dialog
        )
        self.style_action.setVisible(styles is not None)
        self.copy_action = self._create_action("Copy", "mdi6.content-copy", self.copy_figure)
        self.export_action = self._create_action(
            "Export…", "mdi6.tray-arrow-down", self.open_export_dialog
        )
        self.save_csv_action = self._create_action(
            "Save numbers as CSV…", "mdi6.table", self._save_csv
        )
        self.reset_action = self._create_action(
            "Reset zoom", "mdi6.fit-to-screen-outline", self.reset_zoom
        )
        self.copy_action.setShortcut(QKeySequence.StandardKey.Copy)
        self.reset_action.setShortcut(QKeySequence(Qt.Key.Key_Home))
        self._enable_actions()
        get_theme().changed.connect(self._on_theme_changed)
        self.styles.changed.connect(self._on_style_changed)

    def show_figure(self, figure: Figure) -> None:
        """Show `figure` undimmed, keeping the zoom if its name and axes are unchanged."""
        self.canvas.dimmed = False
        self._unstyled_figure = figure
        self._show_styled_figure()

    def get_current_figure(self) -> Figure:
        """Return the displayed figure, with any zoom applied as its axis limits."""
        canvas = self.canvas
        return apply_views(canvas.figure, canvas.views) if canvas.is_zoomed else canvas.figure

    def set_stale(self, stale: bool) -> None:
        """Dim the plot if `stale`, to show that an update is pending."""
        self.canvas.dimmed = stale
        self.canvas.viewport().update()

    def set_selection(self, rows: ArrayLike) -> None:
        """Highlight `rows` in the current figure and in subsequent figures."""
        sorted_rows = np.sort(np.asarray(rows, dtype=int))
        self.selection = sorted_rows[np.diff(sorted_rows, prepend=sorted_rows[:1] - 1) > 0]
        self.canvas.highlight_rows(self.selection)

    def reset_zoom(self) -> None:
        self.canvas.reset_zoom()

    def copy_figure(self) -> None:
        """Copy the figure to the clipboard with the default export options."""
        options = ExportOptions(metadata=self.metadata)
        self.toast.show_message("Copying…", "info")
        self._executor.submit_job(
            partial(_render_image, self.get_current_figure(), options), self._set_clipboard_image
        )

    def open_export_dialog(self) -> ExportDialog:
        """Open and return a non-blocking export dialog for the displayed figure."""
        views = self.canvas.views if self.canvas.is_zoomed else None
        dialog = ExportDialog(self._unstyled_figure, self.metadata, self, self.styles, views)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.exported.connect(self._on_file_saved)
        dialog.open()
        return dialog

    def open_style_dialog(self) -> StyleDialog:
        """Open and return a non-blocking dialog that edits the style of the displayed figure."""
        self._style_dialog = self._style_dialog or StyleDialog(self.styles, self)
        self._style_dialog.open_figure(self._unstyled_figure)
        return self._style_dialog

    def shutdown(self) -> None:
        """Release the scene. Call this as the window closes."""
        self._executor.discard_results()
        self.canvas.shutdown()

    def sizeHint(self) -> QSize:
        return QSize(640, 400)

    def minimumSizeHint(self) -> QSize:
        return QSize(240, 160)

    def _create_action(self, text: str, icon_name: str, slot: Callable[[], object]) -> QAction:
        action = QAction(text, self)
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        action.triggered.connect(slot)
        self.addAction(action)
        self._icon_names[action] = icon_name
        return action

    def _show_styled_figure(self) -> None:
        figure = self.styles.apply_style(self._unstyled_figure)
        self.canvas.show_figure(figure)
        self.setAccessibleName(f"Plot: {figure.title or figure.name}")
        messages = (panel.message for panel in figure.panels)
        self.setAccessibleDescription(" ".join(filter(None, (figure.caption, *messages))))
        if self._style_dialog and self._style_dialog.isVisible() and self._has_plot():
            self._style_dialog.set_figure(self._unstyled_figure)

    def _on_style_changed(self) -> None:
        old_axes = get_axes(self.canvas.figure)
        self._show_styled_figure()
        if get_axes(self.canvas.figure) != old_axes:  # a zoom would hide typed limits
            self.reset_zoom()

    def _has_plot(self) -> bool:
        return any(not panel.message for panel in self.canvas.figure.panels)

    def _enable_actions(self) -> None:
        for action in (
            self.style_action,
            self.copy_action,
            self.export_action,
            self.save_csv_action,
        ):
            action.setEnabled(self._has_plot())
        self.reset_action.setEnabled(self.canvas.is_zoomed)

    def _ensure_button_bar(self) -> QFrame:
        """Create the hover buttons lazily, so that the first paint does not load the icon fonts."""
        if self._button_bar is None:
            self._button_bar = set_style_kind(QFrame(self), "card")
            button_layout = QHBoxLayout(self._button_bar)
            button_layout.setContentsMargins(1, 1, 1, 1)
            button_layout.setSpacing(0)
            for action, icon_name in self._icon_names.items():
                action.setIcon(get_theme().get_icon(icon_name))
                if action is self.save_csv_action or not action.isVisible():
                    continue
                button = QToolButton()
                button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
                button.setDefaultAction(action)
                button.setAccessibleName(action.text())
                button_layout.addWidget(button)
            self._button_bar.adjustSize()
        self._button_bar.move(self.width() - self._button_bar.width() - 6, 6)
        return self._button_bar

    def _on_theme_changed(self) -> None:
        self.canvas.invalidate_layout()
        self.update()

    def _set_clipboard_image(self, image: QImage) -> None:
        QGuiApplication.clipboard().setImage(image)
        self.toast.show_message("Copied to the clipboard", "good")

    def _save_csv(self) -> None:
        save_figure_csv(self, self.get_current_figure(), self._executor, self._on_file_saved)

    def _on_file_saved(self, path: object) -> None:
        self.toast.show_message(f"Saved {path}", "good")
        self.exported.emit(path)

    def _on_rows_picked(self, rows: Integers, toggles: bool) -> None:
        previous_selection = self.selection
        self.set_selection(np.setxor1d(previous_selection, rows) if toggles else rows)
        if not np.array_equal(previous_selection, self.selection):
            self.selection_changed.emit(self.selection)

    def _on_marker_dragged(self, handle: str, x: float, y: float, is_finished: bool) -> None:
        (self.marker_released if is_finished else self.marker_moved).emit(handle, x, y)

    def _update_hover(self, position: QPointF) -> None:
        viewport = self.canvas.viewport()
        on_handle = self.canvas.find_handle_at(position)
        viewport.setCursor(
            Qt.CursorShape.SizeAllCursor if on_handle else Qt.CursorShape.ArrowCursor
        )
        row = self.canvas.find_row_at(position)
        text = "" if row is None else to_rich_text(self.describe_row(row))
        QToolTip.showText(viewport.mapToGlobal(position.toPoint()), text, viewport)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent):
            if event.type() == QEvent.Type.MouseMove and not event.buttons():
                self._update_hover(event.position())
            elif event.type() == QEvent.Type.MouseButtonPress:
                self.setFocus(Qt.FocusReason.MouseFocusReason)
        # The scene's tooltip handler would hide the row tooltip.
        return event.type() == QEvent.Type.ToolTip

    def enterEvent(self, event: QEvent) -> None:
        if self._has_plot():
            self._ensure_button_bar().show()

    def leaveEvent(self, event: QEvent) -> None:
        if self._button_bar:
            self._button_bar.hide()

    def hideEvent(self, event: QHideEvent) -> None:
        if self._style_dialog:
            self._style_dialog.hide()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.leaveEvent(event)
        self.resized.emit()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._ensure_button_bar()  # sets the actions' icons
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addActions(self.actions())
        menu.popup(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if transform := _KEY_TRANSFORMS.get(Qt.Key(event.key())):
            self.canvas.pan_and_zoom(*transform)
        elif event.key() == Qt.Key.Key_Escape and len(self.selection):
            self._on_rows_picked(np.empty(0, int), toggles=False)
        else:
            super().keyPressEvent(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        tab_reasons = (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        self._keyboard_focus = event.reason() in tab_reasons
        super().focusInEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        current_theme, has_focus_ring = get_theme(), self._keyboard_focus and self.hasFocus()
        width = 2 if has_focus_ring else 1
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            border_colour = (
                current_theme.palette.accent if has_focus_ring else current_theme.colours.line
            )
            painter.setPen(QPen(QColor(border_colour), width))
            painter.setBrush(QColor(current_theme.palette.ground))
            inset = width / 2
            painter.drawRoundedRect(
                self.rect().toRectF().adjusted(inset, inset, -inset, -inset), 8, 8
            )


def _render_image(figure: Figure, options: ExportOptions) -> QImage:
    return QImage.fromData(render_figure(figure, "png", options))
