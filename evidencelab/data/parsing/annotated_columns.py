"""Recognition of numeric columns whose cells carry flags or detection limits."""

import re
from copy import replace

import numpy as np

from evidencelab.data.parsing.annotations import AnnotatedNumber, split_annotations
from evidencelab.data.parsing.cells import DistinctCells
from evidencelab.data.parsing.numbers import parse_numeral
from evidencelab.data.tokens import format_cell, is_unit, quote_text
from evidencelab.formatting import format_count

_MAX_LEVEL_COUNT = 10
_SAMPLE_SIZE = 2000


def strip_annotations(
    cells: DistinctCells, *, forced: bool
) -> tuple[DistinctCells, tuple[str, ...]] | None:
    """Return `cells` without flags and limit signs, and notes that count them.

    Returns None if there are none or, unless `forced`, if the cells are labels such as "<5" and
    "5-10" or "1 a" and "1 b".
    """
    annotations = {
        index: annotation
        for index, cell in enumerate(cells.distinct)
        if isinstance(cell, str) and (annotation := split_annotations(cell))
    }
    if annotations and _are_flags_units(cells, annotations):
        annotations = {
            index: annotation._replace(number=f"{annotation.number} {annotation.flag}", flag="")
            if annotation.flag
            else annotation
            for index, annotation in annotations.items()
            if annotation.limit
        }
    if not annotations:
        return None
    distinct = list(cells.distinct)
    for index, annotation in annotations.items():
        distinct[index] = annotation.number
    stripped = replace(cells, distinct=distinct)
    if not (forced or _is_measurement(stripped, annotations)):
        return None
    return stripped, _describe_annotations(cells, annotations)


def _are_flags_units(cells: DistinctCells, annotations: dict[int, AnnotatedNumber]) -> bool:
    """Whether the letters after the numbers are units ("5 d", "20 C") or bearings ("33.1 S")."""
    flags = {annotation.flag for annotation in annotations.values()} - {""}
    if not flags or not all(flag.isalpha() for flag in flags):
        return False
    other_cells = [cell for index, cell in enumerate(cells.distinct) if index not in annotations]
    units = {numeral.unit for numeral in map(parse_numeral, other_cells[:_SAMPLE_SIZE]) if numeral}
    if any(unit.isalpha() for unit in units):
        return True
    if "" in units:
        return len(flags) == 1 and is_unit(min(flags)) and len(annotations) > len(other_cells)
    return len(flags) == 1 or any(flag.isupper() or is_unit(flag) for flag in flags - {"d"})


def _is_measurement(stripped: DistinctCells, annotations: dict[int, AnnotatedNumber]) -> bool:
    limits = {index for index, annotation in annotations.items() if annotation.limit}
    stride = max(1, len(stripped.distinct) // _SAMPLE_SIZE)
    exact_indices = [
        index
        for index in range(0, len(stripped.distinct), stride)
        if index not in limits and parse_numeral(stripped.distinct[index])
    ]
    numbers = {format_cell(stripped.distinct[index]) for index in exact_indices}
    if len(numbers) < 2 or not stripped.is_mostly_parsable(parse_numeral):
        return False
    if len(numbers) > _MAX_LEVEL_COUNT or any(re.search(r"[.,]\d", text) for text in numbers):
        return True
    # A few repeated integers are levels, as in 0, 1, 2 and ">2", unless annotations are rare.
    is_rare = stripped.counts[list(annotations)].sum() <= 0.05 * len(stripped.codes)
    return bool(
        is_rare or (len(numbers) > 2 and stripped.counts[exact_indices].sum() < 2 * len(numbers))
    )


def _describe_annotations(
    cells: DistinctCells, annotations: dict[int, AnnotatedNumber]
) -> tuple[str, ...]:
    notes = []
    flagged = [index for index, annotation in annotations.items() if annotation.flag]
    limited = [index for index, annotation in annotations.items() if annotation.limit]
    for indices, outcome in (
        (flagged, "a flag, which was ignored"),
        (limited, "a detection limit, which was kept as the value"),
    ):
        if indices:
            rows = np.flatnonzero(np.isin(cells.codes, indices))
            example = quote_text(format_cell(cells.distinct[cells.codes[rows[0]]]))
            notes.append(
                f"In {quote_text(cells.name)}, {format_count(rows.size, 'cell')} "
                f"{'has' if rows.size == 1 else 'have'} {outcome}: {example} in row {rows[0] + 1}"
                + (" and more." if rows.size > 1 else ".")
            )
    return tuple(notes)
