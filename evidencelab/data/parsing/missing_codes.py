"""Detection of numbers that stand for a missing value, such as 9999, −99.9 and 1e20."""

import re

import numpy as np

from evidencelab.arrays import Floats

_NINES = re.compile(r"-9+(\.9+)?|9{2,}(\.9+)?|9\.99+")
_SENTINELS = {
    -1, -999.25, -32768, -32767, -32766, 32767, 32766, 65535,
    -2147483648, -2147483647, 2147483647, 4294967295,
}  # fmt: skip
_HUGE = 1e20
_HUGE_MANTISSAS = ("1.000", "9.900", "9.910", "9.969", "9.99", "3.402", "3.403", "1.701", "1.798")
# Surveys number their other non-responses (refused, not asked) below the all-nines code.
_COMPANIONS = re.compile(r"-?(9+[678]|8{2,}|7{2,})|-[78]")
_STANDALONE_COMPANIONS = re.compile(r"-(8{3,}|7{3,})|8{4,}|7{4,}|9{3,}[78]")
_MIN_OTHER_VALUES = 3


def _format_code(value: float) -> str:
    """Format `value` without the noise of a float32, which holds −999.9 as −999.900024."""
    is_single = value % 1 != 0 and abs(value) < 1e7 and float(np.float32(value)) == value
    return str(np.float32(value)) if is_single else f"{value:.15g}"


def is_known_code(value: float) -> bool:
    if abs(value) >= _HUGE:
        return f"{abs(value):.3e}".startswith(_HUGE_MANTISSAS)
    text = _format_code(value)
    return value in _SENTINELS or bool(
        _NINES.fullmatch(text) or _STANDALONE_COMPANIONS.fullmatch(text)
    )


def _is_candidate(value: float) -> bool:
    return is_known_code(value) or bool(_COMPANIONS.fullmatch(_format_code(value)))


def find_outlying_codes(values: Floats, low: float, high: float) -> list[float]:
    """Return the known codes that lie far outside the other `values`, which span `low` to `high`.

    A column whose extremes are not codes costs no pass over `values`.
    """
    if not (is_known_code(low) or is_known_code(high)):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    start, stop = 0, len(distinct)
    while start < stop and _is_candidate(distinct[start]):
        start += 1
    while start < stop and _is_candidate(distinct[stop - 1]):
        stop -= 1
    if start == stop:
        return []
    # Moving outwards, a candidate that is close to the data becomes part of them.
    while start > 0 and not _is_outlying(start - 1, distinct, counts, slice(start, stop)):
        start -= 1
    while stop < len(distinct) and not _is_outlying(stop, distinct, counts, slice(start, stop)):
        stop += 1
    tail_values = distinct[:start].tolist(), distinct[stop:].tolist()
    return [code for side in tail_values if any(map(is_known_code, side)) for code in side]


def _is_outlying(index: int, distinct: Floats, counts: np.ndarray, others: slice) -> bool:
    return counts[others].sum() >= _MIN_OTHER_VALUES and is_far_outside(
        distinct[index], int(counts[index]), distinct[others]
    )


def is_far_outside(code: float, code_count: int, others: Floats) -> bool:
    """Whether `code`, which occurs `code_count` times, is implausible beside sorted `others`."""
    low, high, size = float(others[0]), float(others[-1]), abs(code)
    if size >= _HUGE:
        return size > 1e6 * max(-low, high)
    gap, spread = max(low - code, code - high), high - low
    if gap <= 0:
        return False
    if code == -1:  # Also a common measurement, so only values far above zero make it a code.
        return low >= 10 and gap > 2 * spread
    if spread == 0:
        return size >= 999 and size > 10 * abs(low)
    if code < 0 <= low:  # The only negative value of a quantity that is otherwise never negative.
        if size < 10 and code % 1 == 0:
            return gap > spread or code_count > 2
        return size >= 999 or code_count > 1 or gap > spread / 4
    if code < 0:
        return gap > (spread / 2 if size > 90 else 1.5 * spread) and size > 1.5 * abs(low)
    if code < low:
        return code % 1 == 0 and low > 2 * code and gap > 3 * spread
    if code < 1.5 * high:  # A pressure of 999 is not far from 960, whatever the spread.
        return False
    if len(others) > 2 and others[-2] > 0 and code / high < (high / others[-2]) ** 1.5:
        return False  # The values rise geometrically, as doses and long tails do.
    is_long_tailed = code_count == 1 and low >= 0 and high > 10 * np.median(others)
    if size < 10 or is_long_tailed or _are_prices(others):
        return gap > 10 * spread
    return gap > (1.5 if code_count > 1 else 3) * spread


def _are_prices(values: Floats) -> bool:
    """Whether most of the largest `values` end in 9, as 999 would."""
    largest = values[-20:].tolist()
    return 2 * sum(_format_code(value).endswith("9") for value in largest) > len(largest)
