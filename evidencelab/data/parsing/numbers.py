"""Number parsing with regional separators, currencies, units and clock times."""

import math
import re
from typing import NamedTuple

from evidencelab.data.tokens import Cell, is_unit

_CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF"
_NUMBER = re.compile(
    rf"(?P<sign>[-+–]?) ?(?P<currency>{_CURRENCY})? ?(?P<late_sign>[-–]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?:[eEdD](?P<power>[-+]?\d+))?"
    r"(?P<gap> ?)(?P<unit>[^\d\s.,:/+()-]\S{0,11})?"
)
_WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?")
_WITH_COMMA = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.'’ ]\d{3})+)(?:,\d+)?")
_CLOCK = re.compile(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([ap])\.?m\.?)?", re.I)
_INFINITE = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE)
_GROUPING_REMOVAL = {".": str.maketrans("", "", ",'’ "), ",": str.maketrans(",", ".", ".'’ ")}

CLOCK_UNIT = "h"


class Numeral(NamedTuple):
    """A cell's value under each decimal mark; NaN where that mark is invalid."""

    with_point: float
    with_comma: float
    unit: str = ""

    @property
    def mark(self) -> str | None:
        """The only decimal mark that is valid for this cell, or None."""
        if math.isnan(self.with_comma):
            return "."
        return "," if math.isnan(self.with_point) else None

    @property
    def is_ambiguous(self) -> bool:
        return self.mark is None and self.with_point != self.with_comma

    def get_value(self, mark: str | None) -> float:
        return self.with_comma if (self.mark or mark) == "," else self.with_point


def parse_numeral(cell: Cell) -> Numeral | None:
    if not isinstance(cell, str):
        return Numeral(cell, cell)
    cell = cell.strip("'")
    if cell[:1] == "(" and cell[-1] == ")":  # Accounting notation for a negative number.
        cell = "-" + cell[1:-1]
    match = _NUMBER.fullmatch(cell)
    if match is None:
        if _INFINITE.fullmatch(cell):
            return Numeral(math.inf, math.inf)
        seconds = parse_clock_seconds(cell)
        return None if seconds is None else Numeral(seconds / 3600, seconds / 3600, CLOCK_UNIT)
    sign, currency, inner_sign, digits, exponent, unit_space, unit = match.groups("")
    if (sign and inner_sign) or (
        unit and not is_unit(unit) and not (unit_space and unit.isalpha())
    ):
        return None
    minus = "-" if (sign or inner_sign) in ("-", "–") else ""
    with_point = with_comma = math.nan
    if _WITH_POINT.fullmatch(digits):
        with_point = float(f"{minus}{digits.translate(_GROUPING_REMOVAL['.'])}e{exponent or 0}")
    if _WITH_COMMA.fullmatch(digits):
        with_comma = float(f"{minus}{digits.translate(_GROUPING_REMOVAL[','])}e{exponent or 0}")
    if math.isnan(with_point) and math.isnan(with_comma):
        return None
    if exponent and "." in digits and "," not in digits:  # A mantissa has no digit grouping.
        with_comma = with_comma if math.isnan(with_point) else math.nan
    elif exponent and "," in digits and not math.isnan(with_comma):
        with_point = math.nan
    return Numeral(with_point, with_comma, currency or unit)


def parse_clock_seconds(text: str) -> float | None:
    """Parse a time or duration (14:30, 2:30:15 PM, 36:00:00) as seconds, or return None."""
    match = _CLOCK.fullmatch(text)
    if match is None:
        return None
    hours, minutes, seconds, meridiem = match.groups("")
    whole_hours = int(hours) % 12 + 12 * (meridiem in "pP") if meridiem else int(hours)
    return whole_hours * 3600 + int(minutes) * 60 + float(seconds.replace(",", ".") or 0)
