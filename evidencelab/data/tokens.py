"""Text normalisation, and the tokens for missing values and units."""

import re
import unicodedata

type Cell = str | float
"""Normalised text ("" for a blank), or a number from a typed source."""

_ERROR_TOKEN = re.compile(
    r"#(n/a|nv|div/0!|value!|wert!|ref!|name\?|num!|null!|spill!|calc!|error!|##+)"
    r"|err:\d+|nan|-nan|<na>|nat|\\n",
    re.IGNORECASE,
)
_MISSING = {"na", "n/a", "n.a.", "n.a", "null", "none", "nil", "missing", "undefined"} | {
    "-", "--", "---", "–", "—", "?", ".", "..", "...", "…", "*", ":",
}  # fmt: skip
_UNIT = re.compile(
    r"[kMGcdmµμunp]?(m|g|s|l|L|mol|Pa|Hz|J|W|Wh|V|N|eV|bar|Ω)[23²³]?"
    r"|K|mA|h|hrs?|min|sec|d|yrs?|(second|minute|hour|day|week|month|year)s|ppm|ppb|dB|rpm|psi"
    r"|mmHg|atm|k?cal|lbs?|oz|ft|in|mi|mph|mpg|hp|ha|deg ?[CF]?|rad|a\.u\.|USD|EUR|GBP|CHF"
    r"|[%‰$€£¥]|°[CF]?|[^\W\d_]{1,4}[23]?/[^\W\d_]{1,3}[23]?"
)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_HOMOGLYPHS = _FULL_WIDTH | {0x2212: ord("-"), 0xFEFF: None, 0x200B: None, 0x200E: None}


def normalise_text(text: str) -> str:
    """Normalise whitespace, combining accents, minus signs and full-width forms."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_HOMOGLYPHS)
    return " ".join(text.split())


def is_error_token(text: str) -> bool:
    """Whether `text` is a program's error value, such as #N/A, which is never a level."""
    return _ERROR_TOKEN.fullmatch(text) is not None and text not in ("Nan", "Nat")


def is_missing_token(text: str) -> bool:
    """Whether `text` denotes a missing value in a numeric or date column."""
    return text.lower() in _MISSING or _ERROR_TOKEN.fullmatch(text) is not None


def is_unit(text: str) -> bool:
    return _UNIT.fullmatch(text) is not None


def split_words(name: str) -> str:
    """Convert both "PatientID" and "patient_id" to "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def format_cell(cell: Cell) -> str:
    """Format `cell` as text, with 4.0 written as 4."""
    return cell if isinstance(cell, str) else repr(float(cell) + 0.0).removesuffix(".0")


def quote_text(text: str) -> str:
    """Quote `text` for a message, truncated to 50 characters."""
    return f"“{text}”" if len(text) <= 50 else f"“{text[:47]}…”"
