"""Figure export options: size, font size, title and background."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field

from evidencelab.errors import InputError
from evidencelab.figures.elements import Figure, HeatMap
from evidencelab.figures.text import to_single_line

MM_PER_INCH = 25.4
POINTS_PER_MM = 72 / MM_PER_INCH
FORMATS = ("png", "svg", "pdf", "tiff", "eps")
RASTER_FORMATS = ("png", "tiff")
EXTENSIONS = {name: name for name in FORMATS} | {"tif": "tiff"}
"""The format of each file extension."""
SIZE_RANGE_MM = (20.0, 1200.0)
DPI_RANGE = (30, 2400)
FONT_SIZE_RANGE = (4.0, 72.0)
_MIN_COLUMN_EMS = 12
_PREFERRED_COLUMN_EMS = 17  # applies when the height is automatic


@dataclass(frozen=True)
class ExportOptions:
    """Options for writing a figure to a file. `height_mm=None` selects the height automatically.

    `title` replaces the figure's. `metadata` identifies the run, as in {"run": "12", "data":
    "trial.csv"}. Raises InputError for a value that is out of range.
    """

    width_mm: float = 170.0
    height_mm: float | None = None
    dpi: int = 300
    font_size: float = 9.0
    title: str | None = None
    transparent: bool = False
    metadata: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value, (low, high), unit in (
            ("width", self.width_mm, SIZE_RANGE_MM, "mm"),
            ("height", self.height_mm, SIZE_RANGE_MM, "mm"),
            ("resolution", self.dpi, DPI_RANGE, "dpi"),
            ("font size", self.font_size, FONT_SIZE_RANGE, "pt"),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(
                    f"A {name} of {value:g} {unit} is out of range; choose {low:g} to {high:g}."
                )

    def apply_to_figure(self, figure: Figure) -> Figure:
        """Return `figure` with this title, a column count that fits, and no `screen_only` marks."""
        panels = tuple(replace(panel, marks=panel.exported_marks) for panel in figure.panels)
        title = figure.title if self.title is None else self.title
        return replace(
            figure, panels=panels, title=title, columns=self._choose_column_count(figure)
        )

    def _choose_column_count(self, figure: Figure) -> int:
        """Fit the columns to the width; up to 3 panels may stack if the height is automatic."""
        auto_height = self.height_mm is None
        ems = _PREFERRED_COLUMN_EMS if auto_height else _MIN_COLUMN_EMS
        max_columns = int(self.width_mm * POINTS_PER_MM / (ems * self.font_size))
        has_colour_bars = any(
            isinstance(mark, HeatMap) for panel in figure.panels for mark in panel.marks
        )
        can_stack = (
            auto_height and len(figure.panels) <= 3 and (has_colour_bars or not figure.share_y)
        )
        return min(figure.columns, max(max_columns, 1 if can_stack else 2))


PRESETS = {
    "One column": ExportOptions(width_mm=85, font_size=7.5),
    "Two columns": ExportOptions(),
    "Slide": ExportOptions(width_mm=254, height_mm=142.9, dpi=192, font_size=14),
}


def format_identity(identity: Mapping[str, str]) -> str:
    """Format a run's `identity` as one line for file metadata."""
    return to_single_line("; ".join(f"{key}: {value}" for key, value in identity.items()))


def create_export_options(
    width_mm: float,
    height_mm: float | None = None,
    dpi: int = 300,
    font_size: float | None = None,
    transparent: bool = False,
) -> ExportOptions:
    """Create options; `font_size` defaults to that of the preset nearest in `width_mm`."""
    if font_size is None:
        nearest = min(PRESETS.values(), key=lambda preset: abs(preset.width_mm - width_mm))
        font_size = nearest.font_size
    return ExportOptions(width_mm, height_mm, dpi, font_size, transparent=transparent)
