"""Table writers. Display formats use the cell text; CSV and xlsx use full-precision values."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from evidencelab.figures.text import to_single_line, to_subscripted_html
from evidencelab.files import get_extension, write_file
from evidencelab.reports.documents.latex import format_latex_table
from evidencelab.reports.tables.base import Cell, ReportTable
from evidencelab.spreadsheets import escape_formula

_HTML_ALIGN = {"left": "left", "centre": "center", "right": "right"}
_TEXT_ALIGN = {"left": "<", "centre": "^", "right": ">"}
_MARKDOWN_RULE = {"left": ":--", "centre": ":-:", "right": "--:"}
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#]")
_MAX_COLUMN_WIDTH = 60


def get_spreadsheet_value(cell: Cell) -> float | str | None:
    """Return a finite number, text or None, since spreadsheets have no NaN or infinity."""
    raw = cell.raw_value
    if raw is None or isinstance(raw, str):
        return raw
    if math.isfinite(raw):
        return int(raw) if raw == int(raw) and abs(raw) < 1e15 else float(raw)
    return None if math.isnan(raw) else cell.text


def _format_delimited(table: ReportTable, delimiter: str) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerow(escape_formula(heading.text) for heading in table.headings)
    for row in table.rows:
        values = map(get_spreadsheet_value, row.cells)
        writer.writerow(
            escape_formula(value) if isinstance(value, str) else value for value in values
        )
    return stream.getvalue()


def format_csv_table(table: ReportTable) -> bytes:
    """Encode `table` as UTF-8 CSV, with a byte order mark for Excel."""
    return _format_delimited(table, ",").encode("utf-8-sig")


def format_tsv_table(table: ReportTable) -> str:
    """Format `table` as tab-separated text for the clipboard."""
    return _format_delimited(table, "\t")


def format_xlsx_table(table: ReportTable) -> bytes:
    import xlsxwriter

    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as workbook:
        workbook.set_properties({"title": to_single_line(table.title)})
        sheet = workbook.add_worksheet(re.sub(r"\W", " ", table.name)[:31])
        for column, heading in enumerate(table.headings):
            align = _HTML_ALIGN[heading.align]
            cells = [row.cells[column] for row in table.rows]
            max_length = max([len(heading.text), 10, *(len(cell.text) for cell in cells)])
            column_format = workbook.add_format(
                {"align": align, "valign": "top", "text_wrap": heading.wraps}
            )
            sheet.set_column(column, column, min(max_length + 2, _MAX_COLUMN_WIDTH), column_format)
            header_format = workbook.add_format({"bold": True, "bottom": 1, "align": align})
            sheet.write_string(0, column, heading.text, header_format)
            for row_index, value in enumerate(map(get_spreadsheet_value, cells), 1):
                if isinstance(value, str):
                    sheet.write_string(row_index, column, value)
                elif value is not None:
                    sheet.write_number(row_index, column, value)
        sheet.freeze_panes(1, 0)
        if table.footnotes:  # a separate sheet, so that the first contains only data
            notes = workbook.add_worksheet("Notes on the table")
            notes.set_column(0, 0, 100, workbook.add_format({"text_wrap": True}))
            for row_index, note in enumerate(table.footnotes):
                notes.write_string(row_index, 0, note)
    return stream.getvalue()


def format_markdown_table(table: ReportTable) -> str:
    def escape_text(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", to_single_line(text))

    lines = [
        [escape_text(heading.text) for heading in table.headings],
        [_MARKDOWN_RULE[heading.align] for heading in table.headings],
        *([escape_text(cell.text) for cell in row.cells] for row in table.format_for_print().rows),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return (
        "\n\n".join([f"**{escape_text(table.title)}**", grid, *map(escape_text, table.footnotes)])
        + "\n"
    )


def format_text_table(table: ReportTable) -> str:
    """Format `table` as fixed-width text."""
    columns = []
    for index, heading in enumerate(table.headings):
        texts = [
            to_single_line(text)
            for text in (heading.text, *(row.cells[index].text for row in table.rows))
        ]
        width = max(map(len, texts))
        texts.insert(1, "-" * width)
        columns.append([f"{text:{_TEXT_ALIGN[heading.align]}{width}}" for text in texts])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def format_html_table(table: ReportTable, for_pasting: bool = False) -> str:
    """Format `table` as an HTML fragment with inline styles; `for_pasting` escapes formulas."""

    def format_cell(tag: str, cell: Cell, align: str, border: str) -> str:
        text = to_single_line(cell.text)
        if for_pasting and isinstance(cell.raw_value, str):
            text = escape_formula(text)
        elif for_pasting:
            text = text.replace("−", "-")  # spreadsheets parse U+2212 as text
        bold = "font-weight:bold;" if cell.emphasis == "strong" else ""
        style = f"text-align:{_HTML_ALIGN[align]};vertical-align:top;padding:2pt 6pt;{bold}{border}"
        return f'<{tag} style="{style}">{to_subscripted_html(text)}</{tag}>'

    def format_row(tag: str, cells: tuple[Cell, ...], border: str) -> str:
        pairs = zip(cells, table.headings, strict=True)
        elements = (format_cell(tag, cell, heading.align, border) for cell, heading in pairs)
        return f"<tr>{''.join(elements)}</tr>"

    top_border, bottom_border = "border-top:1pt solid;", "border-bottom:1pt solid;"
    header = format_row(
        "th", tuple(Cell(heading.text) for heading in table.headings), top_border + bottom_border
    )
    body = [
        format_row("td", row.cells, bottom_border * (row is table.rows[-1])) for row in table.rows
    ]
    notes = (escape_formula(note) if for_pasting else note for note in table.footnotes)
    return (
        f'<table style="border-collapse:collapse"><thead>{header}</thead>'
        f"<tbody>{''.join(body)}</tbody></table>"
        + "".join(
            f"<p><small>{to_subscripted_html(to_single_line(note))}</small></p>" for note in notes
        )
    )


@dataclass(frozen=True)
class TableFormat:
    label: str
    write: Callable[[ReportTable], bytes | str]


TABLE_FORMATS: Mapping[str, TableFormat] = {
    "csv": TableFormat("CSV", format_csv_table),
    "xlsx": TableFormat("Excel workbook", format_xlsx_table),
    "md": TableFormat("Markdown", format_markdown_table),
    "tex": TableFormat("LaTeX", format_latex_table),
}


def save_table(table: ReportTable, path: str | Path) -> Path:
    """Write `table` in the format selected by the extension of `path`; return its path."""
    return write_file(path, TABLE_FORMATS[get_extension(path, TABLE_FORMATS)].write(table))
