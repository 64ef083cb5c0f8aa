"""Marks, axes and panel widths for effects that are drawn without the rows' scatter."""

import math
from collections.abc import Sequence
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input
from evidencelab.figures.axis_limits import to_axis_coordinates, to_data_value
from evidencelab.figures.builders.panels.axes import choose_column_count
from evidencelab.figures.elements import Axis, Band, Colour, Figure, Line, Mark, Points
from evidencelab.study.exploration.plot_target import Curve

COLUMN_EMS, CHARACTER_EMS, LABEL_GAP_EMS = 16.0, 0.5, 0.8
MIN_PANEL_WIDTH, MAX_PANEL_WIDTH = 0.6, 3.2
RUG_FRACTION, MAX_RUG_TICKS = 0.035, 200
DODGE_WIDTH = 0.6


def build_series_marks(
    column: Input,
    grid: Floats,
    curve: Curve,
    colour: Colour,
    label: str,
    series_index: int = 0,
    series_count: int = 1,
    has_band: bool = True,
) -> list[Mark]:
    """Build a band and a line; for a category, points with error bars, offset by `series_index`."""
    if column.levels:
        x = grid + DODGE_WIDTH * ((series_index + 0.5) / series_count - 0.5)
        interval = curve.function if has_band else None
        return [Points(x, curve.mean, y_interval=interval, colour=colour, size=0.6, label=label)]
    band = Band(grid, *curve.function, strong=series_count == 1, colour=colour)
    return [*[band] * has_band, Line(grid, curve.mean, colour=colour, label=label)]


def select_class(curve: Curve, class_index: int) -> Curve:
    low, high = curve.function
    return Curve(curve.mean[class_index], (low[class_index], high[class_index]))


def scale_axis_to_curves(axis: Axis, curves: Sequence[Curve]) -> Axis:
    """Limit `axis` to `curves`, with space for a rug. Exceptionally wide bands are clipped."""
    means, lows, highs = (
        to_axis_coordinates(axis, np.concatenate([np.ravel(values) for values in arrays]))
        for arrays in zip(*((curve.mean, *curve.function) for curve in curves), strict=True)
    )
    if not np.isfinite(means).all():
        return axis
    max_excess = max(np.ptp(means), 3 * np.nanmedian(highs - lows))
    low = max(np.nanmin(lows), means.min() - max_excess)
    high = min(np.nanmax(highs), means.max() + max_excess)
    if not 0 < (span := high - low) < math.inf:
        return axis
    low, high = low - 2 * RUG_FRACTION * span, high + RUG_FRACTION * span
    return replace(axis, limits=(to_data_value(axis, low), to_data_value(axis, high)))


def build_rug(values: Floats, y_axis: Axis) -> list[Mark]:
    """Build ticks along the bottom of `y_axis`, at quantiles of `values`."""
    if y_axis.limits is None:
        return []
    low, high = to_axis_coordinates(y_axis, y_axis.limits)
    ticks = np.unique(np.quantile(values, np.linspace(0, 1, MAX_RUG_TICKS), method="nearest"))
    ends = [to_data_value(y_axis, y) for y in (low, low + RUG_FRACTION * (high - low))]
    y = np.tile([*ends, np.nan], len(ticks))
    return [Line(ticks.repeat(3), y, stroke="thin", colour="muted")]


def estimate_panel_width(column: Input) -> float:
    """Estimate the width, in figure columns, at which the labels of `column` fit unrotated."""
    if not column.levels:
        return 1.0
    word_length = max(len(word) for level in column.levels for word in level.split() or [""])
    line_length = max(word_length, max(map(len, column.levels)) / 2.5, 2)  # up to three lines
    ems = len(column.levels) * (CHARACTER_EMS * line_length + LABEL_GAP_EMS)
    ems = max(ems, CHARACTER_EMS * len(column.name))
    return float(np.clip(ems / COLUMN_EMS, MIN_PANEL_WIDTH, MAX_PANEL_WIDTH))


def fit_columns(figure: Figure) -> Figure:
    """Add columns until the panels need no more rows than panels of equal width would."""
    figure = replace(figure, columns=choose_column_count(len(figure.panels)))
    row_count = math.ceil(len(figure.panels) / figure.columns)
    while len(figure.arrange_rows()) > row_count:
        figure = replace(figure, columns=figure.columns + 1)
    return figure
