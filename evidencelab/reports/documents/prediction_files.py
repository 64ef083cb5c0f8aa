"""Predictions as text for files, pipes and the clipboard."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from evidencelab.arrays import split_rows
from evidencelab.data.row_formatting import format_cell_value
from evidencelab.files import write_file
from evidencelab.spreadsheets import escape_formula

if TYPE_CHECKING:
    import pandas as pd

BLOCK_CELL_COUNT = 50_000


def generate_delimited(frame: pd.DataFrame, separator: str = ",") -> Iterator[str]:
    """Yield the header and then blocks of rows, with spreadsheet formulas escaped."""
    yield _format_lines([map(_escape_text, frame.columns)], separator)
    for row_slice in split_rows(len(frame), frame.shape[1], BLOCK_CELL_COUNT):
        columns = (_format_column(cells) for _, cells in frame.iloc[row_slice].items())
        yield _format_lines(zip(*columns, strict=True), separator)


def generate_json(frame: pd.DataFrame, metadata: Mapping[str, object]) -> Iterator[str]:
    """Yield chunks of a strict JSON object: `metadata`, and "predictions" with a line per row."""
    yield json.dumps(metadata).removesuffix("}") + ', "predictions": ['
    for row_slice in split_rows(len(frame), frame.shape[1], BLOCK_CELL_COUNT):
        block = frame.iloc[row_slice]
        cells = block.astype(object).where(block.notna() & ~block.isin([math.inf, -math.inf]), None)
        lines = (json.dumps(row, default=format_cell_value) for row in cells.to_dict("records"))
        yield ("," if row_slice.start else "") + "\n" + ",\n".join(lines)
    yield "\n]}\n"


def save_predictions(frame: pd.DataFrame, path: str | Path) -> Path:
    """Write `frame` as CSV, with a byte order mark for Excel only if it is not ASCII."""
    text = "".join(generate_delimited(frame))
    return write_file(path, text if text.isascii() else "\ufeff" + text)


def _format_lines(rows: Iterable[Iterable[str]], separator: str) -> str:
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, lineterminator="\n").writerows(rows)
    return stream.getvalue()


def _format_column(cells: pd.Series) -> list[str]:
    if cells.dtype.kind == "f":
        return [f"{value:.15g}" if value == value else "" for value in cells.tolist()]
    codes, distinct = cells.factorize()
    texts = [
        f"{value:.15g}" if isinstance(value, float) else _escape_text(format_cell_value(value))
        for value in distinct
    ] + [""]
    return [texts[code] for code in codes.tolist()]


def _escape_text(text: str) -> str:
    """Escape formulas, and replace CR with LF because an unquoted CR could start a new row."""
    return escape_formula(text.replace("\r", "\n"))
