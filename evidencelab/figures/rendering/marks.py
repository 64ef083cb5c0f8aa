"""Conversion of each mark type to drawing primitives and to legend samples."""

from collections.abc import Iterator
from copy import replace
from functools import singledispatch

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.figures import elements
from evidencelab.figures.axis_limits import get_matrix_edges, to_axis_coordinates
from evidencelab.figures.palette import Palette, map_to_rgba
from evidencelab.figures.rendering.scatter import draw_points
from evidencelab.figures.rendering.shapes import (
    SMALL_FONT_SCALE,
    Box,
    Curve,
    Dots,
    Fill,
    Frame,
    Primitive,
    Raster,
    Text,
    build_rectangles,
    join_outlines,
)
from evidencelab.figures.text import to_single_line

_MAX_BAR_THICKNESS = 3.0  # ems
# Width in ems, opacity and dashes.
_STROKES: dict[elements.Stroke, tuple[float, float, tuple[float, ...]]] = {
    "solid": (0.16, 1.0, ()),
    "thick": (0.22, 1.0, ()),
    "dashed": (0.12, 1.0, (4, 2.5)),
    "dotted": (0.12, 1.0, (1, 2)),
    "thin": (0.075, 1.0, ()),
    "faint": (0.075, 0.38, ()),
}


@singledispatch
def draw_mark(mark: elements.Mark, frame: Frame) -> Iterator[Primitive]:
    """Yield the primitives of `mark`, in the page coordinates of `frame`."""
    raise TypeError(f"{type(mark).__name__} cannot be drawn")


draw_mark.register(elements.Points, draw_points)


def _build_stroke(
    x: Floats, y: Floats, mark: elements.Line | elements.Rule, frame: Frame, weight: float
) -> Curve:
    width, opacity, dashes = _STROKES[mark.stroke]
    colour = frame.style.palette.resolve_colour(mark.colour)
    return Curve(x, y, colour, weight * width * frame.style.em, opacity, dashes)


def _decimate_curve(x: Floats, y: Floats, box: Box) -> tuple[Floats, Floats]:
    """Reduce a long curve with sorted `x` to its minimum and maximum per half page unit."""
    if len(x) < 8 * box.width or not (np.diff(x) >= 0).all():
        return x, y
    first, last = np.searchsorted(x, (box.left, box.right))
    x, y = x[max(first - 1, 0) : last + 1], y[max(first - 1, 0) : last + 1]
    if len(x) < 8 * box.width:
        return x, y
    starts = np.flatnonzero(np.diff(np.floor(2 * x), prepend=-np.inf))
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()


@draw_mark.register
def _(mark: elements.Line, frame: Frame) -> Iterator[Primitive]:
    x = frame.x(mark.x)
    for y in np.atleast_2d(frame.y(mark.y)):
        yield _build_stroke(*_decimate_curve(x, y, frame.box), mark, frame, 1)


@draw_mark.register
def _(mark: elements.Band, frame: Frame) -> Iterator[Primitive]:
    def transform_bound(values: Floats) -> Floats:
        positions = frame.y(values)
        return np.where(np.isnan(positions), frame.y.to_clamped_position(values), positions)

    x, low, high = frame.x(mark.x), transform_bound(mark.low), transform_bound(mark.high)
    is_valid = ~np.isnan(x + low + high)
    colour = frame.style.palette.resolve_colour(mark.colour)
    for start, stop in np.flatnonzero(np.diff(is_valid, prepend=False, append=False)).reshape(
        -1, 2
    ):
        (x0, y0), (x1, y1) = (
            _decimate_curve(x[start:stop], y[start:stop], frame.box) for y in (low, high)
        )
        opacity = 0.3 if mark.strong else 0.15
        yield Fill(np.append(x0, x1[::-1]), np.append(y0, y1[::-1]), colour, opacity)


@draw_mark.register
def _(mark: elements.Rule, frame: Frame) -> Iterator[Primitive]:
    left, top, right, bottom = frame.box
    if mark.x is not None:
        yield _build_stroke(frame.x([mark.x] * 2), np.array([top, bottom]), mark, frame, 0.7)
    if mark.y is not None:
        yield _build_stroke(np.array([left, right]), frame.y([mark.y] * 2), mark, frame, 0.7)


@draw_mark.register
def _(mark: elements.Span, frame: Frame) -> Iterator[Primitive]:
    left, right = frame.x.to_clamped_position(mark.x or (-np.inf, np.inf))
    bottom, top = frame.y.to_clamped_position(mark.y or (-np.inf, np.inf))
    yield Fill(
        *build_rectangles(left, top, right, bottom),
        frame.style.palette.resolve_colour(mark.colour),
        0.13,
    )


@draw_mark.register
def _(mark: elements.Bars, frame: Frame) -> Iterator[Primitive]:
    value_transform, position_transform = (
        (frame.x, frame.y) if mark.horizontal else (frame.y, frame.x)
    )
    centres = np.asarray(mark.positions, dtype=float)
    near_edges = position_transform(centres - mark.width / 2)
    far_edges = position_transform(centres + mark.width / 2)
    if mark.horizontal:  # limit the thickness when a tall panel has few bars
        excess = np.sign(far_edges - near_edges) * np.maximum(
            np.abs(far_edges - near_edges) - _MAX_BAR_THICKNESS * frame.style.em, 0
        )
        near_edges, far_edges = near_edges + excess / 2, far_edges - excess / 2
    ends = value_transform.to_clamped_position(mark.values)
    bases = np.broadcast_to(value_transform.to_clamped_position(mark.base), ends.shape)
    edge_coordinates = np.array(
        [bases, near_edges, ends, far_edges]
        if mark.horizontal
        else [near_edges, bases, far_edges, ends]
    )
    colours = np.array(
        [*map(frame.style.palette.resolve_colour, mark.colours or [mark.colour] * len(ends))]
    )
    for colour in dict.fromkeys(colours):
        outlines = build_rectangles(*edge_coordinates[:, colours == colour])
        yield Fill(*outlines, str(colour), 0.42 if mark.pale else 1.0)
    for text, base, end, near_edge, far_edge in zip(
        mark.texts, bases, ends, near_edges, far_edges, strict=False
    ):
        if np.isnan(near_edge + far_edge):
            continue
        end = base if np.isnan(end) else end
        direction = np.sign(end - base) or np.sign(value_transform.scale_factor)
        candidates = _generate_bar_labels(
            mark, frame, text, (base, end, direction), (near_edge, far_edge)
        )
        yield from _draw_first_fitting_label(candidates, frame, 0)


def _generate_bar_labels(
    mark: elements.Bars,
    frame: Frame,
    text: str,
    bar_extent: tuple[float, ...],
    edge_coordinates: tuple[float, float],
) -> Iterator[Text]:
    """Yield label candidates by preference: after the bar's end, inside it, before its base."""
    (base, end, direction), em, palette = bar_extent, frame.style.em, frame.style.palette
    lines, middle = (to_single_line(text),), sum(edge_coordinates) / 2
    size = SMALL_FONT_SCALE * em
    if mark.horizontal:
        size = float(np.clip(abs(edge_coordinates[1] - edge_coordinates[0]), 0.65 * em, size))
    length = frame.style.measure_width(lines, size) if mark.horizontal else size
    step = direction * (length / 2 + 0.35 * em)
    positions = [(end + step, palette.ink), (base - step, palette.ink)]
    if abs(end - base) > 2 * abs(step):
        positions.insert(1, (end - step, palette.data if mark.pale else palette.ground))
    for centre, colour in positions:
        x, y = (centre, middle) if mark.horizontal else (middle, centre)
        yield Text(x, y, lines, colour, size)


def _draw_first_fitting_label(
    candidates: Iterator[Text], frame: Frame, pad: float
) -> Iterator[Primitive]:
    """Yield the first candidate that fits, on a translucent background unless inside a bar."""
    palette = frame.style.palette
    for text in candidates:
        if box := frame.reserve_label(text):
            if text.colour == palette.ink:
                background = build_rectangles(
                    box.left - pad, box.top - pad, box.right + pad, box.bottom + pad
                )
                yield Fill(*background, palette.ground, 0.8, overlay=True)
            yield text
            return


@draw_mark.register
def _(mark: elements.Marker, frame: Frame) -> Iterator[Primitive]:
    palette, em = frame.style.palette, frame.style.em
    x_points, y_points = frame.x([mark.x]), frame.y([mark.y])
    x, y, colour = float(x_points[0]), float(y_points[0]), palette.resolve_colour(mark.colour)
    if not frame.box.intersects_box(Box(x - 1, y - 1, x + 1, y + 1)):
        return
    if mark.handle:
        yield Dots(x_points, y_points, colour, 1.7 * em, opacity=0.25, overlay=True)
    yield Dots(
        x_points, y_points, colour, 0.8 * em, mark.shape, edge_colour=palette.ground, overlay=True
    )
    frame.label_boxes.append(Box(x - em / 2, y - em / 2, x + em / 2, y + em / 2))
    lines = (to_single_line(mark.text),) if mark.text.strip() else ()
    offsets = [(1, -1), (-1, -1), (1, 1), (-1, 1), (0, -1.4), (0, 1.4), (1, 2.4), (-1, 2.4)]
    candidates = (
        Text(
            x + 0.85 * em * dx,
            y + 0.8 * em * dy,
            lines,
            palette.ink,
            SMALL_FONT_SCALE * em,
            (1 - dx) / 2,
        )
        for dx, dy in (offsets if lines else [])
    )
    yield from _draw_first_fitting_label(candidates, frame, 0.2 * em)


def get_colour_scale(
    mark: elements.HeatMap, palette: Palette
) -> tuple[tuple[str, ...], elements.Limits]:
    """Return a heat map's colour stops and the value range that they span."""
    finite = mark.values[np.isfinite(mark.values)]
    low, high = mark.limits or ((finite.min(), finite.max()) if finite.size else (0.0, 1.0))
    if mark.diverging:
        max_magnitude = float(max(abs(low), abs(high))) or 1.0
        return palette.diverging, (-max_magnitude, max_magnitude)
    return palette.sequential, (float(low), float(high if high > low else low + (abs(low) or 1)))


@draw_mark.register
def _(mark: elements.HeatMap, frame: Frame) -> Iterator[Primitive]:
    if min(mark.values.shape) < 2:
        return
    stops, (low, high) = get_colour_scale(mark, frame.style.palette)
    x, y = (
        (
            transform.scale_factor * (to_axis_coordinates(transform.axis, grid) - transform.view[0])
            + transform.start
        )
        for transform, grid in ((frame.x, mark.x), (frame.y, mark.y))
    )
    values = np.clip(mark.values, low - 1e3 * (high - low), high + 1e3 * (high - low))
    if y[0] > y[-1]:
        y, values = y[::-1], values[::-1]
    # Scale only the visible cells, which bounds the image size at high zoom.
    box = frame.box
    columns = _slice_visible_cells(x, box.left, box.right)
    rows = _slice_visible_cells(y, box.top, box.bottom)
    x, y, values = x[columns], y[rows], values[rows, columns]
    if min(values.shape) < 2:
        return
    dx, dy = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2
    area = Box(x[0] - dx, y[0] - dy, x[-1] + dx, y[-1] + dy)
    yield Raster(map_to_rgba(stops, (values - low) / (high - low)), area, smooth=True)
    if mark.contours:
        from contourpy import contour_generator

        generator = contour_generator(
            x, y, np.ma.masked_invalid(values), line_type="ChunkCombinedNan"
        )
        for level in mark.contours:
            if (points := np.asarray(generator.lines(level)[0][0])).ndim:
                ink, width = frame.style.palette.ink, 0.07 * frame.style.em
                yield Curve(points[:, 0], points[:, 1], ink, width, 0.45)


@draw_mark.register
def _(mark: elements.Region, frame: Frame) -> Iterator[Primitive]:
    from contourpy import contour_generator

    generator = contour_generator(
        frame.x(mark.x),
        frame.y(mark.y),
        mark.values,
        line_type="ChunkCombinedNan",
        fill_type="ChunkCombinedOffset",
    )
    vertices, offsets = (chunks[0] for chunks in generator.filled(0, np.inf))
    if vertices is None:
        return
    # Returning to one vertex after each ring makes a single polygon, in which holes stay empty.
    outline = np.insert(np.asarray(vertices), np.asarray(offsets, int)[1:], vertices[0], axis=0)
    yield Fill(outline[:, 0], outline[:, 1], frame.style.palette.resolve_colour(mark.colour), 0.16)
    if (points := np.asarray(generator.lines(0)[0][0])).ndim:
        yield Curve(points[:, 0], points[:, 1], frame.style.palette.muted, 0.07 * frame.style.em, 1)


def _slice_visible_cells(centres: Floats, low: float, high: float) -> slice:
    first, last = np.searchsorted(centres, (low, high))
    return slice(max(first - 2, 0), last + 2)


@draw_mark.register
def _(mark: elements.Matrix, frame: Frame) -> Iterator[Primitive]:
    palette, gap = frame.style.palette, 0.06 * frame.style.em
    edges, levels = frame.x(get_matrix_edges(mark)), frame.y(np.arange(len(mark.cells) + 1) - 0.5)
    tops, bottoms = np.minimum(levels[:-1], levels[1:]), np.maximum(levels[:-1], levels[1:])
    for filled, colour in (
        (mark.cells == 0, palette.grid),
        (mark.cells > 0, palette.resolve_colour(mark.colour)),
        (mark.cells < 0, palette.resolve_colour(mark.negative_colour)),
    ):
        # Neighbouring cells are merged, or narrow columns would show seams.
        row, column = np.nonzero(np.diff(filled, axis=1, prepend=False, append=False))
        row, first, last = row[::2], column[::2], column[1::2]
        edge_coordinates = edges[first], tops[row] + gap, edges[last], bottoms[row] - gap
        yield Fill(*build_rectangles(*edge_coordinates), colour)
    separators = edges[1:-1][np.diff(edges)[:-1] > 6 * gap]
    y_points = join_outlines(np.full(len(separators), levels[0]), levels[-1])
    yield Curve(join_outlines(separators, separators), y_points, palette.ground, 1.4 * gap)


_UNIT_INTERVAL, _MIDDLE = np.array([0.0, 1.0]), np.array([0.5])


@singledispatch
def build_legend_samples(mark: elements.Mark) -> list[elements.Mark]:
    """Build the labelled marks, in the unit square, that represent `mark` in the legend."""
    return []


@build_legend_samples.register
def _(mark: elements.Points) -> list[elements.Mark]:
    return [replace(mark, x=_MIDDLE, y=_MIDDLE, x_interval=None, y_interval=None)]


@build_legend_samples.register(elements.Line)
@build_legend_samples.register(elements.Rule)
def _(mark: elements.Line | elements.Rule) -> list[elements.Mark]:
    return [
        elements.Line(
            _UNIT_INTERVAL,
            _MIDDLE[[0, 0]],
            stroke=mark.stroke,
            label=mark.label,
            colour=mark.colour,
        )
    ]


@build_legend_samples.register
def _(mark: elements.Band) -> list[elements.Mark]:
    return [replace(mark, x=_UNIT_INTERVAL, low=np.zeros(2), high=np.ones(2))]


@build_legend_samples.register(elements.Span)
@build_legend_samples.register(elements.Region)
def _(mark: elements.Span | elements.Region) -> list[elements.Mark]:
    return [elements.Span(label=mark.label, colour=mark.colour)]


@build_legend_samples.register
def _(mark: elements.Marker) -> list[elements.Mark]:
    return [replace(mark, x=0.5, y=0.5, text="", handle="")]


@build_legend_samples.register
def _(mark: elements.Bars) -> list[elements.Mark]:
    colour = "muted" if len(set(mark.colours)) > 1 else (*mark.colours, mark.colour)[0]
    return [elements.Bars(_MIDDLE, np.ones(1), label=mark.label, colour=colour, pale=mark.pale)]


@build_legend_samples.register
def _(mark: elements.Matrix) -> list[elements.Mark]:
    kinds = ((mark.label, mark.colour), (mark.negative_label, mark.negative_colour))
    return [
        elements.Bars(_MIDDLE, np.ones(1), label=label, colour=colour) for label, colour in kinds
    ]
