"""Date parsing for common regional formats."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from evidencelab.arrays import Floats
from evidencelab.data.parsing.numbers import parse_clock_seconds
from evidencelab.data.table import DateOrder
from evidencelab.data.tokens import Cell

DATE_TYPE = "datetime64[us]"
_LAST_SHORT_YEAR = 2049
_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = (
    "january jan januar janvier janv enero ene",
    "february feb februar février févr febrero",
    "march mar märz mär mrz mars marzo",
    "april apr avril avr abril abr",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet juil julio",
    "august aug août agosto ago",
    "september sep sept septembre septiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre déc diciembre dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_TIME = re.compile(
    r"(?:,? (?:at )?|[T_])(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\.?)?)"
    r" ?(Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?$"
)
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<zone>Z|[-+]\d\d:\d\d)?)?"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR, _DAY, _NAME = r"(?P<y>\d{4}|\d\d)", r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[^\W\d]{3,})\.?"
_UNAMBIGUOUS_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})(?:[-/.]|年)(?P<m>\d\d?|[a-z]{3,})(?:[-/.]|月)(?P<d>\d\d?)日?",
        r"(?P<y>\d{4})(?:[-/m]|年)(?P<m>\d\d?)月?",
        r"(?P<m>\d\d?)[-/](?P<y>(?:1[89]|20)\d\d)",
        r"(?P<y>\d{4})[- ]?q(?P<q>[1-4])",
        r"q(?P<q>[1-4])[-/ ](?P<y>\d{4})",
        rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"{_NAME},?[-/ ]{_YEAR}",
        rf"(?P<y>\d{{4}})[-/ ]{_NAME}",
    )
]
_ANY_ORDER = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)")

type Day = tuple[int, int, int]
"""Year, month and day; a year below 100 still lacks its century."""


class ParsedDate(NamedTuple):
    """A cell's calendar day under each valid `DateOrder`, and its time of day in seconds."""

    days: dict[DateOrder, Day]
    seconds: float = 0.0
    has_zone: bool = False
    has_dots: bool = False


def parse_date(cell: Cell) -> ParsedDate | None:
    if not isinstance(cell, str) or not 5 < len(cell) < 60:
        return None
    time = _TIME.search(cell)
    if time is None:
        return _parse_day(cell)
    parsed, seconds = _parse_day(cell[: time.start()]), parse_clock_seconds(time[1])
    if parsed is None or seconds is None:
        return None
    if time[3]:
        seconds -= int(time[3] + "1") * (int(time[4]) * 3600 + int(time[5] or 0) * 60)
    return ParsedDate(parsed.days, seconds, bool(time[2] or time[3]), parsed.has_dots)


@lru_cache(maxsize=4096)
def _parse_day(text: str) -> ParsedDate | None:
    text = _WEEKDAY.sub("", text.lower())
    days: dict[DateOrder, Day] = {}
    if numeric_match := _ANY_ORDER.fullmatch(text):
        a, b, c = int(numeric_match[1]), int(numeric_match[3]), int(numeric_match[4])
        days = {DateOrder.DAY_FIRST: (c, b, a), DateOrder.MONTH_FIRST: (c, a, b)}
        if len(numeric_match[1]) == len(numeric_match[4]) == 2:
            days[DateOrder.YEAR_FIRST] = (a, b, c)
    elif match := next(
        filter(None, (pattern.fullmatch(text) for pattern in _UNAMBIGUOUS_PATTERNS)), None
    ):
        parts = match.groupdict()
        name = parts.get("m") or str(3 * int(parts["q"]) - 2)
        month = int(name) if name.isdecimal() else _MONTHS.get(name, 0)
        if len(parts["y"]) == 2 or 1000 < int(parts["y"]) < 2500:
            days = dict.fromkeys(DateOrder, (int(parts["y"]), month, int(parts.get("d", 1))))
    days = {order: day for order, day in days.items() if _compute_epoch_day(day, 2000) is not None}
    return ParsedDate(days, has_dots=bool(numeric_match and "." in text)) if days else None


def _compute_epoch_day(day: Day, first_year: int) -> int | None:
    """Return days since 1970; a two-digit year is in the century from `first_year`."""
    year = day[0] if day[0] >= 100 else first_year + (day[0] - first_year) % 100
    try:
        return date(year, day[1], day[2]).toordinal() - _EPOCH
    except ValueError:
        return None


def find_possible_orders(cells: Sequence[ParsedDate]) -> list[DateOrder]:
    """Return the orders consistent with `cells`; all three if the order has no effect."""
    if all(len(cell.days) == 3 and len(set(cell.days.values())) == 1 for cell in cells):
        return list(DateOrder)
    parsed_indices = {
        order: {i for i, cell in enumerate(cells) if order in cell.days} for order in DateOrder
    }
    # An order is excluded if another parses a strict superset of its cells.
    orders = [
        order
        for order in DateOrder
        if not any(
            parsed_indices[order] < other_indices for other_indices in parsed_indices.values()
        )
    ]
    if DateOrder.YEAR_FIRST in orders and len(orders) > 1:
        # Year first is rare with two digits: keep it only if it gives fewer distinct years.
        years = {
            order: len({cell.days[order][0] for cell in cells if order in cell.days})
            for order in orders
        }
        if years.pop(DateOrder.YEAR_FIRST) >= min(years.values()):
            orders.remove(DateOrder.YEAR_FIRST)
    if orders == [DateOrder.DAY_FIRST, DateOrder.MONTH_FIRST] and all(
        cell.has_dots and DateOrder.DAY_FIRST in cell.days for cell in cells
    ):
        return [DateOrder.DAY_FIRST]
    return orders


def convert_to_dates(cells: Sequence[ParsedDate | None], order: DateOrder) -> np.ndarray:
    days = [cell.days.get(order) if cell else None for cell in cells]
    first_year = _infer_century_start({day[0] for day in days if day and day[0] < 100})
    numbers = {day: _compute_epoch_day(day, first_year) for day in set(days) if day}
    epoch_days = np.array([numbers[day] if day else None for day in days], dtype=float)
    seconds = np.array([cell.seconds if cell else 0.0 for cell in cells])
    times = np.round(seconds * 1e6).astype("timedelta64[us]")
    return add_seconds("1970-01-01", epoch_days * 86400) + times


def _infer_century_start(short_years: set[int]) -> int:
    """Return the first year of the century that minimises the range of `short_years`."""
    years = sorted(short_years) or [0]
    last_year = years[int(np.argmax(np.diff([*years, years[0] + 100])))]
    return _LAST_SHORT_YEAR - (_LAST_SHORT_YEAR - last_year) % 100 - 99


def add_seconds(origin: str, seconds: Floats) -> np.ndarray:
    return np.datetime64(origin, "us") + np.round(seconds * 1e3).astype("timedelta64[ms]")


def parse_iso_dates(cells: pd.Series) -> pd.Series | None:
    """Parse a column of only ISO dates and blanks in one vectorised call, or return None."""
    sample = cells.iloc[:: max(1, len(cells) // 200)].dropna()
    matches = [_ISO.fullmatch(cell) if isinstance(cell, str) else None for cell in sample]
    if not matches or not all(matches):
        return None
    has_zone = any(match and match["zone"] for match in matches)
    try:
        if not has_zone and getattr(cells.dtype, "storage", "") == "pyarrow":
            return cells.astype("timestamp[us][pyarrow]").astype(DATE_TYPE)  # Much faster.
        return pd.to_datetime(cells, format="ISO8601", cache=False, utc=has_zone)
    except ValueError, TypeError:
        return None
