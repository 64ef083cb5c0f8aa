"""Loading a file, pasted text or a DataFrame as a `Table`."""

from collections.abc import Hashable, Mapping
from copy import replace
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from evidencelab.data.formulas.columns import append_computed_columns, remove_computed_columns
from evidencelab.data.parsing import limits
from evidencelab.data.parsing.cells import FormatConventions, convert_to_cell
from evidencelab.data.parsing.type_inference import deduplicate_names, infer_column_types
from evidencelab.data.readers import files
from evidencelab.data.readers.delimited import decode_text, read_text
from evidencelab.data.readers.formats.registry import detect_format
from evidencelab.data.readers.formats.source import TypedSource
from evidencelab.data.readers.header_detection import HEAD_ROWS, find_layout
from evidencelab.data.readers.raw_grid import RawGrid
from evidencelab.data.readers.row_filter import (
    convert_to_rows,
    filter_hidden_rows,
    filter_rows,
    has_totals_row,
)
from evidencelab.data.reshaping.arrangement import arrange_table
from evidencelab.data.table import HIDDEN_REASON, ImportSettings, Kind, Table
from evidencelab.data.tokens import format_cell, quote_text
from evidencelab.errors import InputError
from evidencelab.formatting import format_list

_PREVIEW_BYTES = 1 << 18


def load_file(
    path: str | PathLike[str], settings: ImportSettings | None = None, *, keep_rows: bool = False
) -> Table:
    """Read a file, detecting its format from its content and never from its name.

    With `keep_rows`, interior blank rows and an unlabelled totals row are kept. Raises InputError
    for an unreadable file, or AmbiguousFileError if `settings` must resolve an ambiguity.
    """
    path, settings = Path(path).expanduser(), settings or ImportSettings()
    source_settings = settings.omit_computed()
    table = _build_table(_open_source(path, settings), source_settings, path.name, keep_rows)
    table = replace(table if keep_rows else arrange_table(table), path=str(path.resolve()))
    return set_computed_columns(table, settings)


def load_text(
    text: str, settings: ImportSettings | None = None, name: str = "pasted cells"
) -> Table:
    """Read cells copied from a spreadsheet, or any other delimited text."""
    settings = settings or ImportSettings()
    data = text.removeprefix("\ufeff").encode(errors="replace")
    table = _build_table(read_text(data, settings), settings.omit_computed(), name)
    return set_computed_columns(arrange_table(table), settings)


def load_frame(
    frame: pd.DataFrame, name: str = "data", settings: ImportSettings | None = None
) -> Table:
    """Infer the column types of `frame`. Every row is kept in order; the index is ignored."""
    limits.check_shape(*frame.shape)
    if frame.empty:
        raise InputError("The table has no rows or no columns; give one with data in it.")
    names, notes = deduplicate_names(map(_format_heading, frame.columns))
    columns = (column for _, column in frame.reset_index(drop=True).items())
    raw_columns = dict(zip(names, columns, strict=True))
    # A categorical dtype is respected even if its levels are numbers.
    declared_kinds = {
        name: Kind.CATEGORY
        for name, column in raw_columns.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
        and len(column.cat.categories) <= min(limits.MAX_LEVELS, max(20, len(column) / 2))
    }
    settings = settings or ImportSettings()
    conventions = FormatConventions(settings.omit_computed())
    table = _create_typed_table(raw_columns, conventions, name, notes, declared_kinds)
    return set_computed_columns(table, settings)


def set_computed_columns(table: Table, settings: ImportSettings) -> Table:
    """Return `table` with the computed columns of `settings`, and their kinds, and no others."""
    table = remove_computed_columns(table)
    if not (formulas := settings.computed):
        return table
    kinds = {name: kind for name, kind in settings.kinds.items() if name in formulas}
    return convert_column_kinds(append_computed_columns(table, formulas), kinds)


def convert_column_kinds(table: Table, kinds: Mapping[str, Kind | str]) -> Table:
    """Return `table` with the columns in `kinds` parsed again from their original cells."""
    settings = replace(table.settings, kinds={**table.settings.kinds, **kinds})  # type: ignore[dict-item]
    changed = [name for name in kinds if table.get_column(name).kind != settings.kinds[name]]
    raw_columns = {name: table.originals.get(name, table.frame[name]) for name in changed}
    detected = table.detected
    conventions = FormatConventions(settings, detected.delimiter)
    conventions.decimal_marks.update([detected.decimal] if detected.decimal else [])
    conventions.date_orders.update([detected.date_order] if detected.date_order else [])
    frame, columns = table.frame.copy(deep=False), {column.name: column for column in table.columns}
    notes = list(table.notes)
    typed_columns = infer_column_types(raw_columns, settings.kinds, conventions)
    for name, (column, values) in typed_columns.items():
        old_column = columns[name]
        if name in (settings.computed or ()):  # its note gives the formula
            column = replace(column, notes=old_column.notes)
        notes = [note for note in notes if note not in old_column.notes] + list(column.notes)
        previous_unit = (
            "" if old_column.kind is Kind.NUMERIC and column.kind is Kind.DATE else old_column.unit
        )
        if old_column.exclusion_reason == HIDDEN_REASON:
            column = replace(column, exclusion_reason=HIDDEN_REASON)
        frame[name], columns[name] = values, replace(column, unit=column.unit or previous_unit)
    return replace(
        table,
        frame=frame,
        columns=tuple(columns.values()),
        notes=tuple(notes),
        settings=settings,
        originals=table.originals | raw_columns,
    )


@dataclass(frozen=True)
class Preview:
    """The start of a file under given settings, with either a `table` or an `error`."""

    rows: list[list[str]] = field(default_factory=list)
    """The first raw rows, including titles; `rows[0]` corresponds to `header_row=1`."""
    detected: ImportSettings = field(default_factory=ImportSettings)
    sheets: tuple[str, ...] = ()
    table: Table | None = None
    error: InputError | None = None


def preview_file(path: str | PathLike[str], settings: ImportSettings | None = None) -> Preview:
    """Read only the start of a file. An InputError is returned in the result, not raised."""
    path, settings = Path(path).expanduser(), (settings or ImportSettings()).omit_computed()
    partial_preview = Preview()
    try:
        source = _open_source(path, settings, start_only=True)
        if isinstance(source, RawGrid):
            rows = [[format_cell(cell) for cell in row] for row in source.head[:100]]
            partial_preview = Preview(rows, source.detected, source.sheets)
        else:
            detected = ImportSettings(sheet=source.sheet)
            partial_preview = Preview(detected=detected, sheets=source.sheets)
        table = arrange_table(_build_table(source, settings, path.name))
    except InputError as error:
        return replace(partial_preview, error=error)
    return replace(partial_preview, detected=table.detected, table=table)


def _open_source(
    path: Path, settings: ImportSettings, *, start_only: bool = False
) -> RawGrid | TypedSource:
    data = files.read_bytes(path, _PREVIEW_BYTES if start_only else None)
    max_rows = HEAD_ROWS if start_only else None
    if file_format := detect_format(data):
        data = files.read_bytes(path) if start_only else data
        return file_format.read_source(data, settings, max_rows)
    truncated = start_only and len(data) == _PREVIEW_BYTES
    text, encoding = decode_text(data, settings.encoding, truncated=truncated)
    on_disk = (
        encoding in ("ascii", "utf-8", "utf-8-sig")
        and not truncated
        and files.is_uncompressed_file(path)
    )
    grid = read_text(text, settings, encoding, path if on_disk else None)
    if settings.encoding is None and not encoding.startswith("utf") and not data.isascii():
        note = (
            f"The text is not UTF-8, so its encoding was assumed to be {encoding}; "
            "if letters look wrong, set --encoding, or Encoding in the import settings."
        )
        return replace(grid, notes=(note, *grid.notes))
    return grid


def _build_table(
    source: RawGrid | TypedSource, settings: ImportSettings, name: str, keep_rows: bool = False
) -> Table:
    if isinstance(source, TypedSource):
        return source.annotate_table(load_frame(source.frame, name, settings))
    layout = find_layout(source.head, settings, source.merged_ranges)
    conventions = FormatConventions(settings, source.detected.delimiter)
    raw_body = source.read_body(layout, conventions)
    layout = raw_body.layout
    headings, units = dict(enumerate(layout.names)), dict(enumerate(layout.units))
    body, filter_notes = filter_rows(raw_body.frame, layout, keep_rows)
    footer = raw_body.frame.iloc[body.index[-1] + 1 if len(body) else 0 :][:HEAD_ROWS]
    preamble = source.head[: layout.first_data_row if layout.header is None else layout.header]
    conventions.comments = [
        " ".join(format_cell(cell) for cell in row if cell != "")
        for row in (*preamble, *raw_body.comments, *convert_to_rows(footer))
    ]
    body, hidden_notes = filter_hidden_rows(body, raw_body.hidden_rows, layout, settings)
    body = body.reset_index(drop=True)
    column_indices = [
        index
        for index, column in body.items()
        if headings.get(index) or any(convert_to_cell(cell) != "" for cell in column.dropna())
    ]
    if body.empty or not column_indices:
        raise InputError("The file has a header but no rows of data; add some below it.")
    names, rename_notes = deduplicate_names(headings.get(index, "") for index in column_indices)
    raw_columns = {name: body[index] for name, index in zip(names, column_indices, strict=True)}
    conventions.header_units = {
        name: units[index]
        for name, index in zip(names, column_indices, strict=True)
        if units.get(index)
    }
    hidden_names = [
        name
        for name, index in zip(names, column_indices, strict=True)
        if index in raw_body.hidden_columns
    ]
    if hidden_names:
        name_list = format_list([quote_text(name) for name in hidden_names])
        hidden_notes.append(f"Hidden in the workbook, and not used by default: {name_list}.")
    notes = [
        *source.notes,
        *layout.notes,
        *raw_body.notes,
        *filter_notes,
        *hidden_notes,
        *rename_notes,
    ]
    table = _create_typed_table(raw_columns, conventions, name, notes)
    if not keep_rows and has_totals_row(table.frame):
        notes.append("Skipped the last row, which holds the totals of the others.")
        table = _create_typed_table(
            {name: column[:-1] for name, column in raw_columns.items()}, conventions, name, notes
        )
    columns = (
        replace(
            column,
            unit=column.unit if column.cell_format else units.get(index) or column.unit,
            exclusion_reason=HIDDEN_REASON
            if index in raw_body.hidden_columns
            else column.exclusion_reason,
        )
        for column, index in zip(table.columns, column_indices, strict=True)
    )
    detected = replace(
        source.detected,
        header_row=0 if layout.header is None else layout.header + 1,
        decimal=table.detected.decimal,
        date_order=table.detected.date_order,
    )
    return replace(table, columns=tuple(columns), detected=detected, sheets=source.sheets)


def _create_typed_table(
    raw_columns: dict[str, pd.Series],
    conventions: FormatConventions,
    name: str,
    notes: list[str],
    declared_kinds: dict[str, Kind] | None = None,
) -> Table:
    settings = conventions.settings
    typed = infer_column_types(raw_columns, (declared_kinds or {}) | settings.kinds, conventions)
    columns = tuple(column for column, _ in typed.values())
    notes = list(notes)
    if conventions.missing_tokens:
        notes.append(
            f"Read as missing: {', '.join(map(quote_text, sorted(conventions.missing_tokens)))}."
        )
    detected = ImportSettings(
        decimal=settings.decimal
        or (min(conventions.decimal_marks) if len(conventions.decimal_marks) == 1 else None),
        date_order=settings.date_order
        or (min(conventions.date_orders) if len(conventions.date_orders) == 1 else None),
    )
    if detected.decimal == ",":
        notes.append("Commas in numbers were read as decimal marks.")
    if detected.date_order:
        notes.append(f"Dates were read {detected.date_order.replace('-', ' ')}.")
    table = Table(
        pd.DataFrame({name: values for name, (_, values) in typed.items()}, copy=False),
        columns,
        (*notes, *(note for column in columns for note in column.notes)),
        name,
        settings=settings,
        detected=detected,
        originals={
            name: raw_columns[name]
            for name, (column, values) in typed.items()
            if values is not raw_columns[name]
            and (
                column.missing_codes
                or (column.kind, raw_columns[name].dtype.kind) != (Kind.NUMERIC, "i")
            )
        },
    )
    for column_name in settings.kinds:
        table.get_column(column_name)
    return table


def _format_heading(heading: Hashable) -> str:
    parts = heading if isinstance(heading, tuple) else (heading,)
    return " ".join(str(text_segment) for text_segment in parts if text_segment not in (None, ""))
