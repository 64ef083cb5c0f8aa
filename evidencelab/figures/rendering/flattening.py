"""Removal of transparency from a page, for EPS: each shape gets its composite colour on white."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.path import Path

from evidencelab.arrays import Floats
from evidencelab.figures.palette import LIGHT, parse_rgb
from evidencelab.figures.rendering.layout import Page
from evidencelab.figures.rendering.shapes import Curve, Dots, Fill, Primitive, Raster

_BACKGROUND = np.array(parse_rgb(LIGHT.ground), float)
_MAX_SAMPLES = 200


def build_outline(x: Floats, y: Floats) -> Path:
    """Build the path of NaN-separated polygons."""
    corners = np.column_stack([x, y])
    gaps = np.isnan(corners).any(axis=1)
    codes = np.where(np.append(True, gaps)[:-1], Path.MOVETO, Path.LINETO)
    return Path(corners[~gaps], codes[~gaps])


def flatten_page(page: Page) -> Page:
    plots = [replace(plot, shapes=list(_flatten_shapes(plot.shapes))) for plot in page.plots]
    shapes = [_blend_shape(shape, [], []) for shape in page.shapes]
    return replace(page, plots=plots, shapes=shapes)


def _flatten_shapes(shapes: list[Primitive]) -> Iterator[Primitive]:
    """Yield the translucent areas first, because they would hide any shape drawn before them."""
    fills = [s for s in shapes if isinstance(s, Fill) and s.opacity < 1 and not s.overlay]
    rasters = [shape for shape in shapes if isinstance(shape, Raster)]
    images = list(_merge_rasters([s for s in shapes if s in (*fills, *rasters)]))
    yield from images or _flatten_fills(fills)
    for shape in shapes:
        if shape not in (*fills, *rasters):
            yield _blend_shape(shape, [] if images else fills, images)


def _flatten_fills(fills: list[Fill]) -> Iterator[Fill]:
    """Draw each fill, then its intersection with each earlier one; triple overlaps get a pair's."""
    for index, fill in enumerate(fills):
        yield replace(fill, colour=_format_rgb(_blend_colour(fill, _BACKGROUND)), opacity=1.0)
        for earlier in fills[:index]:
            colour = _format_rgb(_blend_colour(fill, _blend_colour(earlier, _BACKGROUND)))
            yield replace(fill, colour=colour, opacity=1.0, clip=earlier)


def _merge_rasters(layers: list[Primitive]) -> Iterator[Raster]:
    """Composite the fills in `layers` and the rasters that share a grid into one opaque raster."""
    grids = {(r.box, r.pixels.shape): r for r in layers if isinstance(r, Raster)}
    for (box, shape), raster in grids.items():
        height, width, _ = shape
        x, y = np.meshgrid(
            box.left + (np.arange(width) + 0.5) * box.width / width,
            box.top + (np.arange(height) + 0.5) * box.height / height,
        )
        rgb = np.tile(_BACKGROUND, (height * width, 1))
        for layer in layers:
            if isinstance(layer, Fill):
                rgb = _composite_fills([layer], x.ravel(), y.ravel(), rgb)
            elif isinstance(layer, Raster) and (layer.box, layer.pixels.shape) == (box, shape):
                pixels = layer.pixels.reshape(-1, 4)
                rgb += pixels[:, 3:] / 255 * (pixels[:, :3] - rgb)
        rgba = np.column_stack([rgb.round(), np.full(len(rgb), 255)]).astype(np.uint8)
        yield replace(raster, pixels=rgba.reshape(height, width, 4))


def _blend_shape(shape: Primitive, fills: list[Fill], images: list[Raster]) -> Primitive:
    """Blend a translucent shape with the median colour behind its vertices."""
    if not isinstance(shape, Curve | Dots | Fill) or shape.opacity == 1:
        return shape
    indices = np.flatnonzero(np.isfinite(shape.x + shape.y))
    indices = indices[:: 1 + len(indices) // _MAX_SAMPLES]
    x, y = shape.x[indices], shape.y[indices]
    backdrops = _sample_image(images[-1], x, y) if images else np.tile(_BACKGROUND, (len(x), 1))
    backdrops = _composite_fills(fills, x, y, backdrops)
    backdrop = np.median(backdrops, axis=0) if len(indices) else _BACKGROUND
    colour = _format_rgb(_blend_colour(shape, backdrop))
    return replace(shape, colour=colour, opacity=1.0)


def _sample_image(image: Raster, x: Floats, y: Floats) -> Floats:
    """Return the RGB of the pixel nearest to each page position, shape (len(x), 3)."""
    (height, width, _), box = image.pixels.shape, image.box
    rows = np.clip((y - box.top) / box.height * height, 0, height - 1).astype(int)
    columns = np.clip((x - box.left) / box.width * width, 0, width - 1).astype(int)
    return image.pixels[rows, columns, :3].astype(float)


def _composite_fills(fills: Sequence[Fill], x: Floats, y: Floats, rgb: Floats) -> Floats:
    """Composite `fills` over `rgb`, shape (len(x), 3), the colours at the points (`x`, `y`)."""
    for fill in fills:
        is_inside = build_outline(fill.x, fill.y).contains_points(np.column_stack([x, y]))
        rgb = np.where(is_inside[:, None], _blend_colour(fill, rgb), rgb)
    return rgb


def _blend_colour(shape: Curve | Dots | Fill, backdrop: Floats) -> Floats:
    return backdrop + shape.opacity * (np.array(parse_rgb(shape.colour)) - backdrop)


def _format_rgb(rgb: Floats) -> str:
    return f"#{rgb.round().astype(np.uint8).tobytes().hex()}"
