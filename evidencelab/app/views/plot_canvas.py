"""A figure in a pyqtgraph scene, with one view box per panel that is reused across figures."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontInfo, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QGraphicsView, QWidget

from evidencelab.app.views.plot_painter import measure_text_width, paint_page, to_qrectf
from evidencelab.app.widgets.theme import get_theme
from evidencelab.arrays import Integers
from evidencelab.figures.axis_limits import View, clamp_limits, compute_default_views, to_data_value
from evidencelab.figures.elements import (
    Axis,
    Figure,
    Limits,
    Marker,
    Panel,
    Points,
    build_message_figure,
)
from evidencelab.figures.rendering.layout import Page, Plot, layout_figure
from evidencelab.figures.rendering.scatter import find_points_in_box
from evidencelab.figures.rendering.shapes import Box, Style

_HIT_RADIUS = 8  # in pixels
_MAX_FIXED_CATEGORIES = 20
_HOVER_BUTTONS_WIDTH = 112  # pixels reserved in the top right corner


class _PanelViewBox(pg.ViewBox):
    """Pans and zooms one panel, and delegates other gestures to the canvas."""

    def __init__(self, canvas: PlotCanvas, index: int) -> None:
        super().__init__(enableMenu=False, defaultPadding=0)
        self._canvas, self._index = canvas, index
        self.disableAutoRange()
        self.setFlag(self.GraphicsItemFlag.ItemIsFocusable, False)
        self.sigRangeChangedManually.connect(self._on_range_changed)

    def _on_range_changed(self) -> None:
        (left, right), (low, high) = self.viewRange()
        self._canvas.set_panel_view(self._index, ((left, right), (low, high)))

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if self._canvas.handle_drag(self._index, event):
            event.accept()
        else:
            super().mouseDragEvent(event, axis)

    def mouseClickEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            event.accept()
            self._canvas.handle_click(event)


class PlotCanvas(pg.GraphicsView):
    """Draws a figure and translates mouse gestures into zooms, row picks and marker drags."""

    rows_picked = Signal(object, bool)  # rows, and whether they toggle the selection
    marker_dragged = Signal(str, float, float, bool)  # handle, x, y, is_finished
    zoomed = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, background=None)
        self.figure = Figure("plot", ())
        self.dimmed = False
        self._default_views: list[View] = []
        self._zoomed_views: list[View] | None = None
        self._selection: Integers = np.empty(0, int)
        self._highlighted_figure = self.figure
        self._page: Page | None = None
        self._view_boxes: list[_PanelViewBox] = []
        self._marker_drag: tuple[str, list[View]] | None = None
        self._rubber_band: QRectF | None = None
        self._press_modifiers = Qt.KeyboardModifier.NoModifier
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        self.setCacheMode(QGraphicsView.CacheModeFlag.CacheNone)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAcceptDrops(False)  # the main window handles file drops

    @property
    def views(self) -> list[View]:
        """The axis limits of each panel, which are frozen during a marker drag."""
        return (
            self._marker_drag[1] if self._marker_drag else self._zoomed_views or self._default_views
        )

    @property
    def is_zoomed(self) -> bool:
        return self._zoomed_views is not None

    def show_figure(self, figure: Figure) -> None:
        is_same_plot = _get_figure_key(figure) == _get_figure_key(self.figure)
        default_views = compute_default_views(figure)
        if not is_same_plot:
            self._marker_drag = None
        # Different data with the same labels may lie entirely outside the zoomed range.
        if not (
            is_same_plot
            and all(map(_has_x_overlap, default_views, self._default_views, strict=False))
        ):
            self._zoomed_views = None
        self.figure, self._default_views = figure, default_views
        while len(self._view_boxes) < len(figure.panels):
            self._view_boxes.append(_PanelViewBox(self, len(self._view_boxes)))
            self.scene().addItem(self._view_boxes[-1])
        self.highlight_rows(self._selection)
        self.zoomed.emit()

    def highlight_rows(self, rows: Integers) -> None:
        self._selection = rows
        panels = tuple(_add_highlights(panel, rows) for panel in self.figure.panels)
        self._highlighted_figure = replace(self.figure, panels=panels)
        self.invalidate_layout()

    def invalidate_layout(self) -> None:
        self._page = None
        self.viewport().update()

    def get_page(self) -> Page:
        """Return the cached layout, or recompute it and update the view boxes to match."""
        if self._page is None:
            em = float(QFontInfo(self.font()).pixelSize())
            area = Box(0.8 * em, 0.7 * em, self.width() - 0.7 * em, self.height() - 0.6 * em)
            style = Style(
                get_theme().palette, em, partial(measure_text_width, family=self._get_family())
            )
            self._page = layout_figure(
                self._highlighted_figure, self.views, area, style, _HOVER_BUTTONS_WIDTH
            )
            frames = {plot.index: plot.frame for plot in self._page.plots}
            for index, box in enumerate(self._view_boxes):
                box.setVisible(index in frames)
                if frame := frames.get(index):
                    box.setGeometry(to_qrectf(frame.box))
                    box.invertY(frame.y.scale_factor > 0)
                    box.setMouseEnabled(_is_pannable(frame.x.axis), _is_pannable(frame.y.axis))
                    box.setRange(xRange=frame.x.view, yRange=frame.y.view, padding=0)
        return self._page

    def _get_family(self) -> str:
        return self.figure.font or self.font().family()

    def set_panel_view(self, index: int, view_limits: View) -> None:
        """Apply the limits `view` to panel `index` and to the panels that share its axes."""
        figure, panel = self.figure, self.figure.panels[index]
        x, y = clamp_limits(panel.x, view_limits[0]), clamp_limits(panel.y, view_limits[1])
        self._zoomed_views = [
            (
                x if panel_index == index or figure.share_x else old_x,
                y if panel_index == index or figure.share_y else old_y,
            )
            for panel_index, (old_x, old_y) in enumerate(self.views)
        ]
        self.invalidate_layout()
        self.zoomed.emit()

    def pan_and_zoom(self, x_fraction: float, y_fraction: float, scale: float) -> None:
        """Pan the first plot by fractions of its spans, and multiply the spans by `scale`."""

        def transform_limits(axis: Axis, limits: Limits, shift: float) -> Limits:
            span = limits[1] - limits[0]
            centre = limits[0] + (0.5 + shift) * span
            return (
                (centre - scale * span / 2, centre + scale * span / 2)
                if _is_pannable(axis)
                else limits
            )

        for plot in self.get_page().plots[:1]:
            x, y = plot.frame.x, plot.frame.y
            y_shift = -y_fraction if y.scale_factor > 0 else y_fraction
            self.set_panel_view(
                plot.index,
                (
                    transform_limits(x.axis, x.view, x_fraction),
                    transform_limits(y.axis, y.view, y_shift),
                ),
            )

    def reset_zoom(self) -> None:
        self._zoomed_views = None
        self.invalidate_layout()
        self.zoomed.emit()

    def _find_plots_at(self, position: QPointF) -> list[Plot]:
        return [
            plot
            for plot in self.get_page().plots
            if plot.frame.box.intersects_box(_create_hit_box(position))
        ]

    def find_row_at(self, position: QPointF) -> int | None:
        """Return the row of the nearest point within `_HIT_RADIUS` of `position`, or None."""
        candidates: list[tuple[float, int]] = []
        for plot in self._find_plots_at(position):
            for mark, rows in _get_selectable_marks(self.figure.panels[plot.index]):
                if len(
                    hit_indices := find_points_in_box(mark, plot.frame, _create_hit_box(position))
                ):
                    x, y = plot.frame.x(mark.x[hit_indices]), plot.frame.y(mark.y[hit_indices])
                    distances = np.hypot(x - position.x(), y - position.y())
                    candidates.append(
                        (float(distances.min()), int(rows[hit_indices[distances.argmin()]]))
                    )
        return min(candidates)[1] if candidates else None

    def find_handle_at(self, position: QPointF) -> str:
        """Return the handle of the draggable marker at `position`, or an empty string."""
        for plot in self._find_plots_at(position):
            for mark in self.figure.panels[plot.index].marks:
                if isinstance(mark, Marker) and mark.handle:
                    x, y = plot.frame.x(mark.x), plot.frame.y(mark.y)
                    if np.hypot(x - position.x(), y - position.y()) < 1.6 * _HIT_RADIUS:
                        return mark.handle
        return ""

    def handle_click(self, event: Any) -> None:
        if event.double():
            self.reset_zoom()
        elif any(map(_get_selectable_marks, self.figure.panels)):
            row = self.find_row_at(event.scenePos())
            self.rows_picked.emit(
                np.array([] if row is None else [row], int), bool(self._press_modifiers)
            )

    def handle_drag(self, index: int, event: Any) -> bool:
        """Drag a marker or, with Shift, a rubber band; return whether `event` was consumed."""
        plot = next((plot for plot in self.get_page().plots if plot.index == index), None)
        if plot is None or event.button() == Qt.MouseButton.RightButton:
            return True
        start, position = event.buttonDownScenePos(), event.scenePos()
        if event.isStart():
            handle = self.find_handle_at(start)
            self._marker_drag = (handle, self.views) if handle else None
            shift_pressed = self._press_modifiers & Qt.KeyboardModifier.ShiftModifier
            self._rubber_band = QRectF(start, position) if shift_pressed and not handle else None
        if self._marker_drag:
            self._move_marker(plot, self._marker_drag[0], position, event.isFinish())
        elif self._rubber_band is not None:
            self._rubber_band = QRectF(start, position).normalized() & to_qrectf(plot.frame.box)
            if event.isFinish():
                band, self._rubber_band = self._rubber_band, None
                box = Box(band.left(), band.top(), band.right(), band.bottom())
                marks = _get_selectable_marks(self.figure.panels[index])
                enclosed_rows = [
                    rows[find_points_in_box(mark, plot.frame, box)] for mark, rows in marks
                ]
                if enclosed_rows:
                    extends_selection = bool(
                        self._press_modifiers & Qt.KeyboardModifier.ControlModifier
                    )
                    self.rows_picked.emit(
                        np.concatenate(enclosed_rows + [self._selection] * extends_selection), False
                    )
            self.viewport().update()
        else:
            return False
        return True

    def _move_marker(self, plot: Plot, handle: str, position: QPointF, is_finished: bool) -> None:
        x, y = (
            to_data_value(
                axis_scale.axis, float(np.clip(axis_scale.to_coordinate(pixel), *axis_scale.view))
            )
            for axis_scale, pixel in ((plot.frame.x, position.x()), (plot.frame.y, position.y()))
        )
        panels = list(self.figure.panels)
        marks = tuple(
            replace(mark, x=x, y=y) if isinstance(mark, Marker) and mark.handle == handle else mark
            for mark in panels[plot.index].marks
        )
        panels[plot.index] = replace(panels[plot.index], marks=marks)
        self.figure = replace(self.figure, panels=tuple(panels))
        if is_finished:
            self._marker_drag = None
        self.highlight_rows(self._selection)
        self.marker_dragged.emit(handle, x, y, is_finished)

    def mousePressEvent(self, event: Any) -> None:
        self._press_modifiers = event.modifiers()  # these apply to the whole gesture
        super().mousePressEvent(event)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._page = None
        super().resizeEvent(event)

    @contextmanager
    def _catch_paint_errors(self) -> Iterator[None]:
        """Report and suppress exceptions: PySide crashes if one escapes a paint handler."""
        try:
            yield
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            self.show_figure(build_message_figure("fault", "This plot could not be drawn."))

    def paintEvent(self, event: Any) -> None:
        with self._catch_paint_errors():
            self.get_page()  # positions the view boxes before the scene is painted
        super().paintEvent(event)

    def drawBackground(self, painter: QPainter, exposed: QRectF) -> None:
        current_theme = get_theme()
        background = QColor(current_theme.palette.ground)
        painter.fillRect(exposed, background)
        painter.save()
        with self._catch_paint_errors():
            paint_page(painter, self.get_page(), self._get_family())
        if self.dimmed:
            background.setAlphaF(0.55)
            painter.fillRect(exposed, background)
        if self._rubber_band is not None:
            accent = current_theme.get_colour("accent")
            painter.setPen(QPen(accent, 1))
            accent.setAlphaF(0.12)
            painter.setBrush(accent)
            painter.drawRect(self._rubber_band)
        painter.restore()

    def shutdown(self) -> None:
        """Destroy the view boxes now, since the order at interpreter exit is undefined."""
        self.show_figure(Figure("plot", ()))
        while self._view_boxes:
            self._view_boxes.pop().close()


def _get_figure_key(figure: Figure) -> object:
    axes = [
        (replace(panel.x, limits=None), replace(panel.y, limits=None)) for panel in figure.panels
    ]
    return figure.name, axes


def _has_x_overlap(first_view: View, second_view: View) -> bool:
    return first_view[0][0] < second_view[0][1] and second_view[0][0] < first_view[0][1]


def _is_pannable(axis: Axis) -> bool:
    return not 0 < len(axis.categories) <= _MAX_FIXED_CATEGORIES


def _create_hit_box(position: QPointF) -> Box:
    return Box(
        position.x() - _HIT_RADIUS,
        position.y() - _HIT_RADIUS,
        position.x() + _HIT_RADIUS,
        position.y() + _HIT_RADIUS,
    )


def _get_selectable_marks(panel: Panel) -> list[tuple[Points, Integers]]:
    return [
        (mark, mark.rows)
        for mark in panel.marks
        if isinstance(mark, Points) and mark.rows is not None
    ]


def _add_highlights(panel: Panel, selection: Integers) -> Panel:
    """Return `panel` with enlarged red marks added for the rows in `selection`."""
    highlights = []
    for mark, rows in _get_selectable_marks(panel) if len(selection) else []:
        selected_indices = np.flatnonzero(np.isin(rows, selection))
        highlights.append(
            Points(mark.x[selected_indices], mark.y[selected_indices], colour="bad", size=1.5)
        )
    return replace(panel, marks=(*panel.marks, *highlights))
