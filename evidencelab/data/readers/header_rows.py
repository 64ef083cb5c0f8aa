"""Headers of several rows: group names, units and rows that describe the columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from evidencelab.data.tokens import is_unit

type MergedRanges = Sequence[tuple[tuple[int, int], tuple[int, int]]]
"""The (row, column) of the first and last cell of each range, counted from 0."""

BRACKETED = re.compile(r"[(\[](.*)[)\]]")
_UNIT_TERM = re.compile(
    r"[mµμunpf]M|[kµμun]A|[mµμk]?(S|U|IU|Bq|Gy|Eq|Da|rpm)/.*|IU|kDa|Å|AU|OD\d*|RFU|RLU|PSU|NTU|cps"
    r"|TS|RN|(?i:volts?|amps?|watts?|met(er|re)s?|grams?|lit(er|re)s?|inches|feet|knots|percent"
    r"|deg(rees?)?([ _]?[CFK]|[ _](north|east|celsius))?|celsius|kelvin|unitless|dimensionless"
    r"|yyyy[-/]?mm[-/]?dd|hh:mm(:ss)?|mm:ss|UTC)"
)
_UNIT_SEPARATOR = re.compile(r"[/·*× ()]+")
_EXPONENT = re.compile(r"(?<=\D)(\^?-?[1-4]|⁻?[¹²³])$")
_STATISTIC_NAME = re.compile(
    r"mean|average|avg|median|s\.?d\.?|s\.?e\.?m?\.?|st(andard|d)?\.? ?(dev(iation)?|err(or)?)"
    r"|std|max|(rep(licate)?|y) ?\d+",
    re.IGNORECASE,
)
_DESCRIPTOR = re.compile(
    r"Avg|Smp|Min|Max|Tot|Std|WVc|TMx|TMn"  # The aggregation applied by a data logger.
    r"|(?i:(u?int|float)\d*|integer|real|double|numeric|number|str(ing)?|text|character|factor"
    r"|bool(ean)?|date(time)?|continuous|discrete|categorical)"
)
_FIELD_FORMAT = re.compile(r"\d+[sdn]")  # The width and type of a column in an RDB file.


def is_unit_label(text: str) -> bool:
    """Whether `text` is a unit, possibly compound, such as "umol/min/mg" or "mg L-1"."""
    if is_unit(text) or _UNIT_TERM.fullmatch(text) or BRACKETED.fullmatch(text):
        return True
    terms = [_EXPONENT.sub("", term) for term in _UNIT_SEPARATOR.split(text) if term]
    unit_count = sum(bool(is_unit(term) or _UNIT_TERM.fullmatch(term)) for term in terms)
    return unit_count > 0 and unit_count + (text[:2] == "1/") + (unit_count > 1) >= len(terms)


def has_statistic_names(cells: Sequence[str]) -> bool:
    return any(map(_STATISTIC_NAME.fullmatch, cells))


def is_json_row(cells: Sequence[str]) -> bool:
    """Whether every nonblank cell is a JSON object, as under the questions of a survey export."""
    return any(cells) and all(cell[:2] == '{"' and cell[-1] == "}" for cell in cells if cell)


def is_descriptor_row(cells: Sequence[str]) -> bool:
    """Whether `cells` give each column's type, format or aggregation instead of its name."""
    cells = [cell for cell in cells if cell]
    if len({cell[-1] for cell in cells}) > 1 and all(map(_FIELD_FORMAT.fullmatch, cells)):
        return True
    return is_json_row(cells) or (bool(cells) and all(map(_DESCRIPTOR.fullmatch, cells)))


def is_replicate_numbering(groups: Sequence[str], cells: Sequence[str]) -> bool:
    """Whether `cells` are blank in the first column and count from 1 under each of `groups`."""
    if not cells or cells[0] or "2" not in cells:
        return False
    number, previous_group = 0, ""
    for index, cell in enumerate(cells):
        group = groups[index] if index < len(groups) else ""
        if group and group != previous_group:
            number, previous_group = 0, group
        number += 1
        if cell not in ("", str(number)):
            return False
    return True


def get_merged_spans(merged_ranges: MergedRanges, row_index: int) -> dict[int, int]:
    """Map the first column of each range that starts in row `row_index` to its last column."""
    return {left: right for (top, left), (_, right) in merged_ranges if top == row_index}


def is_group_row(
    groups: Sequence[str], names: Sequence[str], columns: Collection[int], spans: dict[int, int]
) -> bool:
    """Whether `groups` completes the `names` below it, as opposed to being a title or metadata.

    `columns` are the indices that hold data, and `spans` the merged ranges of `groups`.
    """
    positions = [index for index, group in enumerate(groups) if group]
    if not positions or any(group.endswith(":") for group in groups):
        return False
    if any(index not in columns and _get_cell(names, index) == "" for index in positions):
        return False
    if positions == [min(columns)]:  # A title, unless it is merged down into a blank name.
        return spans.get(positions[0]) == positions[0]
    if any(spans.get(index, index) > index for index in positions):
        return True
    if len(groups) < len(names) and positions[:2] == [0, 1]:  # A line such as "Operator,Ann".
        return False
    used_names = [_get_cell(names, index) for index in columns]
    nonblank_names = [name for name in used_names if name]
    return (
        any(not _get_cell(names, index) for index in positions)
        or len(set(nonblank_names)) < len(nonblank_names)
        or (
            any(_STATISTIC_NAME.fullmatch(_get_cell(names, index)) for index in positions)
            and positions[:2] != [0, 1]
        )
    )


def join_names(groups: Sequence[str], names: Sequence[str], spans: dict[int, int]) -> list[str]:
    """Prefix each of `names` with its group.

    A group covers its merged range if the row has `spans`, and otherwise extends to the right.
    """
    counts = Counter(names)
    joined, group, start = [], "", 0
    for index in range(max(len(groups), len(names))):
        name = _get_cell(names, index)
        if _get_cell(groups, index):
            group, start = groups[index], index
        elif spans:
            group = group if index <= spans.get(start, start) else ""
        elif not name or not _get_cell(names, start):
            group = ""
        elif counts[_get_cell(names, start)] > 1 and counts[name] == 1:
            # A unique name after repeated ones, such as "Notes", is outside the group.
            group = group if has_statistic_names([name]) or name.isdecimal() else ""
        joined.append(name if group == name else f"{group} {name}".strip())
    return joined


def _get_cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""
