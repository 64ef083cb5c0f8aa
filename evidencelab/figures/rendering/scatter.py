"""Scatter rendering, as dots or as a density image above `MAX_DOTS`, and hit testing."""

from collections.abc import Iterator

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.figures.axis_limits import to_axis_coordinates
from evidencelab.figures.elements import Points
from evidencelab.figures.palette import parse_rgb
from evidencelab.figures.rendering.shapes import (
    AxisTransform,
    Box,
    Curve,
    Dots,
    Frame,
    Primitive,
    Raster,
    join_outlines,
)

MAX_DOTS = 50_000
_MAX_CELLS = 640  # per side; bounds the file size and the time per frame
_BLOCK_SIZE = 32_768  # small enough to stay in the processor's cache


def draw_points(mark: Points, frame: Frame) -> Iterator[Primitive]:
    style = frame.style
    colour = style.palette.resolve_colour(mark.colour)
    if len(mark.x) > MAX_DOTS and (counts := _count_points_per_cell(mark, frame)).sum() > MAX_DOTS:
        yield _build_density_image(counts, colour, frame.box)
        return
    em, box = style.em, frame.box
    visible = find_points_in_box(
        mark, frame, Box(box.left - em, box.top - em, box.right + em, box.bottom + em)
    )
    x, y = frame.x(np.asarray(mark.x)[visible]), frame.y(np.asarray(mark.y)[visible])
    if mark.x_interval:
        centres = frame.y(mark.y)
        bounds = join_outlines(*map(frame.x.to_clamped_position, mark.x_interval))
        yield Curve(bounds, join_outlines(centres, centres), colour, 0.11 * em, 0.8)
    if mark.y_interval:
        centres = frame.x(mark.x)
        bounds = join_outlines(*map(frame.y.to_clamped_position, mark.y_interval))
        yield Curve(join_outlines(centres, centres), bounds, colour, 0.11 * em, 0.8)
    # Density is in points per square em, so a small panel gets smaller dots than a large one.
    log_density = np.log10(max(len(visible), 1) * em**2 / (box.width * box.height))
    size = float(np.interp(log_density, (-1.7, -0.7, 0.3, 1.3), (0.56, 0.44, 0.3, 0.17)))
    opacity = float(np.interp(log_density, (-1.5, -0.7, 0.3, 1.3), (1.0, 0.75, 0.55, 0.4)))
    yield Dots(x, y, colour, size * em * mark.size, mark.shape, opacity)


def find_points_in_box(mark: Points, frame: Frame, box: Box) -> Integers:
    """Return the indices of the points inside `box`, which is in page coordinates."""

    def is_between(
        transform: AxisTransform, values: Floats, bounds: tuple[float, float]
    ) -> np.ndarray:
        low, high = np.sort(transform.to_coordinate(bounds))
        coordinates = to_axis_coordinates(transform.axis, values)
        return (low <= coordinates) & (coordinates <= high)

    in_x_range = is_between(frame.x, mark.x, (box.left, box.right))
    return np.flatnonzero(in_x_range & is_between(frame.y, mark.y, (box.top, box.bottom)))


def _count_points_per_cell(mark: Points, frame: Frame) -> Integers:
    """Compute a 2-D histogram of the points over the frame, shape (rows, columns)."""
    box = frame.box
    cell_size = max(0.14 * frame.style.em, max(box.width, box.height) / _MAX_CELLS)
    column_count = max(round(box.width / cell_size), 1)
    row_count = max(round(box.height / cell_size), 1)

    def compute_cell_indices(
        transform: AxisTransform, values: Floats, edge: float, per_unit: float, cell_count: int
    ) -> Integers:
        # Cells 0 and cell_count + 1 collect out-of-range values; fmax maps NaN to cell 0.
        index = to_axis_coordinates(transform.axis, values) - transform.to_coordinate(
            edge - 1 / per_unit
        )
        index *= transform.scale_factor * per_unit
        return np.fmin(np.fmax(index, 0, out=index), cell_count + 1, out=index).astype(np.int32)

    cell_indices = np.empty(len(mark.x), np.intp)
    with np.errstate(over="ignore"):
        for start in range(0, len(cell_indices), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            row = compute_cell_indices(
                frame.y, mark.y[block], box.top, row_count / box.height, row_count
            )
            column = compute_cell_indices(
                frame.x, mark.x[block], box.left, column_count / box.width, column_count
            )
            cell_indices[block] = row * (column_count + 2) + column
    counts = np.bincount(cell_indices, minlength=(row_count + 2) * (column_count + 2))
    return counts.reshape(row_count + 2, column_count + 2)[1:-1, 1:-1]


def _build_density_image(counts: Integers, colour: str, box: Box) -> Raster:
    """Map log counts to opacity, with a minimum that keeps an isolated point visible."""
    max_count = min(int(counts.max()), 4096)
    colour_table = np.empty((max_count + 1, 4), np.uint8)
    colour_table[:, :3] = parse_rgb(colour)
    colour_table[1:, 3] = 70 + 110 * np.log(np.arange(1, max_count + 1)) / np.log(max(max_count, 2))
    colour_table[0, 3] = 0
    pixels = colour_table.view(np.uint32).ravel().take(counts, mode="clip")
    return Raster(pixels.view(np.uint8).reshape(*counts.shape, 4), box, smooth=False)
