"""Figure output as matplotlib objects, bytes and files. matplotlib is imported lazily."""

import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evidencelab import __version__
from evidencelab.errors import InputError
from evidencelab.figures.axis_limits import compute_default_views
from evidencelab.figures.elements import Figure
from evidencelab.figures.export_options import (
    EXTENSIONS,
    FORMATS,
    MM_PER_INCH,
    POINTS_PER_MM,
    PRESETS,
    RASTER_FORMATS,
    ExportOptions,
    format_identity,
)
from evidencelab.figures.palette import LIGHT
from evidencelab.figures.rendering.layout import layout_figure, layout_header
from evidencelab.figures.rendering.shapes import Box, Style
from evidencelab.figures.text import to_single_line
from evidencelab.files import get_extension, write_file

if TYPE_CHECKING:
    import matplotlib.figure

__all__ = [
    "PRESETS",
    "ExportOptions",
    "compute_size_mm",
    "render_figure",
    "save_figure",
    "to_matplotlib",
]

MAX_PIXELS = 150_000_000
_DEFAULTS = ExportOptions()
_RC = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.hashsalt": "evidencelab",
    "text.hinting": "no_hinting",  # hinted letters are wider than the layout measured them
}
_RC_LOCK = threading.RLock()


@contextmanager
def _isolate_rc_params() -> Iterator[None]:
    """Temporarily replace the global rcParams with matplotlib's defaults and `_RC`."""
    import matplotlib.style

    with _RC_LOCK, matplotlib.style.context(["default", _RC]):
        yield


def _create_style(figure: Figure, options: ExportOptions) -> Style:
    from evidencelab.figures.rendering.matplotlib_backend import measure_text_width

    return Style(LIGHT, options.font_size, partial(measure_text_width, font=figure.font))


def compute_size_mm(figure: Figure, options: ExportOptions = _DEFAULTS) -> tuple[float, float]:
    """Return the export's (width, height); an automatic height fits every row and category."""
    if options.height_mm is not None:
        return options.width_mm, options.height_mm
    figure, em = options.apply_to_figure(figure), options.font_size
    width = options.width_mm * POINTS_PER_MM
    with _isolate_rc_params():
        height = layout_header(
            figure, Box(em / 2, 0, width - em / 2, width), _create_style(figure, options)
        )[1]
    columns = max(min(figure.columns, sum(panel.width for panel in figure.panels)), 1)
    rows = [[figure.panels[index] for index in row] for row in figure.arrange_rows()]
    max_panel_height = max((panel.height for panel in figure.panels), default=1.0)
    plot_height = 0.25 * width / columns + 7 * em
    plot_height = max(plot_height, 0.33 * width) if len(rows) == 1 else 0.85 * plot_height
    for row in rows:
        category_count = max(len(panel.y.categories) for panel in row)
        relative_height = max(panel.height for panel in row) / max_panel_height
        category_height = em * max(min(2.9 * category_count, 24), 1.4 * category_count, 5)
        height += category_height if category_count else max(plot_height * relative_height, 4 * em)
        height += (1.5 if figure.share_x else 4) * em + 1.3 * em * any(panel.title for panel in row)
        height += 2 * em * any(panel.notes for panel in row)
        height += 1.5 * em * any(" " in name for panel in row for name in panel.x.categories)
        # A panel that is wider than the page rotates its category labels.
        labels = [name for panel in row if panel.width > columns for name in panel.x.categories]
        height += min(0.55 * max(map(len, labels), default=0), 20) * em
    height += (3.5 if figure.share_x else 1) * em
    return options.width_mm, float(min(max(round(height / POINTS_PER_MM), 20), 1200))


def to_matplotlib(
    figure: Figure, options: ExportOptions = _DEFAULTS, opaque: bool = False
) -> matplotlib.figure.Figure:
    """Create a matplotlib figure with one `Axes` per plotted panel.

    With `opaque`, translucent marks become solid ones that look the same on white. Raises
    InputError if the labels leave no space for the plots.
    """
    from evidencelab.figures.rendering.flattening import flatten_page
    from evidencelab.figures.rendering.matplotlib_backend import paint_page

    # Round to integer pixels; the extra 0.01 guards against matplotlib's truncation.
    width, height = (
        (round(mm / MM_PER_INCH * options.dpi) + 0.01) / options.dpi * 72
        for mm in compute_size_mm(figure, options)
    )
    figure, margin = options.apply_to_figure(figure), options.font_size / 2
    with _isolate_rc_params():
        area = Box(margin, margin, width - margin, height - margin)
        page = layout_figure(
            figure, compute_default_views(figure), area, _create_style(figure, options)
        )
        if page.is_too_small:
            raise InputError(
                f"At a font size of {options.font_size:g} pt, the labels leave no room to plot; "
                "use a larger size or a smaller font."
            )
        page = flatten_page(page) if opaque else page
        return paint_page(page, width, height, options, figure.font)


def render_figure(
    figure: Figure, file_format: str = "png", options: ExportOptions = _DEFAULTS
) -> bytes:
    """Return the file content for `file_format`, one of `FORMATS`.

    Raises InputError for any other format, or for an image larger than `MAX_PIXELS`.
    """
    if file_format not in FORMATS:
        raise InputError(
            f"Figures cannot be written as {file_format}; choose from {', '.join(FORMATS)}."
        )
    rendered = to_matplotlib(figure, options, opaque=file_format == "eps")
    is_raster = file_format in RASTER_FORMATS
    if is_raster and rendered.bbox.width * rendered.bbox.height > MAX_PIXELS:
        raise InputError(
            f"At {options.dpi} dpi, the image would exceed {MAX_PIXELS // 10**6} megapixels; "
            "reduce its size or its dpi."
        )
    # In a vector file the dpi only sets the resolution of embedded images.
    dpi = options.dpi if is_raster else min(options.dpi, 1800 / rendered.get_figwidth())
    metadata, stream = _build_metadata(figure, file_format, options), io.BytesIO()
    with _isolate_rc_params():
        if file_format == "tiff":
            return _encode_tiff(rendered, options, metadata)
        if file_format == "eps":
            return _encode_eps(rendered, dpi, metadata)
        rendered.savefig(stream, format=file_format, dpi=dpi, metadata=metadata)
    return stream.getvalue()


def _encode_tiff(
    rendered: matplotlib.figure.Figure, options: ExportOptions, metadata: dict[str, Any]
) -> bytes:
    """Encode with LZW, and without an alpha channel unless `options.transparent`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    content, size = FigureCanvasAgg(rendered).print_to_buffer()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGBA", size, content).convert("RGBA" if options.transparent else "RGB")
    tags = {name.lower(): _escape_non_ascii(text) for name, text in metadata.items()}
    stream = io.BytesIO()
    image.save(stream, "TIFF", compression="tiff_lzw", dpi=(options.dpi, options.dpi), **tags)
    return stream.getvalue()


def _encode_eps(rendered: matplotlib.figure.Figure, dpi: float, metadata: dict[str, Any]) -> bytes:
    for scatter in (line for axes in rendered.axes for line in axes.lines):
        scatter.set_rasterized(False)  # an embedded image would be opaque, and hide the bands
    stream = io.BytesIO()
    rendered.savefig(stream, format="eps", dpi=dpi, metadata={"Creator": metadata["Creator"]})
    # The date is replaced, so that the output is reproducible. A comment has at most 255 bytes.
    comments = "\n".join(
        f"%%{name}: {_escape_non_ascii(metadata[name])}"[:255] for name in ("Title", "Subject")
    )
    return re.sub(rb"%%CreationDate: .*", lambda _: comments.encode(), stream.getvalue(), count=1)


def _escape_non_ascii(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()


def save_figure(figure: Figure, path: str | Path, options: ExportOptions = _DEFAULTS) -> Path:
    """Write `figure` in the format that the extension of `path` selects; return its path."""
    file_format = EXTENSIONS[get_extension(path, EXTENSIONS)]
    return write_file(path, render_figure(figure, file_format, options))


def _build_metadata(figure: Figure, file_format: str, options: ExportOptions) -> dict[str, Any]:
    """Build the format's metadata, without a date so that the output is reproducible."""
    title = to_single_line(options.apply_to_figure(figure).title or figure.name)
    identity = format_identity(options.metadata)
    creator = f"EvidenceLab {__version__}"
    keys: dict[str, dict[str, Any]] = {
        "png": {"Title": title, "Software": creator, "Description": identity},
        "tiff": {"Software": creator, "Description": identity},
        "svg": {"Title": title, "Creator": creator, "Description": identity, "Date": None},
        "pdf": {"Title": title, "Creator": creator, "Subject": identity, "CreationDate": None},
        "eps": {"Title": title, "Creator": creator, "Subject": identity},
    }
    return keys[file_format]
