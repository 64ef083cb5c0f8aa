"""Tick positions and labels for each scale, in axis coordinates (log₁₀ on a log axis)."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, pairwise

import numpy as np

from evidencelab.figures.elements import Axis, Limits
from evidencelab.formatting import format_exponents

type Ticks = list[tuple[float, str]]

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MAX_TICKS = 14
_FINE_MANTISSAS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_MANTISSAS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 3, 5), (1, 2, 5), (1, 3))
_SECONDS_PER_DAY = 86_400
_DATE_RANGE = (-719_162, 2_932_896)  # the years 1 to 9999, in days


def choose_ticks(
    axis: Axis, view_limits: Limits, length: float, label_spacing: Callable[[str], float]
) -> Ticks:
    """Choose the densest (coordinate, label) ticks that fit an axis of `length` page units.

    `label_spacing(label)` is the length that a label requires.
    """
    low, high = view_limits
    previous_ticks: Ticks = []
    for ticks in _SCALES[axis.scale](low, high):
        if len(ticks) < 2:
            return _thin_ticks(previous_ticks, high - low, length, label_spacing) or ticks
        if _has_enough_spacing(ticks, high - low, length, label_spacing):
            return ticks
        previous_ticks = ticks
    return previous_ticks


def choose_minor_ticks(axis: Axis, view_limits: Limits, length: float, gap: float) -> list[float]:
    """Choose unlabelled ticks for a log axis, at least `gap` page units apart."""
    low, high = view_limits
    decade_length = length / (high - low)
    if axis.scale != "log" or decade_length < 2 * gap:
        return []
    mantissas = range(1, 10) if decade_length * math.log10(10 / 9) >= gap else (1,)
    return [coordinate for coordinate, *_ in _list_log_ticks(mantissas, low, high)]


def _list_log_ticks(
    mantissas: Iterable[float], low: float, high: float
) -> list[tuple[float, float, int]]:
    """List (coordinate, mantissa, exponent) for each mantissa × 10ⁿ in [`low`, `high`]."""
    return [
        (coordinate, mantissa, power)
        for power in range(math.floor(low), math.ceil(high) + 1)
        for mantissa in mantissas
        if low - 1e-9 <= (coordinate := power + math.log10(mantissa)) <= high + 1e-9
    ]


def _has_enough_spacing(
    ticks: Ticks, span: float, length: float, label_spacing: Callable[[str], float]
) -> bool:
    return all(
        (b - a) / span * length >= (label_spacing(left) + label_spacing(right)) / 2
        for (a, left), (b, right) in pairwise(ticks)
    )


def _thin_ticks(
    ticks: Ticks, span: float, length: float, label_spacing: Callable[[str], float]
) -> Ticks:
    """Subsample `ticks`, with 20% less spacing than usual because an axis needs two ticks."""
    options = (ticks[::stride] for stride in range(1, len(ticks) + 1))
    return next(
        (
            option
            for option in options
            if _has_enough_spacing(option, span, 1.25 * length, label_spacing)
        ),
        [],
    )


def _generate_steps(min_step: float) -> Iterator[float]:
    for power in count(math.floor(math.log10(min_step))):
        yield from (step for mantissa in (1, 2, 5) if (step := mantissa * 10.0**power) >= min_step)


def _list_multiples(low: float, high: float, step: float) -> list[float]:
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [k * step for k in range(first, last + 1)]


def _format_scientific(value: float, digits: int) -> str:
    if value == 0:
        return "0"
    mantissa, power = f"{value:.{digits}e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
    return format_exponents(f"{mantissa}e{int(power)}")


def _format_labels(values: Sequence[float], step: float) -> list[str]:
    """Format `values` with enough digits to resolve `step`, in the shorter notation."""
    largest = max([step, *map(abs, values)])
    last_digit = math.floor(math.log10(step) + 1e-9)
    grouping = "," if largest >= 1e4 else ""
    labels = [f"{value:{grouping}.{max(0, -last_digit)}f}" for value in values]
    if not 1e-3 <= largest < 1e6:
        digits = math.floor(math.log10(largest) + 1e-9) - last_digit
        powers = [_format_scientific(value, digits) for value in values]
        labels = min(labels, powers, key=lambda texts: max(map(len, texts), default=0))
    return [label.replace("-", "−") for label in labels]


def _generate_linear_ticks(low: float, high: float, min_step: float = 0.0) -> Iterator[Ticks]:
    for step in _generate_steps(max((high - low) / _MAX_TICKS, min_step)):
        values = _list_multiples(low, high, step)
        yield list(zip(values, _format_labels(values, step), strict=True))


def _generate_percent_ticks(low: float, high: float) -> Iterator[Ticks]:
    for ticks in _generate_linear_ticks(100 * low, 100 * high):
        yield [(value / 100, f"{label}%") for value, label in ticks]


def _generate_log_ticks(low: float, high: float) -> Iterator[Ticks]:
    def format_label(mantissa: float, power: int) -> str:
        if power in (0, 1) or (low > -4 and high < 5):
            return f"{mantissa * 10.0**power:{',' if high >= 4 else ''}g}"
        return _format_scientific(mantissa * 10.0**power, 1).removeprefix("1×")

    def build_ticks(mantissas: Sequence[float]) -> Ticks:
        return [
            (coordinate, format_label(mantissa, power))
            for coordinate, mantissa, power in _list_log_ticks(mantissas, low, high)
        ]

    if high - low < 0.5:
        # Uniform steps converge at the top of a log axis: try non-uniform before coarser ones.
        uneven = [build_ticks(_FINE_MANTISSAS)] if high - low > 0.2 else []
        for ticks in _generate_linear_ticks(10**low, 10**high):
            if uneven and len(ticks) < len(uneven[0]):
                yield uneven.pop()
            yield [(math.log10(value), text) for value, text in ticks if value > 0]
    if high - low < 3:
        yield from map(build_ticks, _MANTISSAS[0 if high - low < 1.3 else 2 :])
    for step in _generate_steps(max(1, (high - low) / _MAX_TICKS)):
        yield [(power, format_label(1, round(power))) for power in _list_multiples(low, high, step)]


def _generate_date_ticks(low: float, high: float) -> Iterator[Ticks]:
    span = high - low
    if low < _DATE_RANGE[0] or high > _DATE_RANGE[1]:
        yield []
    minutes = (60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
    for step in (
        1,
        2,
        5,
        15,
        30,
        *minutes,
        _SECONDS_PER_DAY,
        2 * _SECONDS_PER_DAY,
        7 * _SECONDS_PER_DAY,
        14 * _SECONDS_PER_DAY,
    ):
        if span * _SECONDS_PER_DAY / step <= _MAX_TICKS:
            yield _build_time_ticks(
                _list_multiples(low * _SECONDS_PER_DAY, high * _SECONDS_PER_DAY, step), step
            )
    first, last = np.floor([low, high]).astype("M8[D]").astype("M8[M]").astype(int) + 1970 * 12
    for months in (1, 2, 3, 6, *(12 * n * 10**k for k in range(4) for n in (1, 2, 5))):
        if span / 30.4 / months <= _MAX_TICKS:
            starts = [round(month) for month in _list_multiples(first, last, months)]
            days = (np.array(starts, int) - 1970 * 12).astype("M8[M]").astype("M8[D]").astype(int)
            yield [
                (float(day), f"{_MONTHS[month % 12]} " * (months < 12) + str(month // 12))
                for day, month in zip(days, starts, strict=True)
                if low <= day <= high
            ]


def _build_time_ticks(seconds: list[float], step: int) -> Ticks:
    """Build day or time ticks; the first label of each year or day includes that year or day."""
    ticks: Ticks = []
    previous = None
    for second in seconds:
        timestamp = np.datetime64(round(second), "s").item()
        day = f"{timestamp.day} {_MONTHS[timestamp.month - 1]}"
        time_text = f"{timestamp:%H:%M:%S}" if step < 60 else f"{timestamp:%H:%M}"
        if step >= _SECONDS_PER_DAY:
            label = day if timestamp.year == previous else f"{day} {timestamp.year}"
        else:
            label = time_text if day == previous else f"{day} {time_text}"
        previous = timestamp.year if step >= _SECONDS_PER_DAY else day
        ticks.append((second / _SECONDS_PER_DAY, label))
    return ticks


_SCALES: dict[str, Callable[[float, float], Iterator[Ticks]]] = {
    "linear": _generate_linear_ticks,
    "count": lambda low, high: _generate_linear_ticks(low, high, min_step=1),
    "percent": _generate_percent_ticks,
    "log": _generate_log_ticks,
    "date": _generate_date_ticks,
}
