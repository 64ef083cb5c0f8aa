"""The document model that the HTML and Word writers render. All strings are plain text."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass, field
from itertools import count

from evidencelab.figures.elements import Figure
from evidencelab.figures.export_options import ExportOptions, format_identity
from evidencelab.figures.rendering.render import compute_size_mm, render_figure
from evidencelab.reports.tables.base import ReportTable, drop_empty_columns, select_columns

TEXT_WIDTH_MM = 170.0
MAX_FIGURE_HEIGHT_MM = 215.0
MAX_ROWS, MAX_COLUMNS = 60, 9
SIMPLE_FIGURE_HEIGHT_MM = 72.0  # one pair of axes; two fit on a page beside a table


@dataclass(frozen=True)
class Paragraph:
    """`text`, with line breaks preserved, after an optional bold `lead`."""

    text: str
    lead: str = ""


@dataclass(frozen=True)
class Callout:
    """A highlighted `headline`, followed by qualifying `details`."""

    headline: str
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bullets:
    items: tuple[str, ...]


type Block = Paragraph | Callout | Bullets | ReportTable | Figure


@dataclass(frozen=True)
class Section:
    title: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Document:
    """`identity` identifies the runs in the metadata of the file and of its figures."""

    title: str
    subtitle: str
    sections: tuple[Section, ...]
    identity: dict[str, str] = field(default_factory=dict)

    @property
    def identity_text(self) -> str:
        return format_identity(self.identity)

    def number_blocks(self) -> Iterator[tuple[str, list[tuple[Block, str]]]]:
        """Yield each non-empty section's title and its (block, label) pairs, as in "Table 2"."""
        counters = {Figure: ("Figure", count(1)), ReportTable: ("Table", count(1))}

        def assign_label(block: Block) -> str:
            prefix, counter = counters.get(type(block), ("", None))
            return f"{prefix} {next(counter)}" if counter else ""

        for section in self.sections:
            if section.blocks:
                yield (
                    section.title,
                    [(_abridge_table(block), assign_label(block)) for block in section.blocks],
                )

    def render_image(self, figure: Figure, file_format: str) -> bytes:
        """Render `figure` at the text width, short enough to share a page with its caption."""
        options = ExportOptions(TEXT_WIDTH_MM, dpi=220, font_size=8, metadata=self.identity)
        is_simple = len(figure.panels) <= 2 and not any(
            panel.y.categories for panel in figure.panels
        )
        max_height = (
            SIMPLE_FIGURE_HEIGHT_MM * len(figure.panels) ** 0.5
            if is_simple
            else MAX_FIGURE_HEIGHT_MM
        )
        if compute_size_mm(figure, options)[1] > max_height:
            options = replace(options, height_mm=max_height)
        return render_figure(figure, file_format, options)


def _abridge_table(block: Block) -> Block:
    """Truncate a table to `MAX_ROWS`, without empty columns, or optional ones if it is wide."""
    if not isinstance(block, ReportTable):
        return block
    rows = replace(block, rows=block.rows[:MAX_ROWS]).format_for_print().rows
    footnotes = block.footnotes
    if len(rows) < len(block.rows):
        truncation_note = f"Only the first {MAX_ROWS} of {len(block.rows):,} rows are shown."
        footnotes = (truncation_note, *footnotes)
    table = drop_empty_columns(replace(block, rows=rows, footnotes=footnotes))
    is_narrow = len(table.headings) <= MAX_COLUMNS
    return select_columns(table, [is_narrow or not item.is_optional for item in table.headings])
