"""Data-loading jobs for the GUI. Importing this module does not import pandas."""

from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evidencelab.arrays import Integers
from evidencelab.data.parsing.ambiguity import AmbiguousFileError
from evidencelab.data.table import ImportSettings, Kind, Table
from evidencelab.errors import InputError
from evidencelab.spreadsheets import escape_formula
from evidencelab.study.editing.settings_transfer import transfer_settings
from evidencelab.study.settings import Settings

if TYPE_CHECKING:
    from evidencelab.data.readers.load import Preview
    from evidencelab.data.statistics.summary import ColumnSummary

PREVIEW_ROWS = 100

type Source = Path | str
"""A file path, or pasted text."""


@dataclass(frozen=True)
class ReloadedTable:
    """A reloaded table, the settings that still apply to it, and notes on removed settings."""

    table: Table
    settings: Settings
    notes: list[str]


def read_source(source: Source, settings: ImportSettings) -> Table:
    """Load `source`, dropping with a note the kinds and formulas that cannot be applied."""
    from evidencelab.data.readers.load import set_computed_columns

    table = _read_with_kinds(source, settings.omit_computed())
    try:
        return set_computed_columns(table, settings)
    except InputError as error:
        return replace(table, notes=(*table.notes, f"The computed columns were removed. {error}"))


def _read_with_kinds(source: Source, settings: ImportSettings) -> Table:
    from evidencelab.data.readers.load import convert_column_kinds, load_file, load_text

    def read_table(settings: ImportSettings) -> Table:
        return (
            load_file(source, settings) if isinstance(source, Path) else load_text(source, settings)
        )

    try:
        return read_table(settings)
    except InputError as error:
        if not settings.kinds or isinstance(error, AmbiguousFileError):
            raise
    table = read_table(replace(settings, kinds={}))
    for name, kind in settings.kinds.items():
        try:
            table = convert_column_kinds(table, {name: kind})
        except InputError as error:
            table = replace(table, notes=(*table.notes, f"A kind was forgotten. {error}"))
    return table


def reload_source(
    source: Source, import_settings: ImportSettings, old: Table, settings: Settings
) -> ReloadedTable:
    table = read_source(source, import_settings)
    return ReloadedTable(table, *transfer_settings(settings, old, table))


def change_column_kind(
    table: Table, import_settings: ImportSettings, name: str, kind: Kind, settings: Settings
) -> ReloadedTable:
    """Convert column `name` to `kind`, keeping the excluded rows.

    Raises InputError if no cell of the column can be converted.
    """
    from evidencelab.data.readers.load import convert_column_kinds, set_computed_columns

    changed = convert_column_kinds(replace(table, settings=import_settings), {name: kind})
    changed = set_computed_columns(changed, changed.settings)
    if table.frame[name].count() and not changed.frame[name].count():
        raise InputError(f"No cell of “{name}” can be read as {kind}; choose another kind.")
    return _transfer_to_edited_table(table, changed, name, settings)


def set_column_formula(table: Table, name: str, formula: str, settings: Settings) -> ReloadedTable:
    """Add or replace the computed column `name`, or remove it if `formula` is empty.

    Raises InputError for an invalid formula, or if another one needs the removed column.
    """
    from evidencelab.data.formulas.columns import list_operands
    from evidencelab.data.readers.load import set_computed_columns

    formulas = (table.settings.computed or {}) | {name: formula}
    if not formula:
        del formulas[name]
        if users := [other for other, text in formulas.items() if name in list_operands(text)]:
            raise InputError(f"“{users[0]}” is computed from “{name}”; remove that column first.")
    changed = set_computed_columns(table, replace(table.settings, computed=formulas))
    return _transfer_to_edited_table(table, changed, name, settings)


def _transfer_to_edited_table(
    table: Table, changed: Table, name: str, settings: Settings
) -> ReloadedTable:
    """`changed` has the rows of `table`, so the excluded rows stay as they are."""
    transferred, notes = transfer_settings(replace(settings, excluded_rows=()), table, changed)
    notes += changed.get_column(name).notes if name in changed.frame else ()
    return ReloadedTable(changed, replace(transferred, excluded_rows=settings.excluded_rows), notes)


def describe_columns(table: Table) -> tuple[ColumnSummary, ...]:
    from evidencelab.data.statistics.summary import summarise_columns

    return summarise_columns(table)


def format_rows_as_tsv(table: Table, rows: Integers) -> str:
    """Format the header and `rows` as full-precision TSV, with spreadsheet formulas escaped."""
    frame = table.frame.take(rows)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].map(escape_formula, na_action="ignore")
    text: str = frame.rename(columns=escape_formula).to_csv(
        sep="\t",
        index=False,
        lineterminator="\n",
        float_format=lambda value: repr(float(value)).removesuffix(".0"),
    )
    return text


def preview_source(source: Source, settings: ImportSettings, detected: ImportSettings) -> Preview:
    """Preview the first `PREVIEW_ROWS` rows of `source`.

    If they leave the decimal mark or date order ambiguous, the values `detected` from the whole
    file are used.
    """
    from evidencelab.data.readers.load import Preview, load_text, preview_file

    if isinstance(source, Path):
        result = preview_file(source, settings)
    else:
        try:
            table = load_text(source, settings.omit_computed())
            result = Preview(detected=table.detected, table=table)
        except InputError as error:
            result = Preview(error=error)
    resolved = replace(
        settings,
        decimal=settings.decimal or detected.decimal,
        date_order=settings.date_order or detected.date_order,
    )
    if isinstance(result.error, AmbiguousFileError) and resolved != settings:
        return preview_source(source, resolved, detected)
    if result.error and settings.kinds and not isinstance(result.error, AmbiguousFileError):
        return preview_source(source, replace(settings, kinds={}), detected)
    if result.table is None:
        return result
    head_table = replace(result.table, frame=result.table.frame.head(PREVIEW_ROWS), originals={})
    return replace(result, table=head_table)
