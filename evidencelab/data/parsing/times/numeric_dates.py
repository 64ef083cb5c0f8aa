"""Numbers that encode dates, such as 20240131, 202401, 45322 and 1706659200."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from evidencelab.arrays import Floats
from evidencelab.data.parsing.dates import DATE_TYPE, add_seconds
from evidencelab.data.parsing.identifier_detection import has_identifier_name
from evidencelab.data.tokens import split_words

_DATE_NAME = re.compile(r"\b(date|datum|fecha|datetime|timestamp|yyyymmdd)\b")
_MONTH_NAME = re.compile(r"\b(month|monat|mes|mois|period|ym|yyyy ?mm|yearmonth|yrmo|yearmon)\b")
_OTHER_PERIOD_NAME = re.compile(r"\b(week|wk|quarter|qtr|term|semester|code|zip|pin)\b")
_AMOUNT_NAME = re.compile(
    r"\w (?<!valid )(?<!effective )(to|at|on|by|per|since|until|from|of|before|after)"
    r"( (?!birth )\w+)? (date|timestamp)\b"
    r"|\bdate (sales|amount|total|count|price|cost|balance|revenue|yield|weight|diff|offset)\b"
    r"|\b(elapsed|relative|uptime|ytd|usd|eur|gbp)\b"
)
_JULIAN_NAME = re.compile(r"\b(julian|[mbh]?jd)\b")
_TICK_NAMES = {
    "seconds": re.compile(r" (s|secs?|seconds)\b"),
    "milliseconds": re.compile(r"\b(ms|msec|millis|milliseconds)\b"),
    "microseconds": re.compile(r"\b([uµμ]s|usec|micros|microseconds)\b"),
    "nanoseconds": re.compile(r"\b(ns|nsec|nanos|nanoseconds)\b"),
}
_MIN_UNNAMED_MONTHS = 6


@dataclass(frozen=True)
class DateEncoding:
    """Numbers from `low` to `high`; `convert` gives NaT for an invalid one."""

    low: float
    high: float
    convert: Callable[[Floats], np.ndarray]


def _convert_packed_days(values: Floats) -> np.ndarray:
    parts = {"year": values // 10_000, "month": values // 100 % 100, "day": values % 100}
    dates: np.ndarray = pd.to_datetime(pd.DataFrame(parts), errors="coerce").to_numpy(DATE_TYPE)
    return np.where(values % 1 == 0, dates, np.datetime64("NaT", "us"))


def _convert_packed_months(values: Floats) -> np.ndarray:
    return _convert_packed_days(np.where(values % 1 == 0, values * 100 + 1, np.nan))


def _convert_years(values: Floats) -> np.ndarray:
    start, end = (
        (np.floor(values) - 1970 + offset).astype("datetime64[Y]").astype(DATE_TYPE)
        for offset in (0, 1)
    )
    dates: np.ndarray = start + (end - start) * (values % 1)
    return dates


def _convert_ticks(origin: str, seconds: float, ticks: float, values: Floats) -> np.ndarray:
    return add_seconds(origin, values * seconds / ticks)


PACKED_DAYS, PACKED_MONTHS = "year, month and day", "year and month"
YEARS, SERIAL_DAYS, JULIAN_DAYS = "years", "a spreadsheet's day numbers", "Julian day numbers"
ENCODINGS = {
    PACKED_DAYS: DateEncoding(1800_01_01, 2200_12_31, _convert_packed_days),
    PACKED_MONTHS: DateEncoding(1700_01, 2200_12, _convert_packed_months),
    YEARS: DateEncoding(1000, 2500, _convert_years),
    SERIAL_DAYS: DateEncoding(1, 80_000, partial(_convert_ticks, "1899-12-30", 86400, 1)),
    JULIAN_DAYS: DateEncoding(
        2_300_000, 2_500_000, lambda values: add_seconds("1970-01-01", (values - 2440587.5) * 86400)
    ),
} | {
    f"{name} since 1970": DateEncoding(
        1e8 * 1000**power, 5e9 * 1000**power, partial(_convert_ticks, "1970-01-01", 1, 1000**power)
    )
    for power, name in enumerate(_TICK_NAMES)
}
"""By description, which is stored as `Column.cell_format`."""


def decode_dates(values: Floats, encoding_name: str) -> np.ndarray:
    """Convert `values` with a known encoding; a number outside its range gives NaT."""
    encoding = ENCODINGS[encoding_name]
    is_valid = (values >= encoding.low) & (values <= encoding.high)
    return encoding.convert(np.where(is_valid, values, np.nan))


def find_date_encoding(values: Floats, label: str, *, forced: bool) -> str | None:
    """Return the key in `ENCODINGS` of the dates that `values` hold, or None.

    Unless `forced`, the column's name and unit (`label`) must suggest that encoding, or the values
    must be months in a way that chance would not produce.
    """
    words = split_words(label)
    is_named_date = bool(_DATE_NAME.search(words))
    if not (forced or is_named_date or 1700_01 <= np.fmax.reduce(values[:100]) <= 2200_12):
        return None
    present = pd.unique(values[~np.isnan(values)])
    if not present.size:
        return None
    low, high = present.min(), present.max()
    for name, encoding in ENCODINGS.items():
        if (
            encoding.low <= low
            and high <= encoding.high
            and (forced or _is_plausible(name, present, label, words, is_named_date))
            and not np.isnat(encoding.convert(present)).any()
        ):
            return name
    return None


def _is_plausible(
    encoding_name: str, distinct: Floats, label: str, words: str, is_named_date: bool
) -> bool:
    if encoding_name == PACKED_MONTHS:
        if _OTHER_PERIOD_NAME.search(words) or has_identifier_name(label):
            return False
        year_count, month_count = (len(np.unique(part)) for part in divmod(distinct, 100))
        is_named = is_named_date or bool(_MONTH_NAME.search(words))
        return is_named or (year_count > 1 and month_count >= _MIN_UNNAMED_MONTHS)
    if not is_named_date or encoding_name in (YEARS, JULIAN_DAYS):
        return False
    if encoding_name == PACKED_DAYS:
        return True
    # Any number in range is valid in the remaining encodings, so the name must not contradict them.
    if _AMOUNT_NAME.search(words) or _JULIAN_NAME.search(words) or re.search("[$€£¥%]", label):
        return False
    tick_name = next((name for name, pattern in _TICK_NAMES.items() if pattern.search(words)), "")
    if encoding_name != SERIAL_DAYS:
        return encoding_name.startswith(tick_name)
    if tick_name or distinct.min() < 10_000:
        return False
    if "timestamp" not in words:
        return True
    # A logger's ticks are integers that are far apart, or too small to be recent days.
    steps = np.diff(np.sort(distinct))
    is_recent = distinct.min() >= 32_874 and distinct.max() <= 51_136  # 1990 to 2040.
    return bool(is_recent and ((distinct % 1).any() or not steps.size or np.median(steps) <= 7))
