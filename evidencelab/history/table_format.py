"""The storage format of a table: a JSON description and content-addressed array blobs."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from evidencelab.arrays import split_rows
from evidencelab.data.parsing import limits
from evidencelab.data.parsing.cells import convert_to_cell
from evidencelab.data.table import Column, ImportSettings, Table
from evidencelab.errors import InputError
from evidencelab.history.serialisation import (
    JSON_EXPANSION_FACTOR,
    Bytes,
    CorruptRecordError,
    compute_digest,
    from_json,
    to_json,
)
from evidencelab.memory import require_memory

MAX_TABLE_BYTES = 3 * limits.MAX_BYTES
BINARY_DTYPE_KINDS = "biufMm"
JSON_DTYPES = frozenset(
    {"object", "str", "string", "boolean", "Float32", "Float64"}
    | {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
)
LINE_CELLS = 20_000
"""Cells per JSON line. Short lines let the GUI thread acquire the GIL between them."""


class StoredArray(msgspec.Struct, frozen=True):
    """A reference to a blob of `size` uncompressed bytes.

    The blob is a NumPy buffer if `type` is a dtype string such as "<f8", and JSON lines otherwise.
    With `levels`, the values are indices into it, and −1 is a blank.
    """

    type: str = msgspec.field(name="type")
    blob: str = msgspec.field(name="blob")
    size: int = msgspec.field(name="size")
    levels: StoredArray | None = msgspec.field(name="levels", default=None)
    ordered: bool = msgspec.field(name="ordered", default=False)

    def walk_arrays(self) -> Iterator[StoredArray]:
        yield self
        if self.levels:
            yield from self.levels.walk_arrays()


class TableDescription(msgspec.Struct, frozen=True):
    name: str = msgspec.field(name="name")
    row_count: int = msgspec.field(name="rows")
    columns: tuple[Column, ...] = msgspec.field(name="columns")
    values: tuple[StoredArray, ...] = msgspec.field(name="values")
    originals: dict[str, StoredArray] = msgspec.field(name="originals")
    notes: tuple[str, ...] = msgspec.field(name="notes")
    settings: ImportSettings = msgspec.field(name="settings")
    detected: ImportSettings = msgspec.field(name="detected")
    sheets: tuple[str, ...] = msgspec.field(name="sheets")

    def check_limits(self) -> list[StoredArray]:
        """Return every array. Raises InputError if the table exceeds the size limits."""
        limits.check_shape(self.row_count, len(self.columns))
        arrays = [
            part
            for array in (*self.values, *self.originals.values())
            for part in array.walk_arrays()
        ]
        if sum(abs(array.size) for array in arrays) > MAX_TABLE_BYTES:
            raise InputError(
                f"The run's data exceed the history's limit of {MAX_TABLE_BYTES / 1e9:g} GB; "
                "use a smaller part of them."
            )
        return arrays


@dataclass(frozen=True)
class PackedTable:
    name: str
    row_count: int
    description: bytes
    blobs: dict[str, Bytes]
    """By digest, not yet compressed."""


def pack_table(table: Table) -> PackedTable:
    """Encode `table`, except its path. Raises InputError if it exceeds the size limits."""
    blobs: dict[str, Bytes] = {}
    description = TableDescription(
        table.name,
        len(table.frame),
        table.columns,
        tuple(_pack_array(table.frame[column.name], blobs) for column in table.columns),
        {name: _pack_array(cells, blobs) for name, cells in table.originals.items()},
        table.notes,
        table.settings,
        table.detected,
        table.sheets,
    )
    description.check_limits()
    return PackedTable(table.name, description.row_count, to_json(description), blobs)


def unpack_table(text: bytes, fetch_blob: Callable[[str, int], bytes]) -> Table:
    """Decode a table from its JSON description `text`.

    `fetch_blob(digest, size)` returns a decompressed blob. Raises CorruptRecordError for a blob
    with the wrong digest, dtype or length, and InputError if a size or memory limit is exceeded.
    """
    description = from_json(text, TableDescription)
    arrays = description.check_limits()
    json_sizes = [abs(array.size) for array in arrays if array.type in JSON_DTYPES]
    required_bytes = 2 * sum(abs(array.size) for array in arrays) + JSON_EXPANSION_FACTOR * max(
        json_sizes, default=0
    )
    require_memory(
        required_bytes + 3 * sum(json_sizes), "Opening this run's data", "close other programs"
    )

    def unpack_column(name: str, array: StoredArray) -> pd.Series:
        if len(values := _unpack_array(array, fetch_blob)) != description.row_count:
            raise CorruptRecordError
        return values.rename(name)

    pairs = zip(description.columns, description.values, strict=True)
    frame = pd.DataFrame(
        {column.name: unpack_column(column.name, array) for column, array in pairs}, copy=False
    )
    return Table(
        frame,
        description.columns,
        description.notes,
        description.name,
        settings=description.settings,
        detected=description.detected,
        sheets=description.sheets,
        originals={
            name: unpack_column(name, array) for name, array in description.originals.items()
        },
    )


def _pack_array(values: pd.Series, blobs: dict[str, Bytes]) -> StoredArray:
    dtype, levels, ordered = values.dtype, None, False
    if isinstance(dtype, pd.CategoricalDtype):
        levels, ordered = _pack_array(pd.Series(dtype.categories), blobs), bool(dtype.ordered)
        values = values.cat.codes
    content: Bytes
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in BINARY_DTYPE_KINDS:
        array = np.ascontiguousarray(values.to_numpy(), values.dtype.newbyteorder("<"))
        type_name, content = array.dtype.str, array.view(np.uint8).data
    else:
        type_name = str(dtype) if str(dtype) in JSON_DTYPES else "object"
        parts = (values.iloc[rows] for rows in split_rows(len(values), 1, LINE_CELLS))
        content = "\n".join(map(_encode_json_line, parts)).encode()
    blobs[name := compute_digest(content)] = content
    return StoredArray(type_name, name, len(content), levels, ordered)


def _encode_json_line(values: pd.Series) -> str:
    """Encode `values` as a JSON array, using `convert_to_cell` for non-JSON types."""
    cells: list[Any] = values.astype(object).where(values.notna(), None).tolist()
    return json.dumps(cells, separators=(",", ":"), default=convert_to_cell)


def _unpack_array(array: StoredArray, fetch_blob: Callable[[str, int], bytes]) -> pd.Series:
    content = fetch_blob(array.blob, array.size)
    if compute_digest(content) != array.blob:
        raise CorruptRecordError
    if array.type in JSON_DTYPES:
        cells = [cell for line in content.splitlines() for cell in json.loads(line)]
        values = pd.Series(cells, dtype=array.type)
    elif (dtype := np.dtype(array.type)).kind in BINARY_DTYPE_KINDS:
        values = pd.Series(
            np.frombuffer(content, dtype).astype(dtype.newbyteorder("=")), copy=False
        )
    else:
        raise CorruptRecordError
    if array.levels is None:
        return values
    levels = _unpack_array(array.levels, fetch_blob)
    index = pd.Index(levels, dtype=levels.dtype, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(values.to_numpy(), index, array.ordered))
