"""The table model: immutable data for the GUI, the clipboard and the file writers.

    ReportTable(
        "scores",
        "Scores of the models",
        (Heading("Model", "What was fitted.", "left"), Heading("σ_y", "The noise.")),
        tuple(Row((Cell(m.name, colour=i), build_number_cell(m.noise)), key=m.spec) for ...),
        footnotes=("The noise is in the target's units.",),
    )

Every string is plain text, never markup. σ_w and σ_y are always rendered with subscripts.
"""

from collections.abc import Hashable, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import compress
from typing import Literal

from evidencelab import formatting
from evidencelab.figures.elements import Role
from evidencelab.formatting import format_exponents

type Align = Literal["left", "centre", "right"]
type Emphasis = Literal["", "strong", "muted", "good", "warning", "bad"]


@dataclass(frozen=True)
class Heading:
    """A column header. Numeric columns are right-aligned; prose uses "left" and `wraps`.

    The window hides `is_optional` columns, last first, when the others need their width.
    """

    text: str
    tooltip: str = ""
    align: Align = "right"
    wraps: bool = False
    is_optional: bool = False


@dataclass(frozen=True)
class Cell:
    """`text` is displayed; `value` is written to CSV and xlsx files in full precision.

    If `value` is None, those files get `text`, or an empty cell for `formatting.MISSING`. `colour`
    is a model's colour index, applied to `bar` (a fraction from 0 to 1) if set, and otherwise to a
    dot. In the window, `depth` indents the cell, and `is_expanded` adds a disclosure arrow.
    """

    text: str
    value: float | str | None = None
    tooltip: str = ""
    emphasis: Emphasis = ""
    colour: int | None = None
    bar: float | None = None
    depth: int = 0
    is_expanded: bool | None = None

    @property
    def text_colour(self) -> Role | None:
        """The palette role of the text, or None for the default colour."""
        return None if self.emphasis == "" or self.emphasis == "strong" else self.emphasis

    @property
    def raw_value(self) -> float | str | None:
        if self.value is not None:
            return self.value
        return None if self.text in ("", formatting.MISSING) else self.text


@dataclass(frozen=True)
class Row:
    """One cell per heading. `key`, such as a model's spec, identifies a selected row."""

    cells: tuple[Cell, ...]
    key: Hashable | None = None


@dataclass(frozen=True)
class ReportTable:
    """`name` is a short identifier for files and the CLI; `title` is the caption."""

    name: str
    title: str
    headings: tuple[Heading, ...]
    rows: tuple[Row, ...]
    footnotes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if any(len(row.cells) != len(self.headings) for row in self.rows):
            raise ValueError(
                f"Each row of table {self.name!r} needs one cell for each heading "
                f"({len(self.headings)})."
            )

    def format_for_print(self) -> ReportTable:
        """Return a copy with 5.7e14 written as 5.7×10¹⁴, which spreadsheets cannot parse."""

        def format_cell(cell: Cell, heading: Heading) -> Cell:
            numeric = (
                heading.align == "right" if cell.value is None else not isinstance(cell.value, str)
            )
            return replace(cell, text=format_exponents(cell.text)) if numeric else cell

        rows = (
            replace(row, cells=tuple(map(format_cell, row.cells, self.headings, strict=False)))
            for row in self.rows
        )
        return replace(self, rows=tuple(rows))


def build_number_cell(
    value: float | None, digits: int = 3, tooltip: str = "", emphasis: Emphasis = ""
) -> Cell:
    """Build a cell that shows `value` to `digits` significant digits."""
    return Cell(formatting.format_number(value, digits), value, tooltip, emphasis)


def build_fixed_cell(
    value: float | None, decimals: int = 1, tooltip: str = "", emphasis: Emphasis = ""
) -> Cell:
    """Build a cell that shows `value`, such as a log score or a count, to `decimals` decimals."""
    return Cell(formatting.format_fixed(value, decimals), value, tooltip, emphasis)


def build_percent_cell(
    probability: float | None, colour: int | None = None, bar: bool = False, tooltip: str = ""
) -> Cell:
    """Build a percentage cell; if `bar` is true, add a bar in the model colour `colour`."""
    bar_length = probability if bar else None
    bar_colour = None if bar_length is None else colour
    return Cell(
        formatting.format_percent(probability),
        probability,
        tooltip,
        colour=bar_colour,
        bar=bar_length,
    )


def select_columns(table: ReportTable, is_kept: Sequence[bool]) -> ReportTable:
    rows = (replace(row, cells=tuple(compress(row.cells, is_kept))) for row in table.rows)
    return replace(table, headings=tuple(compress(table.headings, is_kept)), rows=tuple(rows))


def drop_empty_columns(table: ReportTable) -> ReportTable:
    columns = zip(*(row.cells for row in table.rows), strict=True)
    has_values = [any(cell.raw_value is not None for cell in column) for column in columns]
    return select_columns(table, has_values)
