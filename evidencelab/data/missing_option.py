"""The `missing` option: the cells that the user declares to be missing-value codes."""

import math
import re
from collections.abc import Iterable
from numbers import Real

from msgspec import UNSET, UnsetType

from evidencelab.data.tokens import format_cell, normalise_text
from evidencelab.errors import InputError

type MissingOption = tuple[float | str, ...] | UnsetType
"""The only codes to blank, or UNSET to detect them."""


def parse_missing_option(value: object) -> MissingOption:
    """Normalise one code, a list of codes, or text such as "9999, -99".

    None, "" and "auto" give UNSET; [] and "none" give (). Raises InputError for any other type.
    """
    if value is None or value is UNSET:
        return UNSET
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    codes: list[float | str] = []
    for item in items:
        if isinstance(item, str):
            codes += map(_parse_code, re.split(r"[,;]|\s+(?=[-−\d])", item))
        elif isinstance(item, Real) and not isinstance(item, bool) and math.isfinite(item):
            codes.append(float(item))
        else:
            raise InputError(
                f"missing must list finite numbers or text, such as [9999, -99]; got {item!r}."
            )
    if codes in ([""], ["auto"]):
        return UNSET
    return () if codes == ["none"] else tuple(dict.fromkeys(code for code in codes if code != ""))


def format_missing_option(option: MissingOption) -> str:
    """Format `option` as the text that `parse_missing_option` accepts."""
    return "" if option is UNSET else ", ".join(map(format_cell, option)) or "none"


def _parse_code(text: str) -> float | str:
    text = normalise_text(text)
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return text
