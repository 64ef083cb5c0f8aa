"""Weka's ARFF files.

SciPy's reader rejects string attributes, sparse rows and non-ASCII levels, so the declarations are
matched here and pandas parses the rows.
"""

import io
import re
from collections.abc import Iterator

import pandas as pd

from evidencelab.data.parsing import limits
from evidencelab.data.readers.delimited import decode_text
from evidencelab.data.readers.formats.source import TypedSource
from evidencelab.data.table import ImportSettings
from evidencelab.data.tokens import quote_text
from evidencelab.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)")
_CELL = re.compile(rf"[ \t]*+({_QUOTED}|[^,\t]*+)[ ]*+(?:[,\t]|$)")
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]+)")
_NUMERIC_TYPES = ("numeric", "real", "integer")


def read_arff(data: bytes, settings: ImportSettings, max_rows: int | None) -> TypedSource:
    content, encoding = decode_text(data, settings.encoding, truncated=False)
    text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    header, body = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    attributes = [(_unquote_text(name), kind) for name, kind in _ATTRIBUTE.findall(header)]
    if any(kind.lower() == "relational" for _, kind in attributes):
        raise InputError("The ARFF file has a relational attribute; save it as a flat table.")
    body = re.sub(r"(?m)^[ \t]*(?:%.*)?(?:\n|\Z)", "", body)
    row_count = body.count("\n") + (not body.endswith("\n"))
    limits.check_shape(row_count, len(attributes))
    limits.check_size(8 * row_count * len(attributes))
    if not body:
        raise InputError("The ARFF file has no rows below @data; add some.")
    if re.search(r"""['"{\t]""", body):
        rows = _parse_rows(body.split("\n")[:row_count][:max_rows], attributes)
        frame = pd.DataFrame(rows, dtype=object)
    else:
        comma_counts = {line.count(",") for line in io.StringIO(body)}
        if comma_counts != {len(attributes) - 1}:
            raise EOFError
        frame = pd.read_csv(
            io.StringIO(body),
            header=None,
            dtype={i: "str" for i, (_, kind) in enumerate(attributes) if not _is_numeric(kind)},
            na_values=["?"],
            keep_default_na=False,
            skipinitialspace=True,
            float_precision="round_trip",
            nrows=max_rows,
        )
    for index, (_, kind) in enumerate(attributes):
        if kind.startswith("{"):
            frame[index] = frame[index].astype("category")
    is_assumed = not (settings.encoding or data.isascii() or encoding.startswith("utf"))
    notes = (f"The encoding was assumed to be {encoding}; --encoding sets another.",)
    frame = frame.set_axis([name for name, _ in attributes], axis=1)
    return TypedSource(frame, notes if is_assumed else ())


def _parse_rows(lines: list[str], attributes: list[tuple[str, str]]) -> Iterator[list[str | None]]:
    """Parse rows that are sparse or quoted; unlike CSV, ARFF mixes two quotation marks."""
    # An omitted sparse cell is 0, or the first level of a nominal attribute.
    defaults = [_split_cells(kind[1:-1])[0] if kind[0] == "{" else "0" for _, kind in attributes]
    for line in map(str.strip, lines):
        if line.startswith("{"):
            cells = defaults.copy()
            for index, cell in _SPARSE_CELL.findall(line[: line.rindex("}")]):
                cells[int(index)] = cell.strip()
        else:
            cells = _split_cells(line)
        if len(cells) != len(attributes):
            raise InputError(
                f"The ARFF row {quote_text(line)} has {len(cells):,} values for "
                f"{len(attributes):,} attributes; correct it or get a new copy."
            )
        yield [None if cell == "?" else _unquote_text(cell) for cell in cells]


def _split_cells(line: str) -> list[str]:
    return [cell.strip() for cell in _CELL.findall(line)[:-1]]


def _unquote_text(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if is_quoted else text


def _is_numeric(attribute_type: str) -> bool:
    return attribute_type.lower() in _NUMERIC_TYPES
