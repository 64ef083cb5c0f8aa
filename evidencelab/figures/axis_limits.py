"""The visible range of each panel, in axis coordinates: the value, or log₁₀ on a log axis."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from numpy.typing import ArrayLike

from evidencelab.arrays import Floats
from evidencelab.figures import elements
from evidencelab.figures.elements import Axis, Figure, Limits

type View = tuple[Limits, Limits]
"""The (min, max) axis coordinates of x and of y."""


def to_axis_coordinates(axis: Axis, values: ArrayLike) -> Floats:
    """Convert data `values` to axis coordinates; on a log axis, values ≤ 0 become non-finite."""
    numbers = np.asarray(values, dtype=float)
    if axis.scale != "log":
        return numbers
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log10(numbers)


def to_data_value(axis: Axis, axis_coordinate: float) -> float:
    """Invert `to_axis_coordinates` for one coordinate."""
    return float(10.0**axis_coordinate if axis.scale == "log" else axis_coordinate)


def get_matrix_edges(mark: elements.Matrix) -> Floats:
    """Return the x edges of the matrix's k columns, shape (k + 1,)."""
    return np.arange(mark.cells.shape[1] + 1) - 0.5 if mark.edges is None else mark.edges


@dataclass(frozen=True)
class _Extent:
    """Values that must be visible, with a `margin` as a fraction of the axis span."""

    values: Sequence[ArrayLike] = ()
    margin: float = 0.04
    is_base: bool = False


@singledispatch
def _get_extents(mark: elements.Mark) -> tuple[_Extent, _Extent]:
    raise TypeError(f"{type(mark).__name__} has no extent")


@_get_extents.register
def _(mark: elements.Points) -> tuple[_Extent, _Extent]:
    x_values, y_values = (mark.x, *(mark.x_interval or ())), (mark.y, *(mark.y_interval or ()))
    size_factor = max(mark.size, 1) ** 0.8
    return _Extent(x_values, 0.025 * size_factor), _Extent(y_values, 0.05 * size_factor)


@_get_extents.register
def _(mark: elements.Line) -> tuple[_Extent, _Extent]:
    return _Extent([mark.x], 0), _Extent([mark.y])


@_get_extents.register
def _(mark: elements.Band) -> tuple[_Extent, _Extent]:
    return _Extent([mark.x], 0), _Extent([mark.low, mark.high])


@_get_extents.register
def _(mark: elements.Bars) -> tuple[_Extent, _Extent]:
    centres = np.asarray(mark.positions)
    position_extent = _Extent([centres - mark.width / 2, centres + mark.width / 2], 0.02)
    text_length = max(map(len, mark.texts), default=0)
    margin = (
        min(0.04 + 0.035 * text_length, 0.3) if mark.horizontal else 0.14 if text_length else 0.05
    )
    value_extent = _Extent([mark.values], margin)
    return (value_extent, position_extent) if mark.horizontal else (position_extent, value_extent)


@_get_extents.register(elements.Rule)
@_get_extents.register(elements.Span)
@_get_extents.register(elements.Marker)
def _(mark: elements.Rule | elements.Span | elements.Marker) -> tuple[_Extent, _Extent]:
    margin = 0 if isinstance(mark, elements.Marker) else 0.04  # a marker may overhang the frame
    x_extent, y_extent = (
        _Extent([] if value is None else [value], margin) for value in (mark.x, mark.y)
    )
    return x_extent, y_extent


@_get_extents.register(elements.HeatMap)
@_get_extents.register(elements.Region)
def _(mark: elements.HeatMap | elements.Region) -> tuple[_Extent, _Extent]:
    return _Extent([mark.x], 0), _Extent([mark.y], 0)


@_get_extents.register
def _(mark: elements.Matrix) -> tuple[_Extent, _Extent]:
    return _Extent([get_matrix_edges(mark)], 0), _Extent([[-0.5, len(mark.cells) - 0.5]], 0)


def _list_extents(panel: elements.Panel, axis_index: int) -> list[_Extent]:
    marks = [mark for mark in panel.marks if mark.sets_view]
    # A bar's base has no margin, so that it touches the axis.
    bases = [
        mark.base
        for mark in marks
        if isinstance(mark, elements.Bars) and mark.horizontal == (axis_index == 0)
    ]
    return [*(_get_extents(mark)[axis_index] for mark in marks), _Extent(bases, 0, is_base=True)]


def _find_extremes(axis: Axis, extent: _Extent) -> list[float]:
    extremes = []
    for values in extent.values:
        coordinates = to_axis_coordinates(axis, values)
        finite = np.isfinite(coordinates)
        if not finite.all():  # avoids copying large arrays in the common case
            coordinates = coordinates[finite]
        extremes += [float(coordinates.min()), float(coordinates.max())] if coordinates.size else []
    return extremes


def _compute_limits(panels: Sequence[elements.Panel], axis_index: int) -> Limits:
    """Compute the common range of `panels` on the x (`axis_index` 0) or y (1) axis."""
    axes = [(panel.x, panel.y)[axis_index] for panel in panels]
    axis = axes[0]
    for fixed_limits in (
        to_axis_coordinates(axis, other_axis.limits) for other_axis in axes if other_axis.limits
    ):
        if np.isfinite(fixed_limits).all():
            return clamp_limits(axis, (float(fixed_limits.min()), float(fixed_limits.max())))
    if axis.categories:
        return -0.5, len(axis.categories) - 0.5
    extents = [extent for panel in panels for extent in _list_extents(panel, axis_index)]
    ranges = [
        (bounds, extent.margin) for extent in extents if (bounds := _find_extremes(axis, extent))
    ]
    if not ranges:
        return 0.0, 1.0
    low, high = min(min(bounds) for bounds, _ in ranges), max(max(bounds) for bounds, _ in ranges)
    span = high - low
    lower_limit = min(min(bounds) - margin * span for bounds, margin in ranges)
    upper_limit = max(max(bounds) + margin * span for bounds, margin in ranges)
    if axis.scale == "count":  # add space for the first and last tick labels
        lower_limit = min(lower_limit, np.ceil(low) - 0.3)
        upper_limit = max(upper_limit, np.floor(high) + 0.3)
    has_zero_base = any(extent.is_base and 0 in _find_extremes(axis, extent) for extent in extents)
    if has_zero_base and low == 0:
        return clamp_limits(axis, (0.0, upper_limit or 1.0))
    return clamp_limits(axis, (lower_limit, 0.0 if has_zero_base and high == 0 else upper_limit))


def clamp_limits(axis: Axis, limits: Limits) -> Limits:
    """Clamp or widen `limits` to a range that floating-point ticks can subdivide."""
    bound = 290.0 if axis.scale == "log" else 1e290
    low, high = (min(max(end, -bound), bound) for end in limits)
    if low == high:
        half = 1.0 if axis.scale in ("date", "count", "log") else abs(low) * 0.05 or 1.0
        low, high = low - half, high + half
    min_span = max(1e-13 * max(abs(low), abs(high)), 1e-12 if axis.scale == "log" else 1e-290)
    return (low, high) if high - low >= min_span else (low - min_span, low + min_span)


def compute_default_views(figure: Figure) -> list[View]:
    """Compute each panel's view before any zoom or pan."""

    def compute_ranges(axis_index: int, shared: bool) -> list[Limits]:
        if shared:
            panels = [panel for panel in figure.panels if not panel.message] or figure.panels
            return [_compute_limits(panels, axis_index)] * len(figure.panels) if panels else []
        return [_compute_limits([panel], axis_index) for panel in figure.panels]

    return list(
        zip(compute_ranges(0, figure.share_x), compute_ranges(1, figure.share_y), strict=True)
    )


def apply_views(figure: Figure, views: Sequence[View]) -> Figure:
    """Return a copy of `figure` with each panel's limits set from `views`."""

    def set_limits(axis: Axis, limits: Limits) -> Axis:
        return replace(
            axis, limits=(to_data_value(axis, limits[0]), to_data_value(axis, limits[1]))
        )

    panels = [
        replace(panel, x=set_limits(panel.x, x), y=set_limits(panel.y, y))
        for panel, (x, y) in zip(figure.panels, views, strict=True)
    ]
    return replace(figure, panels=tuple(panels))
