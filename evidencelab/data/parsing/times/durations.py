"""Columns of durations and clock times. Whether 55:10 is h:mm or m:ss depends on the column."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np

from evidencelab.data.parsing.cells import DistinctCells, FormatConventions, ParsedColumn
from evidencelab.data.parsing.numbers import parse_numeral
from evidencelab.data.tokens import Cell, quote_text, split_words

HOURS_FORMAT, MINUTES_FORMAT = "h:mm", "m:ss"
SECONDS_PER_UNIT = {"h": 3600, "min": 60, "s": 1}

_DECIMAL = r"\d+(?:[.,]\d+)?"
_FIELDS = re.compile(
    r"(?P<sign>[-+–]?)(?:(?P<days>\d+) ?(?:days?|d),? \+?)?(?P<first>\d{1,5}):(?P<second>[0-5]?\d)"
    r"(?::(?P<third>[0-5]?\d))?(?P<fraction>[.,]\d+)?(?: ?(?P<meridiem>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
_COMPOUND = re.compile(
    rf"(?:P?({_DECIMAL}) ?(?:days?|d|D),? ?)?(?:P?T)?(?:({_DECIMAL}) ?(?:hours?|hrs?|h|H) ?)?"
    rf"(?:({_DECIMAL}) ?(?:minutes?|mins?|m|M|'|′) ?)?"
    rf"(?:({_DECIMAL}) ?(?:seconds?|secs?|s|S))?"
)
_WORKBOOK_OVERFLOW = re.compile(r"(?:1899-12-3[01]|190[04]-\d\d-\d\d)(?: [\d:.]+)?")
_MINUTES_NAME = re.compile(r"(?<!h )(?<!hour )\b(mm? ss?|mmss|mins? secs?|minutes seconds)\b")
_HOURS_NAME = re.compile(r"\b(hh? mm?|hhmm|hours?|hrs?|h)\b")
_MINUTES_UNIT_NAME = re.compile(r"\b(minutes|mins)\b|.\bmin\b( km| mi| mile)?$|\bin min\b")
_SHORT_TIME_NAME = re.compile(r"\b(pace|lap|split)\b")
_TIME_NAME = re.compile(r"\b(time|duration|elapsed|clock|finish|start|zeit|dauer|mm|^t)\b")


class Duration(NamedTuple):
    seconds: float
    """The value, with two fields read as h:mm."""
    is_ambiguous: bool = False
    """Whether the cell has two fields, so that it may be m:ss."""
    has_fraction: bool = False
    is_padded: bool = True
    is_overflow: bool = False
    """Whether the cell is a workbook's time of 24 hours or more, which it stores as a date."""


def parse_duration(cell: Cell) -> Duration | None:
    if not isinstance(cell, str) or not 1 < len(cell) < 40:
        return None
    if match := _FIELDS.fullmatch(cell):
        sign, days, first, second, third, fraction, meridiem = match.groups("")
        hours = int(first) % 12 + 12 * (meridiem in "pP") if meridiem else int(first)
        last_field = float((third or second) + fraction.replace(",", "."))
        seconds = hours * 3600 + (int(second) * 60 + last_field if third else last_field * 60)
        factor = -1 if sign in ("-", "–") else 1
        return Duration(
            # Python and pandas write −1 h as "-1 day, 23:00:00".
            factor * int(days) * 86400 + seconds if days else factor * seconds,
            is_ambiguous=not (third or days or meridiem),
            has_fraction=bool(fraction),
            is_padded=len(second) == 2 and len(third) != 1,
        )
    if _WORKBOOK_OVERFLOW.fullmatch(cell):
        return _parse_workbook_overflow(cell)
    if (match := _COMPOUND.fullmatch(cell)) and any(match.groups()):
        amounts = (float(amount.replace(",", ".")) for amount in match.groups("0"))
        return Duration(float(np.dot(list(amounts), (86400, 3600, 60, 1))))
    return None


def _parse_workbook_overflow(text: str) -> Duration | None:
    try:
        moment = dt.datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.year == 1904:
        origin = dt.datetime(1904, 1, 1)
    else:  # Spreadsheets count a 29 February 1900.
        is_early = dt.datetime(1899, 12, 31) <= moment < dt.datetime(1900, 3, 1)
        origin = dt.datetime(1899, 12, 31 if is_early else 30)
    return Duration((moment - origin).total_seconds(), is_overflow=True)


def is_duration_column(cells: DistinctCells, label: str) -> bool:
    """Whether `cells` are times. `label` is the column's name and unit."""
    if not cells.is_mostly_parsable(parse_duration):
        return False
    sample = cells.distinct[:: max(1, len(cells.distinct) // 2000)]
    durations = {cell: duration for cell in sample if (duration := parse_duration(cell))}
    if all(duration.is_overflow for duration in durations.values()):
        days = {str(cell)[:10] for cell in durations}
        return (
            len(days) > 1 and max(days) < "1900-02" and any(" " in str(cell) for cell in durations)
        )
    # "5 m" alone may be metres; only a cell with several parts shows that the column is a time.
    if all(":" not in str(cell) and _count_parts(str(cell)) == 1 for cell in durations):
        return False
    # Unpadded fields are also ratios and scores, such as 1:2 and 3:0.
    padded = [str(cell) for cell, duration in durations.items() if duration.is_padded]
    return (
        len(padded) == len(durations)
        or any(name.search(split_words(label)) for name in (_TIME_NAME, _SHORT_TIME_NAME))
        or sum(not duration.is_ambiguous for duration in durations.values()) > 5
        or (len(padded) > 5 and len({cell.partition(":")[0] for cell in padded}) > 2)
    )


def _count_parts(text: str) -> int:
    return len(re.findall(_DECIMAL, text)) + text.startswith("P")


def parse_durations(
    cells: DistinctCells, label: str, conventions: FormatConventions
) -> ParsedColumn:
    """Parse `cells` as hours, or as seconds (minutes if `label` says so) where they are m:ss."""
    durations = [parse_duration(cell) for cell in cells.distinct]
    words = split_words(label)
    notes: tuple[str, ...] = ()
    if (
        fitted_column := conventions.fitted_columns.get(cells.name)
    ) and fitted_column.unit in SECONDS_PER_UNIT:
        unit = fitted_column.unit
    else:
        unit = _infer_unit(list(filter(None, durations)), words)
    cell_format = HOURS_FORMAT if unit == "h" else MINUTES_FORMAT
    seconds = np.array([duration.seconds if duration else np.nan for duration in durations])
    is_ambiguous = np.array([bool(duration and duration.is_ambiguous) for duration in durations])
    if cell_format == MINUTES_FORMAT:
        seconds[is_ambiguous] = np.round(seconds[is_ambiguous] / 60, 9)
        unit_name = "seconds" if unit == "s" else "minutes"
        notes = (f"The times in {quote_text(cells.name)} were read as m:ss, in {unit_name}.",)
    elif (np.abs(seconds[is_ambiguous]) > 86400).any() and not _HOURS_NAME.search(words):
        notes = (
            f"The times in {quote_text(cells.name)} were read as h:mm, in hours; "
            "add mm:ss to the column's name if they are minutes and seconds.",
        )
    values = seconds / SECONDS_PER_UNIT[unit]
    for index in np.flatnonzero(np.isnan(values)):  # A plain number is in the column's unit.
        if (numeral := parse_numeral(cells.distinct[index])) and not numeral.unit:
            values[index] = numeral.get_value(conventions.settings.decimal)
    parsed = cells.expand_to_rows(values, np.isnan(values), "a time", conventions)
    return ParsedColumn(parsed.values, unit, parsed.notes + notes, cell_format)


def _infer_unit(durations: list[Duration], words: str) -> str:
    """Return "h" if two fields are h:mm, and otherwise the unit in which to express m:ss."""
    ambiguous = [duration for duration in durations if duration.is_ambiguous]
    if not ambiguous:
        return "h"
    if _MINUTES_NAME.search(words):
        return "s"
    is_named_hours = bool(_HOURS_NAME.search(words))
    if _MINUTES_UNIT_NAME.search(words) and not is_named_hours:
        return "min"
    if any(duration.has_fraction for duration in ambiguous):
        return "s"
    complete = np.abs([duration.seconds for duration in durations if not duration.is_ambiguous])
    if not complete.any():
        return "s" if _SHORT_TIME_NAME.search(words) and not is_named_hours else "h"
    # Choose the reading under which the longest two-field time is nearest to a three-field time.
    longest = max(abs(duration.seconds) for duration in ambiguous)
    hours_gap, minutes_gap = (
        np.abs(np.log1p(complete) - np.log1p(seconds)).min() for seconds in (longest, longest / 60)
    )
    # Writers omit a zero hour, so that 55:10 precedes 1:00:10.
    omits_hours = 86400 < longest < 60 * 3600 and 3600 <= complete.min() < 2 * 3600
    return "s" if minutes_gap < hours_gap or omits_hours else "h"
