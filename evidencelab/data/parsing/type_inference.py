"""Column type inference, shared by files and DataFrames."""

from collections.abc import Iterable
from contextlib import suppress
from copy import replace

import numpy as np
import pandas as pd
from msgspec import UNSET
from pandas.api import types

from evidencelab.data.parsing.ambiguity import AmbiguousFileError
from evidencelab.data.parsing.annotated_columns import strip_annotations
from evidencelab.data.parsing.cells import (
    DistinctCells,
    FormatConventions,
    ParsedColumn,
    format_utc_note,
    parse_dates,
    parse_levels,
    parse_numbers,
)
from evidencelab.data.parsing.dates import (
    DATE_TYPE,
    parse_date,
    parse_iso_dates,
)
from evidencelab.data.parsing.identifier_detection import (
    find_index_columns,
    get_exclusion_reason,
    is_identifier,
)
from evidencelab.data.parsing.limits import MAX_LEVELS
from evidencelab.data.parsing.masking import mask_invalid_numbers
from evidencelab.data.parsing.missing_comments import find_declared_codes
from evidencelab.data.parsing.numbers import CLOCK_UNIT, parse_numeral
from evidencelab.data.parsing.times.durations import (
    HOURS_FORMAT,
    MINUTES_FORMAT,
    is_duration_column,
    parse_duration,
    parse_durations,
)
from evidencelab.data.parsing.times.numeric_dates import ENCODINGS, decode_dates, find_date_encoding
from evidencelab.data.parsing.times.seasons import SEASON_FORMAT, is_season_column, parse_seasons
from evidencelab.data.table import Column, Kind
from evidencelab.data.tokens import (
    format_cell,
    is_missing_token,
    quote_text,
)
from evidencelab.errors import InputError

type TypedColumn = tuple[Column, pd.Series]


def deduplicate_names(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return unique names for blank and repeated headings, and a note of any repeats."""
    original_names = list(names)
    used_names, occurrence_counts = set(original_names), dict.fromkeys(original_names, 0)
    unique_names, renamed = [], []
    for position, name in enumerate(original_names, 1):
        unique_name = name or f"column {position}"
        if occurrence_counts[name] or not name:
            stem, number = unique_name, occurrence_counts[name] if name else 1
            while unique_name in used_names:
                number += 1
                unique_name = f"{stem} ({number})"
            renamed += [quote_text(unique_name)] if name else []
        occurrence_counts[name] += 1
        used_names.add(unique_name)
        unique_names.append(unique_name)
    notes = [f"Repeated names were numbered: {', '.join(renamed[:5])}."] if renamed else []
    return unique_names, notes


def infer_column_types(
    raw_columns: dict[str, pd.Series], kinds: dict[str, Kind], conventions: FormatConventions
) -> dict[str, TypedColumn]:
    """Parse each column as its entry in `kinds`, or as its inferred kind.

    A first pass fills `conventions` from the unambiguous columns, and a second parses the rest.
    """
    typed: dict[str, TypedColumn] = {}
    conventions.declared_codes = find_declared_codes(conventions.comments, raw_columns)
    index_names = find_index_columns(list(raw_columns))
    for name, cells in raw_columns.items():
        with suppress(AmbiguousFileError):
            typed[name] = _infer_column_type(
                name, cells, kinds.get(name), conventions, name in index_names
            )
    conventions.is_complete = True
    for name, cells in raw_columns.items():
        if name not in typed or _has_level(typed[name], conventions.missing_tokens):
            typed[name] = _infer_column_type(
                name, cells, kinds.get(name), conventions, name in index_names
            )
    return {name: typed[name] for name in raw_columns}


def _has_level(typed: TypedColumn, levels: set[str]) -> bool:
    return _is_text(typed[1]) and any(level in typed[1].cat.categories for level in levels)


def _is_text(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def _infer_column_type(
    name: str, cells: pd.Series, kind: Kind | None, conventions: FormatConventions, is_index: bool
) -> TypedColumn:
    parsed = _parse_column(name, cells, kind, conventions)
    if types.is_float_dtype(parsed.values):
        parsed = mask_invalid_numbers(name, parsed, conventions)
        if kind is Kind.DATE or (kind is None and not parsed.cell_format):
            parsed = _reinterpret_as_dates(name, parsed, conventions, forced=kind is Kind.DATE)
    values = parsed.values
    inferred_kind = Kind.DATE if values.dtype.kind == "M" else Kind.NUMERIC
    inferred_kind = Kind.CATEGORY if _is_text(values) else inferred_kind
    if kind is None:
        kind = Kind.IDENTIFIER if is_identifier(name, values, is_index=is_index) else inferred_kind
    elif kind is Kind.CATEGORY and len(values.cat.categories) > MAX_LEVELS:
        raise InputError(
            f"{quote_text(name)} has {len(values.cat.categories):,} distinct values, more than "
            f"the limit of {MAX_LEVELS:,} levels in a category; choose another kind for it."
        )
    elif kind is Kind.IDENTIFIER and inferred_kind is Kind.DATE:
        values = parse_levels(DistinctCells.from_series(name, cells), conventions).values
    column = Column(
        name,
        kind,
        parsed.unit,
        get_exclusion_reason(kind, values),
        parsed.notes,
        missing_codes=parsed.missing_codes or UNSET,
        cell_format=parsed.cell_format or UNSET,
    )
    return column, values


def _parse_column(
    name: str, column: pd.Series, kind: Kind | None, conventions: FormatConventions
) -> ParsedColumn:
    if kind is not Kind.CATEGORY and (parsed := _convert_typed_column(name, column, kind)):
        return parsed
    if kind in (None, Kind.IDENTIFIER) and _is_high_cardinality_text(name, column):
        return ParsedColumn(
            pd.Series(pd.Categorical.from_codes(*pd.factorize(column), validate=False))
        )
    cells = DistinctCells.from_series(name, column).blank_codes(conventions.settings.missing or ())
    if kind is Kind.CATEGORY:
        if column.dtype.kind == "M" and all(
            format_cell(cell)[11:] in ("", "00:00:00") for cell in cells.distinct
        ):
            cells = replace(cells, distinct=[format_cell(cell)[:10] for cell in cells.distinct])
        return parse_levels(cells, conventions)
    if kind is not Kind.IDENTIFIER and (parsed := _parse_time_spans(cells, kind, conventions)):
        return parsed
    if kind is not Kind.NUMERIC and cells.is_mostly_parsable(parse_date):
        return parse_dates(cells, conventions)
    if kind is Kind.DATE and not cells.is_mostly_parsable(parse_numeral):
        return parse_dates(cells, conventions)
    forced = kind in (Kind.NUMERIC, Kind.DATE)
    is_empty = cells.is_blank() or (
        len(column) > 3
        and all(not cell or is_missing_token(format_cell(cell)) for cell in cells.distinct)
    )
    if annotated := strip_annotations(cells, forced=forced):
        stripped, notes = annotated
        if parsed := _parse_time_spans(stripped, kind, conventions) or parse_numbers(
            stripped, conventions, forced=forced
        ):
            return replace(parsed, notes=notes + parsed.notes)
    if forced or is_empty or cells.is_mostly_parsable(parse_numeral):
        return parse_numbers(cells, conventions, forced=forced) or parse_levels(cells, conventions)
    return parse_levels(cells, conventions)


def _parse_time_spans(
    cells: DistinctCells, kind: Kind | None, conventions: FormatConventions
) -> ParsedColumn | None:
    """Parse `cells` as durations or seasons, which would otherwise pass for dates or labels."""
    if kind is Kind.DATE:
        return None
    fitted_column = conventions.fitted_columns.get(cells.name)
    fitted_format, label = (
        fitted_column and fitted_column.cell_format,
        _get_label(cells.name, conventions),
    )
    if fitted_format in (HOURS_FORMAT, MINUTES_FORMAT) or is_duration_column(cells, label):
        return parse_durations(cells, label, conventions)
    if fitted_format == SEASON_FORMAT or is_season_column(cells):
        return parse_seasons(cells, conventions)
    return None


def _is_high_cardinality_text(name: str, column: pd.Series) -> bool:
    """Whether `column` is long and mostly unique text, which skips normalisation."""
    if len(column) < 20_000 or _is_text(column):
        return False
    sample = DistinctCells.from_series(name, column.iloc[:: len(column) // 2000])
    is_mostly_unique = len(sample.distinct) > 0.99 * len(sample.codes)
    parsers = (parse_numeral, parse_date, parse_duration)
    if not is_mostly_unique or any(map(sample.is_mostly_parsable, parsers)):
        return False
    return bool(types.infer_dtype(column) == "string")


def _convert_typed_column(name: str, column: pd.Series, kind: Kind | None) -> ParsedColumn | None:
    if column.dtype == np.float64:
        return ParsedColumn(column)
    if column.dtype.kind in "iuf" or (column.dtype.kind == "b" and kind is Kind.NUMERIC):
        return ParsedColumn(pd.Series(column.to_numpy(float, na_value=np.nan), copy=False))
    if column.dtype.kind == "m":
        return ParsedColumn((column / pd.Timedelta(hours=1)).astype(float), CLOCK_UNIT)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    dates = (
        pd.to_datetime(column, cache=False) if column.dtype.kind == "M" else parse_iso_dates(column)
    )
    if dates is None:
        return None
    notes: tuple[str, ...] = ()
    if dates.dt.tz is not None:
        dates, notes = dates.dt.tz_convert(None), (format_utc_note(name),)
    dates = dates.astype(DATE_TYPE)
    if kind is Kind.NUMERIC:
        return ParsedColumn((dates - dates.min()) / pd.Timedelta(days=1), "days", notes)
    return ParsedColumn(dates, notes=notes)


def _reinterpret_as_dates(
    name: str, parsed: ParsedColumn, conventions: FormatConventions, *, forced: bool
) -> ParsedColumn:
    numbers = parsed.values.to_numpy()
    fitted_column = conventions.fitted_columns.get(name)
    encoding: str | None
    if fitted_column and fitted_column.cell_format in ENCODINGS:
        encoding = str(fitted_column.cell_format)
    else:
        label = f"{_get_label(name, conventions)} {parsed.unit}"
        encoding = find_date_encoding(numbers, label, forced=forced)
    if encoding is None:
        if not forced:
            return parsed
        if parsed.values.count():
            raise InputError(f"The numbers in {quote_text(name)} are not dates; keep it numeric.")
        return ParsedColumn(pd.Series(np.full(len(numbers), "NaT", DATE_TYPE)), notes=parsed.notes)
    note = f"The numbers in {quote_text(name)} were read as dates: {encoding}."
    dates = pd.Series(decode_dates(numbers, encoding))
    return ParsedColumn(dates, "", (*parsed.notes, note), encoding, parsed.missing_codes)


def _get_label(name: str, conventions: FormatConventions) -> str:
    return f"{name} {conventions.header_units.get(name, '')}"
