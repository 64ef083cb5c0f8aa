"""Verification that a row labelled as a statistic holds that statistic of the rows above it."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from evidencelab.arrays import Floats
from evidencelab.data.parsing.cells import convert_to_cell
from evidencelab.data.parsing.numbers import parse_numeral
from evidencelab.data.readers.cell_classes import Row
from evidencelab.data.tokens import Cell, format_cell

STATISTIC = re.compile(
    r"(?:(?P<mean>mean|average|avg|mittelwert|moyenne)|(?P<median>median)|(?P<min>min(?:imum)?)"
    r"|(?P<max>max(?:imum)?)|(?P<count>count|n)|(?P<overall>overall|all)"
    r"|(?P<sem>sem|st(?:andard|d)?\.? ?err(?:or)?)|(?P<variance>variance)"
    r"|(?P<sd>sd|st(?:andard|d)?\.? ?dev(?:iation)?))[.:]?",
    re.IGNORECASE,
)
# Each function returns the accepted values of a statistic, with a tolerance beyond rounding.
_STATISTICS: dict[str, Callable[[Floats], tuple[list[float], float]]] = {
    "mean": lambda values: ([values.mean()], 0.1 * values.std()),  # It may be weighted.
    "overall": lambda values: ([values.mean(), values.sum()], values.std()),
    "median": lambda values: ([float(np.median(values))], 0),
    "min": lambda values: ([values.min()], 0),
    "max": lambda values: ([values.max()], 0),
    "count": lambda values: ([len(values)], 0),
    "sem": lambda values: ([values.std(ddof=1) / len(values) ** 0.5], 0),
    "variance": lambda values: ([values.var(), values.var(ddof=1)], 0),
    "sd": lambda values: ([values.std(), values.std(ddof=1)], 0.02 * values.std()),
}


def is_false_summary(rows: list[Row], data: pd.DataFrame, value_columns: frozenset[int]) -> bool:
    """Whether `rows[0]` is data whose label only resembles a statistic, such as the state SD.

    `rows` are the candidate footer rows, and `data` the rows above them.
    """
    label_index, statistic = _find_statistic(rows[0])
    if statistic is None or label_index in value_columns:
        return False
    if statistic in ("mean", "median") and any(_find_statistic(row)[1] for row in rows[1:]):
        return False  # The start of a block of statistics.
    matches = []
    for index in sorted(value_columns):
        if index >= len(rows[0]) or np.isnan(stated := _parse_number(rows[0][index])):
            continue
        column = data[index]
        if column.dtype.kind not in "iuf":
            column = column.map(lambda cell: _parse_number(convert_to_cell(cell)))
        values = column.to_numpy(float, na_value=np.nan)
        if (values := values[np.isfinite(values)]).size > 1:
            with np.errstate(over="ignore", invalid="ignore"):
                candidates, tolerance = _STATISTICS[statistic](values)
                # A minimum or maximum is a copy of a cell, so it is not rounded.
                rounding = 0 if statistic in ("min", "max") else _get_rounding_error(stated)
                errors = np.abs(np.subtract(candidates, stated))
            matches.append(errors.min() <= tolerance + rounding + 1e-9 * abs(stated))
    return bool(matches) and 2 * sum(matches) <= len(matches)


def _find_statistic(row: Row) -> tuple[int, str | None]:
    """Return the index of the first nonblank cell and the statistic that it names, if any."""
    index = next((index for index, cell in enumerate(row) if cell != ""), 0)
    match = STATISTIC.fullmatch(format_cell(row[index]))
    return index, match.lastgroup if match else None


def _parse_number(cell: Cell) -> float:
    numeral = parse_numeral(cell) if cell != "" else None
    return numeral.get_value(".") if numeral else np.nan


def _get_rounding_error(value: float) -> float:
    decimal_count = len(np.format_float_positional(value).partition(".")[2])
    return 0.5 * 10.0**-decimal_count
