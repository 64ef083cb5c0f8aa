"""The result of a reader whose format declares its column names and types."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass

import pandas as pd
from msgspec import UNSET

from evidencelab.data.table import Table
from evidencelab.data.tokens import quote_text
from evidencelab.errors import InputError
from evidencelab.formatting import format_list


@dataclass(frozen=True, eq=False)
class TypedSource:
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()
    """The names of the file's tables, if the format can hold several."""
    sheet: str | None = None
    is_stacked: bool = False

    def annotate_table(self, table: Table) -> Table:
        """Add the notes and sheet names to `table`, which was built from `frame`."""
        notes = list(self.notes)
        if other_sheets := [quote_text(name) for name in self.sheets if name != self.sheet]:
            notes.insert(
                0,
                f"Read the table {quote_text(self.sheet or '')}; "
                f"the file also has {format_list(other_sheets)}.",
            )
        return replace(
            table,
            notes=(*notes, *table.notes),
            sheets=self.sheets,
            detected=replace(table.detected, sheet=self.sheet, stack=self.is_stacked or UNSET),
        )


def choose_sheet(cell_counts: Mapping[str, int], requested: str | None) -> str:
    """Return the `requested` table's name, or else the first with ten cells, or the largest.

    `requested` is a name or a number from 1. Raises InputError if there is no such table.
    """
    names = list(cell_counts)
    if not names:
        raise InputError("The file holds no table; choose one with a table in it.")
    if requested is None:
        return max(names, key=lambda name: min(cell_counts[name], 10))
    names_by_key = {str(number): name for number, name in enumerate(names, 1)}
    names_by_key |= {name.casefold(): name for name in names} | {name: name for name in names}
    if (name := names_by_key.get(requested, names_by_key.get(requested.casefold()))) is None:
        sheet_list = ", ".join(map(quote_text, names[:12]))
        raise InputError(f"There is no sheet {quote_text(requested)}; choose from {sheet_list}.")
    return name


def describe_skipped_columns(names: list[str]) -> tuple[str, ...]:
    if not names:
        return ()
    name_list = format_list([quote_text(name) for name in names])
    return (f"Skipped the columns whose cells are not single values: {name_list}.",)
