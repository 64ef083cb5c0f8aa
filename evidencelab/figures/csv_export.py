"""CSV export of a figure's plotted values, in long format."""

import csv
import io
from collections.abc import Iterable
from functools import singledispatch
from itertools import repeat

import numpy as np
from numpy.typing import ArrayLike

from evidencelab.figures import elements
from evidencelab.figures.axis_limits import get_matrix_edges
from evidencelab.spreadsheets import escape_formula

type _Columns = dict[str, ArrayLike]
_SERIES_NAMES = {
    elements.Points: "points",
    elements.Line: "line",
    elements.Band: "band",
    elements.Bars: "bars",
    elements.Rule: "rule",
    elements.Span: "span",
    elements.Marker: "marker",
    elements.HeatMap: "heatmap",
    elements.Region: "region",
    elements.Matrix: "matrix",
}
_COLUMN_ORDER = ("row", "curve", "x", "x_low", "x_high", "y", "y_low", "y_high", "value")
_BLOCK_SIZE = 5_000  # rows per step; short steps let other threads acquire the GIL


@singledispatch
def _extract_columns(mark: elements.Mark) -> _Columns:
    """Map each CSV column of `mark` to an array; the arrays broadcast together."""
    raise TypeError(f"{type(mark).__name__} has no numbers")


def _build_interval_columns(name: str, bounds: tuple[ArrayLike, ArrayLike] | None) -> _Columns:
    return {} if bounds is None else {f"{name}_low": bounds[0], f"{name}_high": bounds[1]}


@_extract_columns.register
def _(mark: elements.Points) -> _Columns:
    rows: _Columns = {} if mark.rows is None else {"row": mark.rows}
    bars = _build_interval_columns("x", mark.x_interval) | _build_interval_columns(
        "y", mark.y_interval
    )
    return {"x": mark.x, "y": mark.y, **rows, **bars}


@_extract_columns.register
def _(mark: elements.Line) -> _Columns:
    if np.ndim(mark.y) == 1:
        return {"x": mark.x, "y": mark.y}
    return {"x": mark.x, "y": mark.y, "curve": np.arange(1, len(mark.y) + 1)[:, None]}


@_extract_columns.register
def _(mark: elements.Band) -> _Columns:
    return {"x": mark.x, "y_low": mark.low, "y_high": mark.high}


@_extract_columns.register
def _(mark: elements.Bars) -> _Columns:
    value_axis, position_axis = "xy" if mark.horizontal else "yx"
    bases: _Columns = {f"{value_axis}_low": mark.base} if np.any(mark.base) else {}
    return {position_axis: mark.positions, value_axis: mark.values, **bases}


@_extract_columns.register(elements.Rule)
@_extract_columns.register(elements.Marker)
def _(mark: elements.Rule | elements.Marker) -> _Columns:
    return {name: value for name, value in (("x", mark.x), ("y", mark.y)) if value is not None}


@_extract_columns.register
def _(mark: elements.Span) -> _Columns:
    return _build_interval_columns("x", mark.x) | _build_interval_columns("y", mark.y)


@_extract_columns.register(elements.HeatMap)
@_extract_columns.register(elements.Region)
def _(mark: elements.HeatMap | elements.Region) -> _Columns:
    return {"x": mark.x, "y": np.asarray(mark.y)[:, None], "value": mark.values}


@_extract_columns.register
def _(mark: elements.Matrix) -> _Columns:
    edges, rows = get_matrix_edges(mark), np.arange(len(mark.cells))[:, None]
    return {"x_low": edges[:-1], "x_high": edges[1:], "y": rows, "value": mark.cells * 1}


def _format_cells(values: np.ndarray, axis: elements.Axis) -> Iterable[object]:
    """Format numbers in full precision, dates as ISO 8601, categories by name and NaN as ""."""
    is_present = ~np.isnan(values)
    cells = np.full(len(values), "", dtype=object)
    cells[is_present] = values[is_present].tolist()
    if axis.categories:
        is_category = (values > -0.5) & (values < len(axis.categories) - 0.5)
        names = np.array([*map(escape_formula, axis.categories)], dtype=object)
        cells[is_category] = names[np.rint(values[is_category]).astype(int)]
    elif axis.scale == "date":
        is_date = np.abs(values) < 1e8
        timestamps = np.rint(values[is_date] * 86_400_000.0).astype("M8[ms]")
        cells[is_date] = np.datetime_as_string(timestamps, unit="auto").tolist()
    formatted: list[object] = cells.tolist()
    return formatted


def format_figure_csv(figure: elements.Figure) -> str:
    """Return CSV with one row per plotted point, and a byte order mark so Excel reads UTF-8."""
    series = [
        (panel_number, panel, mark, _extract_columns(mark))
        for panel_number, panel in enumerate(figure.panels, 1)
        for mark in panel.exported_marks
    ]
    names = [name for name in _COLUMN_ORDER if any(name in columns for *_, columns in series)]
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(["panel", "series", "x_label", "y_label", *names])
    for panel_number, panel, mark, columns in series:
        title = mark.label or getattr(mark, "text", "") or _SERIES_NAMES[type(mark)]
        texts = (panel.title or str(panel_number), title, panel.x.label, panel.y.label)
        arrays = np.broadcast_arrays(*columns.values())
        flat = {name: array.ravel() for name, array in zip(columns, arrays, strict=True)}
        axes = {"x": panel.x, "y": panel.y}
        for start in range(0, arrays[0].size if arrays else 0, _BLOCK_SIZE):
            cells = [
                _format_cells(
                    flat[name][start : start + _BLOCK_SIZE], axes.get(name[0], elements.Axis())
                )
                if name in flat
                else repeat("")
                for name in names
            ]
            constant_columns = [repeat(escape_formula(text)) for text in texts]
            writer.writerows(zip(*constant_columns, *cells, strict=False))
    return "\ufeff" + stream.getvalue()
