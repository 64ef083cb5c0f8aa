"""Parsing of rows to predict with the formats and missing-value codes of the fitted table.

A few new rows cannot show that 55:10 is m:ss or that 9999 is a code, as the fitted column did.
"""

from collections.abc import Sequence
from copy import replace

import numpy as np
from msgspec import UNSET

from evidencelab.data.input_encoding import Input
from evidencelab.data.parsing.annotations import is_annotated_number
from evidencelab.data.parsing.cells import FormatConventions
from evidencelab.data.parsing.missing_codes import is_far_outside, is_known_code
from evidencelab.data.parsing.type_inference import infer_column_types
from evidencelab.data.table import Column, Kind, Table

MIN_UNANNOUNCED_CODE = 999
"""A smaller number that the new rows do not show to be a code is taken as an extrapolation."""


def apply_fitted_formats(table: Table, fitted_table: Table, inputs: Sequence[Input]) -> Table:
    """Return `table` with those `inputs` parsed again whose reading depends on `fitted_table`."""
    fitted_columns: dict[str, Column] = {}
    kinds: dict[str, Kind] = {}
    for model_input in inputs:
        if model_input.kind is Kind.CATEGORY:
            continue
        name = model_input.name
        codes = _find_codes(table, fitted_table, name)
        fitted_column = replace(fitted_table.get_column(name), missing_codes=codes or UNSET)
        if _needs_reparsing(table, fitted_column):
            fitted_columns[name], kinds[name] = fitted_column, model_input.kind
    if not kinds:
        return table
    settings = replace(table.settings, decimal=table.detected.decimal)
    conventions = FormatConventions(
        settings, table.detected.delimiter, fitted_columns=fitted_columns
    )
    conventions.date_orders.update(filter(None, [table.detected.date_order]))
    cells = {name: table.originals.get(name, table.frame[name]) for name in kinds}
    frame, columns = table.frame.copy(deep=False), {column.name: column for column in table.columns}
    notes = list(table.notes)
    for name, (column, values) in infer_column_types(cells, kinds, conventions).items():
        previous = columns[name]
        notes = [note for note in notes if note not in previous.notes] + list(column.notes)
        unit = column.unit or ("" if previous.cell_format else previous.unit)
        frame[name], columns[name] = values, replace(column, unit=unit)
    return replace(
        table,
        frame=frame,
        columns=tuple(columns.values()),
        notes=tuple(notes),
        originals=table.originals | cells,
    )


def _needs_reparsing(table: Table, fitted_column: Column) -> bool:
    values = table.frame[fitted_column.name]
    columns = (fitted_column, table.get_column(fitted_column.name))
    return any(column.cell_format or column.missing_codes for column in columns) or (
        values.dtype == "category" and any(map(is_annotated_number, values.cat.categories))
    )


def _find_codes(table: Table, fitted_table: Table, name: str) -> tuple[float, ...]:
    """Return the fitted column's codes, and the new rows' own that lie far outside its values."""
    codes = list(fitted_table.get_column(name).missing_codes or ())
    values, fitted_values = table.frame[name], fitted_table.frame[name]
    candidates = set(table.get_column(name).missing_codes or ())
    if fitted_values.dtype != float or fitted_table.settings.missing is not UNSET:
        return tuple(codes)
    if table.path and values.dtype == float:
        extremes = (value for value in (values.min(), values.max()) if is_known_code(value))
        candidates.update(value for value in extremes if abs(value) >= MIN_UNANNOUNCED_CODE)
    if candidates:
        distinct = np.unique(fitted_values.dropna())
        codes += [
            code
            for code in sorted(candidates)
            if not is_known_code(code) or is_far_outside(code, 1, distinct)
        ]
    return tuple(codes)
