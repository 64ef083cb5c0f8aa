"""Display formatting of numbers and lists."""

import math
import re
from collections.abc import Sequence

MISSING = "–"
_EXPONENT = re.compile(r"(?<![\w.])(\d(?:\.\d+)?)e([−-]?\d+)\b")
_SUPERSCRIPTS = str.maketrans("−-0123456789", "⁻⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def format_number(value: float | None, digits: int = 3) -> str:
    """Format `value` to about `digits` significant digits, with a Unicode minus sign.

    An exponent is used outside [1e-4, 1e7). None and NaN give `MISSING`.
    """
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value == 0:
        return "0"
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    if not -4 <= int(exponent) < 7:
        return f"{mantissa}e{int(exponent)}".replace("-", "−")
    return format_fixed(value, max(0, digits - 1 - int(exponent)))


def format_exponents(numbers: str) -> str:
    """Rewrite 5.7e14 as 5.7×10¹⁴. Do not apply it to names, which may resemble numbers."""
    return _EXPONENT.sub(lambda match: f"{match[1]}×10{match[2].translate(_SUPERSCRIPTS)}", numbers)


def format_prose_number(value: float, digits: int = 3) -> str:
    """Like `format_number`, but with any exponent written as a power of ten."""
    return format_exponents(format_number(value, digits))


def format_fixed(value: float | None, decimals: int = 1) -> str:
    """Format `value` with `decimals` places, for log scores whose differences matter."""
    return MISSING if value is None else f"{value:z,.{decimals}f}".replace("-", "−")


def format_percent(probability: float | None) -> str:
    """Format `probability` as a percentage, with the extremes as "<1%" and ">99%"."""
    if probability is None:
        return MISSING
    if not 0.01 <= probability <= 0.99:
        return "<1%" if probability < 0.01 else ">99%"
    return f"{probability:.0%}"


def format_list(items: Sequence[str], max_items: int = 6) -> str:
    """Join `items` as "a, b and c"; beyond `max_items`, end with "and 4 more"."""
    displayed = (
        [*items[: max_items - 1], f"{len(items) - max_items + 1:,} more"]
        if len(items) > max_items
        else items
    )
    return " and ".join(filter(None, [", ".join(displayed[:-1]), *displayed[-1:]]))


def format_count(quantity: int, noun: str) -> str:
    return f"{quantity:,} {noun}{'' if quantity == 1 else 's'}"


def capitalise_first(text: str) -> str:
    """Unlike `str.capitalize`, keep the case of the other characters."""
    return text[:1].upper() + text[1:]
