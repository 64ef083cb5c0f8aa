"""Selection of the usable rows of a table."""

from collections.abc import Sequence

import numpy as np

from evidencelab.arrays import Flags, Integers
from evidencelab.data.design import MIN_ROWS
from evidencelab.data.input_encoding import convert_to_numbers
from evidencelab.data.table import Kind, Table
from evidencelab.errors import InputError
from evidencelab.study.settings import Settings


class RowFilter:
    """A row `mask`, initially without excluded rows and rows with a blank in `columns`.

    `dropped` maps each reason to row indices; a row is listed under its first reason only.
    """

    def __init__(self, table: Table, settings: Settings, columns: Sequence[str]) -> None:
        row_count = len(table.frame)
        self.mask = np.ones(row_count, dtype=bool)
        self.dropped: dict[str, Integers] = {}
        self.drop_rows("excluded", np.isin(np.arange(row_count), settings.excluded_rows))
        for column_name in (*columns, *settings.reserved_columns):
            name = table.get_column(column_name).name
            self.drop_rows(f"{name} is blank", table.frame[name].isna().to_numpy())

    def drop_rows(self, reason: str, unusable: Flags) -> None:
        if len(rows := np.flatnonzero(unusable & self.mask)):
            self.dropped[reason], self.mask[rows] = rows, False


def select_usable_rows(
    table: Table, settings: Settings, target: str, inputs: Sequence[str]
) -> tuple[Integers, dict[str, Integers]]:
    """Return the usable row indices, and the dropped row indices by reason.

    Raises InputError for a non-positive logged input or standard error, a negative weight, or fewer
    than `MIN_ROWS` remaining rows.
    """
    row_filter = RowFilter(table, settings, (target, *inputs))
    mask, dropped = row_filter.mask, row_filter.dropped
    precision_column = settings.weights or settings.errors
    for name in (
        *(input_name for input_name in inputs if input_name in settings.logged),
        *filter(None, [precision_column]),
    ):
        values = convert_to_numbers(table.frame[name], Kind.NUMERIC)
        allowed = values >= 0 if name == settings.weights else values > 0
        if not allowed[mask].all():
            row = np.flatnonzero(mask & ~allowed)[0] + 1
            usage = "serve as a weight or error" if name == precision_column else "be logged"
            raise InputError(
                f"“{name}” is not a positive number in row {row}, so it cannot {usage}."
            )
        row_filter.drop_rows(f"{name} is zero", values == 0)
    if settings.size_column:
        _drop_empty_rows(table, row_filter, target, settings.size_column)
    if mask.sum() < MIN_ROWS and dropped and not (settings.raw and mask.any()):
        reason = max(dropped, key=lambda reason: len(dropped[reason]))
        raise InputError(
            f"Too few rows: {mask.sum()} of {len(mask):,} can be used (mostly because: {reason}), "
            f"and a fit needs at least {MIN_ROWS}."
        )
    return np.flatnonzero(mask), dropped


def _drop_empty_rows(table: Table, row_filter: RowFilter, target: str, size_column: str) -> None:
    """Drop the rows with no trials or exposure and no events, which carry no information."""
    if size_column == target:
        raise InputError(f"“{target}” is the target, so it cannot be its own trials or exposure.")
    sizes, events = (
        convert_to_numbers(table.frame[name], Kind.NUMERIC) for name in (size_column, target)
    )
    row_filter.drop_rows(f"{size_column} is zero", (sizes == 0) & (events == 0))
    if (is_invalid := row_filter.mask & ~(sizes > 0)).any():
        raise InputError(
            f"“{size_column}” is not a positive number in row {is_invalid.argmax() + 1}, so it "
            "cannot serve as trials or exposure; correct it or exclude the row."
        )
