"""Delimiter detection for text files."""

import re
from statistics import mode

from evidencelab.data.readers.cell_classes import COMMENT, CellType, classify_cell
from evidencelab.data.readers.fixed_width import has_wide_gaps
from evidencelab.data.readers.table_bounds import (
    find_spaced_table,
    remove_trailing_prose,
    select_delimited_lines,
)
from evidencelab.data.tokens import normalise_text

NO_DELIMITER = "\x1f"
"""A control character used as the delimiter of a single-column file."""


def find_delimiter(lines: list[str]) -> str:
    """Return the delimiter of `lines`: " " for runs of spaces, or `NO_DELIMITER`.

    Number formats and headers are examined first, since CleverCSV's detector ignores them.
    """
    if _has_spaced_table_below_preamble(lines):
        return " "
    lines = [line for line in lines if line.strip()]
    lines = _mask_quoted_cells(
        [line for line in lines if not COMMENT.match(line.lstrip())] or lines
    )
    lines = select_delimited_lines(remove_trailing_prose(lines))
    # Leading titles and metadata have no fixed format, so use the second half of the lines.
    body_lines = lines[len(lines) // 2 :][:60]
    candidates = [
        delimiter
        for delimiter in "\t;|,"
        if 2 * sum(delimiter in line for line in body_lines) >= len(body_lines)
    ]
    headers = {
        delimiter: _find_header_line(lines, body_lines, delimiter)
        for delimiter in [*candidates, " "]
    }
    if all(map(_is_value, body_lines)) and not any(headers.values()):
        # One column of cells such as 1,5 or 1 234, unless every line splits alike.
        if not _is_value(lines[0]):
            return _find_header_delimiter(lines) or NO_DELIMITER
        if all(map(_is_value, lines)) and len({"," in line for line in lines}) > 1:
            return NO_DELIMITER
    if "," in candidates and any(
        _has_commas_in_cells(body_lines, headers, delimiter)
        for delimiter in [*candidates[:-1], " "]
    ):
        candidates.remove(",")
    if not any(headers[delimiter] for delimiter in candidates) and has_wide_gaps(lines):
        return " "
    candidates = [delimiter for delimiter in candidates if headers[delimiter]] or candidates
    if candidates == ["\t"] and _is_tab_padded(lines):
        return " "
    if len(candidates) > 1:
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(body_lines)[:20_000], delimiters=candidates)
        return dialect.delimiter if dialect and dialect.delimiter else candidates[0]
    if candidates:
        return candidates[0]
    return (
        " "
        if _is_space_delimited(lines, body_lines)
        else _find_header_delimiter(lines) or NO_DELIMITER
    )


def _has_spaced_table_below_preamble(lines: list[str]) -> bool:
    delimited_count = sum(bool(re.search(r"[,;|\t]\s?-?\d", line)) for line in lines[-100:])
    if 2 * delimited_count > len(lines[-100:]):
        return False
    start = find_spaced_table(lines)
    first_lines = "".join(lines[start : start + 4])
    return start > 0 and not re.search(r"[,;|\t]", first_lines)


def _mask_quoted_cells(lines: list[str]) -> list[str]:
    def mask_cell(match: re.Match[str]) -> str:
        return "0" if _is_value(match[1]) else "q"

    text = "\n".join(lines[:400])
    return re.sub(r'(?<![^\s,;|])"([^"]*(?:""[^"]*)*)"', mask_cell, text).split("\n")


def _split_line(line: str, delimiter: str) -> list[str]:
    return line.split(None if delimiter == " " else delimiter)


def _is_value(text: str) -> bool:
    return classify_cell(normalise_text(text)) is not CellType.TEXT and "\t" not in text


def _find_header_line(lines: list[str], body_lines: list[str], delimiter: str) -> str:
    """Return the first text line with the body's column count under `delimiter`, or ""."""
    column_count = mode(len(_split_line(line, delimiter)) for line in body_lines)
    for line in lines[: max(1, len(lines) // 2)][:100]:
        cells = _split_line(line, delimiter)
        names = (classify_cell(normalise_text(cell).partition(" ")[0]) for cell in cells[:50])
        if (
            len(cells) == column_count > 1
            and CellType.VALUE not in names
            and not re.search(r"[;\t]\s?-?\d", line)
        ):
            return line
    return ""


def _find_header_delimiter(lines: list[str]) -> str | None:
    """Find a delimiter that occurs only in the header; "mass, g" is a single name."""
    return next((delimiter for delimiter in "\t;," if re.search(f"{delimiter}\\S", lines[0])), None)


def _has_commas_in_cells(body_lines: list[str], headers: dict[str, str], delimiter: str) -> bool:
    if headers[","] and (not headers[delimiter] or (delimiter == " " and "," in headers[" "])):
        return False
    rows = [_split_line(line, delimiter) for line in body_lines]
    cells = [cell for row in rows for cell in row if "," in cell]
    is_split = 2 * sum(len(row) > 1 for row in rows) > len(rows)
    if delimiter != " " and headers[delimiter] and delimiter in headers[","]:
        return True  # Names such as "mass, g" between tabs or semicolons.
    return is_split and sum(map(_is_value, cells)) > 0.8 * len(cells)


def _is_tab_padded(lines: list[str]) -> bool:
    """Whether the rows have equal lengths only if runs of tabs count as one delimiter."""
    is_ragged = len({line.rstrip().count("\t") for line in lines}) > 1
    is_padded = any("\t\t" in line for line in lines)
    return is_ragged and is_padded and len({len(line.split()) for line in lines}) == 1


def _is_space_delimited(lines: list[str], body_lines: list[str]) -> bool:
    rows = [line.split() for line in body_lines]
    value_row_count = sum(len(row) > 1 and any(map(_is_value, row)) for row in rows)
    # One name over cells such as "Level 1" is one column.
    has_single_name = len(lines[0].split()) == 1 and all(
        len(row) == 2 and not _is_value(row[0]) for row in map(str.split, lines[1:4])
    )
    return 2 * value_row_count >= len(rows) and not (
        has_single_name and not _find_header_line(lines, body_lines, " ")
    )
