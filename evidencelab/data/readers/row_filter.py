"""Rows below the header that are not data: blanks, repeated headers, totals and footnotes."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from evidencelab.arrays import Flags, Floats
from evidencelab.data.parsing.cells import convert_to_cell
from evidencelab.data.readers.cell_classes import (
    CellType,
    Row,
    classify_cell,
    is_data_row,
    is_remark,
)
from evidencelab.data.readers.header_detection import Layout, format_skip_note
from evidencelab.data.readers.summary_rows import STATISTIC, is_false_summary
from evidencelab.data.table import ImportSettings
from evidencelab.data.tokens import format_cell
from evidencelab.errors import InputError
from evidencelab.formatting import format_count, format_list

_TOTAL = re.compile(
    r"((grand|sub|overall)[- ]?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|合計|合计)"
    r"( ?\(.*\)| all| général)?:?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"sub-? ?totals?:?|(.+) (?:sub)?total", re.IGNORECASE)
_FOOTNOTE = re.compile(r"[*†(#`©]|[-=_]{3}|\w[\w ]*: |(\S+ ){4}")
_TAIL_ROWS = 50


def filter_rows(
    body: pd.DataFrame, layout: Layout, keep_gaps: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Return `body` without its non-data rows, and notes. `keep_gaps` keeps interior blanks.

    The remaining rows keep their index labels.
    """
    notes = []
    is_blank = np.zeros(len(body), bool)
    if body.shape[1] > 1:  # In a single column, an empty line is a blank cell.
        is_blank = _match_rows(body, [""] * body.shape[1])
    end = find_data_end(body.iloc[: _find_second_table(body, is_blank, layout)], layout)
    footer = body.iloc[end:][~is_blank[end:]].dropna(how="all")
    body, is_skipped = body.iloc[:end], is_blank[:end]
    if keep_gaps:
        is_skipped = np.logical_and.accumulate(is_skipped[::-1])[::-1]
    masks_by_reason = {"left empty": is_skipped}
    if len(footer):
        first_row = convert_to_rows(footer[:1])[0]
        notes.append(format_skip_note(len(footer), "row", "below the table", first_row))
        masks_by_reason["of subtotals"] = _find_subtotals(body)
    if layout.names and layout.value_columns:
        masks_by_reason["repeating the header"] = _match_rows(body, layout.names)
    for reason, rows in masks_by_reason.items():
        if rows.any():
            notes.append(f"Skipped {format_count(int(rows.sum()), 'row')} {reason}.")
            is_skipped = is_skipped | rows
    return body[~is_skipped] if is_skipped.any() else body, notes


def filter_hidden_rows(
    body: pd.DataFrame, hidden_rows: Collection[int], layout: Layout, settings: ImportSettings
) -> tuple[pd.DataFrame, list[str]]:
    """Return `body`, without `hidden_rows` if `settings.skip_hidden`, and a note of them."""
    if not hidden_rows or not (is_hidden := body.index.isin(hidden_rows)).any():
        return body, []
    numbers = body.index[is_hidden] + layout.first_data_row + 1
    count_text = format_count(len(numbers), "hidden row")
    location = f"numbered {format_list([str(number) for number in numbers])} in the sheet"
    if settings.skip_hidden is not True:
        return body, [
            f"Included {count_text}, {location}. To leave hidden rows out, use --skip-hidden, "
            "skip_hidden=True or Hidden rows in the import settings."
        ]
    if is_hidden.all():
        raise InputError("Every row of the sheet is hidden; read it without --skip-hidden.")
    return body[~is_hidden], [f"Skipped {count_text}, {location}."]


def _find_second_table(body: pd.DataFrame, is_blank: Flags, layout: Layout) -> int:
    """Return the index of the blank row before a different header, or `len(body)`."""
    value_columns = [
        column_index for column_index in layout.value_columns if column_index < body.shape[1]
    ]
    text_columns = [
        column_index
        for column_index in value_columns
        if body.dtypes.iloc[column_index].kind not in "iuf"
    ]
    if len(text_columns) < 2:
        return len(body)
    for gap in np.flatnonzero(is_blank[:-1] & ~is_blank[1:])[:_TAIL_ROWS]:
        for row in convert_to_rows(body.iloc[gap + 1 : gap + 3]):
            words = {
                row[column_index]
                for column_index in value_columns
                if classify_cell(row[column_index]) is CellType.TEXT
            }
            is_header = len(words) > 1 and all(
                classify_cell(cell) is not CellType.VALUE for cell in row
            )
            if is_header and not words <= set(layout.names):
                return int(gap)
    return len(body)


def _find_subtotals(body: pd.DataFrame) -> Flags:
    """Rows labelled "Subtotal", or "North Total" where "North" is a level of the same column."""
    is_subtotal = np.zeros(len(body), bool)
    for _, column in body.select_dtypes(exclude="number").items():
        texts = {cell for cell in column.unique() if isinstance(cell, str)}
        labels = [
            text
            for text in texts
            if (parts := _SUBTOTAL.fullmatch(text.strip())) and (parts[1] in texts or not parts[1])
        ]
        is_subtotal |= column.isin(labels).to_numpy()
    return is_subtotal


def convert_to_rows(body: pd.DataFrame) -> list[Row]:
    return [[convert_to_cell(cell) for cell in row] for row in body.to_numpy(object).tolist()]


def _match_rows(body: pd.DataFrame, cells: list[str]) -> Flags:
    rows = np.arange(len(body))
    # Numeric columns rule out most rows at once, so they go first.
    pairs = zip((column for _, column in body.items()), cells, strict=False)
    for column, text in sorted(pairs, key=lambda pair: pair[0].dtype.kind not in "iuf"):
        if column.dtype.kind in "iuf":
            rows = rows[:0] if text else rows[np.isnan(column.to_numpy())[rows]]
        else:
            rows = rows[[convert_to_cell(cell) == text for cell in column.iloc[rows].tolist()]]
        if not rows.size:
            break
    is_match = np.zeros(len(body), bool)
    is_match[rows] = True
    return is_match


def find_data_end(body: pd.DataFrame, layout: Layout) -> int:
    """Return the number of rows of `body` that precede its totals, statistics and footnotes."""
    end = _find_footer_start(body.iloc[: _find_text_block(body, layout)], layout)
    footer = convert_to_rows(body.iloc[end : end + _TAIL_ROWS])
    start = end
    for offset, row in enumerate(footer):
        if row.count("") == len(row):
            continue
        if not is_false_summary(footer[offset:], body.iloc[:end], layout.value_columns):
            break
        end = start + offset + 1
    return end


def _find_text_block(body: pd.DataFrame, layout: Layout) -> int:
    """Return the index of the first blank row in the tail that only prose follows."""
    end = len(body)
    if body.shape[1] < 2 or not layout.value_columns:
        return end
    start = max(0, end - _TAIL_ROWS)
    tail, has_text = convert_to_rows(body.iloc[start:]), False
    for index in reversed(range(len(tail))):
        row = tail[index]
        if row.count("") == len(row):
            end = start + index if has_text and start + index else end
        elif is_data_row(row, layout.value_columns) and not is_remark(row):
            break
        else:
            has_text |= any(_is_prose(format_cell(cell)) for cell in row)
    return end


def _is_prose(text: str) -> bool:
    return len(re.findall(r"[^\W\d]{2,} ", text)) > 1 or bool(_FOOTNOTE.match(text))


def _find_footer_start(body: pd.DataFrame, layout: Layout) -> int:
    end = len(body)
    for stop in range(len(body), 0, -_TAIL_ROWS):
        start = max(0, stop - _TAIL_ROWS)
        tail = convert_to_rows(body.iloc[start:stop])
        for index in reversed(range(len(tail))):
            preceding_rows = [row for row in tail[:index] if row.count("") < len(row)]
            after_gap = any(row.count("") == len(row) for row in tail[max(0, index - 3) : index])
            if not _is_footer(tail[index], preceding_rows, after_gap, layout):
                return end
            end = start + index
    return end


def _is_footer(row: Row, preceding_rows: list[Row], after_gap: bool, layout: Layout) -> bool:
    nonblank_cells = [
        (column_index, format_cell(cell)) for column_index, cell in enumerate(row) if cell != ""
    ]
    if not nonblank_cells:
        return True
    if preceding_rows and is_remark(row) and not is_remark(preceding_rows[0]):
        return True
    column_index, text = nonblank_cells[0]
    if classify_cell(text) is not CellType.TEXT or not preceding_rows:
        return False
    in_value_column = column_index in layout.value_columns
    if not in_value_column and any(
        preceding_row[column_index] == text for preceding_row in preceding_rows
    ):
        return False
    if len(nonblank_cells) == 1:
        is_footnote = bool(_FOOTNOTE.match(text)) and (in_value_column or len(row) > 1)
        if is_footnote or (len(row) > 1 and column_index == 0 and (in_value_column or after_gap)):
            return True
    if column_index == 0 and _is_split_sentence(row, preceding_rows[0], layout):
        return True
    if _TOTAL.fullmatch(text):
        return in_value_column or len(preceding_rows) > 1
    if STATISTIC.fullmatch(text):
        return in_value_column or after_gap or len(preceding_rows) > 3
    return in_value_column and (text.endswith(":") or (after_gap and column_index == 0))


def _is_split_sentence(row: Row, data_row: Row, layout: Layout) -> bool:
    """Whether `row`, which starts with text, is a line of a footer that the delimiter has split."""
    types = [classify_cell(cell) for cell in row]
    width = max(index for index, cell in enumerate(row) if cell != "") + 1
    value_types = {types[index] for index in layout.value_columns if index < len(row)}
    is_overlong = 0 < len(layout.names) < width
    if 0 in layout.value_columns:
        is_key_and_value = width == 2 < len(data_row) - data_row.count("")
        is_sentence = is_overlong or _is_prose(format_cell(row[0]))
        return is_key_and_value or (is_sentence and not is_data_row(row, layout.value_columns))
    has_misplaced_text = CellType.TEXT in value_types and (
        is_overlong or CellType.VALUE not in value_types
    )
    return has_misplaced_text and _is_prose(format_cell(row[0]))


def has_totals_row(frame: pd.DataFrame) -> bool:
    """Whether the last row of a typed `frame` holds the column sums, regardless of its label."""
    sum_count, blank_label = 0, False
    for _, column in frame.items():
        if pd.isna(column.iloc[-1]):
            blank_label |= not sum_count  # A blank after the sums may be a target to predict.
        elif column.dtype == float:
            values = column.dropna().to_numpy()
            if not _is_last_value_sum(values):
                return False
            # Every element of a doubling series is the sum of the previous ones.
            sum_count += bool(np.count_nonzero(values) > 4 and not _is_last_value_sum(values[:-1]))
    return sum_count + blank_label > 1


def _is_last_value_sum(values: Floats) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isclose(values[:-1].sum(), values[-1], rtol=1e-6, atol=0))
