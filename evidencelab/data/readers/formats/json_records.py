"""JSON records and JSON Lines, and the other table layouts that pandas writes as JSON."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd

from evidencelab.data.parsing import limits
from evidencelab.data.parsing.type_inference import deduplicate_names
from evidencelab.data.readers.formats.source import (
    TypedSource,
    choose_sheet,
    describe_skipped_columns,
)
from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError
from evidencelab.memory import require_memory

type Record = dict[str, Any]

_PARSED_BYTES_PER_BYTE = 30
_MAX_DEPTH = 4
_WHITESPACE = re.compile(r"\s*")


def read_json(data: bytes, settings: ImportSettings, max_rows: int | None) -> TypedSource:
    if max_rows is None:
        limits.check_shape(data.count(b"\n{"), 1)
    require_memory(_PARSED_BYTES_PER_BYTE * len(data), "Reading this file", "save it as CSV")
    document = _parse_documents(data, settings.encoding, max_rows)
    found = list(_find_tables(document, "", 0))
    names = deduplicate_names(path or "data" for path, _ in found)[0]
    tables = {name: records for name, (_, records) in zip(names, found, strict=True)}
    sheet = choose_sheet(
        {name: sum(map(_count_numbers, records[:100])) for name, records in tables.items()},
        settings.sheet,
    )
    limits.check_shape(len(tables[sheet]), 1)
    records = [dict(_flatten_record(record, "")) for record in tables[sheet][:max_rows]]
    # Records with distinct keys make a table that is quadratic in the size of the file.
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    limits.check_shape(len(records), len(keys))
    limits.check_size(8 * len(records) * len(keys))
    frame = pd.DataFrame(records, columns=keys)
    nested_names = [
        name
        for name, column in frame.items()
        if column.dtype == object and list in set(map(type, column))
    ]
    notes = describe_skipped_columns(nested_names)
    return TypedSource(frame.drop(columns=nested_names), notes, tuple(tables), sheet)


def _parse_documents(data: bytes, encoding: str | None, max_count: int | None) -> Any:
    """Return the only JSON document in `data`, or a list of its consecutive documents."""
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff").strip()
    except UnicodeError, LookupError:
        raise InputError(
            f"The JSON file is not valid {encoding or 'UTF-8'}; name its encoding with --encoding."
        ) from None
    decoder, offset = json.JSONDecoder(), 0
    documents: list[Any] = []
    while offset < len(text) and len(documents) != max_count:
        try:
            document, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            raise InputError(
                f"The JSON file is damaged or truncated at line {error.lineno:,}, column "
                f"{error.colno:,} ({error.msg}); correct it or get a new copy."
            ) from None
        documents.append(document)
        offset = match.end() if (match := _WHITESPACE.match(text, offset)) else offset
    return documents[0] if len(documents) == 1 else documents


def _find_tables(node: Any, path: str, depth: int) -> Iterator[tuple[str, list[Record]]]:
    """Yield the dotted path and the records of each table in `node`."""
    if records := _convert_to_records(node):
        yield path, records
    elif isinstance(node, dict | list) and depth < _MAX_DEPTH:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node, 1):
            yield from _find_tables(child, f"{path}.{key}" if path else str(key), depth + 1)


def _convert_to_records(node: Any) -> list[Record]:
    """Return the rows of `node`, or an empty list if it is not a table."""
    match node:
        case [dict(), *_] if all(isinstance(row, dict | None) for row in node):
            return [row or {} for row in node]
        case [list() as first_row, *_] if all(map(_is_vector, node)):
            if all(isinstance(cell, str) for cell in first_row):
                return _zip_rows(first_row, node[1:])
            return _zip_rows([""] * len(first_row), node)
        case {"columns": list() as names, "data": [list(), *_] as rows} if _is_vector(names):
            return _zip_rows(names, rows)
        case dict() if len(node) > 1 and all(map(_is_vector, node.values())):
            if len(set(map(len, node.values()))) == 1:
                return _zip_rows(list(node), list(zip(*node.values(), strict=True)))
        case dict() if len(node) > 1 and all(
            isinstance(child, dict) and _is_vector(list(child.values())) for child in node.values()
        ):
            inner_keys = list(dict.fromkeys(chain.from_iterable(node.values())))
            # pandas' default layout maps each column to its values by row index.
            if not all(key.isdecimal() for key in inner_keys):
                return [{"row name": key} | row for key, row in node.items()]
            limits.check_shape(len(inner_keys), len(node))
            return [{name: node[name].get(key) for name in node} for key in inner_keys]
    return []


def _is_vector(node: Any) -> bool:
    return isinstance(node, list) and not any(isinstance(cell, dict | list) for cell in node)


def _zip_rows(names: list[Any], rows: list[Any]) -> list[Record]:
    unique_names = deduplicate_names(map(str, names))[0]
    if any(len(row) != len(names) for row in rows):
        return []
    return [dict(zip(unique_names, row, strict=True)) for row in rows]


def _flatten_record(record: Record, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _count_numbers(record: Record) -> int:
    return sum(isinstance(value, int | float) for _, value in _flatten_record(record, ""))
