"""R's .rds and .RData files.

Only the tables are converted from rdata's parse tree, because its own converter fails on many
of the other objects in a workspace.
"""

from collections.abc import Iterator
from copy import replace
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectInfo, RObjectType, parse_data

from evidencelab.data.parsing import limits
from evidencelab.data.parsing.type_inference import deduplicate_names
from evidencelab.data.readers.formats.source import (
    TypedSource,
    choose_sheet,
    describe_skipped_columns,
)
from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError

_ATOMIC_TYPES = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
_DIFFTIME_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_MAX_LIST_DEPTH = 2


def read_r_data(data: bytes, settings: ImportSettings, max_rows: int | None) -> TypedSource:
    expander = _SequenceExpander()
    constructors = dict.fromkeys((b"compact_intseq", b"compact_realseq"), expander.expand_sequence)
    try:
        parsed = parse_data(data, altrep_constructor_dict={**DEFAULT_ALTREP_MAP, **constructors})
    except NotImplementedError, RecursionError:
        raise InputError(
            "The R file holds an unsupported object, such as a raw vector, or too many objects; "
            "save the data frame alone with saveRDS()."
        ) from None
    converter = _TableConverter(settings.encoding or parsed.extra.encoding or "utf-8")
    found = list(converter.find_tables(parsed.object, "", 0))
    if not found:
        raise InputError("The R file holds no data frame, matrix or time series; save one in it.")
    names = deduplicate_names(name or "data" for name, _ in found)[0]
    tables = {name: node for name, (_, node) in zip(names, found, strict=True)}
    shapes = {name: converter.get_shape(node) for name, node in tables.items()}
    sheet = choose_sheet({name: r * c for name, (r, c) in shapes.items()}, settings.sheet)
    limits.check_shape(*shapes[sheet])
    frame, skipped_names = converter.convert_table(tables[sheet])
    notes = describe_skipped_columns(skipped_names)
    return TypedSource(frame.iloc[:max_rows], notes, tuple(tables), sheet)


class _SequenceExpander:
    """Expands R's compact sequences, which store any length in a few bytes, within the limits."""

    def __init__(self) -> None:
        self._byte_count = 0

    def expand_sequence(self, state: RObject) -> tuple[RObjectInfo, Any]:
        length, start, step = state.value
        self._byte_count += 8 * max(int(length), 0)
        limits.check_size(self._byte_count)
        return replace(state.info, attributes=False), start + step * np.arange(int(length))


class _TableConverter:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding

    def find_tables(self, node: RObject, name: str, depth: int) -> Iterator[tuple[str, RObject]]:
        """Yield the data frames, matrices and time series in `node`, with their R expressions."""
        if node.info.type is RObjectType.LIST:
            for tag, child in self._walk_pairs(node):
                if not tag.startswith("."):
                    yield from self.find_tables(child, tag, depth)
            return
        attributes = self._get_attributes(node)
        classes = self._decode_strings(attributes.get("class"))
        if node.info.type in _ATOMIC_TYPES:
            if "tsp" in attributes or ("dim" in attributes and len(attributes["dim"].value) == 2):
                yield name, node
        elif node.info.type is RObjectType.VEC and "data.frame" in classes:
            yield name, node
        elif node.info.type is RObjectType.VEC and not classes and depth < _MAX_LIST_DEPTH:
            tags = self._decode_strings(attributes.get("names"))
            for index, child in enumerate(node.value):
                tag = tags[index] if tags and tags[index] else str(index + 1)
                yield from self.find_tables(child, f"{name}${tag}" if name else tag, depth + 1)

    def get_shape(self, node: RObject) -> tuple[int, int]:
        attributes = self._get_attributes(node)
        if node.info.type is RObjectType.VEC:
            row_names = attributes["row.names"].value
            # Automatic row names are stored as (NA, ±row count).
            is_compact = len(row_names) == 2 and np.ma.is_masked(row_names)
            return abs(int(row_names[1])) if is_compact else len(row_names), len(node.value)
        shape = attributes["dim"].value if "dim" in attributes else (len(node.value), 1)
        return int(shape[0]), int(shape[1])

    def convert_table(self, node: RObject) -> tuple[pd.DataFrame, list[str]]:
        """Return the table in `node`, and the names of the columns that cannot be converted."""
        attributes = self._get_attributes(node)
        row_count, column_count = self.get_shape(node)
        columns: list[tuple[str, Any]] = []
        skipped_names = []
        row_names: RObject | None
        if node.info.type is RObjectType.VEC:
            row_names = attributes["row.names"]
            names = self._decode_strings(attributes.get("names"))
            for name, child in zip(names, node.value, strict=True):
                if child.info.type in _ATOMIC_TYPES and len(child.value) == row_count:
                    columns.append((name, self._convert_vector(child)))
                else:
                    skipped_names.append(name or "")
        else:
            dimnames = attributes.get("dimnames")
            row_names, column_names = dimnames.value if dimnames else (None, None)
            names = self._decode_strings(column_names) or [""] * column_count
            names = names if "dim" in attributes else ["value"]
            vectors = np.split(np.asarray(self._convert_vector(node)), column_count)
            columns += zip(names, vectors, strict=True)
        if "tsp" in attributes:
            start, _, frequency = attributes["tsp"].value
            columns.insert(0, ("time", start + np.arange(row_count) / frequency))
        elif labels := self._decode_strings(row_names):
            columns.insert(0, ("row name", labels))
        frame = pd.DataFrame(dict(enumerate(values for _, values in columns)), copy=False)
        return frame.set_axis([name for name, _ in columns], axis=1), skipped_names

    def _convert_vector(self, node: RObject) -> Any:
        if node.info.type is RObjectType.STR:
            return pd.array(self._decode_strings(node), dtype="str")
        attributes = self._get_attributes(node)
        classes = self._decode_strings(attributes.get("class"))
        if "integer64" in classes:  # 64-bit integers in a double vector; the minimum is NA.
            integers = node.value.view(np.int64)
            return np.where(integers == np.iinfo(np.int64).min, np.nan, integers)
        values = np.ma.filled(node.value.astype(float), np.nan)
        values[np.isnan(values)] = np.nan  # R's NA is a signalling NaN.
        if node.info.type is RObjectType.LGL:
            return pd.array(values, dtype="boolean")
        if "factor" in classes:
            levels = pd.Categorical(self._decode_strings(attributes["levels"]))
            codes = np.nan_to_num(values).astype(int) - 1
            return levels.take(codes, allow_fill=True).set_categories(levels.dropna().unique())
        if "Date" in classes:
            return pd.to_datetime(values, unit="D")
        if "POSIXct" in classes:
            return pd.to_datetime(values, unit="s", utc=True)
        if "difftime" in classes:
            unit = self._decode_strings(attributes["units"])[0]
            return pd.to_timedelta(values * _DIFFTIME_SECONDS[unit], unit="s")
        return values

    def _get_attributes(self, node: RObject) -> dict[str, RObject]:
        return dict(self._walk_pairs(node.attributes))

    def _walk_pairs(self, node: RObject | None) -> Iterator[tuple[str, RObject]]:
        while node is not None and node.info.type is RObjectType.LIST:
            symbol = node.tag and (node.tag.referenced_object or node.tag)
            yield self._decode_string(symbol.value) if symbol else "", node.value[0]
            node = node.value[1]

    def _decode_strings(self, node: RObject | None) -> list[Any]:
        """Decode a character vector, with None for NA. Any other `node` gives an empty list."""
        is_text = node is not None and node.info.type is RObjectType.STR
        return list(map(self._decode_string, node.value)) if node and is_text else []

    def _decode_string(self, node: RObject) -> Any:
        text = convert_char(node, default_encoding=self._encoding)
        if isinstance(text, bytes):
            raise InputError(
                "The file's text cannot be decoded; name its encoding with --encoding."
            )
        return text
