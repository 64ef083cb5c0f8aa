"""Conversion of space-aligned text to tab-delimited text."""

import re
from itertools import chain

import numpy as np

from evidencelab.data.parsing.dates import parse_date
from evidencelab.data.readers.cell_classes import CellType, classify_cell
from evidencelab.data.readers.header_detection import HEAD_ROWS, Layout, find_layout
from evidencelab.data.readers.table_bounds import (
    SPACED_CELL,
    find_spaced_footer,
    find_spaced_table,
    has_row_names,
    remove_header_label,
)
from evidencelab.data.table import ImportSettings
from evidencelab.data.tokens import normalise_text
from evidencelab.errors import InputError

_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|!|```)")
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_DATE_AND_TIME = re.compile(r"(\d[-/.]\d+)\t(\d\d?:\d\d)")


def has_wide_gaps(lines: list[str]) -> bool:
    """Whether two or more spaces separate the cells, so that a single space is part of one."""
    rows = [_WIDE_GAP.split(line.strip()) for line in lines[:100] if line.strip()]
    body_rows = rows[len(rows) // 2 : -1] or rows[-1:]
    if len({len(row) for row in body_rows}) != 1 or len(body_rows[0]) < 2:
        return False
    kinds = (
        {classify_cell(normalise_text(cell)) for cell in row}
        for row in rows
        if len(row) == len(body_rows[0])
    )
    return next(kinds) == {CellType.TEXT} and not any(map(_has_multiple_values, chain(*body_rows)))


def _has_multiple_values(cell: str) -> bool:
    """Whether `cell` contains several space-separated values and is not a date."""
    if " " not in cell:
        return False
    value_count = sum(classify_cell(word.strip(",;")) is CellType.VALUE for word in cell.split())
    return value_count > 1 and parse_date(normalise_text(cell)) is None


def convert_to_tabs(text: str, settings: ImportSettings) -> str:
    """Convert `text`, keeping line numbers. A comment becomes one cell, unless it is the header."""
    lines = re.sub(r"(?<=\S)[ \t]+# .*", "", text) if "# " in text else text
    source_lines = lines.split("\n")
    original_lines = source_lines[:]
    start = _comment_out_preamble(source_lines, settings)
    _comment_out_footer(source_lines, start)
    rows = [_tabulate_line(line) for line in source_lines]
    if has_wide_gaps(source_lines[start:]):
        wide_splits = (_WIDE_GAP.split(line.strip()) for line in source_lines)
        rows = [
            row
            if row.startswith("# ") or any(map(_has_multiple_values, parts))
            else "\t".join(parts)
            for row, parts in zip(rows, wide_splits, strict=True)
        ]
    data_indices = [i for i, row in enumerate(rows) if "\t" in row]
    if data_indices and data_indices[0]:
        # Programs often write the header as a comment directly above the data.
        preceding_line = source_lines[data_indices[0] - 1]
        names = _tabulate_line(_COMMENT.sub("", preceding_line, count=1))
        starts_with_data = any(
            classify_cell(cell) is CellType.VALUE for cell in rows[data_indices[0]].split("\t")
        )
        if (
            starts_with_data
            and _COMMENT.match(original_lines[data_indices[0] - 1])
            and names.count("\t") == rows[data_indices[0]].count("\t")
            and ":" not in names
        ):
            rows[data_indices[0] - 1] = names
            source_lines[data_indices[0] - 1] = _COMMENT.sub(
                lambda mark: " " * len(mark[0]), preceding_line, count=1
            )
    head = [
        [normalise_text(cell.strip('"')) for cell in row.split("\t")] for row in rows[:HEAD_ROWS]
    ]
    layout = find_layout([list(row) for row in head], settings)
    _align_ragged_rows(source_lines, rows, layout, is_header_given=settings.header_row is not None)
    return "\n".join(rows)


def _comment_out_preamble(lines: list[str], settings: ImportSettings) -> int:
    """Turn the `lines` above the table into comments, in place, and return their count."""
    start = settings.header_row - 1 if settings.header_row else find_spaced_table(lines[:HEAD_ROWS])
    for index, line in enumerate(lines[:start]):
        if line.strip() and not _COMMENT.match(line):
            lines[index] = f"# {line}"
    following_lines = [line for line in lines[start + 1 : start + 9] if re.search(r"\d", line)]
    if following_lines and len(lines[start].split()) > len(following_lines[0].split()):
        lines[start] = remove_header_label(lines[start])
    return start


def _comment_out_footer(lines: list[str], start: int) -> None:
    """Turn the `lines` of text below the table that begins at `start` into comments, in place."""
    candidates = range(max(start, len(lines) - HEAD_ROWS), len(lines))
    indices = [i for i in candidates if lines[i].strip() and not _COMMENT.match(lines[i])]
    for index in indices[find_spaced_footer(lines, indices) :]:
        lines[index] = f"# {lines[index]}"


def _tabulate_line(line: str) -> str:
    if mark := _COMMENT.match(line):
        return "# " + " ".join(line[mark.end() :].replace('"', "").split())
    return "\t".join(SPACED_CELL.findall(line) if '"' in line else line.split())


def _align_ragged_rows(
    source_lines: list[str], rows: list[str], layout: Layout, *, is_header_given: bool
) -> None:
    """Split `rows` again, in place, by character position if their cell counts differ.

    If they do not line up, they stay split at spaces if `is_header_given`; else raises InputError.
    """
    body = [i for i in range(layout.first_data_row, len(rows)) if rows[i] and rows[i][:2] != "# "]
    widths = {rows[i].count("\t") + 1 for i in body}
    if not body or widths == {len(layout.names)} or (len(widths) == 1 and layout.header is None):
        return
    if layout.header is not None and len(widths) == 1:
        header, (column_count,) = source_lines[layout.header], widths
        for names in _WIDE_GAP.split(header.strip()), re.split(r"\s+(?![\s(\[])", header.strip()):
            if len(names) == column_count:
                rows[layout.header] = "\t".join(names)
                return
        if _DATE_AND_TIME.sub(r"\1 \2", rows[body[0]]).count("\t") + 1 == len(layout.names):
            for i in body:
                rows[i] = _DATE_AND_TIME.sub(r"\1 \2", rows[i])
            return
        first_rows = [rows[i].split("\t") for i in body[:HEAD_ROWS]]
        if column_count == len(layout.names) + 1 and (
            header[0] in '" ' or (len(body) > 2 and has_row_names(first_rows, layout, " "))
        ):
            rows[layout.header] = "\t" + rows[layout.header]  # Row names have no heading.
            return
        if len(layout.value_columns) == column_count:  # No blank cells: the header is a title.
            if is_header_given:
                return
            rows[layout.header] = "# " + " ".join(header.split())
            return
    header_indices = (
        [] if layout.header is None else list(range(layout.header, layout.first_data_row))
    )
    column_starts = _find_column_starts(
        [source_lines[i] for i in header_indices[:1]], [source_lines[i] for i in body]
    )
    aligned_rows = {}
    for i in header_indices + body:
        line = source_lines[i].expandtabs()
        cells = [
            line[start:stop].strip()
            for start, stop in zip(column_starts, [*column_starts[1:], None], strict=True)
        ]
        if len(column_starts) < 2 or (
            i >= layout.first_data_row and any(map(_has_multiple_values, cells))
        ):
            if is_header_given:
                return
            ragged_index = next(
                (j for j in body if len(source_lines[j].split()) != len(layout.names)), i
            )
            raise InputError(
                "The lines have different numbers of cells and do not line up (see line "
                f"{ragged_index + 1}); write NA in each gap, separate the cells with commas "
                "or tabs, or set --header-row to fill each row from the left."
            )
        aligned_rows[i] = "\t".join(cells)
    for i, row in aligned_rows.items():
        rows[i] = row


def _find_column_starts(header: list[str], body: list[str]) -> list[int]:
    """Return the positions after gaps common to all lines that precede a name and data."""

    def find_occupied_positions(lines: list[str], width: int) -> np.ndarray:
        is_occupied = np.zeros(width, bool)
        for line in lines:
            codes = np.frombuffer(line.expandtabs().rstrip().encode("utf-32-le"), np.uint32)
            is_occupied[: codes.size] |= codes != ord(" ")
        return is_occupied

    width = max(len(line.expandtabs()) for line in header + body)
    data = find_occupied_positions(body, width)
    names = find_occupied_positions(header, width) if header else data
    edges = np.flatnonzero(np.diff(data | names, prepend=False, append=False)).reshape(-1, 2)
    starts = [
        int(start) for start, stop in edges if data[start:stop].any() and names[start:stop].any()
    ]
    unnamed_first = bool(starts) and data[: starts[0]].any()
    return [0, *starts[0 if unnamed_first else 1 :]]
