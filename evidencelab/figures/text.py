"""Label escaping, wrapping and typography. Only σ_w and σ_y are rendered with subscripts."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

_SUBSCRIPT = re.compile(r"(?<=σ)_([wy])(?![^\W²])")
_BREAK = re.compile(r" +|(?<!σ)_(?=\w)")


def split_subscripts(text: str) -> list[tuple[str, bool]]:
    """Split `text` into (segment, is_subscript) pairs."""
    return [(segment, bool(i % 2)) for i, segment in enumerate(_SUBSCRIPT.split(text)) if segment]


def to_subscripted_html(text: str) -> str:
    """Escape `text` as HTML, with <sub> elements for σ subscripts."""
    return "".join(
        f"<sub>{segment}</sub>" if is_subscript else html.escape(segment)
        for segment, is_subscript in split_subscripts(text)
    )


def to_rich_text(text: str) -> str:
    """Escape `text` as Qt rich text, so that labels and tooltips never auto-detect markup."""
    return "<qt>" + to_subscripted_html(text).replace("\n", "<br>") + "</qt>"


def to_single_line(text: str) -> str:
    """Replace line breaks, and the characters that XML forbids, with spaces."""
    if text.isprintable():
        return text
    return "".join(
        " " if unicodedata.category(char) in ("Cc", "Cs", "Cn") else char for char in text
    )


def wrap_text(
    text: str,
    width: float,
    measure: Callable[[str], float],
    max_lines: int,
    break_words: bool = False,
) -> tuple[str, ...]:
    """Wrap `text` at word boundaries into at most `max_lines` lines, eliding any overflow.

    `measure(line)` returns a line's width, in the units of `width`. With `break_words`, a word
    that is wider than a line continues on the next.
    """
    remainder = to_single_line(text if len(text) < 1000 else text[:500] + "…" + text[-500:]).strip()
    lines: list[str] = []
    while measure(remainder) > width and len(lines) < max_lines - 1:
        length = _find_line_end(
            remainder, width, measure, is_last_break=len(lines) == max_lines - 2
        )
        if not length and break_words:
            length = bisect_right(
                range(1, len(remainder)), width, key=partial(_measure_prefix, remainder, measure)
            )
        if not length:
            break
        lines.append(remainder[:length].rstrip())
        remainder = remainder[length:].lstrip()
    return (*lines, _elide_text(remainder, width, measure)) if remainder else tuple(lines)


def is_elided(text: str, lines: tuple[str, ...]) -> bool:
    """Return whether `lines`, the result of wrapping `text`, omit part of it."""
    return "".join(lines).count("…") > text.count("…")


def _measure_prefix(text: str, measure: Callable[[str], float], length: int) -> float:
    return measure(text[:length])


def _find_line_end(
    text: str, width: float, measure: Callable[[str], float], is_last_break: bool
) -> int:
    """Return the break index; use an underscore only if the word would overflow the next line."""
    length = last_space_end = 0
    for match in _BREAK.finditer(text):
        if measure(text[: match.end()].rstrip()) > width:
            break
        length = match.end()
        last_space_end = last_space_end if match[0] == "_" else length
    next_line = text[last_space_end:] if is_last_break else text[last_space_end:].partition(" ")[0]
    return last_space_end if last_space_end and measure(next_line) <= width else length


def _elide_text(text: str, width: float, measure: Callable[[str], float]) -> str:
    """Elide the middle of `text` to fit `width`, because similar names often differ in suffix."""
    if measure(text) <= width:
        return text

    def elide_to_length(kept_length: int) -> str:
        suffix_length = kept_length // 3
        prefix, suffix = text[: kept_length - suffix_length], text[len(text) - suffix_length :]
        return f"{prefix.rstrip()}…{suffix.lstrip()}"

    max_length = bisect_right(
        range(1, len(text)), width, key=lambda kept_length: measure(elide_to_length(kept_length))
    )
    return elide_to_length(max_length)
