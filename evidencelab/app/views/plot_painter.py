"""Painting of a laid-out figure with QPainter and pyqtgraph's array paths."""

from collections.abc import Iterator
from functools import lru_cache, singledispatch
from itertools import filterfalse

import numpy as np
import pyqtgraph as pg
from pyqtgraph.graphicsItems.ScatterPlotItem import drawSymbol
from pyqtgraph.Qt.internals import PrimitiveArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFont, QFontMetricsF, QImage, QPainter, QPen, QPixmap

from evidencelab.app.widgets.icons import get_pixel_ratio
from evidencelab.arrays import Floats
from evidencelab.figures.rendering.guides import TICK_GAP, TICK_LENGTH
from evidencelab.figures.rendering.layout import Page, Plot
from evidencelab.figures.rendering.shapes import (
    LINE_HEIGHT,
    Box,
    Curve,
    Dots,
    Fill,
    Primitive,
    Raster,
    Text,
    compute_text_height,
    is_on_top,
    join_outlines,
)
from evidencelab.figures.text import split_subscripts

_SUBSCRIPT_SCALE = 0.75
_MAX_SMOOTH_PATH_LENGTH = 8_000  # in pixels; longer antialiased wide strokes are too slow
_SYMBOLS = {
    "circle": ("o", 1.0),
    "ring": ("o", 1.0),
    "diamond": ("d", 1.4),
    "square": ("s", 0.9),
    "triangle": ("t1", 1.1),
    "triangle_down": ("t", 1.1),
    "cross": ("x", 1.3),
    "star": ("star", 1.5),
}


def to_qrectf(box: Box) -> QRectF:
    return QRectF(box.left, box.top, box.width, box.height)


@lru_cache(maxsize=64)
def _get_font(size: float, bold: bool, family: str) -> QFont:
    font = QFont()
    if family:
        font.setFamilies([family, font.family()])
    font.setPixelSize(max(round(size), 1))
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return font


def _iter_text_runs(
    text: str, size: float, bold: bool, family: str
) -> Iterator[tuple[str, QFont, float, float]]:
    """Yield the text, font, width and baseline offset of each normal or subscript run."""
    for run_text, is_subscript in split_subscripts(text):
        font = _get_font(size * (_SUBSCRIPT_SCALE if is_subscript else 1), bold, family)
        yield (
            run_text,
            font,
            QFontMetricsF(font).horizontalAdvance(run_text),
            0.22 * size * is_subscript,
        )


@lru_cache(maxsize=4096)
def measure_text_width(text: str, size: float, bold: bool, family: str) -> float:
    """Return the width in pixels of one line of `text` at a font `size` in pixels."""
    return sum(width for _, _, width, _ in _iter_text_runs(text, size, bold, family))


def _create_colour(name: str, opacity: float) -> QColor:
    colour = QColor(name)
    colour.setAlphaF(opacity)
    return colour


def _is_jagged(x: Floats, y: Floats, painter: QPainter) -> bool:
    height = painter.device().height()
    return (
        len(x) > 100 and np.nansum(np.abs(np.diff(np.clip(y, 0, height)))) > _MAX_SMOOTH_PATH_LENGTH
    )


@singledispatch
def _paint_shape(shape: Primitive, painter: QPainter) -> None:
    raise TypeError(f"{type(shape).__name__} cannot be painted")


@_paint_shape.register
def _paint_curve(shape: Curve, painter: QPainter) -> None:
    if len(shape.x) < 2:
        return
    path = pg.arrayToQPath(shape.x, shape.y, connect="finite")
    pen = QPen(_create_colour(shape.colour, shape.opacity), shape.width)
    pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    if shape.dashes:
        pen.setDashPattern(list(shape.dashes))
    if shape.width > 1.05 and not _is_jagged(shape.x, shape.y, painter):
        painter.strokePath(path, pen)
        return
    # Zero-width pens are about 100 times faster; offset copies approximate the width.
    pen.setWidth(0)
    pixel_ratio = get_pixel_ratio(painter)
    stroke_count = min(max(round(shape.width * pixel_ratio), 1), round(2 * pixel_ratio))
    for shift in (np.arange(stroke_count) - (stroke_count - 1) / 2) / pixel_ratio:
        painter.strokePath(path.translated(shift, shift), pen)


@_paint_shape.register
def _paint_fill(shape: Fill, painter: QPainter) -> None:
    if len(shape.x) < 3:
        return
    path = pg.arrayToQPath(shape.x, shape.y, connect="finite")
    path.setFillRule(Qt.FillRule.WindingFill)
    # Solid fills are bars and cells, whose edges are crisper on whole pixels.
    antialias = shape.opacity < 1 and not _is_jagged(shape.x, shape.y, painter)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, antialias)
    painter.fillPath(path, _create_colour(shape.colour, shape.opacity))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)


def _render_symbol(shape: Dots, pixel_ratio: float) -> QPixmap:
    """Render one marker symbol at device resolution."""
    symbol, scale = _SYMBOLS[shape.shape]
    size, colour = shape.size * scale * pixel_ratio, _create_colour(shape.colour, shape.opacity)
    side_length = int(1.25 * size) + 2
    pixmap = QPixmap(side_length, side_length)
    pixmap.fill(Qt.GlobalColor.transparent)
    is_hollow = shape.shape == "ring"
    pen = pg.mkPen(None)
    if is_hollow or shape.edge_colour:
        pen = pg.mkPen(
            colour if is_hollow else shape.edge_colour,
            width=pixel_ratio * (1.7 if is_hollow else 1),
        )
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(side_length / 2, side_length / 2)
        drawSymbol(painter, symbol, size, pen, QBrush() if is_hollow else QBrush(colour))
    return pixmap


@_paint_shape.register
def _paint_dots(shape: Dots, painter: QPainter) -> None:
    if not len(shape.x):
        return
    pixel_ratio = get_pixel_ratio(painter)
    pixmap = _render_symbol(shape, pixel_ratio)
    side_length = pixmap.width()
    fragments = PrimitiveArray(QPainter.PixmapFragment, 10)
    fragments.resize(len(shape.x))
    fragment_array = fragments.ndarray()
    fragment_array[:, 0], fragment_array[:, 1] = (
        np.rint(coordinates * pixel_ratio - side_length / 2) + side_length / 2
        for coordinates in (shape.x, shape.y)
    )
    fragment_array[:, 2:] = 0, 0, side_length, side_length, 1, 1, 0, 1
    # In device pixels each symbol is an unscaled blit, which is sharp and fast.
    painter.save()
    painter.scale(1 / pixel_ratio, 1 / pixel_ratio)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.drawPixmapFragments(*fragments.drawargs(), pixmap)  # type: ignore[call-arg]
    painter.restore()


@_paint_shape.register
def _paint_raster(shape: Raster, painter: QPainter) -> None:
    pixels = np.ascontiguousarray(shape.pixels)
    height, width, _ = pixels.shape
    image = QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGBA8888)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, shape.smooth)
    premultiplied = image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
    painter.drawImage(to_qrectf(shape.box), premultiplied)
    painter.restore()


@_paint_shape.register
def _paint_text(shape: Text, painter: QPainter) -> None:
    family = painter.font().family()  # set by `paint_page`
    painter.save()
    painter.setPen(QColor(shape.colour))
    painter.translate(round(shape.x), round(shape.y))
    painter.rotate(-90 * shape.rotated)
    for line_index, line in enumerate(shape.lines):
        x = -shape.align * measure_text_width(line, shape.size, shape.bold, family)
        y = ((line_index - (len(shape.lines) - 1) / 2) * LINE_HEIGHT + 0.36) * shape.size
        for run_text, font, width, baseline_offset in _iter_text_runs(
            line, shape.size, shape.bold, family
        ):
            painter.setFont(font)
            painter.drawText(QPointF(round(x), round(y + baseline_offset)), run_text)
            x += width
    painter.restore()


def _paint_rules(painter: QPainter, x: Floats, y: Floats, colour: str) -> None:
    """Paint horizontal or vertical lines without antialiasing."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    if len(x):
        painter.strokePath(pg.arrayToQPath(x, y, connect="finite"), QPen(QColor(colour), 1))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)


def _paint_plot(painter: QPainter, plot: Plot) -> None:
    frame = plot.frame
    (left, top, right, bottom), palette, em = frame.box, frame.style.palette, frame.style.em
    x_ticks, y_ticks = (
        frame.x.to_position(plot.x.ticks.coordinates),
        frame.y.to_position(plot.y.ticks.coordinates),
    )

    def paint_vertical_rules(start: float, end: float, colour: str) -> None:
        _paint_rules(
            painter,
            join_outlines(x_ticks, x_ticks),
            join_outlines(np.full(len(x_ticks), start), end),
            colour,
        )

    def paint_horizontal_rules(start: float, end: float, colour: str) -> None:
        _paint_rules(
            painter,
            join_outlines(np.full(len(y_ticks), start), end),
            join_outlines(y_ticks, y_ticks),
            colour,
        )

    if plot.x.grid:
        paint_vertical_rules(top, bottom, palette.grid)
    if plot.y.grid:
        paint_horizontal_rules(left, right, palette.grid)
    painter.save()
    painter.setClipRect(to_qrectf(frame.box).toRect(), Qt.ClipOperation.IntersectClip)
    for shape in filterfalse(is_on_top, plot.shapes):
        _paint_shape(shape, painter)
    painter.restore()
    _paint_rules(
        painter, join_outlines(left, left, right), join_outlines(top, bottom, bottom), palette.frame
    )
    if not frame.x.axis.categories:
        paint_vertical_rules(bottom, bottom + TICK_LENGTH * em, palette.frame)
    if not frame.y.axis.categories:
        paint_horizontal_rules(left - TICK_LENGTH * em, left, palette.frame)

    ticks, text_colour = plot.x.ticks, palette.ink if frame.x.axis.categories else palette.muted
    for x, lines in zip(x_ticks, ticks.lines, strict=True):
        y = (
            bottom
            + TICK_GAP * em
            + (0 if ticks.rotated else compute_text_height(lines, ticks.size) / 2)
        )
        align = 1 if ticks.rotated else 0.5
        _paint_shape(
            Text(x, y, lines, text_colour, ticks.size, align, rotated=ticks.rotated), painter
        )
    ticks, text_colour = plot.y.ticks, palette.ink if frame.y.axis.categories else palette.muted
    for y, lines in zip(y_ticks, ticks.lines, strict=True):
        _paint_shape(
            Text(left - TICK_GAP * em, y, lines, text_colour, ticks.size, align=1), painter
        )
    for shape in (plot.x.label, plot.y.label, *filter(is_on_top, plot.shapes)):
        _paint_shape(shape, painter)


def paint_page(painter: QPainter, page: Page, family: str) -> None:
    """Paint the plots of `page`, then its page-level shapes, in the font `family`."""
    painter.setFont(_get_font(1, False, family))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for plot in page.plots:
        _paint_plot(painter, plot)
    for shape in page.shapes:
        _paint_shape(shape, painter)
