"""Parsing of text or mixed columns as numbers, dates or levels, once per distinct cell."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable, Collection
from copy import replace
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from evidencelab.arrays import Flags, Integers
from evidencelab.data.parsing.ambiguity import create_ambiguity_error
from evidencelab.data.parsing.dates import convert_to_dates, find_possible_orders, parse_date
from evidencelab.data.parsing.numbers import Numeral, parse_numeral
from evidencelab.data.table import Column, DateOrder, ImportSettings
from evidencelab.data.tokens import (
    Cell,
    format_cell,
    is_error_token,
    is_missing_token,
    normalise_text,
    quote_text,
)
from evidencelab.formatting import format_count

_MULTIPLIERS = {"k", "K", "M", "B", "bn", "thousand", "million", "billion"}


@dataclass
class FormatConventions:
    """Formats observed in a table's unambiguous columns, used to parse the ambiguous ones."""

    settings: ImportSettings
    delimiter: str | None = None
    decimal_marks: set[str] = field(default_factory=set)
    date_orders: set[DateOrder] = field(default_factory=set)
    missing_tokens: set[str] = field(default_factory=set)
    is_complete: bool = False
    """Whether the first pass over all columns has finished."""
    comments: list[str] = field(default_factory=list)
    """The lines of the file around the table, which may declare missing-value codes."""
    header_units: dict[str, str] = field(default_factory=dict)
    """The text of the units row by column name, such as "mm:ss" or "ms"."""
    declared_codes: dict[str, set[float]] = field(default_factory=dict)
    """The missing-value codes that `comments` declare, by column name."""
    fitted_columns: dict[str, Column] = field(default_factory=dict)
    """When parsing rows to predict, the fitted table's columns, whose formats and codes apply."""


@dataclass(frozen=True)
class ParsedColumn:
    values: pd.Series
    unit: str = ""
    notes: tuple[str, ...] = ()
    cell_format: str = ""
    missing_codes: tuple[float, ...] = ()


def convert_to_cell(value: object) -> Cell:
    """Convert `value` to a float or to normalised text; None and a float NaN become ""."""
    match value:
        case str():
            return normalise_text(value)
        case float():
            return "" if value != value else value
        case bool():
            return str(value)
        case int():
            return float(str(value))  # float(value) would raise OverflowError for a huge integer.
        case Real() | Decimal():
            return float(value)
        case dt.timedelta():
            minutes, seconds = divmod(abs(value.total_seconds()), 60)
            sign = "-" if value < dt.timedelta() else ""
            return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
        case _:
            return "" if value is None else normalise_text(str(value))


@dataclass(frozen=True)
class DistinctCells:
    name: str
    codes: Integers
    """Each row's index into `distinct`, whose last entry is the blank."""
    distinct: list[Cell]
    counts: Integers

    @classmethod
    def from_series(cls, name: str, column: pd.Series) -> DistinctCells:
        try:
            codes, values = pd.factorize(column)
        except TypeError, NotImplementedError:  # Lists and the like cannot be hashed.
            codes, values = pd.factorize(column.astype(object).map(str, na_action="ignore"))
        distinct = [*map(convert_to_cell, values.tolist()), ""]
        codes = np.where(codes < 0, len(values), codes)
        return cls(name, codes, distinct, np.bincount(codes, minlength=len(distinct)))

    def is_mostly_parsable(self, parse: Callable[[Cell], object]) -> bool:
        """Whether `parse` accepts a sample of the cells, apart from a few annotations."""
        stride = max(1, len(self.distinct) // 2000)
        parsed_counts, unparsed_counts = [], []
        for cell, frequency in zip(self.distinct[::stride], self.counts[::stride], strict=True):
            if parse(cell):
                parsed_counts.append(frequency)
            elif cell and not is_missing_token(format_cell(cell)):
                unparsed_counts.append(frequency)
        return _is_value_column(parsed_counts, unparsed_counts)

    def blank_codes(self, codes: Collection[float | str]) -> DistinctCells:
        """Return the cells with those that equal one of the text `codes` made blank."""
        if not (texts := {code for code in codes if isinstance(code, str)}):
            return self
        return replace(self, distinct=["" if cell in texts else cell for cell in self.distinct])

    def is_blank(self) -> bool:
        return all(cell == "" or is_error_token(format_cell(cell)) for cell in self.distinct)

    def expand_to_rows(
        self, values: np.ndarray, failed: Flags, type_name: str, conventions: FormatConventions
    ) -> ParsedColumn:
        """Map `values` (one per distinct cell) to rows, with a note listing the `failed` cells."""
        is_unparsed = np.zeros(len(self.distinct), bool)
        for index in np.flatnonzero(failed):
            text = format_cell(self.distinct[index])
            if is_missing_token(text):
                conventions.missing_tokens.add(text)
            else:
                is_unparsed[index] = bool(text)
        rows = np.flatnonzero(is_unparsed[self.codes])
        column = pd.Series(values[self.codes], copy=False)
        if not rows.size:
            return ParsedColumn(column)
        examples = ", ".join(
            f"{quote_text(format_cell(self.distinct[self.codes[row]]))} in row {row + 1}"
            for row in rows[:3]
        )
        note = (
            f"In {quote_text(self.name)}, {format_count(rows.size, 'cell')} could not be read as "
            f"{type_name} and {'was' if rows.size == 1 else 'were'} left blank: {examples}"
        )
        return ParsedColumn(column, notes=(note + (" and more." if rows.size > 3 else "."),))


def _is_value_column(parsed_counts: list[int], unparsed_counts: list[int]) -> bool:
    """Decide from the frequencies of the distinct cells whether a column holds values."""
    if not parsed_counts or len(unparsed_counts) > max(3, len(parsed_counts) // 5):
        return False
    parsed_total, unparsed_total = sum(parsed_counts), sum(unparsed_counts)
    if len(parsed_counts) <= 10 and unparsed_total > 2 and parsed_total >= 3 * len(parsed_counts):
        # A few repeated values with frequent text are levels, as in 0, 1, 2 and "3+".
        return unparsed_total <= 0.05 * parsed_total
    return parsed_total >= unparsed_total or len(parsed_counts) > 10


def parse_numbers(
    cells: DistinctCells, conventions: FormatConventions, *, forced: bool
) -> ParsedColumn | None:
    """Parse `cells` as numbers. Returns None if they have mixed units, unless `forced`.

    Raises AmbiguousFileError if the decimal mark cannot be inferred.
    """
    numerals = [parse_numeral(cell) for cell in cells.distinct]
    units: Counter[str] = Counter()
    for numeral, frequency in zip(numerals, cells.counts.tolist(), strict=True):
        if numeral:
            units[numeral.unit] += frequency
    unit = max(units, key=lambda unit: (units[unit], unit), default="")
    allowed = {unit} if unit in _MULTIPLIERS else {unit, ""}
    other_unit_count = units.total() - sum(units[allowed_unit] for allowed_unit in allowed)
    if not forced and other_unit_count > max(1, 0.1 * units.total()):
        return None
    numerals = [numeral if numeral and numeral.unit in allowed else None for numeral in numerals]
    mark = _infer_decimal_mark(cells, numerals, conventions)
    values = np.array([numeral.get_value(mark) if numeral else np.nan for numeral in numerals])
    parsed = cells.expand_to_rows(values, np.isnan(values), "a number", conventions)
    return ParsedColumn(parsed.values, unit, parsed.notes)


def _infer_decimal_mark(
    cells: DistinctCells, numerals: list[Numeral | None], conventions: FormatConventions
) -> str | None:
    """Return the decimal mark for ambiguous cells such as 1,234."""
    observed_marks = {mark for numeral in numerals if numeral and (mark := numeral.mark)}
    conventions.decimal_marks |= observed_marks
    ambiguous_cells = [
        (format_cell(cell), numeral)
        for cell, numeral in zip(cells.distinct, numerals, strict=True)
        if numeral and numeral.is_ambiguous
    ]
    if conventions.settings.decimal or not ambiguous_cells:
        return conventions.settings.decimal
    marks = observed_marks or (conventions.decimal_marks if conventions.is_complete else set())
    if len(marks) == 1:
        return next(iter(marks))
    text, numeral = ambiguous_cells[0]
    if conventions.is_complete and not marks:
        # A single point is decimal, unless the delimiter is ";" or the column is like 950, 1.200.
        has_hundreds = any(
            isinstance(cell, str) and re.fullmatch(r"\d{3}", cell) for cell in cells.distinct
        )
        is_doubtful = conventions.delimiter == ";" or (
            has_hundreds and conventions.delimiter != ","
        )
        if numeral.unit in ("$", "£") or not (
            is_doubtful or any("," in cell for cell, _ in ambiguous_cells)
        ):
            return "."
    labels_by_value = {mark: format_cell(numeral.get_value(mark)) for mark in ".,"}
    raise create_ambiguity_error(
        f"{quote_text(text)} in {quote_text(cells.name)}",
        conventions.settings,
        "decimal",
        labels_by_value,
    )


def parse_dates(cells: DistinctCells, conventions: FormatConventions) -> ParsedColumn:
    """Parse `cells` as dates. Raises AmbiguousFileError if the date order cannot be inferred."""
    parsed_cells = [parse_date(cell) for cell in cells.distinct]
    valid_dates = [cell for cell in parsed_cells if cell]
    orders = find_possible_orders(valid_dates)
    if len(orders) == 1:
        conventions.date_orders.add(orders[0])
    elif (
        conventions.is_complete
        and len(common_orders := conventions.date_orders.intersection(orders)) == 1
    ):
        orders = list(common_orders)
    order = conventions.settings.date_order or orders[0]
    if conventions.settings.date_order is None:
        for text, cell in zip(cells.distinct, parsed_cells, strict=True):
            if cell and len({cell.days.get(option) for option in orders}) > 1:
                labels_by_value = {
                    option: _format_date(convert_to_dates([cell], option)[0]) for option in orders
                }
                subject = f"{quote_text(format_cell(text))} in {quote_text(cells.name)}"
                raise create_ambiguity_error(
                    subject, conventions.settings, "date_order", labels_by_value
                )
    values = convert_to_dates(parsed_cells, order)
    parsed = cells.expand_to_rows(values, np.isnat(values), "a date", conventions)
    notes = list(parsed.notes)
    if any(cell.has_zone for cell in valid_dates):
        notes.append(format_utc_note(cells.name))
    if any(cell.days[order][0] < 100 for cell in valid_dates if order in cell.days):
        first_year, last_year = parsed.values.min().year, parsed.values.max().year
        notes.append(
            f"Two-digit years in {quote_text(cells.name)} were read as {first_year} to {last_year}."
        )
    return ParsedColumn(parsed.values, notes=tuple(notes))


def format_utc_note(name: str) -> str:
    return f"The times in {quote_text(name)} were converted to UTC."


def _format_date(day: np.datetime64) -> str:
    return "a mistake" if np.isnat(day) else pd.Timestamp(day).strftime("%d %B %Y").lstrip("0")


def parse_levels(cells: DistinctCells, conventions: FormatConventions) -> ParsedColumn:
    texts = [format_cell(cell) for cell in cells.distinct]
    notes: list[str] = []
    # A column with more levels holds identifiers, whose spellings must not be merged.
    is_low_cardinality = len(texts) <= 5000
    if is_low_cardinality:
        texts = _blank_missing_tokens(texts, conventions)
        codes_to_blank = set(map(format_cell, conventions.settings.missing or ()))
        texts = ["" if text in codes_to_blank else text for text in texts]
        texts = [text.title() if text.lower() in ("true", "false") else text for text in texts]
        texts, merged = _merge_spellings(texts, cells.counts)
        if merged:
            examples = ", ".join(
                f"{quote_text(old_value)} as {quote_text(new_value)}"
                for old_value, new_value in merged[:3]
            )
            notes.append(f"In {quote_text(cells.name)}, spellings were merged: {examples}.")
    spellings = np.array(texts, dtype=object)
    spellings[spellings == ""] = None
    codes, levels = pd.factorize(spellings, sort=is_low_cardinality)
    values = pd.Categorical.from_codes(codes[cells.codes], pd.Index(levels, dtype="str"))
    return ParsedColumn(pd.Series(values), notes=tuple(notes))


def _blank_missing_tokens(texts: list[str], conventions: FormatConventions) -> list[str]:
    """Blank the table's missing tokens, except plausible levels such as NA among codes."""
    are_codes = all(re.fullmatch(r"[A-Z]{2,5}|", text) for text in texts) and len(texts) > 2
    levels = {"None", "none", "nil", "-", "NA" if are_codes else ""}
    if not any(text in ("+", "++") for text in texts):
        levels.remove("-")
    missing = conventions.missing_tokens - levels
    return ["" if text in missing or is_error_token(text) else text for text in texts]


def _merge_spellings(texts: list[str], counts: Integers) -> tuple[list[str], list[tuple[str, str]]]:
    """Use each word's most frequent capitalisation, except in codes (Co, CO, AaBb)."""

    def get_spelling_key(text: str) -> str:
        word = text.casefold().rstrip(".")
        is_word = word == "no" or re.search(r"[^\W\d_]{3}", word)
        return word if is_word and not re.fullmatch(r"(?:(.)\1)+", word) else text

    canonical_spellings: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        canonical_spellings.setdefault(get_spelling_key(texts[index]), texts[index])
    spellings = [canonical_spellings[get_spelling_key(text)] for text in texts]
    return spellings, [
        (old_value, new_value)
        for old_value, new_value in zip(texts, spellings, strict=True)
        if old_value != new_value
    ]
