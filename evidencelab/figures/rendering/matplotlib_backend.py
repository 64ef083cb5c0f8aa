"""Conversion of a laid-out page to matplotlib artists. Import it lazily: matplotlib is slow."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, singledispatch
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import BboxImage
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.text import Text as TextArtist
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, NullFormatter
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedBbox

from evidencelab.arrays import Floats
from evidencelab.figures.axis_limits import to_data_value
from evidencelab.figures.export_options import ExportOptions
from evidencelab.figures.palette import LIGHT
from evidencelab.figures.rendering.flattening import build_outline
from evidencelab.figures.rendering.fonts import choose_bold, find_fallback_families, select_families
from evidencelab.figures.rendering.guides import HAIRLINE, TICK_GAP, TICK_LENGTH
from evidencelab.figures.rendering.layout import Guide, Page, Plot
from evidencelab.figures.rendering.shapes import (
    LINE_HEIGHT,
    AxisTransform,
    Curve,
    Dots,
    Fill,
    Primitive,
    Raster,
    Text,
    is_on_top,
)
from evidencelab.figures.rendering.ticks import choose_minor_ticks
from evidencelab.figures.text import split_subscripts

_MAX_VECTOR_DOTS = 12_000  # in one figure; each takes over 100 bytes of SVG
_MARKERS = {
    "circle": ("o", 1.0),
    "ring": ("o", 1.0),
    "diamond": ("D", 0.85),
    "square": ("s", 0.9),
    "triangle": ("^", 1.1),
    "triangle_down": ("v", 1.1),
    "cross": ("X", 1.1),
    "star": ("*", 1.5),
}


def _get_font(size: float, bold: bool, lines: Iterable[str], font: str) -> FontProperties:
    text = "".join(lines)
    # The generic family lets an SVG viewer without DejaVu Sans choose something similar.
    families = [*select_families(font), *find_fallback_families(text, bold), "sans-serif"]
    weight = "bold" if choose_bold(text, bold) else "normal"
    return FontProperties(family=families, size=size, weight=weight, math_fontfamily="dejavusans")


def _split_subscripts(text: str, bold: bool) -> list[tuple[str, bool]]:
    """Mathtext has no font fallback, so `text` that needs one keeps σ_w as plain text."""
    return [(text, False)] if find_fallback_families(text, bold) else split_subscripts(text)


@lru_cache(maxsize=4096)
def measure_text_width(text: str, size: float, bold: bool, font: str = "") -> float:
    """Measure one line of `text`, in points, counting subscripts at full size."""
    plain_text = "".join(segment for segment, _ in _split_subscripts(text, bold))
    return text_to_path.get_text_width_height_descent(
        plain_text, _get_font(size, bold, text, font), False
    )[0]


def _to_mathtext(lines: tuple[str, ...], bold: bool) -> str:
    """Join `lines` as mathtext, escaping `$` so that only σ subscripts are in math mode."""
    return "".join(
        rf"$_\mathrm{{{segment}}}$" if is_subscript else segment.replace("$", r"\$")
        for segment, is_subscript in _split_subscripts("\n".join(lines), bold)
    )


def _get_text_properties(text: Text, font: str) -> dict[str, Any]:
    return {
        "fontproperties": _get_font(text.size, text.bold, text.lines, font),
        "color": text.colour,
        "ha": ("left", "center", "right")[round(2 * text.align)],
        "va": "center",
        "rotation": 90 * text.rotated,
        "rotation_mode": "anchor",
        "linespacing": LINE_HEIGHT,
    }


@dataclass(frozen=True)
class _CoordinateSystem:
    """`x` and `y` map page positions to artist coordinates; `transform` maps those to display."""

    x: Callable[[Any], Floats]
    y: Callable[[Any], Floats]
    transform: Transform
    font: str


@singledispatch
def _create_artist(shape: Primitive, coordinates: _CoordinateSystem) -> Artist:
    raise TypeError(f"{type(shape).__name__} has no artist")


@_create_artist.register
def _(shape: Curve, coordinates: _CoordinateSystem) -> Artist:
    return Line2D(
        coordinates.x(shape.x),
        coordinates.y(shape.y),
        color=shape.colour,
        alpha=shape.opacity,
        linewidth=shape.width,
        linestyle=(0, shape.dashes) if shape.dashes else "-",
        solid_capstyle="butt",
        transform=coordinates.transform,
    )


@_create_artist.register
def _(shape: Fill, coordinates: _CoordinateSystem) -> Artist:
    outline = build_outline(coordinates.x(shape.x), coordinates.y(shape.y))
    return PathPatch(
        outline, fc=shape.colour, alpha=shape.opacity, lw=0, transform=coordinates.transform
    )


@_create_artist.register
def _(shape: Dots, coordinates: _CoordinateSystem) -> Artist:
    marker, scale = _MARKERS[shape.shape]
    hollow = shape.shape == "ring"
    return Line2D(
        coordinates.x(shape.x),
        coordinates.y(shape.y),
        linestyle="none",
        marker=marker,
        markersize=scale * shape.size,
        markerfacecolor="none" if hollow else shape.colour,
        markeredgecolor=shape.colour if hollow else shape.edge_colour or "none",
        markeredgewidth=shape.size * (0.18 if hollow else 0.1 if shape.edge_colour else 0),
        alpha=shape.opacity,
        snap=False,
        transform=coordinates.transform,
    )


@_create_artist.register
def _(shape: Raster, coordinates: _CoordinateSystem) -> Artist:
    left, top, right, bottom = shape.box
    # Sorted, because a transformed box keeps its corners' order and would mirror the image.
    corners = np.sort(
        np.column_stack([coordinates.x([left, right]), coordinates.y([bottom, top])]), axis=0
    )
    image = BboxImage(
        TransformedBbox(Bbox(corners), coordinates.transform),
        interpolation="bilinear" if shape.smooth else "nearest",
        origin="upper",
    )
    image.set_data(shape.pixels)
    return image


@_create_artist.register
def _(shape: Text, coordinates: _CoordinateSystem) -> Artist:
    x, y = float(coordinates.x(shape.x)), float(coordinates.y(shape.y))
    markup = _to_mathtext(shape.lines, shape.bold)
    return TextArtist(
        x,
        y,
        markup,
        transform=coordinates.transform,
        **_get_text_properties(shape, coordinates.font),
    )


def _filter_visible(shapes: list[Primitive]) -> list[Primitive]:
    return [shape for shape in shapes if not isinstance(shape, Text) or shape.lines]


def paint_page(
    page: Page, width: float, height: float, options: ExportOptions, font: str
) -> Figure:
    """Create a matplotlib figure of `page`; `width` and `height` are in points."""
    background = "none" if options.transparent else LIGHT.ground
    figure = Figure((width / 72, height / 72), options.dpi, facecolor=background)
    page_transform = Affine2D().scale(1 / width, -1 / height).translate(0, 1) + figure.transFigure
    for plot in page.plots:
        left, _, _, bottom = box = plot.frame.box
        rectangle = left / width, 1 - bottom / height, box.width / width, box.height / height
        _paint_plot(figure.add_axes(rectangle, facecolor="none"), plot, page_transform, font)
    for shape in _filter_visible(page.shapes):
        figure.add_artist(
            _create_artist(shape, _CoordinateSystem(np.asarray, np.asarray, page_transform, font))
        )
    scatters = [line for axes in figure.axes for line in axes.lines if line.get_marker() != "None"]
    sizes = [np.size(scatter.get_xdata()) for scatter in scatters]
    for scatter, size in zip(scatters, sizes, strict=True):
        scatter.set_rasterized(sum(sizes) > _MAX_VECTOR_DOTS and size > 500)
    return figure


def _paint_plot(axes: Axes, plot: Plot, page_transform: Transform, font: str) -> None:
    frame, em = plot.frame, plot.frame.style.em
    x_limits, y_limits = (
        [to_data_value(transform.axis, end) for end in transform.view]
        for transform in (frame.x, frame.y)
    )
    axes.set_xscale("log" if frame.x.axis.scale == "log" else "linear")
    axes.set_yscale("log" if frame.y.axis.scale == "log" else "linear")
    _paint_guide(axes.xaxis, plot.x, frame.x, em, page_transform, font)
    _paint_guide(axes.yaxis, plot.y, frame.y, em, page_transform, font)
    axes.set(
        xlim=x_limits, ylim=y_limits[::-1] if frame.y.scale_factor > 0 else y_limits, axisbelow=True
    )
    for side, spine in axes.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=LIGHT.muted, linewidth=HAIRLINE * em)
    # Use axis coordinates, so that shapes follow later changes of limits, including on log axes.
    coordinates = _CoordinateSystem(
        frame.x.to_coordinate, frame.y.to_coordinate, axes.transLimits + axes.transAxes, font
    )
    for shape in _filter_visible(plot.shapes):
        on_top = is_on_top(shape)
        artist = axes.add_artist(_create_artist(shape, coordinates))
        artist.set(zorder=2 + on_top, clip_on=not on_top)
        if isinstance(shape, Fill) and (clip := shape.clip):
            artist.set_clip_box(axes.bbox)
            outline = build_outline(coordinates.x(clip.x), coordinates.y(clip.y))
            artist.set_clip_path(outline, coordinates.transform)


def _paint_guide(
    axis: Axis,
    guide: Guide,
    transform: AxisTransform,
    em: float,
    page_transform: Transform,
    font: str,
) -> None:
    ticks = guide.ticks
    length = 0 if transform.axis.categories else TICK_LENGTH * em
    axis.set_tick_params(
        length=length,
        width=HAIRLINE * em,
        pad=TICK_GAP * em - length,
        color=LIGHT.muted,
        labelcolor=LIGHT.ink,
        labelrotation=90 * ticks.rotated,
        gridOn=guide.grid,
        grid_color=LIGHT.grid,
        grid_linewidth=HAIRLINE * em,
    )
    minor = choose_minor_ticks(
        transform.axis, transform.view, abs(transform.end - transform.start), 2 * HAIRLINE * em
    )
    axis.set_minor_locator(
        FixedLocator([to_data_value(transform.axis, coordinate) for coordinate in minor])
    )
    axis.set_minor_formatter(NullFormatter())
    axis.set_tick_params(which="minor", length=length / 2, width=HAIRLINE * em, color=LIGHT.muted)
    values = [to_data_value(transform.axis, coordinate) for coordinate in ticks.coordinates]
    labels = [_to_mathtext(lines, False) for lines in ticks.lines]
    axis.set_ticks(values, labels, fontproperties=_get_font(ticks.size, False, labels, font))
    axis.set_label_text(
        _to_mathtext(guide.label.lines, guide.label.bold), **_get_text_properties(guide.label, font)
    )
    axis.set_label_coords(guide.label.x, guide.label.y, page_transform)
