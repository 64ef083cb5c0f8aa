"""Delimited text: the first rows determine the format, and pandas parses the body."""

import codecs
import csv
import io
import locale
import re
import warnings
from copy import replace
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from evidencelab.data.parsing import limits
from evidencelab.data.parsing.cells import FormatConventions
from evidencelab.data.parsing.numbers import parse_numeral
from evidencelab.data.readers.cell_classes import (
    CellType,
    Row,
    classify_cell,
    is_comment,
    is_data_row,
)
from evidencelab.data.readers.delimiter_detection import NO_DELIMITER, find_delimiter
from evidencelab.data.readers.fixed_width import convert_to_tabs
from evidencelab.data.readers.header_detection import HEAD_ROWS, Layout, format_skip_note
from evidencelab.data.readers.raw_grid import Body, RawGrid
from evidencelab.data.readers.row_filter import find_data_end
from evidencelab.data.readers.table_bounds import has_row_names
from evidencelab.data.table import ImportSettings
from evidencelab.data.tokens import is_missing_token, normalise_text
from evidencelab.errors import InputError
from evidencelab.formatting import format_count

_NOT_TEXT = "The file holds binary data, not a table; save it as CSV, a workbook or Parquet."
_OPEN_QUOTE = "A quotation mark opens a cell and does not close it; remove it or close it."
_HEAD_BYTES = 1_000_000
_TAIL_BYTES = 20_000


def decode_text(data: bytes, encoding: str | None, *, truncated: bool) -> tuple[bytes, str]:
    """Return `data` as UTF-8, and its source encoding (detected if `encoding` is None).

    If `truncated`, an incomplete last row is dropped. Raises InputError for binary data or an
    unknown or wrong `encoding`.
    """
    is_ascii = data.isascii()
    if encoding is None:
        import chardet

        # The detector reads a limited sample, so start it near the first non-ASCII byte.
        first_non_ascii = 0 if is_ascii else int(np.argmax(np.frombuffer(data, np.uint8) > 127))
        start = max(0, first_non_ascii - 1000) // 4 * 4
        candidate_encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
        detection = chardet.detect(
            data[start : start + 10_000],
            include_encodings=[*candidate_encodings, *_get_code_pages()],
        )
        encoding = detection["encoding"]
        if encoding is None:
            raise InputError(_NOT_TEXT)
    try:
        name = codecs.lookup(encoding).name
        if not (is_ascii and name in ("utf-8", "ascii", "cp1252")):
            text = data.decode(name, "replace" if truncated else "strict")
            data = text.removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(f"Unknown encoding “{encoding}”; try utf-8, utf-16 or cp1252.") from None
    except UnicodeError:
        raise InputError(
            f"The file is not valid {encoding} text; set its encoding with --encoding."
        ) from None
    if truncated:
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1] or data
        if data.count(b'"') % 2:
            data = data[: data.rfind(b"\n", 0, data.rfind(b'"')) + 1] or data
    return data, name


def _get_code_pages() -> list[str]:
    name = locale.getencoding()  # Not the codec's name, which is "gbk" for cp936.
    return [name] if name.startswith("cp") and name != "cp65001" else []


def read_text(
    data: bytes, settings: ImportSettings, encoding: str | None = None, path: Path | None = None
) -> RawGrid:
    """Parse the first rows of UTF-8 `data`. `path` is a file with the same content, if any."""
    original_data, start = data, data[:100_000]
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start[:4000])) > len(start[:4000]) / 50:
        raise InputError(_NOT_TEXT)
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<html|<table|%PDF|\{\\rtf)', start, re.IGNORECASE):
        raise InputError("The file is a document (JSON, XML, HTML or PDF); save its table as CSV.")
    if start.count(b"\r") > start.count(b"\r\n"):
        data = re.sub(rb"\r*\n|\r", b"\n", data)
    data = data.replace(b"\0", b"").removesuffix(b"\x1a")
    _check_length(data, 1)

    delimiter = settings.delimiter
    if delimiter_hint := re.match(rb'"?sep=([ -~\t])"?[,;\t]*(?=\r?\n)', data):
        delimiter, data = delimiter or delimiter_hint[1].decode(), data[delimiter_hint.end() :]
    lines = _read_first_lines(data)
    if not "".join(lines).strip():
        raise InputError("The file is empty; choose one with a table in it.")
    if delimiter is None:
        from_header = lines[max(0, (settings.header_row or 0) - 1) :]
        sample = [line.rstrip("\r\n")[:5000] for line in from_header]
        delimiter = find_delimiter(sample if "".join(sample).strip() else lines)
    detected = ImportSettings(
        encoding=encoding, delimiter=None if delimiter == NO_DELIMITER else delimiter
    )
    if delimiter == " ":
        data, delimiter = convert_to_tabs(data.decode(), settings).encode(), "\t"
        lines = _read_first_lines(data)

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    head, starts = [], [0]
    try:
        for row in reader:
            head.append([normalise_text(cell) for cell in row])
            starts.append(reader.line_num)
    except csv.Error:
        raise InputError(
            "A cell is over 131,072 characters long; check the delimiter and the quotation marks."
        ) from None
    limits.check_shape(1, max(map(len, head)))
    text = _DelimitedText(
        data, delimiter, lines, head, starts, path if data is original_data else None
    )
    return RawGrid([list(row) for row in head], partial(_read_body, text), detected)


def _check_length(data: bytes, column_count: int) -> None:
    """Check the row limit before parsing, counting lines only if a byte sample is near it."""
    estimate = data[::1009].count(b"\n") * 1009
    if 2 * estimate > min(limits.MAX_ROWS, limits.MAX_CELLS // column_count):
        limits.check_shape(data.count(b"\n") - HEAD_ROWS, column_count)


def _read_first_lines(data: bytes) -> list[str]:
    lines, size = [], 0
    for line in islice(io.BytesIO(data), HEAD_ROWS):
        lines.append(line.decode())
        if (size := size + len(line)) > _HEAD_BYTES and len(lines) > 20:
            break
    return lines


@dataclass(frozen=True)
class _DelimitedText:
    data: bytes
    delimiter: str
    lines: list[str]
    """The first lines."""
    head: list[list[str]]
    starts: list[int]
    """The line on which each row of `head` starts."""
    path: Path | None
    """A file whose content equals `data`, which pandas can parse on several cores."""


class _ExtraCellsError(InputError):
    def __init__(self, message: str, cell_count: int = 0) -> None:
        super().__init__(message)
        self.cell_count = cell_count


def _parse_rows(
    text: _DelimitedText, layout: Layout, column_count: int, options: dict[str, object]
) -> tuple[pd.DataFrame, list[Row]]:
    """Return the rows from `layout.first_data_row`, and the comment lines removed from them."""
    skipped_lines = text.starts[layout.first_data_row]
    offset = len("".join(text.lines[:skipped_lines]).encode())
    source: Path | io.BytesIO
    comments: list[Row] = []
    if text.data.find(b"#", offset) >= 0:
        data, comments = _remove_comments(text, offset, layout, column_count)
        source = io.BytesIO(data)
    elif text.path and skipped_lines == layout.first_data_row:
        source, options, skipped_lines = text.path, options | {"skiprows": skipped_lines}, 0
    else:
        source = io.BytesIO(text.data[offset:])
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                source,
                sep=text.delimiter,
                names=range(column_count),
                compression=None,
                # This slows the parser, and whitespace in later cells is normalised anyway.
                skipinitialspace=any(text.delimiter + " " in line for line in text.lines),
                skip_blank_lines=False,
                keep_default_na=False,
                **options,
            )
    except pd.errors.ParserError as error:
        if match := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _create_extra_cells_error(int(match[1]) + skipped_lines, int(match[2])) from None
        raise InputError(_OPEN_QUOTE) from None
    return frame, comments


def _read_body(text: _DelimitedText, layout: Layout, conventions: FormatConventions) -> Body:
    skipped_lines, head = text.starts[layout.first_data_row], text.head[layout.first_data_row :]
    rows = [row for row in head if any(row) and not is_comment(list(row))]
    is_header_given = conventions.settings.header_row is not None
    notes = []
    is_quoted = any(line.startswith('"') for line in text.lines[skipped_lines : skipped_lines + 1])
    if has_row_names(rows, layout, text.delimiter, is_quoted=is_quoted):
        layout = replace(layout, names=["", *layout.names], units=["", *layout.units])
        notes.append("The header is one name short, so the first column was read as row names.")
    column_count = max([len(layout.names), 1, *map(len, head), _count_footer_cells(text, layout)])
    sample = rows[: max(10, min(200, 2000 // column_count))]
    while True:
        _check_length(text.data, column_count)
        options = _build_column_options(sample, column_count, layout, conventions)
        try:
            body, comments = _parse_rows(text, layout, column_count, options)
            break
        except _ExtraCellsError as error:
            if not is_header_given or error.cell_count <= column_count:
                raise
            column_count = max(error.cell_count, column_count * 3 // 2)
            limits.check_shape(1, error.cell_count)
    limits.check_shape(*body.shape)
    if comments:
        notes.append(
            format_skip_note(len(comments), "comment line", "below the header", comments[0])
        )
    if text.data.find(b'"', len(text.lines[0])) >= 0:
        _check_unclosed_quotes(body, text.delimiter)
    if 0 < len(layout.names) < column_count:
        long_rows = _find_long_rows(body.iloc[: find_data_end(body, layout)], len(layout.names))
        if long_rows and not is_header_given:
            raise _create_extra_cells_error(min(long_rows) + skipped_lines + 1)
        if long_rows:
            notes.append(
                f"{format_count(len(long_rows), 'row')} had more cells than the header; "
                "the extra cells are in numbered columns."
            )
    return Body(body, layout, tuple(notes), comments)


def _count_footer_cells(text: _DelimitedText, layout: Layout) -> int:
    """Return the most cells in a trailing line of text, such as a sentence with commas."""
    lines = text.data[-_TAIL_BYTES:].decode(errors="replace").split("\n")[1:][-50:]
    rows = [line.split(text.delimiter) for line in lines] if layout.names else []
    return max(
        (
            len(row)
            for row in rows
            if classify_cell(normalise_text(row[0])) is CellType.TEXT and '"' not in "".join(row)
        ),
        default=0,
    )


def _find_long_rows(body: pd.DataFrame, name_count: int) -> set[int]:
    long_rows: set[int] = set()
    for _, column in body.iloc[:, name_count:].items():
        cells = column.dropna().astype(str).str.strip()
        long_rows.update(cells.index[cells != ""].tolist())
    return long_rows


def _create_extra_cells_error(line: int, cell_count: int = 0) -> InputError:
    return _ExtraCellsError(
        f"Line {line} has more cells than the header; put quotation marks around any cell that "
        "holds the delimiter, set --delimiter, or set --header-row to keep the extra cells.",
        cell_count,
    )


def _remove_comments(
    text: _DelimitedText, offset: int, layout: Layout, column_count: int
) -> tuple[bytes, list[Row]]:
    """Return the data from `offset` without comment lines, and those lines."""
    comments: list[Row] = []
    labels = [
        row[0]
        for row in text.head[layout.first_data_row :]
        if any(row) and not is_comment(list(row))
    ]
    has_hash_labels = not labels or any(
        re.match(r"#\w", label) and not is_missing_token(label) for label in labels
    )

    def is_comment_row(row: Row) -> bool:
        label = str(row[0]).lstrip("# ")
        if len(row) > 1 and 0 in layout.value_columns and parse_numeral(label):
            return True  # A row of numbers that was commented out.
        if 0 not in layout.value_columns and is_data_row(row, layout.value_columns):
            return is_comment(row) and not (has_hash_labels or re.fullmatch(r"\d+\w?", label))
        return is_comment([*row, ""] if column_count > 1 else row)

    def filter_line(match: re.Match[bytes]) -> bytes:
        line = match[0].decode()
        row: Row = [normalise_text(cell) for cell in line.split(text.delimiter)]
        if line.count('"') % 2 or not is_comment_row(row):
            return match[0]
        comments.append(row)
        return b""

    return re.sub(rb"(?m)^#.*\n?", filter_line, text.data[offset:]), comments


def _check_unclosed_quotes(body: pd.DataFrame, delimiter: str) -> None:
    """Raise InputError if two unbalanced quotation marks merged several rows into a cell."""
    for _, column in body.select_dtypes(exclude="number").items():
        for cell in column.unique().tolist():
            if isinstance(cell, str) and "\n" in cell and re.search(r"\d", cell):
                delimiters_per_line = cell.count(delimiter) / cell.count("\n")
                if delimiters_per_line == body.shape[1] - 1 and delimiter + " " not in cell:
                    raise InputError(_OPEN_QUOTE)


def _build_column_options(
    sample: list[list[str]], column_count: int, layout: Layout, conventions: FormatConventions
) -> dict[str, object]:
    """Build `read_csv` options that parse plain numeric columns and keep the rest as text.

    If a numeric column has other cells after `sample`, pandas returns those as text too.
    """
    columns = [{row[i] for row in sample if i < len(row)} - {""} for i in range(column_count)]
    observed_marks = {
        numeral.mark
        for index in layout.value_columns.intersection(range(column_count))
        for cell in columns[index]
        if (numeral := parse_numeral(cell)) and numeral.mark
    }
    conventions.decimal_marks |= {mark for mark in observed_marks if mark}
    mark = conventions.settings.decimal or (
        observed_marks.pop() if len(observed_marks) == 1 else None
    )
    if mark is None and not observed_marks and conventions.delimiter == ",":
        mark = "."
    if mark is None or mark == conventions.delimiter:
        mark = "\x01"  # With an unknown decimal mark, pandas parses only integers.
    point = re.escape(mark)
    number_pattern = re.compile(rf"[-+]?(?!0\d)(\d+{point}?\d*|{point}\d+)([eE][-+]?\d+)?")
    types, missing_tokens = {}, {}
    for index, cells in enumerate(columns):
        non_numeric = {cell for cell in cells if not number_pattern.fullmatch(cell)}
        missing_tokens[index] = [""]
        if non_numeric != cells and all(map(is_missing_token, non_numeric)):
            missing_tokens[index] += non_numeric
            conventions.missing_tokens |= non_numeric
        elif index not in layout.value_columns and 0 < 4 * len(cells) < len(sample):
            types[index] = "category"
        elif any(map(parse_numeral, cells)):
            types[index] = "object"
    return {"dtype": types, "na_values": missing_tokens, "decimal": mark}
