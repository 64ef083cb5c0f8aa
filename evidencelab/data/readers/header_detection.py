"""Detection of the preamble, header row and unit row in a file's first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import median_high

import numpy as np

from evidencelab.data.parsing.ambiguity import create_ambiguity_error
from evidencelab.data.readers import header_rows
from evidencelab.data.readers.cell_classes import (
    CellType,
    Row,
    classify_cell,
    is_comment,
    is_data_row,
    is_remark,
)
from evidencelab.data.readers.header_rows import BRACKETED, MergedRanges
from evidencelab.data.table import ImportSettings
from evidencelab.data.tokens import format_cell, quote_text
from evidencelab.errors import InputError
from evidencelab.formatting import format_count

HEAD_ROWS = 1000
"""The number of rows searched for the header."""
_REMARK = re.compile(r"<? ?(n\.? ?d\.?|b\.?d\.?l\.?|lo[dq]|tbd)", re.IGNORECASE)
_FOOTER_ROWS = 100
_FOOTER_COLUMNS = 20
_RULE = re.compile(r":?[-=_+]{3,}:?")


def format_skip_note(row_count: int, noun: str, location: str, first_row: Row) -> str:
    """Count skipped rows and quote the first; study.privacy removes the quotation on export."""
    start = quote_text(
        " ".join(format_cell(cell) for cell in first_row if cell != "").removeprefix("# ")
    )
    return f"Skipped {format_count(row_count, noun)} {location}, from {start}."


@dataclass(frozen=True)
class Layout:
    header: int | None
    """The index of the header row."""
    first_data_row: int
    names: list[str]
    units: list[str]
    value_columns: frozenset[int]
    notes: tuple[str, ...]


class _BodyProfile:
    """The width and column types of the data rows, used to classify the rows above them."""

    def __init__(self, rows: list[Row]) -> None:
        nonblank_rows = [row for row in rows if _count_nonblank(row) and not is_comment(row)]
        if len(nonblank_rows) < 3 and not any(map(_has_value, nonblank_rows)):
            # Every row may have a label such as "# 5".
            nonblank_rows += [row for row in rows if is_comment(row) and _has_value(row)]
        nonblank_rows = nonblank_rows or [[""]]
        column_count = median_high(
            _count_nonblank(row) for row in nonblank_rows[len(nonblank_rows) // 2 :]
        )
        full_rows = [row for row in nonblank_rows if 2 * _count_nonblank(row) > column_count]
        tail_rows = full_rows[len(full_rows) // 2 :]
        sample_size = max(5, min(60, 5000 // max(column_count, 1)))
        self.rows = tail_rows[:: max(1, len(tail_rows) // sample_size)]
        self.used_columns = {i for row in self.rows for i, cell in enumerate(row) if cell != ""}
        type_counts = Counter(
            (i, classify_cell(cell)) for row in self.rows for i, cell in enumerate(row)
        )
        self.value_columns = frozenset(
            i
            for i in self.used_columns
            if type_counts[i, CellType.VALUE] >= max(1, type_counts[i, CellType.TEXT])
        )
        self.levels = Counter(
            (i, row[i])
            for row in full_rows
            for i in self.used_columns - self.value_columns
            if i < len(row)
        )

    def count_cells(self, row: Row, cell_type: CellType) -> int:
        return sum(classify_cell(row[i]) is cell_type for i in self.value_columns if i < len(row))

    def is_full_width(self, row: Row) -> bool:
        """Whether `row` fills most of the used columns, which a title does not."""
        nonblank_count = sum(row[i] != "" for i in self.used_columns if i < len(row))
        unnamed_index = len(self.used_columns) == 2 and len(row) == 2 and row[0] == ""
        return 2 * nonblank_count > len(self.used_columns) or (
            unnamed_index and nonblank_count == 1
        )

    def get_text_cells(self, row: Row) -> list[str]:
        """Return the text cells in `value_columns`, except remarks such as "n.d."."""
        cells = (format_cell(row[i]) for i in self.value_columns if i < len(row))
        return [
            cell
            for cell in cells
            if classify_cell(cell) is CellType.TEXT and not _REMARK.fullmatch(cell)
        ]

    def is_header(self, row: Row) -> bool:
        return (
            self.is_full_width(row)
            and bool(self.get_text_cells(row))
            and not self.count_cells(row, CellType.VALUE)
        )

    def has_level(self, row: Row) -> bool:
        return any(self.levels[i, cell] > 1 for i, cell in enumerate(row) if cell != "")

    def is_unit_row(self, row: Row, names: Row) -> bool:
        cells = [format_cell(cell) for cell in row if cell != ""]
        words = self.get_text_cells(row)
        has_only_units = len(words) > 1 and all(map(header_rows.is_unit_label, words))
        if not cells or (self.has_level(row) and not has_only_units):
            return False
        if any(classify_cell(cell) is CellType.VALUE and cell != "1" for cell in cells):
            return False
        if header_rows.has_statistic_names(cells):
            return False
        unit_count = sum(bool(header_rows.is_unit_label(c) or _RULE.fullmatch(c)) for c in cells)
        dash_count = cells.count("-")
        is_positioned = words or not self.value_columns
        if not is_positioned and not all(cell == "-" or _RULE.fullmatch(cell) for cell in cells):
            return False  # A level such as "m" beside blanks is data.
        if unit_count:
            return 3 * (unit_count + dash_count) > len(cells)
        if dash_count == len(cells):
            return True
        return (
            bool(words)
            and "1" not in cells
            and len(cells) < _count_nonblank(names)
            and not self.is_subheader(row, names)
            and any(i >= len(row) or row[i] == "" for i in self.used_columns)
        )

    def is_subheader(self, row: Row, names: Row) -> bool:
        """Whether `row` names columns that `names`, the row above it, leaves blank or repeats."""
        groups, cells = _format_row(names), _format_row(row)
        groups += [""] * (max([len(cells), *self.used_columns]) + 1 - len(groups))
        counts = Counter(groups)
        is_unnamed = [not group or counts[group] > 1 for group in groups]
        if not any(cell and is_unnamed[i] for i, cell in enumerate(cells)):
            return False
        if header_rows.is_replicate_numbering(groups, cells):
            return row not in self.rows
        # The header of a pandas MultiIndex ends with a row that names only the index.
        names_index = not groups[0] and _count_nonblank(row) == 1 and cells[0] != ""
        return (
            not _has_value(row)
            and not self.has_level(row)
            and (names_index or bool(self.get_text_cells(row)))
        )

    def is_descriptor_row(self, rows: list[Row], index: int) -> bool:
        """Whether row `index` holds types, aggregations or a survey's questions."""
        row = rows[index]
        if any(header_rows.is_json_row(_format_row(other)) for other in rows[index : index + 2]):
            return bool(self.get_text_cells(row)) and not header_rows.is_json_row(
                _format_row(self.rows[-1])
            )
        return (
            header_rows.is_descriptor_row(_format_row(row))
            and any(row[i] != "" for i in self.value_columns if i < len(row))
            and not self.has_level(row)
        )


def _format_row(row: Row) -> list[str]:
    return [format_cell(cell) for cell in row]


def _has_value(row: Row) -> bool:
    return any(classify_cell(cell) is CellType.VALUE for cell in row)


def _remove_footer(rows: list[Row]) -> list[Row]:
    """Remove trailing lines of prose, which can outnumber the rows of a short table."""

    def find_value_columns(row: Row) -> frozenset[int]:
        cells = enumerate(row[:_FOOTER_COLUMNS])
        return frozenset(i for i, cell in cells if classify_cell(cell) is CellType.VALUE)

    tail = [row for row in rows[-_FOOTER_ROWS:] if _count_nonblank(row)]
    last_patterns = [find_value_columns(row) for row in tail[-3:]]
    if len(set(last_patterns)) == 1 and last_patterns[0]:
        return rows
    patterns = Counter(filter(None, map(find_value_columns, tail)))
    if not patterns or patterns.most_common(1)[0][1] < 3:
        return rows
    value_columns, end = patterns.most_common(1)[0][0], len(rows)
    while end and (is_remark(rows[end - 1]) or not is_data_row(rows[end - 1], value_columns)):
        end -= 1
    width = len(rows[end - 1])
    is_prose = (
        len(row) != width or _count_nonblank(row) < 2 or not _has_value(row) for row in rows[end:]
    )
    return rows[:end] if end and all(is_prose) else rows


def _count_nonblank(row: Row) -> int:
    return len(row) - row.count("")


def find_layout(
    rows: list[Row], settings: ImportSettings, merged_ranges: MergedRanges = ()
) -> Layout:
    """Locate the header, units and first data row in `rows`, the start of a file.

    Raises InputError if `rows` is blank or `settings.header_row` is out of range, and
    AmbiguousFileError if the first row could be a header or data.
    """
    if not any(map(_count_nonblank, rows)):
        raise InputError("The file is empty; choose one with a table in it.")
    if settings.header_row is None:
        table_rows = _remove_footer(rows)
        body = _BodyProfile(table_rows)
        header = _find_header(table_rows, body, settings)
    elif settings.header_row > len(rows):
        raise InputError(
            f"The header row must be between 0 (none) and {len(rows)}, not {settings.header_row}."
        )
    else:
        body = _BodyProfile(_remove_footer(rows[settings.header_row :]))
        header = settings.header_row - 1 if settings.header_row else None

    names: list[str] = []
    units: list[str] = []
    if header is None:
        starts = (
            i
            for i, row in enumerate(rows)
            if _count_nonblank(row)
            and not is_comment(row)
            and (
                settings.header_row == 0
                or body.count_cells(row, CellType.VALUE) > len(body.get_text_cells(row))
            )
        )
        preamble_length = first_data_row = next(starts, 0)
        notes = ["There is no header row, so the columns are numbered."]
    else:
        preamble_length, end, names = _read_names(rows, header, body, merged_ranges)
        first_data_row, units, notes = _read_annotations(rows, end, names, body)
        if end - preamble_length > 1:
            notes.insert(0, f"Rows {preamble_length + 1} to {end} of the file were read as names.")
    if skipped_rows := [row for row in rows[:preamble_length] if _count_nonblank(row)]:
        note = format_skip_note(len(skipped_rows), "row", "above the table", skipped_rows[0])
        notes.insert(0, note)
    return Layout(header, first_data_row, names, units, body.value_columns, tuple(notes))


def _read_names(
    rows: list[Row], header: int, body: _BodyProfile, merged_ranges: MergedRanges
) -> tuple[int, int, list[str]]:
    """Return the start and end of the rows of names around row `header`, and the joined names."""
    names = _format_row(rows[header])
    if names and len(names[0]) > 1 and not names[0].startswith("# of "):
        names[0] = re.sub(r"^(#+ ?|(%|//) (?=\w+$)(?=.$))", "", names[0]) or names[0]
    start, end = header, header + 1
    while (
        end < len(rows) - 1
        and not is_comment(rows[end])
        and body.is_subheader(rows[end], list(names))
        and not (_count_nonblank(rows[end]) > 1 and body.is_unit_row(rows[end], list(names)))
    ):
        spans = header_rows.get_merged_spans(merged_ranges, end - 1)
        names, end = header_rows.join_names(names, _format_row(rows[end]), spans), end + 1
    while start and body.used_columns and not is_comment(rows[start - 1]):
        groups = _format_row(rows[start - 1])
        spans = header_rows.get_merged_spans(merged_ranges, start - 1)
        if not header_rows.is_group_row(groups, names, body.used_columns, spans):
            break
        names, start = header_rows.join_names(groups, names, spans), start - 1
    return start, end, names


def _read_annotations(
    rows: list[Row], start: int, names: list[str], body: _BodyProfile
) -> tuple[int, list[str], list[str]]:
    """Read the units, rules and descriptors from row `start`; return their end, units and notes."""
    units: list[str] = []
    notes, skipped_rows, end = [], [], start
    while end < len(rows) - 1:
        cells = _format_row(rows[end])
        is_unit_row = body.is_unit_row(rows[end], list(names))
        if body.is_descriptor_row(rows, end) or (is_unit_row and any(map(_RULE.fullmatch, cells))):
            skipped_rows.append(rows[end])
        elif is_unit_row and not units:
            units = [BRACKETED.sub(r"\1", cell).strip("-") for cell in cells]
            notes.append(f"Row {end + 1} of the file was read as units.")
        else:
            break
        end += 1
    if skipped_rows:
        notes.append(format_skip_note(len(skipped_rows), "row", "under the names", skipped_rows[0]))
    return end, units, notes


def _find_header(rows: list[Row], body: _BodyProfile, settings: ImportSettings) -> int | None:
    header = None
    fallback = None  # Names in a comment, or too few names for the columns.
    data_row_count = 0  # Rows of data since the header.
    for index, row in enumerate(rows):
        if not _count_nonblank(row) or all(
            _RULE.fullmatch(format_cell(cell)) for cell in row if cell != ""
        ):
            continue
        if is_comment(row):
            if (
                not data_row_count
                and _count_nonblank(row) == len(body.used_columns)
                and ":" not in format_cell(row[0])
            ):
                fallback = index if body.is_header(row) else fallback
        elif not body.value_columns:
            if body.is_full_width(row):
                return index
        elif (
            header is not None
            and not data_row_count
            and (
                body.is_unit_row(row, rows[header])
                or (body.is_descriptor_row(rows, index) and _is_under_names(row, rows[header]))
            )
        ):
            continue
        elif (
            header is None
            and fallback == index - 1
            and (not body.is_header(row) or _has_repeated_units(row))
            and body.is_subheader(row, rows[index - 1])
        ):
            header = index - 1
        elif body.is_header(row) and (
            header is None or _should_replace_header(rows, index, header, data_row_count, body)
        ):
            header, data_row_count = index, 0
        elif body.is_full_width(row) or (
            header is not None and body.count_cells(row, CellType.VALUE)
        ):
            if (
                header is None
                and not data_row_count
                and _is_numbered_header(row, index, body, settings)
            ):
                header = index
            elif (data_row_count := data_row_count + 1) > 40:
                break
        elif (
            not data_row_count
            and _count_nonblank(row) > 1
            and not body.count_cells(row, CellType.VALUE)
        ):
            next_row = rows[index + 1] if index + 1 < len(rows) else []
            has_table_below = body.is_full_width(next_row) or body.is_subheader(next_row, row)
            fallback = index if has_table_below else fallback
    return fallback if header is None else header


def _has_repeated_units(row: Row) -> bool:
    cells = [cell for cell in _format_row(row) if cell]
    return len(set(cells)) < len(cells) and all(map(header_rows.is_unit_label, cells))


def _is_under_names(row: Row, names: Row) -> bool:
    return all(cell == "" or (i < len(names) and names[i] != "") for i, cell in enumerate(row))


def _should_replace_header(
    rows: list[Row], index: int, header: int, data_row_count: int, body: _BodyProfile
) -> bool:
    """Whether row `index` is the header, and row `header` only a title or metadata."""
    row, following_row_count = rows[index], sum(map(body.is_full_width, rows[index + 1 :]))
    if row == rows[header] or body.has_level(row) or not following_row_count:
        return False
    if _has_value(row) and (data_row_count > 3 or not _has_value(rows[header])):
        return False
    if data_row_count:
        intermediate_rows = rows[header + 1 : index]
        is_narrower = all(
            _count_nonblank(other_row) < _count_nonblank(row) for other_row in rows[header:index]
        )
        is_metadata = is_narrower or all(
            body.get_text_cells(other_row) or not body.is_full_width(other_row)
            for other_row in intermediate_rows
        )
        could_be_labels = body.value_columns != body.used_columns and not _count_nonblank(
            rows[index - 1]
        )
        return is_metadata or (could_be_labels and following_row_count > data_row_count)
    words = body.get_text_cells(row)
    if len(words) == 1:
        return not re.search(r"\b\d", words[0])
    return len(set(words)) > 1 or _count_nonblank(row) > _count_nonblank(rows[header])


def _is_numbered_header(row: Row, index: int, body: _BodyProfile, settings: ImportSettings) -> bool:
    """Whether a first row that contains numbers is a header, as in "site, 2019, 2020"."""
    if body.has_level(row):
        return False
    if words := body.get_text_cells(row):
        return not any(word.endswith(":") for word in words)
    cells = [
        format_cell(row[i]) for i in sorted(body.value_columns) if i < len(row) and row[i] != ""
    ]
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 6 for cell in cells):
        return False
    numbers = np.array(cells, dtype=int)
    steps = set(np.diff(numbers).tolist())
    if len(steps) > 1 or min(steps) <= 0 or row in body.rows:
        return False
    body_cells = [
        format_cell(other_row[i])
        for other_row in body.rows
        for i in body.value_columns
        if i < len(other_row)
    ]
    if numbers[0] >= 1800 and numbers[-1] <= 2100:
        return (
            sum(bool(re.fullmatch(r"(1[89]|20)\d\d", cell)) for cell in body_cells)
            < len(body_cells) / 2
        )
    if sum(cell.isdecimal() for cell in body_cells) > len(body_cells) / 4 or (
        len(cells) < 3 and numbers[0]
    ):
        return False
    subject = f"the row {quote_text(', '.join(map(format_cell, row)))}"
    raise create_ambiguity_error(
        subject, settings, "header_row", {index + 1: "the header", 0: "data"}
    )
