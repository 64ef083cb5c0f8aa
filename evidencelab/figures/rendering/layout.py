"""Page layout, shared by the screen and file renderers."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

from evidencelab.figures.axis_limits import View
from evidencelab.figures.elements import Figure, HeatMap, Panel
from evidencelab.figures.rendering.guides import (
    TICK_GAP,
    TickLabels,
    layout_colour_bar,
    layout_legend,
    layout_x_ticks,
    layout_y_ticks,
)
from evidencelab.figures.rendering.marks import draw_mark
from evidencelab.figures.rendering.shapes import (
    AxisTransform,
    Box,
    Frame,
    Primitive,
    Style,
    Text,
    compute_text_height,
)

_TITLE_SCALE, _NOTE_SCALE, _LETTER_SCALE = 1.1, 0.78, 1.25
_LABEL_GAP = 0.4
_MAX_ITERATIONS = 5
_FONT_SCALES = (1.0, 0.85, 0.7)
_MAX_STRETCH = 1.5
"""The factor by which panels of unequal widths may grow to fill their row."""


@dataclass(frozen=True)
class Guide:
    """A laid-out axis. If `grid` is true, each tick has a grid line."""

    ticks: TickLabels
    label: Text
    grid: bool


@dataclass(frozen=True)
class Plot:
    """The panel at `index` in its figure, with the shapes to clip to its frame."""

    index: int
    frame: Frame
    x: Guide
    y: Guide
    shapes: list[Primitive]


@dataclass(frozen=True)
class Page:
    """Plots, and the titles, legend, colour bars and messages around them."""

    plots: list[Plot]
    shapes: list[Primitive]
    is_too_small: bool


def layout_figure(
    figure: Figure, views: Sequence[View], area: Box, style: Style, reserved_width: float = 0
) -> Page:
    """Lay out `figure` in `area`, with one of `views` per panel.

    `reserved_width` is left empty at the right of the header's first row. The font size is
    reduced if the labels would leave no room for a plot.
    """
    for font_scale in _FONT_SCALES:
        scaled_style = replace(style, em=font_scale * style.em)
        page = _layout_page(figure, views, area, scaled_style, reserved_width)
        if not page.is_too_small:
            break
    return page


def _layout_page(
    figure: Figure, views: Sequence[View], area: Box, style: Style, reserved_width: float
) -> Page:
    shapes, top = layout_header(figure, area, style, reserved_width)
    top = max(top, area.top + 1.75 * style.em * bool(reserved_width))
    if not figure.panels:
        return Page([], shapes, is_too_small=False)
    grid = _Grid(figure, views, area._replace(top=top), style)
    plots = []
    for index, (panel, box) in enumerate(zip(figure.panels, grid.boxes, strict=True)):
        title = grid.layout_title(index)
        middle = box.top - _get_text_height(title) / 2 - 0.35 * style.em
        shapes.append(replace(title, x=box.left, y=middle))
        if panel.message:
            lines = style.wrap_text(panel.message, min(box.width, 36 * style.em), style.em)
            centre = (box.left + box.right) / 2, (box.top + box.bottom) / 2
            shapes.append(Text(*centre, lines, style.palette.muted, style.em))
        else:
            plots.append(grid.layout_plot(index))
            shapes += _layout_colour_bar(panel, box, style)[0]
            shapes += [grid.layout_letter(index)] * bool(panel.letter)
    return Page(plots, shapes, grid.is_too_small)


def layout_header(
    figure: Figure, area: Box, style: Style, reserved_width: float = 0
) -> tuple[list[Primitive], float]:
    """Lay out the title and legend; return their shapes and the y at which the panels start."""
    size = _TITLE_SCALE * style.em
    title = style.wrap_text(figure.title, area.width - reserved_width, size, bold=True)
    height = compute_text_height(title, size)
    heading = Text(area.left, area.top + height / 2, title, style.palette.ink, size, 0, bold=True)
    top = area.top + height + (0.25 * style.em if title else 0)
    right = area.right - (0 if title else reserved_width)
    entries, legend_height = layout_legend(figure, area._replace(top=top, right=right), style)
    return [heading, *entries], top + legend_height + (0.25 * style.em if entries else 0)


def _layout_colour_bar(panel: Panel, box: Box, style: Style) -> tuple[list[Primitive], float]:
    heat_maps = [mark for mark in panel.marks if isinstance(mark, HeatMap)]
    return layout_colour_bar(heat_maps[0], box, style) if heat_maps else ([], 0.0)


class _Grid:
    """The panels' boxes, found by iteration because margins and labels depend on the boxes."""

    def __init__(self, figure: Figure, views: Sequence[View], area: Box, style: Style) -> None:
        self.figure, self.views, self.area, self.style = figure, views, area, style
        panel_count = len(figure.panels)
        self.column_count = min(max(figure.columns, 1), panel_count)
        self.rows = figure.arrange_rows()
        self.row_count = len(self.rows)
        self.panel_rows = [row for row in self.rows for _ in row]
        """The row that contains each panel."""
        self.is_uniform = all(panel.width == 1 for panel in figure.panels)
        self.is_too_small = False
        em = style.em
        self.margins = [Box(3 * em, em, em, 2 * em)] * panel_count
        self.boxes = self._compute_boxes()
        for iteration in range(_MAX_ITERATIONS + 1):
            self.label_margins = margins = [self._compute_margins(i) for i in range(panel_count)]
            """The margins that the labels occupy, which `margins` may exceed."""
            if iteration > 1:  # monotonic margins prevent oscillation between two layouts
                margins = [
                    Box(*map(max, a, b, strict=False))
                    for a, b in zip(margins, self.margins, strict=True)
                ]
            if margins == self.margins or iteration == _MAX_ITERATIONS:
                break
            self.margins = margins
            self.boxes = self._compute_boxes()

    def _compute_boxes(self) -> list[Box]:
        margins, area, em = self.margins, self.area, self.style.em
        y_margins = [
            (max(margins[index].top for index in row), max(margins[index].bottom for index in row))
            for row in self.rows
        ]
        heights = [max(self.figure.panels[index].height for index in row) for row in self.rows]
        gap = 0.3 * em if self.is_uniform else em
        ys = _distribute_space(area.top, area.bottom, y_margins, heights, gap)
        boxes = [
            Box(x0, y0, x1, y1)
            for row, (y0, y1) in zip(self.rows, ys, strict=True)
            for x0, x1 in self._distribute_row(row)
        ]
        self.is_too_small = any(box.width < 3 * em or box.height < 2.5 * em for box in boxes)
        return boxes

    def _distribute_row(self, row: list[int]) -> list[tuple[float, float]]:
        """Compute the left and right edge of each panel in `row`."""
        area, columns = self.area, self.rows[0] if self.is_uniform else row
        widths = [self.figure.panels[index].width for index in columns]
        fraction = 1.0
        if self.row_count > 1:
            fraction = min(1.0, _MAX_STRETCH * sum(widths) / max(self.figure.columns, 1))
        margins = [self._get_column_margins(index) for index in columns]
        right = area.right - (1 - fraction) * area.width
        return _distribute_space(area.left, right, margins, widths, 0.4 * self.style.em)[: len(row)]

    def _get_column_margins(self, index: int) -> tuple[float, float]:
        """Return the left and right margins, which are equal for panels that are aligned."""
        column_index = index - self.panel_rows[index][0]
        aligned = [self.margins[index]]
        if self.is_uniform or not column_index:
            aligned = [self.margins[row[column_index]] for row in self.rows if row[column_index:]]
        return max(margin.left for margin in aligned), max(margin.right for margin in aligned)

    def layout_title(self, index: int) -> Text:
        """Wrap the panel's title, or else its notes, which break only between phrases."""
        panel, width, style = self.figure.panels[index], self.boxes[index].width, self.style
        if panel.title or not panel.notes:
            title = style.wrap_text(panel.title, width, style.em)
            return Text(0, 0, title, style.palette.ink, style.em, align=0)
        size, lines = _NOTE_SCALE * style.em, [panel.notes[0]]
        for note in panel.notes[1:]:
            if style.measure_width((f"{lines[-1]}, {note}",), size) <= width + 1.2 * style.em:
                lines[-1] += f", {note}"
            else:
                lines.append(note)
        return Text(0, 0, tuple(lines), style.palette.muted, size, align=0)

    def layout_letter(self, index: int) -> Text:
        """Position the panel's letter at the top of its left margin, clear of the title."""
        style, box, lines = self.style, self.boxes[index], (self.figure.panels[index].letter,)
        size = _LETTER_SCALE * style.em
        indent = max(self._get_column_margins(index)[0], 1.3 * style.measure_width(lines, size))
        y = box.top - compute_text_height(lines, size) / 2 - 0.3 * style.em
        return Text(box.left - indent, y, lines, style.palette.ink, size, align=0, bold=True)

    def _fit_label(self, text: str, max_width: float) -> Text:
        lines, size = self.style.fit_label(text, max_width)
        return Text(0, 0, lines, self.style.palette.ink, size)

    def _layout_x_axis(self, index: int) -> tuple[TickLabels, Text]:
        figure, box, style = self.figure, self.boxes[index], self.style
        axis = figure.panels[index].x
        fraction = 0.6 if figure.panels[index].width > figure.columns else 0.3
        max_extent = max(fraction * self.area.height / self.row_count, 5 * style.em)
        ticks = layout_x_ticks(axis, self.views[index][0], box.width, max_extent, style)
        panels_below = figure.panels[index + self.column_count :: self.column_count]
        if figure.share_x and any(not panel.message for panel in panels_below):
            return _remove_labels(ticks), self._fit_label("", 0)
        return ticks, self._fit_label(axis.label, box.width + style.em)

    def _layout_y_axis(self, index: int) -> tuple[TickLabels, Text]:
        box, style = self.boxes[index], self.style
        axis, max_extent = self.figure.panels[index].y, 0.38 * self.area.width / self.column_count
        ticks = layout_y_ticks(axis, self.views[index][1], box.height, max_extent, style)
        if index != self.panel_rows[index][0]:
            if self.figure.share_y:
                return _remove_labels(ticks), self._fit_label("", 0)
            if self.figure.panels[index - 1].y.label == axis.label:
                return ticks, self._fit_label("", 0)
        return ticks, self._fit_label(axis.label, box.height + 1.2 * style.em)

    def _compute_margins(self, index: int) -> Box:
        panel, em = self.figure.panels[index], self.style.em
        letter_height = compute_text_height((panel.letter,), _LETTER_SCALE * em) * bool(
            panel.letter
        )
        top = max(_get_text_height(self.layout_title(index)), letter_height) + 0.55 * em
        if panel.message:
            return Box(0, top, 0, 0)

        def compute_margin(ticks: TickLabels, label: Text) -> float:
            # Round to half an em, so that the frame does not move as labels change during a pan.
            label_extent = math.ceil(2 * ticks.extent / em - 0.3) * em / 2
            return (
                TICK_GAP * em
                + label_extent
                + (_LABEL_GAP * em + _get_text_height(label)) * bool(label.lines)
            )

        bar_width = _layout_colour_bar(panel, self.boxes[index], self.style)[1]
        if bar_width and index - self.panel_rows[index][0] + 1 < self.column_count:
            bar_width += 1.5 * em  # separates its label from the next panel
        return Box(
            compute_margin(*self._layout_y_axis(index)),
            top,
            max(bar_width, 1.2 * em),
            compute_margin(*self._layout_x_axis(index)),
        )

    def layout_plot(self, index: int) -> Plot:
        panel, box, style = self.figure.panels[index], self.boxes[index], self.style
        y_range = (box.top, box.bottom) if panel.y.categories else (box.bottom, box.top)
        x_view, y_view = self.views[index]
        x_transform = AxisTransform(panel.x, x_view, box.left, box.right)
        y_transform = AxisTransform(panel.y, y_view, *y_range)
        frame = Frame(box, x_transform, y_transform, style)
        x_tick_labels, x_label = self._layout_x_axis(index)
        y_tick_labels, y_label = self._layout_y_axis(index)
        em, margins = style.em, self.margins[index]
        left = box.left - self._get_column_margins(index)[0]
        x_tick_labels = _drop_overflowing_labels(
            x_tick_labels, x_transform, left, box.right + margins.right + 0.4 * em, style
        )
        # Align a row's x labels, unless that moves a label over 1.5 em from its axis.
        bottom_margins = (
            self.label_margins[neighbour].bottom for neighbour in self.panel_rows[index]
        )
        label_offset = max(
            bottom
            for bottom in bottom_margins
            if bottom <= self.label_margins[index].bottom + 1.5 * em
        )
        x_label_position = (
            (box.left + box.right) / 2,
            box.bottom + label_offset - _get_text_height(x_label) / 2,
        )
        y_label_position = left + _get_text_height(y_label) / 2, (box.top + box.bottom) / 2
        has_heat_map = any(isinstance(mark, HeatMap) for mark in panel.marks)
        show_grid = self.figure.show_grid and not has_heat_map
        return Plot(
            index,
            frame,
            Guide(
                x_tick_labels,
                replace(x_label, x=x_label_position[0], y=x_label_position[1]),
                show_grid and not panel.x.categories,
            ),
            Guide(
                y_tick_labels,
                replace(y_label, x=y_label_position[0], y=y_label_position[1], rotated=True),
                show_grid and not panel.y.categories,
            ),
            [shape for mark in panel.marks for shape in draw_mark(mark, frame)],
        )


def _get_text_height(label: Text) -> float:
    return compute_text_height(label.lines, label.size)


def _remove_labels(ticks: TickLabels) -> TickLabels:
    return replace(ticks, lines=((),) * len(ticks.coordinates), extent=0.0)


def _drop_overflowing_labels(
    ticks: TickLabels, transform: AxisTransform, left: float, right: float, style: Style
) -> TickLabels:
    """Remove the tick labels that would extend beyond `left` or `right`."""
    if ticks.rotated:
        return ticks
    lines = (
        label if style.measure_width(label, ticks.size) / 2 <= min(x - left, right - x) else ()
        for x, label in zip(transform.to_position(ticks.coordinates), ticks.lines, strict=True)
    )
    return replace(ticks, lines=tuple(lines))


def _distribute_space(
    start: float, end: float, margins: list[tuple[float, float]], weights: list[float], gap: float
) -> list[tuple[float, float]]:
    """Split [`start`, `end`], minus `margins` and gaps, in proportion to `weights`."""
    free_length = end - start - sum(map(sum, margins)) - gap * (len(margins) - 1)
    intervals = []
    for (leading, trailing), weight in zip(margins, weights, strict=True):
        length = max(free_length * weight / sum(weights), 1.0)
        intervals.append((start + leading, start + leading + length))
        start += leading + length + trailing + gap
    return intervals
