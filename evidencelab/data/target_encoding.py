"""Detection of a target's type, and its validated numeric encoding."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.input_encoding import convert_to_levels
from evidencelab.data.statistics.counts import is_count
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_list

if TYPE_CHECKING:
    import pandas as pd

MAX_LEVELS = 20
MAX_COUNT = 1e9
POSITIVE_WORDS = frozenset(("yes", "y", "true", "t", "1"))
NEGATIVE_WORDS = frozenset(("no", "n", "false", "f", "0"))


@dataclass(frozen=True, eq=False)
class EncodedTarget:
    """The values `y` (n,), with the fields `target_levels` and `sizes` of a `Design`."""

    y: Floats
    levels: tuple[str, ...] = ()
    sizes: Floats | None = None


def detect_target_type(column: pd.Series) -> TargetType:
    """Detect the type of the target `column`, ignoring its blanks."""
    if column.dtype.kind != "f":
        return TargetType.BINARY if column.nunique() <= 2 else TargetType.CATEGORY
    values = column.dropna().to_numpy()
    if not len(values):
        return TargetType.CONTINUOUS
    low, high = values.min(), values.max()
    counts = np.count_nonzero(values == low), np.count_nonzero(values == high)
    # A value that occurs once is a measurement, not a class, unless the coding is 0/1.
    is_class = min(counts) > 1 or ((low, high) == (0, 1) and len(values) > 3)
    if sum(counts) == len(values) and is_class:
        return TargetType.BINARY
    return TargetType.COUNT if is_count(str(column.name), values) else TargetType.CONTINUOUS


def is_yes_no(column: pd.Series) -> bool:
    """Whether the text `column` holds one word for yes and one for no, and nothing else."""
    words = {str(level).lower() for level in column.dropna().unique()[:3]}
    return len(words) == 2 and bool(words & POSITIVE_WORDS) and bool(words & NEGATIVE_WORDS)


def encode_target(
    column: pd.Series, target_type: TargetType, rows: Integers, sizes: pd.Series | None = None
) -> EncodedTarget:
    """Encode the target `column`, which has no blanks; `rows` are its row indices in the table.

    `sizes` holds the trials of a binary target or the exposure of a count. Raises InputError if
    the values are invalid for `target_type`.
    """
    if target_type in (TargetType.BINARY, TargetType.CATEGORY) and sizes is None:
        return _encode_classes(column, target_type)
    if column.dtype.kind != "f":
        remedy = "leave out trials" if sizes is not None else "change the target type"
        raise InputError(
            f"The target “{column.name}” does not hold numbers, so it cannot be read as "
            f"{'continuous' if target_type is TargetType.CONTINUOUS else 'counts'}; "
            f"choose a numeric column or {remedy}."
        )
    y = column.to_numpy(float)
    if target_type is TargetType.CONTINUOUS:
        return EncodedTarget(y)
    if target_type is TargetType.COUNT:
        _require_counts(column, rows, "a count", "correct it or set the target type to continuous")
        return EncodedTarget(y, sizes=None if sizes is None else sizes.to_numpy(float))
    assert sizes is not None
    return _encode_successes(column, sizes, rows)


def _require_counts(column: pd.Series, rows: Integers, role: str, remedy: str) -> None:
    values = column.to_numpy(float)
    for problem, is_invalid in (
        ("negative", values < 0),
        ("fractional", values % 1 != 0),
        (f"over {MAX_COUNT:,.0f}", values > MAX_COUNT),
    ):
        if is_invalid.any():
            index = is_invalid.argmax()
            raise InputError(
                f"“{column.name}” is {values[index]:.15g} in row {rows[index] + 1}, but {role} "
                f"cannot be {problem}; {remedy}."
            )


def _encode_successes(column: pd.Series, trials: pd.Series, rows: Integers) -> EncodedTarget:
    _require_counts(trials, rows, "a number of trials", "correct it or choose another column")
    _require_counts(column, rows, "a number of successes", "give whole numbers, not proportions")
    y, sizes = column.to_numpy(float), trials.to_numpy(float)
    if (y > sizes).any():
        index = (y > sizes).argmax()
        raise InputError(
            f"Row {rows[index] + 1} has more successes (“{column.name}” is {y[index]:.0f}) than "
            f"trials (“{trials.name}” is {sizes[index]:.0f}); correct it or exclude the row."
        )
    if len(y) and (not y.any() or (y == sizes).all()):
        raise InputError(
            f"{'Every' if y.any() else 'No'} trial of “{column.name}” is a success; "
            "a fit needs both successes and failures."
        )
    return EncodedTarget(y, (f"not {column.name}", str(column.name)), sizes)


def _encode_classes(column: pd.Series, target_type: TargetType) -> EncodedTarget:
    level_count = column.nunique()
    if level_count > MAX_LEVELS:
        raise InputError(
            f"The target “{column.name}” has {level_count:,} distinct values, over the limit of "
            f"{MAX_LEVELS} classes; choose a numeric column, or group the values."
        )
    classes = convert_to_levels(column)
    levels = _sort_levels(list(classes.categories))
    if target_type is TargetType.BINARY and len(levels) > 2:
        raise InputError(
            f"A binary target has two values, but “{column.name}” has {len(levels)}: "
            f"{format_list([f'“{level}”' for level in levels], 4)}; set the target type to "
            "category, or give a column of trials if it counts successes."
        )
    codes = classes.set_categories(levels).codes
    row_counts = np.bincount(codes, minlength=len(levels))
    if len(levels) > 1 and row_counts.min() < 2:
        is_numeric = column.dtype.kind == "f"
        raise InputError(
            f"The class “{levels[row_counts.argmin()]}” of “{column.name}” has only one row, and "
            "each class needs at least 2; "
            + ("add rows of that class" if len(levels) == 2 else "exclude that row")
            + (", or set the target type to continuous." if is_numeric else ".")
        )
    return EncodedTarget(codes.astype(float), tuple(levels))


def _sort_levels(levels: list[str]) -> list[str]:
    """Sort `levels`, by value if all are numbers. Of two, a word for yes comes last."""
    try:
        ordered = sorted(levels, key=float)
    except ValueError:
        ordered = sorted(levels, key=lambda level: (level.casefold(), level))
        if len(ordered) == 2:
            ordered.sort(key=lambda level: level.lower() in ("yes", "true", "1"))
    return ordered
