"""Annotations on numbers: detection limits ("<0.5") and status flags ("109.25 b")."""

import re
from typing import NamedTuple

from evidencelab.data.parsing.numbers import parse_numeral
from evidencelab.data.tokens import is_missing_token, is_unit, normalise_text

_DIRECTIONS = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_PREFIX = re.compile(r"(?:(?P<limit>[<>]=?|[≤≥])|(?P<flag>[~≈*]))? ?(?P<rest>.*)")
_SYMBOLS = r"[*†‡§#?!ᵃᵇᶜᵈᵉᵖʳ]{1,3}"
# Statistical offices combine these letters, and multiple comparisons combine the first few.
_LETTERS = (
    r"[A-Za-z]|[bcdefnprsuz][ ,][bcdefnprsuz]|[abcdefinprsuz]{2}"
    r"|abc|bcd|cde|def|abcd|est\.?|prov\.?|rev\.?"
)
_SUFFIX = re.compile(
    rf"(?P<number>.*?[\d%]|[:.]+|-)"
    rf"(?:(?P<gap> ?)(?P<letters>{_LETTERS})"
    rf"| ?(?P<mark>{_SYMBOLS}|[(\[](?:{_LETTERS})[)\]]|\[\d\]|(?<= )\d\)))"
)
_MULTIPLIERS = {"k", "K", "M", "B", "bn"}
_UNITS_USED_AS_FLAGS = {"d", "s"}


class AnnotatedNumber(NamedTuple):
    number: str
    """The cell without its annotations; "" for a flag on a missing value, as in ": c"."""
    limit: str
    flag: str


def split_annotations(text: str) -> AnnotatedNumber | None:
    """Split the limit sign and the flag from a number. Returns None if `text` has neither."""
    if not 1 < len(text) < 40 or (text[0].isdigit() and text[-1].isdigit()):
        return None
    if (prefix := _PREFIX.fullmatch(text)) is None:
        return None
    limit, flag, number = prefix.groups("")
    if (suffix := _SUFFIX.fullmatch(number)) and _is_flag(suffix):
        number, flag = suffix["number"], suffix["letters"] or suffix["mark"]
        if is_missing_token(number):
            return AnnotatedNumber("", "", flag)
    if (limit or flag) and parse_numeral(number):
        return AnnotatedNumber(number, limit, flag)
    return None


def _is_flag(suffix: re.Match[str]) -> bool:
    letters, number = suffix["letters"], suffix["number"]
    if letters is None:
        return True
    if letters in _MULTIPLIERS or (is_unit(letters) and letters not in _UNITS_USED_AS_FLAGS):
        return False
    # Without a space, 12a and 2nd are labels, whereas 12.5a and 2019p are flagged numbers.
    return bool(
        suffix["gap"] or re.search(r"[.,]\d", number) or (len(number) > 2 and letters in "epr")
    )


def is_annotated_number(text: str) -> bool:
    return split_annotations(text) is not None


def get_limit_direction(cell: object) -> int:
    """Return −1 for a cell such as "<0.5", 1 for one such as ">100", and otherwise 0."""
    return _DIRECTIONS.get(normalise_text(cell)[:1], 0) if isinstance(cell, str) else 0
