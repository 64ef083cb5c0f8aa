"""The extent of a table among lines of prose, and its unnamed column of row names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from evidencelab.data.readers.cell_classes import COMMENT, CellType, classify_cell, is_remark
from evidencelab.data.readers.header_detection import Layout
from evidencelab.data.tokens import normalise_text, split_words

_COUNTER_NAME = re.compile(
    r"[xtin]|(.* )?(id|no|nr|number|index|time|day|week|month|year|trial|run|step|sample|subject)"
)
_LABEL = re.compile(r"^\s*[^\W\d][\w ]*:(?=\s+\S)")
SPACED_CELL = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')
_DELIMITER = re.compile(r"[,;|]\S|\t")
_RULE = re.compile(r"[-=_+*\s]*")
_MAX_CLASSIFIED_WORDS = 30

type _Signature = tuple[int, int]
"""A line's number of words, and how many of its first words are values."""


def has_row_names(
    rows: Sequence[Sequence[str]], layout: Layout, delimiter: str, *, is_quoted: bool = False
) -> bool:
    """Detect R's format, in which each of `rows` starts with a name that has no heading."""
    full_rows = [row for row in rows if len(row) > 1]
    if not layout.names or any(len(row) != len(layout.names) + 1 for row in full_rows):
        return False
    labels = [row[0] for row in full_rows]
    if not any(row[-1] for row in full_rows) or not len(set(labels)) == len(labels) > 1:
        return False
    if is_quoted or all(classify_cell(label) is CellType.TEXT for label in labels):
        return True
    if not all(label.isdecimal() for label in labels):
        return False
    # Unquoted decimal commas, or a missing last name, also give each row an extra cell.
    cells = [cell for row in full_rows for cell in row[1:]]
    may_be_decimals = delimiter == "," and all(cell.lstrip("-").isdecimal() for cell in cells)
    is_counter = labels == [str(number) for number in range(1, len(labels) + 1)]
    names_counter = _COUNTER_NAME.fullmatch(split_words(layout.names[0]))
    if may_be_decimals:
        has_fraction = any(re.match(r"0\d", cell) for cell in cells)
        return is_counter and not names_counter and not has_fraction
    return is_counter or not names_counter


def remove_trailing_prose(lines: list[str]) -> list[str]:
    """Return `lines` without any sentences that follow their last rows of numbers."""
    end = len(lines)
    while end and not _DELIMITER.search(lines[end - 1]):
        words, values = _get_signature(lines[end - 1])
        if words - values < max(2, 2 * values):
            break
        end -= 1
    has_table = end > 3 and all(re.search(r"\d", line) for line in lines[end - 3 : end])
    return lines[:end] if has_table else lines


def select_delimited_lines(lines: list[str]) -> list[str]:
    """Return the header and rows of a delimited table that prose surrounds, or else `lines`."""

    def count_delimiters(line: str) -> int:
        return len(_DELIMITER.findall(line)) if re.search(r"\d", line) else 0

    runs = [
        [index for index, _ in run]
        for is_row, run in groupby(enumerate(lines), lambda pair: count_delimiters(pair[1]) > 0)
        if is_row
    ]
    run = max(runs, key=len, default=[])
    if len(run) < 3:
        return lines
    start, stop = max(0, run[0] - 1), run[-1] + 1
    others = lines[:start] + lines[stop:]
    prose_count = sum(
        bool(re.search(r"[^\W\d]{2}[:,]? +[^\W\d]", line)) and not count_delimiters(line)
        for line in others
    )
    return lines[start:stop] if 2 * prose_count > len(others) else lines


def remove_header_label(line: str) -> str:
    """Replace a prefix such as "Data:" with spaces, so that the names keep their positions."""
    return _LABEL.sub(lambda match: " " * len(match[0]), line)


def find_spaced_table(lines: Sequence[str]) -> int:
    """Return the index of the line at which a table of spaced values starts, after any preamble.

    The table has the shape of the longest run of lines with values. Returns 0 if it is unclear.
    """
    signatures = [_get_signature(line) for line in lines]
    indexed = [
        (index, sign)
        for index, sign in enumerate(signatures)
        if not COMMENT.match(lines[index].lstrip())
    ]
    runs = [
        list(run) for has_value, run in groupby(indexed, lambda pair: pair[1][1] > 0) if has_value
    ]
    if not runs:
        return 0
    modes = [Counter(sign for _, sign in run).most_common(1)[0] for run in runs]
    signature, row_count = max(reversed(modes), key=lambda mode: mode[1])
    if row_count < 3:
        return 0
    word_count = signature[0]
    candidates = [run for run, mode in zip(runs, modes, strict=True) if mode[0] == signature]
    for run in candidates:
        if (
            signature[1] == word_count
            and run is candidates[0]
            and _starts_with_prose(run, word_count)
        ):
            return _find_unnamed_start(signatures, run, signature)
        if (header := _find_header_line(lines, signatures, run[0][0], word_count)) is not None:
            has_earlier_rows = any(len(other) > 2 and other[0] < run[0] for other in candidates)
            return 0 if has_earlier_rows else header
    run = next((run for run in candidates if len(run) > 2), candidates[0])
    return _find_unnamed_start(signatures, run, signature)


def _starts_with_prose(run: list[tuple[int, _Signature]], word_count: int) -> bool:
    words, values = run[0][1]
    return words > max(word_count + 1, 2 * values)


def _find_unnamed_start(
    signatures: Sequence[_Signature], run: list[tuple[int, _Signature]], signature: _Signature
) -> int:
    """Return the start of the table `run`, above which no line has one name for each column."""
    word_count, start = signature[0], run[0][0]
    first = next(index for index, sign in run if sign[0] == word_count)
    if any(sign[0] != word_count for index, sign in run if index > first):
        return 0
    if first > start:
        # After a header, the first lines would be rows with gaps.
        has_header = start > 0 and signatures[start - 1][0] >= word_count > 1
        is_prose = signature[1] == word_count and _starts_with_prose(run, word_count)
        return first if is_prose or not has_header else 0
    previous = next((index for index in reversed(range(start)) if signatures[index][0]), 0)
    while previous >= 0 and signatures[previous][0] and not signatures[previous][1]:
        start, previous = previous, previous - 1  # Names with spaces in them, or a title.
    preamble = [sign for sign in signatures[:start] if sign[0]]
    prose_count = sum(words > 2 * values for words, values in preamble)
    return start if 2 * prose_count > len(preamble) else 0


def find_spaced_footer(lines: Sequence[str], rows: Sequence[int]) -> int:
    """Return how many of `rows`, the indices of the nonblank body `lines`, precede the footer."""
    end = len(rows)
    sample = [sign for index in rows[-200:] if (sign := _get_signature(lines[index]))[1]]
    if not sample:
        return end
    word_count, value_count = Counter(sample).most_common(1)[0][0]
    for position in reversed(range(max(1, len(rows) - 200), len(rows))):
        line = lines[rows[position]]
        words, values = _get_signature(line)
        if is_remark([line.strip()]) and end == position + 1:
            end = position
            continue
        if (words, values) == (word_count, value_count):
            break
        after_gap = rows[position] > rows[position - 1] + 1
        is_sentence = words - values > word_count - value_count + 1 and "  " not in line.strip()
        is_misfit = words != word_count and words > values
        is_labelled = is_misfit and (value_count == word_count or re.search(r"[:=] ", line))
        if (
            end == position + 1
            and (not values or is_labelled or (is_sentence and values < value_count))
        ) or (after_gap and (not values or is_misfit)):
            end = position
    return end


def _get_signature(line: str) -> _Signature:
    words = SPACED_CELL.findall(line)
    types = (classify_cell(normalise_text(word)) for word in words[:_MAX_CLASSIFIED_WORDS])
    return len(words), 0 if _RULE.fullmatch(line) else sum(
        kind is not CellType.TEXT for kind in types
    )


def _find_header_line(
    lines: Sequence[str], signatures: Sequence[_Signature], first_row: int, word_count: int
) -> int | None:
    """Return the first of the lines of names and units directly above line `first_row`."""
    header = None
    for index in reversed(range(first_row)):
        line = lines[index]
        if _RULE.fullmatch(line):
            if header is None:
                continue
            break
        names = (
            remove_header_label(line).strip() if signatures[index][0] > word_count else line.strip()
        )
        counts = (len(SPACED_CELL.findall(names)), len(re.split(r"\s{2,}|\t", names)))
        if word_count not in counts or signatures[index][1] or (header is not None and ":" in line):
            break
        header = index
    return header
