"""Missing-value codes that a file declares in its comments, as in "missing data are -99"."""

import re
from collections.abc import Collection, Iterable

from evidencelab.data.parsing.missing_codes import is_known_code
from evidencelab.data.tokens import normalise_text

_MAX_LINE_LENGTH = 1000
_NUMBER = r"(?<![\w.-])[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?![\w%]|[.-]\d| ?%)"
_NUMBERS = rf"{_NUMBER}(?:(?:, ?| or | and | ?/ ?){_NUMBER})*"
_KEYWORD = (
    r"(?<![a-z])(?:missing|no[ _-]?data|fill[ _]?value|null|unknown|undefined|no measurement"
    r"|not (?:available|measured|recorded|reported)|unavailable|fehlwerte?|fehlende?|manquantes?)"
    r"(?![a-z])"
)
_NOUN = r"(?:[ _](?:data|values?|observations?))*"
_MENTION = re.compile(_KEYWORD + _NOUN)
_DECLARATIONS = [
    re.compile(pattern)
    for pattern in (
        rf"{_KEYWORD}(?: \w+){{0,3}} (?:coded|denoted|indicated|marked|flagged|represented|recorded"
        rf"|set|given|shown|entered|replaced) (?:as|by|with|to)"
        rf" (?:a value of )?(?P<codes>{_NUMBERS})",
        rf"(?:{_KEYWORD}{_NOUN}[ _](?:value|codes?|flag|indicator)|fill[ _]?value)"
        rf"(?: is)? ?[:=]? ?(?P<codes>{_NUMBERS})",
        rf"{_KEYWORD}{_NOUN} ?(?:[:=]|is|are) ?(?=-)(?P<codes>{_NUMBERS})",
        rf"(?P<codes>{_NUMBERS}) ?(?:=|means?|denotes?|indicates?|marks?|represents?|stands? for)"
        rf" ?(?:an? )?{_KEYWORD}",
    )
]
_COUNT = re.compile(
    rf"(?<![-\d.])\d+ (?:(?:rows|values|cases|records|observations)(?: \w+)? )?{_KEYWORD}"
)


def find_declared_codes(comments: Iterable[str], names: Collection[str]) -> dict[str, set[float]]:
    """Return the codes that `comments` declare for each column in `names`.

    A sentence that names columns applies only to them, and any other applies to all.
    """
    codes_by_name: dict[str, set[float]] = {}
    for line in comments:
        text = re.sub("[\"'“”]", "", normalise_text(line[:_MAX_LINE_LENGTH]).lower())
        for sentence in re.split(r"(?<=[a-z\d])[.;] (?=[a-z])", text):
            if _MENTION.search(sentence) and (codes := _find_codes(sentence)):
                for name in _find_names(_MENTION.sub(" ", sentence), names) or names:
                    codes_by_name.setdefault(name, set()).update(codes)
    return codes_by_name


def _find_codes(sentence: str) -> set[float]:
    """Return any known code in `sentence`, and other numbers only if it declares them outright."""
    declared = [match["codes"] for pattern in _DECLARATIONS for match in pattern.finditer(sentence)]
    mentioned = map(float, re.findall(_NUMBER, _COUNT.sub("", sentence)))
    return {*map(float, re.findall(_NUMBER, " ".join(declared))), *filter(is_known_code, mentioned)}


def _find_names(sentence: str, names: Collection[str]) -> list[str]:
    padded = f" {' '.join(re.findall(r'\w+', sentence))} "
    return [
        name
        for name in names
        if (words := " ".join(re.findall(r"\w+", name.lower()))) not in ("", "a", "value", "data")
        and f" {words} " in padded
    ]
