"""Classification of raw cells and rows: values, text, comments and remarks."""

import re
from collections import Counter
from enum import Enum, auto

from evidencelab.data.parsing.annotations import is_annotated_number
from evidencelab.data.parsing.dates import parse_date
from evidencelab.data.parsing.numbers import parse_numeral
from evidencelab.data.tokens import Cell, format_cell, is_missing_token

type Row = list[Cell]

COMMENT = re.compile(r"(#+|%+|//|!)(?= |$)(?! of )|```")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")  # Much faster to match than any numeral.
_FOOTER_REMARK = re.compile(
    r"(notes?|sources?|citation|copyright|n\.b\.)( ?\d?:| ©| \(c\))|©"
    r"|\(?\d+ (rows?|records?|observations)\b",
    re.IGNORECASE,
)


class CellType(Enum):
    BLANK = auto()
    VALUE = auto()
    TEXT = auto()


def classify_cell(cell: Cell) -> CellType:
    if cell == "":
        return CellType.BLANK
    if (
        not isinstance(cell, str)
        or _PLAIN_NUMBER.fullmatch(cell)
        or parse_numeral(cell)
        or parse_date(cell)
        or is_annotated_number(cell)
    ):
        return CellType.VALUE
    return CellType.BLANK if is_missing_token(cell) else CellType.TEXT


def is_comment(row: Row) -> bool:
    first_cell = format_cell(row[0]) if row else ""
    if COMMENT.match(first_cell):
        return first_cell not in ("#", "%") or not any(row[1:])
    return (
        first_cell.startswith("#")
        and not is_missing_token(first_cell)
        and len(row) > 1
        and not any(row[1:])
    )


def is_remark(row: Row) -> bool:
    """Whether `row` starts like a footer, as "Source: …" and "(12 rows)" do."""
    return bool(row) and _FOOTER_REMARK.match(format_cell(row[0])) is not None


def is_data_row(row: Row, value_columns: frozenset[int]) -> bool:
    """Whether `row` has more values than text cells in `value_columns`."""
    counts = Counter(classify_cell(row[i]) for i in value_columns if i < len(row))
    return counts[CellType.VALUE] > counts[CellType.TEXT]
