"""The parts of a zipped workbook that calamine does not report: extents and hidden cells."""

import io
import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from html import unescape

from evidencelab.data.parsing import limits
from evidencelab.errors import InputError

_ATTRIBUTE = re.compile(rb"""([\w.-]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_CELL_WITH_VALUE = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r=["']([A-Z]+)(\d+)[^<>]*(?<!/)>\s*<(?!/)"""
)
_HIDDEN_ELEMENT = re.compile(rb"""\shidden=["'](?:1|true)""")


@dataclass(frozen=True)
class HiddenRanges:
    """Row and column indices, counted from 0."""

    rows: list[range] = field(default_factory=list)
    columns: list[range] = field(default_factory=list)


def check_sheet_extent(archive: zipfile.ZipFile, archive_entry: zipfile.ZipInfo) -> None:
    """Raise InputError if the cells with values in an xlsx sheet span more than the limits."""
    with archive.open(archive_entry) as sheet:
        dimension = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4000))
    try:
        if dimension:
            limits.check_shape(int(dimension[2]), _parse_column_number(dimension[1]))
    except InputError:
        # The declared dimension includes cells that have only a format.
        row_count = column_count = 0
        for cell in _CELL_WITH_VALUE.finditer(archive.read(archive_entry)):
            row_count = max(row_count, int(cell[2]))
            column_count = max(column_count, _parse_column_number(cell[1]))
            limits.check_shape(row_count, column_count)


def _parse_column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def find_hidden_ranges(data: bytes, sheet_name: str) -> HiddenRanges:
    """Find the hidden rows and columns of a sheet in an xlsx or ods file."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entry_names = archive.namelist()
        if "content.xml" in entry_names:
            return _find_hidden_ods_ranges(archive.read("content.xml"), sheet_name)
        if "xl/workbook.xml" not in entry_names:
            return HiddenRanges()
        sheets = _find_elements(archive.read("xl/workbook.xml"), b"sheet")
        links = _find_elements(archive.read("xl/_rels/workbook.xml.rels"), b"Relationship")
        link_ids = {sheet.get("id") for sheet in sheets if sheet.get("name") == sheet_name}
        paths = (
            posixpath.normpath(posixpath.join("/xl", link.get("Target", "")))[1:]
            for link in links
            if link.get("Id") in link_ids
        )
        path = next((path for path in paths if path in entry_names), None)
        return _find_hidden_xlsx_ranges(archive.read(path)) if path else HiddenRanges()


def _find_elements(xml: bytes, tag: bytes) -> list[dict[str, str]]:
    pattern = rb"""<(?:\w+:)?%b\s((?:[^<>"]|"[^"<]*")*+)""" % tag
    return [_parse_attributes(text) for text in re.findall(pattern, xml)]


def _parse_attributes(text: bytes) -> dict[str, str]:
    """Parse attributes, with their namespace prefixes removed."""
    return {
        name.decode(): unescape((value or single_quoted).decode(errors="replace"))
        for name, value, single_quoted in _ATTRIBUTE.findall(text)
    }


def _get_integer(attributes: dict[str, str], name: str, default: int) -> int:
    text = attributes.get(name, "")
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else default


def _find_hidden_xlsx_ranges(xml: bytes) -> HiddenRanges:
    hidden = HiddenRanges()
    if b"hidden=" not in xml:
        return hidden
    for match in _HIDDEN_ELEMENT.finditer(xml):
        start = xml.rfind(b"<", max(0, match.start() - 1000), match.start())
        element = re.match(rb"<(?:\w+:)?(row|col)\s([^>]*hidden=[^>]*)", xml[start : start + 2000])
        if element is None:
            continue
        attributes = _parse_attributes(element[2])
        if element[1] == b"row":
            number = _get_integer(attributes, "r", 0)
            hidden.rows.append(range(number - 1, number))
        else:
            first, last = _get_integer(attributes, "min", 0), _get_integer(attributes, "max", 0)
            hidden.columns.append(range(first - 1, last))
    return hidden


def _find_hidden_ods_ranges(xml: bytes, sheet_name: str) -> HiddenRanges:
    hidden = HiddenRanges()
    if b"table:visibility" not in xml:
        return hidden
    is_selected, counts = False, {"rows": 0, "columns": 0}
    for match in re.finditer(
        rb"""<table:table(-row|-column)?(?=[\s/>])((?:[^<>"]|"[^"<]*")*+)""", xml
    ):
        attributes = _parse_attributes(match[2])
        if not match[1]:
            is_selected = attributes.get("name") == sheet_name
        elif is_selected:
            axis, ranges = (
                ("rows", hidden.rows) if match[1] == b"-row" else ("columns", hidden.columns)
            )
            start = counts[axis]
            counts[axis] += _get_integer(attributes, f"number-{axis}-repeated", 1)
            if attributes.get("visibility") in ("collapse", "filter"):
                ranges.append(range(start, counts[axis]))
    return hidden
