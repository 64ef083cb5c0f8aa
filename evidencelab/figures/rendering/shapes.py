"""The five drawing primitives that a renderer implements, and page geometry.

Page x increases rightwards and y downwards, in points in a file and in pixels on screen.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evidencelab.arrays import Floats
from evidencelab.figures.axis_limits import to_axis_coordinates
from evidencelab.figures.elements import Axis, Limits, Shape
from evidencelab.figures.palette import Palette
from evidencelab.figures.text import is_elided, wrap_text

LINE_HEIGHT = 1.25
SMALL_FONT_SCALE = 0.9  # ticks, legends and notes, relative to the axis labels
_MAX_LINES = 12
_LABEL_LAYOUTS = ((1, 1), (1, 0.9), (2, 1), (2, 0.9), (2, 0.8), (3, 0.8), (3, 0.7))
"""The (line count, relative font size) of an axis label, by preference."""
_MAX_COORDINATE = 1e6  # rasterisers are unreliable at much larger coordinates


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def contains_box(self, other: Box) -> bool:
        x_matches = self.left <= other.left and other.right <= self.right
        return x_matches and self.top <= other.top and other.bottom <= self.bottom

    def intersects_box(self, other: Box) -> bool:
        x_matches = self.left < other.right and other.left < self.right
        return x_matches and self.top < other.bottom and other.top < self.bottom


@dataclass(frozen=True, eq=False)
class Curve:
    """A line broken at NaN. `dashes` are in line widths."""

    x: Floats
    y: Floats
    colour: str
    width: float
    opacity: float = 1.0
    dashes: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Fill:
    """Polygons separated by NaN. A file renderer draws only the part inside any `clip`."""

    x: Floats
    y: Floats
    colour: str
    opacity: float = 1.0
    overlay: bool = False
    clip: Fill | None = None


@dataclass(frozen=True, eq=False)
class Dots:
    """Symbols of diameter `size`, with a thin outline if `edge_colour` is set."""

    x: Floats
    y: Floats
    colour: str
    size: float
    shape: Shape = "circle"
    opacity: float = 1.0
    edge_colour: str = ""
    overlay: bool = False


@dataclass(frozen=True, eq=False)
class Raster:
    """RGBA pixels, top row first, stretched over a box."""

    pixels: NDArray[np.uint8]
    box: Box
    smooth: bool


@dataclass(frozen=True)
class Text:
    """Lines centred on `y`; `align` is 0, 0.5 or 1 for left, centre or right alignment at `x`.

    `rotated` text reads upwards, with the roles of x and y exchanged.
    """

    x: float
    y: float
    lines: tuple[str, ...]
    colour: str
    size: float
    align: float = 0.5
    bold: bool = False
    rotated: bool = False


type Primitive = Curve | Fill | Dots | Raster | Text


def is_on_top(shape: Primitive) -> bool:
    """Return whether `shape` is drawn last and unclipped, as labels and markers are."""
    return isinstance(shape, Text) or (isinstance(shape, Dots | Fill) and shape.overlay)


def compute_text_height(lines: tuple[str, ...], size: float) -> float:
    return len(lines) * size * LINE_HEIGHT


def join_outlines(*corners: ArrayLike) -> Floats:
    """Join one coordinate of k outlines, one (k,) array per corner, with NaN between outlines."""
    columns = np.broadcast_arrays(
        *(np.asarray(corner, dtype=float) for corner in (*corners, np.nan))
    )
    return np.stack(columns, axis=-1).ravel()


def build_rectangles(
    left: ArrayLike, top: ArrayLike, right: ArrayLike, bottom: ArrayLike
) -> tuple[Floats, Floats]:
    """Return the NaN-separated (x, y) outlines of the rectangles that have no NaN side."""
    edge_coordinates = np.array(
        np.broadcast_arrays(*np.atleast_1d(left, top, right, bottom)), dtype=float
    )
    x0, y0, x1, y1 = edge_coordinates[:, ~np.isnan(edge_coordinates).any(axis=0)]
    return join_outlines(x0, x1, x1, x0), join_outlines(y0, y0, y1, y1)


@dataclass(frozen=True)
class Style:
    """The palette, the font size `em` that scales all lengths, and the renderer's text metrics."""

    palette: Palette
    em: float
    measure_text: Callable[[str, float, bool], float]

    def measure_width(self, lines: tuple[str, ...], size: float) -> float:
        return max((self.measure_text(line, size, False) for line in lines), default=0.0)

    def fit_label(self, text: str, width: float) -> tuple[tuple[str, ...], float]:
        """Return wrapped lines and a font size, reduced if that avoids a line break or elision."""
        for max_lines, scale in _LABEL_LAYOUTS:
            size = scale * self.em
            lines = self.wrap_text(text, width, size, max_lines, break_words=False)
            if not is_elided(text, lines):
                return lines, size
        return self.wrap_text(text, width, size, _MAX_LINES // 2), size

    def wrap_text(
        self,
        text: str,
        width: float,
        size: float,
        max_lines: int = _MAX_LINES,
        bold: bool = False,
        break_words: bool = True,
    ) -> tuple[str, ...]:
        return wrap_text(
            text, width, lambda line: self.measure_text(line, size, bold), max_lines, break_words
        )


@dataclass(frozen=True)
class AxisTransform:
    """The linear map from the axis coordinates `view` to the page positions (`start`, `end`)."""

    axis: Axis
    view: Limits
    start: float
    end: float

    @property
    def scale_factor(self) -> float:
        return (self.end - self.start) / (self.view[1] - self.view[0])

    def to_position(self, axis_coordinate: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip(
                (np.asarray(axis_coordinate) - self.view[0]) * self.scale_factor + self.start,
                -_MAX_COORDINATE,
                _MAX_COORDINATE,
            )

    def to_coordinate(self, position: ArrayLike) -> Floats:
        return (np.asarray(position) - self.start) / self.scale_factor + self.view[0]

    def __call__(self, values: ArrayLike) -> Floats:
        """Map data `values` to page positions; NaN where the axis coordinate is not finite."""
        coordinates = to_axis_coordinates(self.axis, values)
        return np.where(np.isfinite(coordinates), self.to_position(coordinates), np.nan)

    def to_clamped_position(self, values: ArrayLike) -> Floats:
        """Map data `values` to page positions clamped to the view, including 0 on a log axis."""
        floor = 0.0 if self.axis.scale == "log" else -np.inf
        coordinates = to_axis_coordinates(self.axis, np.maximum(values, floor))
        return self.to_position(np.clip(coordinates, *self.view))


@dataclass(frozen=True)
class Frame:
    """A panel's plotting area. `label_boxes` accumulates label bounds, to prevent overlap."""

    box: Box
    x: AxisTransform
    y: AxisTransform
    style: Style
    label_boxes: list[Box] = field(default_factory=list)

    def reserve_label(self, text: Text) -> Box | None:
        """Reserve and return the box of `text`, or None if it overflows or overlaps a label."""
        width, half_height = self.style.measure_width(text.lines, text.size), text.size / 2
        left = text.x - text.align * width
        box = Box(left, text.y - half_height, left + width, text.y + half_height)
        if not self.box.contains_box(box) or any(map(box.intersects_box, self.label_boxes)):
            return None
        self.label_boxes.append(box)
        return box
