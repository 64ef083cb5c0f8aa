"""Detection of the regular steps of a date or time input, and their continuation."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.table import Column, Kind
from evidencelab.data.tokens import split_words
from evidencelab.formatting import format_count
from evidencelab.models.grids.sampling_grid import find_grid_step

MIN_REGULAR_FRACTION = 0.6
"""At least this fraction of the gaps must be one step; the others are missing steps."""
MAX_DAY_SPREAD = 4
"""The days by which a monthly date may move, as the first working day does."""
MIN_WEEKDAY_SPAN = 14
"""The days after which the absence of a weekday is taken as regular; a weekend needs 7."""
PERIODS_PER_UNIT = (2, 3, 4, 6, 7, 12, 24, 52, 60)
"""Steps such as 1/12 of a year, which a file holds only to a few decimals."""
SECONDS_PER_DAY = 86_400
_DURATIONS = {"week": 604_800, "day": SECONDS_PER_DAY, "hour": 3_600, "minute": 60, "second": 1}
_MONTH_COUNTS = {"year": 12, "quarter": 3, "month": 1}
_TIME_NAME = re.compile(
    r"\b(t|date|yr|(time|year|season|quarter|month|week|day|hour|minute|second|period|step)s?)\b"
)


@dataclass(frozen=True)
class TimeSteps:
    """`compute_times` maps step counts to the times that many steps after the last value."""

    description: str
    """One step, such as "1 month"."""
    compute_times: Callable[[Integers], Floats]


def find_time_steps(column: Column, values: Floats) -> TimeSteps | None:
    """Find the steps of `values`, which are days since 1970 for a date, or None if irregular.

    Steps may be missing and values repeated, but only in a date or a column named like a time.
    """
    times = np.unique(values)
    if len(times) < 3:
        return None
    if column.kind is Kind.DATE:
        return (
            _find_month_steps(times, 0)
            or _find_weekday_steps(times)
            or _find_duration_steps(times)
            or _find_month_steps(times, MAX_DAY_SPREAD)
            or _find_numeric_steps(times, "days")
        )
    is_named_time = _TIME_NAME.search(split_words(f"{column.name} {column.unit}"))
    is_sequence = len(times) == len(values) and np.diff(times).max() < 1.5 * np.diff(times).min()
    if is_named_time or is_sequence or column.cell_format:
        return _find_numeric_steps(times, column.unit)
    return None


def _find_integer_step(positions: Integers) -> int:
    """Return the usual gap of sorted `positions` if it is the least and divides all; else 0."""
    gaps = np.diff(positions)
    step = int(gaps.min())
    is_regular = step and np.mean(gaps == step) >= MIN_REGULAR_FRACTION and not (gaps % step).any()
    return step if is_regular else 0


def _describe_step(step: int, unit_sizes: dict[str, int]) -> str:
    unit = next(name for name, size in unit_sizes.items() if step % size == 0)
    return format_count(step // unit_sizes[unit], unit)


def _get_month_starts(months: Integers) -> Integers:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _find_month_steps(times: Floats, max_day_spread: int) -> TimeSteps | None:
    """Find steps of whole months, on one day counted from the month's start or from its end."""
    days = np.floor(times).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    if not (step := _find_integer_step(months)):
        return None
    starts, ends = _get_month_starts(months), _get_month_starts(months + 1) - 1
    day_index = int(np.median(days - starts))
    # Day 30 stands for the month's end, since every month is cut to its length.
    errors = {
        index: np.abs(np.minimum(starts + index, ends) - days).max() for index in (30, day_index)
    }
    if errors[day_index := min(errors, key=errors.__getitem__)] > max_day_spread:
        return None

    def compute_times(counts: Integers) -> Floats:
        future = months[-1] + step * counts
        last_days = _get_month_starts(future + 1) - 1
        return np.minimum(_get_month_starts(future) + day_index, last_days) + times[-1] % 1

    return TimeSteps(_describe_step(step, _MONTH_COUNTS), compute_times)


def _find_weekday_steps(times: Floats) -> TimeSteps | None:
    """Find daily steps that skip some days of the week."""
    days = np.floor(times).astype(np.int64)
    is_used = np.isin(np.arange(7), (days + 3) % 7)  # 1970 began on a Thursday
    skips_weekends = is_used.tolist() == [True] * 5 + [False] * 2
    if not 1 < is_used.sum() < 7 or np.ptp(days) < (7 if skips_weekends else MIN_WEEKDAY_SPAN):
        return None
    dates = days.astype("datetime64[D]")
    if _find_integer_step(np.busday_count(dates[0], dates, is_used)) != 1:
        return None
    if not skips_weekends and np.ptp(np.diff(days)) == 0:  # a short series of a longer step
        return None

    def compute_times(counts: Integers) -> Floats:
        return (
            np.busday_offset(dates[-1], counts, "raise", is_used).astype(np.int64) + times[-1] % 1
        )

    return TimeSteps("1 weekday", compute_times)


def _find_duration_steps(times: Floats) -> TimeSteps | None:
    seconds = np.rint(times * SECONDS_PER_DAY).astype(np.int64)
    if not (step := _find_integer_step(seconds)):
        return None
    return TimeSteps(
        _describe_step(step, _DURATIONS), lambda counts: times[-1] + counts * step / SECONDS_PER_DAY
    )


def _find_numeric_steps(times: Floats, unit: str) -> TimeSteps | None:
    """Find a step that allows for rounding and jitter."""
    if (step := find_grid_step(times)) is None:
        return None
    multiples = np.rint(np.diff(times) / step)
    if np.mean(multiples == 1) < MIN_REGULAR_FRACTION:
        return None
    positions = np.append(0, multiples.cumsum())
    positions -= positions[-1]
    step, origin = np.polyfit(positions, times - times[-1], 1)
    jitter = np.abs(times - times[-1] - origin - step * positions).max()
    step_text = f"{step:.4g}"
    for period_count in PERIODS_PER_UNIT:
        if abs(step - 1 / period_count) * -positions[0] < max(jitter, step * 1e-9):
            step = 1 / period_count
            step_text = f"1/{period_count}" if 100 % period_count else f"{step:g}"
            origin = np.mean(times - times[-1] - step * positions)
    # Digits below the jitter are noise, such as the 1e-13 of a fit to whole years.
    decimals = int(-np.log10(max(jitter / 100, step * 1e-9)))
    origin += times[-1]
    return TimeSteps(
        f"{step_text} {unit}".strip(),
        lambda counts: np.round(origin + step * counts, decimals),
    )
