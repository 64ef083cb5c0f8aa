"""The Word report writer. It uses named styles, so that the document is easy to edit."""

import io
from datetime import UTC, datetime
from functools import singledispatchmethod
from itertools import pairwise
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt, RGBColor

from evidencelab import __version__
from evidencelab.figures.elements import Colour, Figure
from evidencelab.figures.export_options import POINTS_PER_MM
from evidencelab.figures.palette import LIGHT, parse_rgb
from evidencelab.figures.rendering.matplotlib_backend import measure_text_width
from evidencelab.figures.text import split_subscripts, to_single_line
from evidencelab.reports.documents.document import (
    TEXT_WIDTH_MM,
    Block,
    Bullets,
    Callout,
    Document,
    Paragraph,
)
from evidencelab.reports.tables.base import Cell, Heading, ReportTable

_ALIGN = {
    "left": WD_ALIGN_PARAGRAPH.LEFT,
    "centre": WD_ALIGN_PARAGRAPH.CENTER,
    "right": WD_ALIGN_PARAGRAPH.RIGHT,
}
# Size, colour, bold, and the space before and after, in points.
_STYLES: dict[str, tuple[float, Colour, bool, float, float]] = {
    "Normal": (10, "ink", False, 0, 6),
    "Title": (22, "ink", True, 0, 2),
    "Subtitle": (10, "muted", False, 0, 8),
    "Heading 1": (13, "ink", True, 16, 5),
    "Caption": (9, "ink", False, 8, 5),
    "List Bullet": (9.5, "ink", False, 0, 6),
    "Footer": (8, "muted", False, 0, 0),
    "Verdict": (10, "ink", False, 0, 6),
    "Table Text": (8.5, "ink", False, 2, 2),
    "Table Note": (8, "muted", False, 3, 10),
}
_PADDING_MM, _CELL_MARGIN = 2.4, 60  # the margin is in twentieths of a point
_MEASURED_CELL_COUNT, _MAX_WORD_EMS, _MIN_FONT_SIZE = 8, 12, 6
_SHORT_LINE_EMS = 11  # prefer a smaller font to wrapping a name onto three lines
_MAX_UNBROKEN_ROWS = 16


def _create_element(tag: str, *children: Any, **attributes: object) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})
    element.extend(children)
    return element


def _create_border(side: str, eighths: int, colour: str = LIGHT.ink, space: int = 0) -> Any:
    return _create_element(side, val="single", sz=eighths, space=space, color=colour[1:])


def _write_text(paragraph: Any, text: str, bold: bool = False, colour: Colour | None = None) -> Any:
    for segment, is_subscript in split_subscripts("\n".join(map(to_single_line, text.split("\n")))):
        font = paragraph.add_run(segment).font
        if bold:
            font.bold = True
        if is_subscript:
            font.subscript = True
        if colour is not None:
            font.color.rgb = RGBColor(*parse_rgb(LIGHT.resolve_colour(colour)))
    return paragraph


def _measure_ems(text: str, bold: bool) -> float:
    """Measure `text` in the figure font, an upper bound for the word processor's font."""
    return measure_text_width(to_single_line(text), 1.0, bold)


def _measure_column_ems(heading: Heading, cells: list[Cell]) -> tuple[float, float]:
    """Return a column's (min, max) width in ems. Numbers never wrap; text wraps between words."""
    longest_cells = sorted(cells, key=lambda cell: len(cell.text))[-_MEASURED_CELL_COUNT:]
    min_width = max((_measure_ems(word, True) for word in heading.text.split()), default=0.0)
    max_width = 0.0
    for cell in longest_cells:
        bold = cell.emphasis == "strong"
        dot_width = 1.3 * (cell.colour is not None and cell.bar is None)
        text_ems = dot_width + _measure_ems(cell.text[:200], bold)
        word_ems = dot_width + _measure_ems(max(cell.text[:200].split(), key=len, default=""), bold)
        wraps = heading.align == "left" or len(cell.text) > 18
        word_ems = max(word_ems, min(text_ems, _SHORT_LINE_EMS)) if heading.wraps else word_ems
        min_width = max(min_width, word_ems if wraps else text_ems)
        max_width = max(max_width, text_ems)
    min_width = min(min_width, _MAX_WORD_EMS)
    return min_width, max(min_width, min(max_width, 40))


def _compute_indents(table: ReportTable) -> list[float]:
    """Return each column's indent in ems, which separates text from a preceding numeric column."""
    alignments = pairwise(["left", *(heading.align for heading in table.headings)])
    return [0.8 * (pair == ("right", "left")) for pair in alignments]


def _fit_table(table: ReportTable) -> tuple[float, list[float]]:
    """Return the font size at which `table` fits the page, and its column widths in mm."""
    spans = [
        [
            indent + ems
            for ems in _measure_column_ems(heading, [row.cells[index] for row in table.rows])
        ]
        for index, (heading, indent) in enumerate(
            zip(table.headings, _compute_indents(table), strict=True)
        )
    ]
    min_width, max_width = map(sum, zip(*spans, strict=True))
    available_width = (TEXT_WIDTH_MM - _PADDING_MM * len(spans)) * POINTS_PER_MM
    size = min(
        max(int(2 * available_width / max(min_width, 1)) / 2, _MIN_FONT_SIZE),
        _STYLES["Table Text"][0],
    )
    fraction = min(max((available_width / size - min_width) / max(max_width - min_width, 1), 0), 1)
    ems = [low + fraction * (high - low) + 1e-3 for low, high in spans]
    return size, [_PADDING_MM + available_width / POINTS_PER_MM * width / sum(ems) for width in ems]


class _Writer:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.file: Any = docx.Document()
        self._set_styles()
        page = self.file.sections[0]
        page.page_width, page.page_height = Mm(210), Mm(297)
        page.left_margin = page.right_margin = Mm((210 - TEXT_WIDTH_MM) / 2)
        page.top_margin = page.bottom_margin = Mm(20)
        footer = page.footer.paragraphs[0]
        footer.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        footer._p.append(_create_element("fldSimple", _create_element("r"), instr="PAGE"))
        properties = self.file.core_properties
        properties.title, properties.comments = (
            to_single_line(text)[:255] for text in (document.title, document.identity_text)
        )
        properties.author = properties.last_modified_by = f"EvidenceLab {__version__}"
        properties.created = properties.modified = datetime.now(UTC)

    def _set_styles(self) -> None:
        styles = self.file.styles
        for name, (size, colour, bold, space_before, space_after) in _STYLES.items():
            if name not in styles:
                styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
            style = styles[name]
            style.element._remove_rPr()  # removes the template's fonts and colours
            font, spacing = style.font, style.paragraph_format
            font.name, font.size, font.bold = "Calibri", Pt(size), bold
            font.color.rgb = RGBColor(*parse_rgb(LIGHT.resolve_colour(colour)))
            spacing.space_before, spacing.space_after = Pt(space_before), Pt(space_after)
            spacing.line_spacing = 1.1
        styles["Verdict"].paragraph_format.left_indent = Pt(10)
        styles["Verdict"].element.pPr.insert(
            0, _create_element("pBdr", _create_border("left", 24, LIGHT.accent, 8))
        )
        self._style_ids = {name: styles[name].style_id for name in _STYLES}

    def add_paragraph(self, style: str = "Normal") -> Any:
        paragraph = self.file.add_paragraph()
        paragraph._p.style = self._style_ids[style]
        return paragraph

    def _add_caption(self, label: str, text: str) -> Any:
        return _write_text(
            _write_text(self.add_paragraph("Caption"), f"{label}. ", bold=True), text
        )

    @singledispatchmethod
    def add_block(self, block: Block, label: str) -> None:
        raise TypeError(f"Unsupported block type: {type(block).__name__}")

    @add_block.register
    def _add_text(self, block: Paragraph, label: str) -> None:
        _write_text(
            _write_text(self.add_paragraph(), block.lead and f"{block.lead} ", bold=True),
            block.text,
        )

    @add_block.register
    def _add_callout(self, block: Callout, label: str) -> None:
        for run in _write_text(self.add_paragraph("Verdict"), block.headline, bold=True).runs:
            run.font.size = Pt(11.5)
        for detail in block.details:
            _write_text(self.add_paragraph("Verdict"), detail)

    @add_block.register
    def _add_bullets(self, block: Bullets, label: str) -> None:
        for item in block.items:
            _write_text(self.add_paragraph("List Bullet"), item)

    @add_block.register
    def _add_figure(self, block: Figure, label: str) -> None:
        paragraph = self.add_paragraph()
        image = io.BytesIO(self.document.render_image(block, "png"))
        paragraph.paragraph_format.keep_with_next = True
        paragraph.paragraph_format.space_before = Pt(8)
        picture = paragraph.add_run().add_picture(image, width=Mm(TEXT_WIDTH_MM))
        picture._inline.docPr.set("descr", to_single_line(block.title or block.name))
        self._add_caption(label, block.caption or block.title)

    @add_block.register
    def _add_table(self, block: ReportTable, label: str) -> None:
        self._add_caption(label, block.title).paragraph_format.keep_with_next = True
        table = self.file.add_table(0, len(block.headings))
        table.autofit = False
        margins = (_create_element(side, w=_CELL_MARGIN, type="dxa") for side in ("left", "right"))
        borders = (
            _create_border("top", 8),
            _create_border("bottom", 8),
            _create_border("insideH", 4, LIGHT.grid),
        )
        layout = table._tbl.tblPr.find(qn("w:tblLayout"))
        layout.addprevious(_create_element("tblBorders", *borders))
        layout.addnext(_create_element("tblCellMar", *margins))
        size, widths = _fit_table(block)
        for column, width in zip(table.columns, widths, strict=True):
            column.width = Mm(width)
        header_cells = tuple(Cell(heading.text, emphasis="strong") for heading in block.headings)
        for cells in (header_cells, *(row.cells for row in block.rows)):
            row = table.add_row()
            row._tr.get_or_add_trPr().append(_create_element("cantSplit"))
            if cells is header_cells:
                row._tr.trPr.append(_create_element("tblHeader"))
            for word_cell, cell, heading, indent in zip(
                row.cells, cells, block.headings, _compute_indents(block), strict=True
            ):
                if cells is header_cells:
                    word_cell._tc.get_or_add_tcPr().extend(
                        [
                            _create_element("tcBorders", _create_border("bottom", 4)),
                            _create_element("vAlign", val="bottom"),
                        ]
                    )
                paragraph = word_cell.paragraphs[0]
                paragraph._p.style = self._style_ids["Table Text"]
                paragraph.alignment = _ALIGN[heading.align]
                paragraph.paragraph_format.left_indent = Pt(indent * size) if indent else None
                keep_with_next = cells is header_cells or len(block.rows) <= _MAX_UNBROKEN_ROWS
                paragraph.paragraph_format.keep_with_next = keep_with_next
                if cell.colour is not None and cell.bar is None:
                    _write_text(paragraph, "● ", colour=cell.colour)
                _write_text(paragraph, cell.text, cell.emphasis == "strong", cell.text_colour)
                for run in paragraph.runs if size < _STYLES["Table Text"][0] else ():
                    run.font.size = Pt(size)
        _write_text(self.add_paragraph("Table Note"), "\n".join(block.footnotes))


def render_docx_report(document: Document) -> bytes:
    writer = _Writer(document)
    _write_text(writer.add_paragraph("Title"), document.title)
    _write_text(writer.add_paragraph("Subtitle"), document.subtitle)
    for title, blocks in document.number_blocks():
        _write_text(writer.add_paragraph("Heading 1"), title)
        for block, label in blocks:
            writer.add_block(block, label)
    _write_text(writer.add_paragraph("Table Note"), document.identity_text)
    stream = io.BytesIO()
    writer.file.save(stream)
    return stream.getvalue()
