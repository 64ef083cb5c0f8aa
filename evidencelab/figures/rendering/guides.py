"""Layout of tick labels, the legend and colour bars."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evidencelab.figures.axis_limits import clamp_limits
from evidencelab.figures.elements import Axis, Figure, HeatMap, Limits, Mark
from evidencelab.figures.palette import map_to_rgba
from evidencelab.figures.rendering.marks import build_legend_samples, draw_mark, get_colour_scale
from evidencelab.figures.rendering.shapes import (
    LINE_HEIGHT,
    SMALL_FONT_SCALE,
    AxisTransform,
    Box,
    Curve,
    Frame,
    Primitive,
    Raster,
    Style,
    Text,
    compute_text_height,
    join_outlines,
)
from evidencelab.figures.rendering.ticks import choose_ticks
from evidencelab.figures.text import is_elided

TICK_LENGTH = 0.3  # a tick's length, in ems
TICK_GAP = 0.55  # from the axis to its tick labels
HAIRLINE = 0.07
_MAX_CATEGORY_LINES = 5
_CATEGORY_LAYOUTS = (
    *((1, 0.9, False), (1, 0.78, False), (1.3, 0.78, False), (1.6, 0.78, False)),
    *((1.6, 0.65, False), (1.9, 0.65, True)),
)
"""By preference: the multiple of the usual extent, the relative font size, and word breaking."""


@dataclass(frozen=True)
class TickLabels:
    """Ticks at `coordinates`, with label `lines`; `extent` is perpendicular to the axis."""

    coordinates: tuple[float, ...]
    lines: tuple[tuple[str, ...], ...]
    size: float
    extent: float
    rotated: bool = False


def _layout_categories(
    axis: Axis,
    view_limits: Limits,
    spacing: float,
    max_extent: float,
    style: Style,
    rotated: bool = False,
) -> TickLabels:
    """Lay out category labels perpendicular to the axis, reducing the font before skipping any.

    They exceed `max_extent` if that avoids eliding one.
    """
    size = min(max(spacing / 1.1, 0.65 * style.em), SMALL_FONT_SCALE * style.em)
    indices = _get_visible_categories(axis, view_limits)[:: math.ceil(size / spacing)]
    names = [axis.categories[i] for i in indices]
    for extent_scale, font_scale, break_words in _CATEGORY_LAYOUTS:
        size = min(size, font_scale * style.em)
        max_lines = max(1, min(_MAX_CATEGORY_LINES, int(spacing / (size * LINE_HEIGHT))))
        width = extent_scale * max_extent
        lines = tuple(
            style.wrap_text(name, width, size, max_lines, break_words=break_words) for name in names
        )
        if not any(map(is_elided, names, lines, strict=True)):
            break
    extent = max((style.measure_width(name, size) for name in lines), default=0.0)
    return TickLabels(tuple(indices), lines, size, extent, rotated)


def _get_visible_categories(axis: Axis, view_limits: Limits) -> range:
    return range(
        max(math.ceil(view_limits[0]), 0), min(math.floor(view_limits[1]) + 1, len(axis.categories))
    )


def layout_y_ticks(
    axis: Axis, view_limits: Limits, length: float, max_extent: float, style: Style
) -> TickLabels:
    """Lay out the tick labels of a y axis; category labels prefer `max_extent` as their width."""
    if axis.categories:
        return _layout_categories(
            axis, view_limits, length / (view_limits[1] - view_limits[0]), max_extent, style
        )
    label_spacing = min(max(length / 7, 1.7 * style.em), 4 * style.em)
    size = SMALL_FONT_SCALE * style.em
    ticks = choose_ticks(axis, view_limits, length, lambda _: label_spacing)
    lines = tuple((label,) for _, label in ticks)
    extent = max((style.measure_width(label, size) for label in lines), default=0.0)
    return TickLabels(tuple(coordinate for coordinate, _ in ticks), lines, size, extent)


def layout_x_ticks(
    axis: Axis, view_limits: Limits, length: float, max_extent: float, style: Style
) -> TickLabels:
    """Lay out x tick labels. Long category labels are rotated, preferably within `max_extent`."""
    size = SMALL_FONT_SCALE * style.em
    if axis.categories:
        spacing, indices = (
            length / (view_limits[1] - view_limits[0]),
            _get_visible_categories(axis, view_limits),
        )
        words = tuple(word for i in indices for word in axis.categories[i].split())
        size *= min(1, 0.97 * (spacing - size / 2) / max(style.measure_width(words, size), size))
        names = [axis.categories[i] for i in indices]
        lines = (
            tuple(style.wrap_text(name, spacing - size / 2, size, 4) for name in names)
            if size >= 0.72 * style.em
            else ()
        )
        if (names and not lines) or any(map(is_elided, names, lines, strict=True)):
            return _layout_categories(axis, view_limits, spacing, max_extent, style, rotated=True)
        extent = max((compute_text_height(name, size) for name in lines), default=0.0)
        return TickLabels(tuple(indices), lines, size, extent)

    def compute_label_spacing(label: str) -> float:
        return max(
            style.measure_width((label,), size) + 1.3 * style.em, min(length / 9, 6 * style.em)
        )

    ticks = choose_ticks(axis, view_limits, length, compute_label_spacing)
    lines = tuple((label,) for _, label in ticks)
    return TickLabels(tuple(coordinate for coordinate, _ in ticks), lines, size, size * LINE_HEIGHT)


def layout_legend(figure: Figure, area: Box, style: Style) -> tuple[list[Primitive], float]:
    """Lay out the legend in rows from the top of `area`; return its shapes and height."""
    if not figure.show_legend:
        return [], 0.0
    entries: dict[str, dict[type, Mark]] = {}
    marks = (mark for panel in figure.panels if not panel.message for mark in panel.marks)
    for sample in (
        sample for mark in marks for sample in build_legend_samples(mark) if sample.label.strip()
    ):
        entries.setdefault(sample.label, {}).setdefault(type(sample), sample)
    em, size = style.em, SMALL_FONT_SCALE * style.em
    swatch, indent, pitch = 1.5 * em, 1.9 * em, 1.4 * em
    shapes: list[Primitive] = []
    x, top, row_height = area.left, area.top, 0.0
    for label, label_samples in entries.items():
        lines = style.wrap_text(label, area.width - indent, size)
        width = indent + style.measure_width(lines, size)
        height = compute_text_height(lines[1:], size) + pitch
        if x > area.left and x + width > area.right:
            x, top, row_height = area.left, top + row_height, 0.0
        box = Box(x, top + height / 2 - 0.4 * em, x + swatch, top + height / 2 + 0.4 * em)
        x_transform = AxisTransform(Axis(), (0, 1), x, box.right)
        y_transform = AxisTransform(Axis(), (0, 1), box.bottom, box.top)
        # An oversized frame keeps the point density low, so that sample dots have full size.
        frame = Frame(
            Box(0, 0, box.right + 20 * em, box.bottom + 20 * em), x_transform, y_transform, style
        )
        shapes += [shape for sample in label_samples.values() for shape in draw_mark(sample, frame)]
        shapes.append(Text(x + indent, top + height / 2, lines, style.palette.ink, size, align=0))
        x, row_height = x + width + 1.2 * em, max(row_height, height)
    return shapes, top + row_height - area.top


def layout_colour_bar(mark: HeatMap, panel_box: Box, style: Style) -> tuple[list[Primitive], float]:
    """Lay out a colour bar to the right of `panel_box`; return its shapes and width."""
    em, palette = style.em, style.palette
    stops, limits = get_colour_scale(mark, palette)
    transform = AxisTransform(Axis(), clamp_limits(Axis(), limits), panel_box.bottom, panel_box.top)
    ticks = layout_y_ticks(transform.axis, transform.view, panel_box.height, 0, style)
    bar = Box(
        panel_box.right + 1.1 * em, panel_box.top, panel_box.right + 1.9 * em, panel_box.bottom
    )
    label = style.wrap_text(mark.label, bar.height, em)
    edge = bar.right + TICK_GAP * em + ticks.extent + (0.4 * em if label else 0)

    def generate_shapes() -> Iterator[Primitive]:
        yield Raster(map_to_rgba(stops, np.linspace(1, 0, 256)[:, None]), bar, smooth=False)
        levels = transform([level for level in mark.contours if limits[0] < level < limits[1]])
        x_points = join_outlines(np.full(len(levels), bar.left), bar.right)
        yield Curve(x_points, join_outlines(levels, levels), palette.ink, HAIRLINE * em, 0.45)
        ys = transform(ticks.coordinates)
        x_points = join_outlines(np.full(len(ys), bar.right), bar.right + TICK_LENGTH * em)
        yield Curve(x_points, join_outlines(ys, ys), palette.muted, HAIRLINE * em)
        for y, lines in zip(ys, ticks.lines, strict=True):
            yield Text(bar.right + TICK_GAP * em, y, lines, palette.ink, ticks.size, align=0)
        middle = edge + compute_text_height(label, em) / 2, (bar.top + bar.bottom) / 2
        yield Text(*middle, label, palette.ink, em, rotated=True)

    return list(generate_shapes()), edge + compute_text_height(label, em) - panel_box.right
