"""Notes without the text that they quote from unused parts of the source file.

Notes are stored as finished sentences, so the templates of every release must be handled here.
A note with an unknown template is kept only if all that it quotes is an allowed column name.
"""

import re
from collections.abc import Iterable

from evidencelab.data.tokens import quote_text

_QUOTATION = re.compile(r"“[^“”]*”")
_REWRITES = {
    r"(Skipped [^“]*), from “.*": r"\1.",
    r"(Read the (?:sheet|table) “.*?”); the (?:workbook|file) also has .*": r"\1.",
    r"(In “.*?”, [\d,]+ cells? could not be read as .*? left blank): “.*": r"\1.",
    r"(In “.*?”, [\d,]+ cells? ha(?:s|ve) a (?:flag|detection limit), which .*?): “.*": r"\1.",
    r"(In “.*?”, spellings were merged): “.*": r"\1.",
    r"(Two-digit years in “.*?”) were read as \d+ to \d+\.": r"\1 were expanded to four digits.",
}
# This note quotes only tokens from the reader's fixed list, such as NA and #DIV/0!.
_MISSING_TOKENS_PREFIX = "Read as missing: "


class NoteFilter:
    """Filters notes so that they quote nothing but `allowed_names`."""

    def __init__(self, allowed_names: Iterable[str]) -> None:
        self._allowed = {form for name in allowed_names for form in (quote_text(name), f"“{name}”")}
        # _QUOTATION cannot match a name that contains quotation marks.
        self._nested = [form for form in self._allowed if not _QUOTATION.fullmatch(form)]

    def redact_notes(self, notes: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(self._is_allowed, map(_remove_cell_text, notes)))

    def _is_allowed(self, note: str) -> bool:
        if note.startswith(_MISSING_TOKENS_PREFIX):
            return True
        for form in self._nested:
            note = note.replace(form, "")
        remainder = _QUOTATION.sub(lambda match: "" if match[0] in self._allowed else "“", note)
        return "“" not in remainder and "”" not in remainder


def _remove_cell_text(note: str) -> str:
    for pattern, replacement in _REWRITES.items():
        if match := re.fullmatch(pattern, note, re.DOTALL):
            return match.expand(replacement)
    return note
