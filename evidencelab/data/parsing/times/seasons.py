"""Seasons and fiscal years, such as 2001-02, which are not a year and a month."""

import re

import numpy as np

from evidencelab.data.parsing.cells import DistinctCells, FormatConventions, ParsedColumn
from evidencelab.data.parsing.dates import parse_date
from evidencelab.data.tokens import Cell, quote_text, split_words

SEASON_FORMAT = "season"

_MAX_LEVEL_COUNT = 20
_SEASON = re.compile(r"(?:FY ?)?((?:1[5-9]|2[01])\d\d) ?[-–/] ?(\d\d|\d{4})")
_SEASON_NAME = re.compile(r"\b(season|saison|fy|(fiscal|financial|school|academic|tax) year)\b")


def parse_season(cell: Cell) -> int | None:
    """Return the first year of a pair of consecutive years, or None."""
    match = _SEASON.fullmatch(cell) if isinstance(cell, str) else None
    if match and str(int(match[1]) + 1).endswith(match[2]):
        return int(match[1])
    return None


def is_season_column(cells: DistinctCells) -> bool:
    """Whether `cells` are seasons, other than a few repeated ones that are usable as levels."""
    if not cells.is_mostly_parsable(parse_season):
        return False
    seasons = [cell for cell in cells.distinct if parse_season(cell)]
    if any(parse_date(cell) and not parse_season(cell) for cell in cells.distinct):
        return False
    is_grouping = len(seasons) <= _MAX_LEVEL_COUNT and len(cells.codes) >= 2 * len(seasons)
    if is_grouping and not cells.is_mostly_parsable(parse_date):
        return False
    return (
        len(seasons) > 1
        or not parse_date(seasons[0])
        or bool(_SEASON_NAME.search(split_words(cells.name)))
    )


def parse_seasons(cells: DistinctCells, conventions: FormatConventions) -> ParsedColumn:
    """Parse each season as its first year, which may also be given as a plain number."""
    years = np.array(
        [cell if isinstance(cell, float) else parse_season(cell) for cell in cells.distinct], float
    )
    parsed = cells.expand_to_rows(years, np.isnan(years), "a season", conventions)
    note = f"The seasons in {quote_text(cells.name)} were read as their first years."
    return ParsedColumn(parsed.values, "", (*parsed.notes, note), SEASON_FORMAT)
