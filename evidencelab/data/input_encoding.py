"""Numeric encoding of input columns, shared by fitting and prediction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from evidencelab.arrays import Floats
from evidencelab.data.table import Kind
from evidencelab.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

POPULATION_CODE = -1
"""The level code that sets a group's effects to zero, which gives the population's curve."""


class Input(msgspec.Struct, frozen=True):
    """A number, a date (days since 1970), or a category (one 0/1 column for every level).

    A category with `is_group` is instead one column of indices into `levels`, and any higher index
    is a new level.
    """

    name: str = msgspec.field(name="name")
    kind: Kind = msgspec.field(name="kind", default=Kind.NUMERIC)
    unit: str = msgspec.field(name="unit", default="")
    logged: bool = msgspec.field(name="logged", default=False)
    levels: tuple[str, ...] = msgspec.field(name="levels", default=())
    is_group: bool | UnsetType = msgspec.field(name="is_group", default=UNSET)
    log_offset: float | UnsetType = msgspec.field(name="log_offset", default=UNSET)
    """Added before the logarithm. Only a model's own view of an input has one."""

    @property
    def column_count(self) -> int:
        return 1 if self.is_group else len(self.levels) or 1

    @property
    def label(self) -> str:
        return format_log_label(self.name, self.log_offset or 0.0) if self.logged else self.name

    @property
    def column_labels(self) -> tuple[str, ...]:
        levels = () if self.is_group else self.levels
        return tuple(f"{self.name} = {level}" for level in levels) or (self.label,)

    @property
    def distance_unit(self) -> str:
        """The unit of a bandwidth or period along this input."""
        if self.logged:
            return "log units"
        return "days" if self.kind is Kind.DATE else self.unit


def convert_to_timestamp(days: float) -> np.datetime64:
    """Convert `days` since 1970 to the nearest second."""
    return np.datetime64(round(days * 86_400), "s")


def format_log_label(name: str, offset: float) -> str:
    return f"log({name} + {offset:g})" if offset else f"log {name}"


def convert_to_numbers(column: pd.Series, kind: Kind) -> Floats:
    """Convert `column` to floats (dates to days since 1970), with NaN for invalid cells."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if kind is Kind.DATE:
        if pd.api.types.is_numeric_dtype(column):
            return np.full(len(column), np.nan)
        dates = pd.to_datetime(column, errors="coerce", format="ISO8601").dt.tz_localize(None)
        return ((dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)).to_numpy(float)
    if pd.api.types.is_datetime64_any_dtype(column):
        return np.full(len(column), np.nan)
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def convert_to_levels(column: pd.Series) -> pd.Categorical:
    """Convert `column` to text levels, so that the number 4 matches the level "4"."""
    import pandas as pd

    codes, values = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values]
    merged_codes, levels = pd.factorize(np.array(names, dtype=object))
    return pd.Categorical.from_codes(np.append(merged_codes, -1)[codes], levels)


def create_group_input(name: str, column: pd.Series) -> Input:
    levels = tuple(convert_to_levels(column).categories)
    return Input(name, Kind.CATEGORY, levels=levels, is_group=True)


def encode_inputs(inputs: Sequence[Input], frame: pd.DataFrame) -> tuple[Floats, dict[int, str]]:
    """Encode the columns of `frame` that `inputs` names.

    Returns x (n, d), with NaN for invalid cells, and the reason for each invalid row by row index.
    Raises InputError if `frame` lacks a column.
    """
    x = np.empty((len(frame), sum(input_column.column_count for input_column in inputs)), order="F")
    reasons: dict[int, str] = {}
    start = 0
    for input_column in inputs:
        if input_column.name not in frame.columns:
            required_names = ", ".join(required_input.name for required_input in inputs)
            raise InputError(
                f"The new rows have no column “{input_column.name}”; they need {required_names}."
            )
        column = frame[input_column.name]
        values, failure_reason = _encode_column(input_column, column)
        x[:, start : start + input_column.column_count] = values
        start += input_column.column_count
        invalid_rows = np.flatnonzero(np.isnan(values[:, 0]))
        cells = column.iloc[invalid_rows]
        for row, cell, is_blank in zip(invalid_rows.tolist(), cells, cells.isna(), strict=True):
            reason = (
                f"{input_column.name} is blank"
                if is_blank
                else f"{input_column.name} “{cell}” {failure_reason}"
            )
            reasons.setdefault(row, reason)
    return x, reasons


def _encode_column(input_column: Input, column: pd.Series) -> tuple[Floats, str]:
    if input_column.is_group:
        cells = convert_to_levels(column)
        new_levels = cells.categories.difference(list(input_column.levels))
        codes = cells.set_categories([*input_column.levels, *new_levels]).codes
        return np.where(codes < 0, np.nan, codes)[:, None], ""
    if input_column.levels:
        codes = convert_to_levels(column).set_categories(input_column.levels).codes
        indicators = (codes[:, None] == np.arange(input_column.column_count)).astype(float)
        indicators[codes < 0] = np.nan
        return indicators, "was not seen in the fitted rows"
    values = convert_to_numbers(column, input_column.kind)
    if input_column.logged:
        return np.log(np.where(values > 0, values, np.nan))[:, None], "has no logarithm"
    return values[:, None], "is not a date" if input_column.kind is Kind.DATE else "is not a number"
