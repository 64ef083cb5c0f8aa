"""A table of typed columns, and the settings it was read with."""

import re
from collections.abc import Iterable, Mapping
from copy import replace
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import msgspec

from evidencelab.data.missing_option import parse_missing_option
from evidencelab.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class Kind(StrEnum):
    NUMERIC = "numeric"
    DATE = "date"
    CATEGORY = "category"
    IDENTIFIER = "identifier"


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"


DELIMITERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}
HIDDEN_REASON = "it is hidden in the workbook"


def _parse_enum[Option: StrEnum](options: type[Option], text: str, description: str) -> Option:
    try:
        return options(str(text).lower().replace("_", "-"))
    except ValueError:
        raise InputError(
            f"“{text}” is not a valid {description}; choose from {', '.join(options)}."
        ) from None


def _parse_computed_option(option: Any) -> dict[str, str]:
    items = [option] if isinstance(option, str) else option or ()
    if not isinstance(items, Iterable):
        raise InputError(f"computed must map names to formulas; got {option!r}.")
    formulas: dict[str, str] = {}
    for item in items.items() if isinstance(items, Mapping) else items:
        pair = (
            item
            if isinstance(item, tuple)
            else re.split(r"(?<![<>=!])=(?!=)", str(item), maxsplit=1)
        )
        if len(pair) != 2 or not all(isinstance(text, str) and text.strip() for text in pair):
            raise InputError(
                f"A computed column needs a name and a formula, as in ratio=a/b; got {item!r}."
            )
        name, formula = (re.sub(r"\s", " ", text).strip() for text in pair)
        if name in formulas:
            raise InputError(f"“{name}” has two formulas; give each computed column its own name.")
        formulas[name] = formula
    return formulas


class ImportSettings(msgspec.Struct, frozen=True):
    """Options for reading a file. An option that is None is detected from the file.

    Every value may be given as text, such as "day-first", "tab" or "3". An invalid value raises
    InputError.
    """

    kinds: dict[str, Kind] = msgspec.field(name="kinds", default_factory=dict)
    sheet: str | None = msgspec.field(name="sheet", default=None)
    """A sheet's name, or its number counted from 1."""
    encoding: str | None = msgspec.field(name="encoding", default=None)
    delimiter: str | None = msgspec.field(name="delimiter", default=None)
    """One character; a space stands for any run of spaces and tabs."""
    decimal: str | None = msgspec.field(name="decimal", default=None)
    header_row: int | None = msgspec.field(name="header_row", default=None)
    """The row that holds the names, counted from 1 as a spreadsheet does; 0 if there is none."""
    date_order: DateOrder | None = msgspec.field(name="date_order", default=None)
    stack: bool | msgspec.UnsetType = msgspec.field(name="stack", default=msgspec.UNSET)
    """False keeps side-by-side replicates as separate columns."""
    skip_hidden: bool | msgspec.UnsetType = msgspec.field(name="skip_hidden", default=msgspec.UNSET)
    """True leaves out the rows that are hidden in a workbook."""
    missing: tuple[float | str, ...] | msgspec.UnsetType = msgspec.field(
        name="missing", default=msgspec.UNSET
    )
    """The only missing-value codes to blank; () keeps every number, and UNSET detects them."""
    computed: dict[str, str] | msgspec.UnsetType = msgspec.field(
        name="computed", default=msgspec.UNSET
    )
    """The formula of each computed column by name, or a list of "name = formula" texts."""

    def __post_init__(self) -> None:
        def set_field(name: str, value: object) -> None:
            msgspec.structs.force_setattr(self, name, value)

        kinds = {
            str(name): _parse_enum(Kind, kind, "column kind") for name, kind in self.kinds.items()
        }
        set_field("kinds", kinds)
        set_field("missing", parse_missing_option(self.missing))
        set_field("computed", _parse_computed_option(self.computed) or msgspec.UNSET)
        for name in ("stack", "skip_hidden"):
            if (value := getattr(self, name)) is None:
                set_field(name, msgspec.UNSET)
            elif not isinstance(value, bool | msgspec.UnsetType):
                raise InputError(f"{name} must be True or False; got {value!r}.")
        if self.sheet is not None:
            set_field("sheet", str(self.sheet))
        if self.date_order is not None:
            set_field("date_order", _parse_enum(DateOrder, self.date_order, "date order"))
        if self.delimiter is not None:
            set_field(
                "delimiter", DELIMITERS.get(self.delimiter, self.delimiter.replace("\\t", "\t"))
            )
            if len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n':
                names = ", ".join(DELIMITERS)
                raise InputError(
                    f"The delimiter must be one ASCII character (not a quote or newline) or one of "
                    f"{names}; got {self.delimiter!r}."
                )
        if self.decimal is not None:
            set_field("decimal", DECIMAL_MARKS.get(self.decimal, self.decimal))
            if self.decimal not in DECIMAL_MARKS.values():
                raise InputError(f"“{self.decimal}” is not a decimal mark; choose point or comma.")
        if self.header_row is not None:
            if not str(self.header_row).isdecimal():
                raise InputError(
                    "The header row must be a row number, or 0 if there is none; "
                    f"got {self.header_row!r}."
                )
            set_field("header_row", int(self.header_row))

    def omit_computed(self) -> ImportSettings:
        """Return the settings that concern only the columns of the source."""
        computed = self.computed or {}
        kinds = {name: kind for name, kind in self.kinds.items() if name not in computed}
        return replace(self, kinds=kinds, computed=msgspec.UNSET)


class Column(msgspec.Struct, frozen=True):
    name: str = msgspec.field(name="name")
    kind: Kind = msgspec.field(name="kind")
    unit: str = msgspec.field(name="unit", default="")
    exclusion_reason: str = msgspec.field(name="left_out", default="")
    """Why this is not a default input, as in "it is constant"; empty for a usable column."""
    notes: tuple[str, ...] = msgspec.field(name="notes", default=())
    """The assumptions made in parsing its cells; also included in `Table.notes`."""
    error_column: str | msgspec.UnsetType = msgspec.field(
        name="error_column", default=msgspec.UNSET
    )
    """For a mean, the column of its standard errors."""
    missing_codes: tuple[float, ...] | msgspec.UnsetType = msgspec.field(
        name="missing_codes", default=msgspec.UNSET
    )
    """The numbers that were blanked as missing-value codes."""
    cell_format: str | msgspec.UnsetType = msgspec.field(name="cell_format", default=msgspec.UNSET)
    """The format inferred from the whole column, such as "m:ss"; new rows are parsed with it."""


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns, with rows numbered from 0.

    Numbers are float64 with NaN for a blank, dates are datetime64 without a zone, and text is
    categorical. An identifier is float64 if it is numeric (a row number), and text otherwise.
    """

    frame: pd.DataFrame
    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()
    name: str = "data"
    path: str | None = None
    settings: ImportSettings = field(default_factory=ImportSettings)
    """The options that the user specified."""
    detected: ImportSettings = field(default_factory=ImportSettings)
    """The effective options, specified or detected; None for those that did not apply."""
    sheets: tuple[str, ...] = ()
    originals: dict[str, pd.Series] = field(default_factory=dict, repr=False)
    """The unparsed cells of each converted column, so that changing its kind is lossless."""

    def get_column(self, name: str) -> Column:
        """Return the column called `name`. Raises InputError, with suggestions, if it is absent."""
        for column in self.columns:
            if column.name == name:
                return column
        names = [column.name for column in self.columns]
        if close_matches := get_close_matches(name, names, n=1):
            raise InputError(f"There is no column “{name}”; did you mean “{close_matches[0]}”?")
        name_list = ", ".join(names[:12]) + (" …" if len(names) > 12 else "")
        raise InputError(f"There is no column “{name}”; choose from {name_list}.")
