"""SPSS, Stata and SAS data sets."""

import io
from collections.abc import Callable, Mapping
from datetime import time
from functools import partial
from typing import Any

import pandas as pd
import pyreadstat

from evidencelab.data.parsing import limits
from evidencelab.data.readers.formats.source import TypedSource
from evidencelab.data.table import ImportSettings, Kind
from evidencelab.data.tokens import format_cell, quote_text
from evidencelab.errors import InputError
from evidencelab.formatting import format_list

_STATA_PERIOD_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}


def _read_data_set(
    parse: Callable[..., Any],
    data: bytes,
    settings: ImportSettings,
    max_rows: int | None,
    **metadata_options: bool,
) -> TypedSource:
    def parse_data(**options: Any) -> Any:
        try:
            return parse(io.BytesIO(data), encoding=settings.encoding, **options)
        except (pyreadstat.ReadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or any(
                word in str(error) for word in ("encoding", "character set")
            ):
                raise InputError(
                    "The file's text cannot be decoded; name its encoding with --encoding."
                ) from None
            raise

    metadata = parse_data(metadataonly=True, **metadata_options)[1]
    declared_rows, column_count = max(metadata.number_rows or 0, 0), metadata.number_columns
    limits.check_shape(declared_rows, column_count)
    limits.check_size(8 * declared_rows * column_count)
    # Some writers omit the row count, so parsing also stops one row beyond the limits.
    row_limit = max_rows or min(limits.MAX_ROWS, limits.MAX_CELLS // max(column_count, 1)) + 1
    frame = parse_data(row_limit=row_limit, dates_as_pandas_datetime=True)[0]
    if len(frame) < min(declared_rows, row_limit):
        raise EOFError
    if time_names := [name for name, column in frame.items() if _holds_times(column)]:
        # `datetime.time` wraps at 24 hours, so durations are read again as seconds.
        seconds = parse_data(
            row_limit=row_limit, usecols=time_names, disable_datetime_conversion=True
        )[0]
        unit = "ms" if parse is pyreadstat.read_dta else "s"
        frame[time_names] = seconds.apply(pd.to_timedelta, unit=unit)
    for name, display_format in metadata.original_variable_types.items():
        if months := _STATA_PERIOD_MONTHS.get((display_format or "").replace("-", "")[:3]):
            periods = (frame[name].astype(float) * months - 120).to_numpy()  # Counted from 1960.
            frame[name] = periods.astype("datetime64[M]").astype("datetime64[s]")
    notes = _apply_value_labels(frame, metadata.variable_value_labels, settings)
    if names := [quote_text(name) for name in metadata.missing_ranges]:
        notes.append(f"The values declared as missing in {format_list(names)} were left blank.")
    return TypedSource(frame, tuple(notes))


def _holds_times(column: pd.Series) -> bool:
    index = column.first_valid_index() if column.dtype == object else None
    return index is not None and isinstance(column[index], time)


def _apply_value_labels(
    frame: pd.DataFrame, labels_by_column: Mapping[str, Mapping[Any, str]], settings: ImportSettings
) -> list[str]:
    """Convert each column of `frame` whose values are all labelled to a category; return notes.

    A partly labelled numeric column, such as a scale with named ends, stays numeric.
    """
    notes = []
    for name, labels in labels_by_column.items():
        if name not in frame or settings.kinds.get(name) is Kind.NUMERIC:
            continue
        values = sorted(frame[name].dropna().unique())
        labelled_count = sum(value in labels for value in values)
        is_category = settings.kinds.get(name) is Kind.CATEGORY or any(
            isinstance(value, str) for value in values
        )
        if labelled_count and (is_category or labelled_count == len(values)):
            levels = {value: labels.get(value) or format_cell(value) for value in values}
            frame[name] = pd.Categorical(
                frame[name].map(levels), list(dict.fromkeys(levels.values()))
            )
        elif labelled_count:
            notes.append(
                f"{quote_text(name)} was read as numbers, because only {labelled_count} of its "
                f"{len(values):,} distinct values have labels."
            )
    return notes


read_spss = partial(_read_data_set, pyreadstat.read_sav, user_missing=True)
read_stata = partial(_read_data_set, pyreadstat.read_dta)
read_sas = partial(_read_data_set, pyreadstat.read_sas7bdat)


def read_sas_transport(data: bytes, settings: ImportSettings, max_rows: int | None) -> TypedSource:
    if len(data) % 80:  # The format has 80-byte records, and no row count to reveal truncation.
        raise EOFError
    return _read_data_set(pyreadstat.read_xport, data, settings, max_rows)
