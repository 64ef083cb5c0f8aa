"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import python_calamine as calamine

from evidencelab.data.parsing import limits
from evidencelab.data.parsing.cells import FormatConventions, convert_to_cell
from evidencelab.data.readers.cell_classes import CellType, classify_cell
from evidencelab.data.readers.header_detection import HEAD_ROWS, Layout
from evidencelab.data.readers.header_rows import MergedRanges
from evidencelab.data.readers.raw_grid import Body, RawGrid
from evidencelab.data.readers.sheet_xml import HiddenRanges, check_sheet_extent, find_hidden_ranges
from evidencelab.data.table import ImportSettings
from evidencelab.data.tokens import quote_text
from evidencelab.errors import InputError


def read_workbook(data: bytes, settings: ImportSettings, max_rows: int | None) -> RawGrid:
    try:
        if data.startswith(b"PK"):
            _check_limits(data)
        workbook = calamine.load_workbook(io.BytesIO(data))
        sheet, merged_ranges = _choose_sheet(workbook, settings.sheet)
        limits.check_shape(sheet.total_height, sheet.total_width)
        rows = sheet.to_python(skip_empty_area=False, nrows=max_rows)
        hidden = find_hidden_ranges(data, sheet.name) if data.startswith(b"PK") else HiddenRanges()
    except calamine.PasswordError:
        raise InputError("The workbook has a password; save a copy without one.") from None
    except calamine.CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError:
        raise InputError(
            "The file is a damaged workbook or another kind of archive; "
            "save it again as xlsx or CSV."
        ) from None
    head = [[convert_to_cell(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    sheets = tuple(workbook.sheet_names)
    other_sheets = ", ".join(quote_text(name) for name in sheets[:9] if name != sheet.name)
    notes = (f"Read the sheet {quote_text(sheet.name)}; the workbook also has {other_sheets}.",)
    detected = ImportSettings(sheet=sheet.name)
    return RawGrid(
        head,
        partial(_read_body, rows, merged_ranges, hidden),
        detected,
        sheets,
        notes if other_sheets else (),
        merged_ranges,
    )


def _check_limits(data: bytes) -> None:
    """Check sizes before loading, since one distant cell makes a sheet's dense grid huge."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_size(sum(archive_entry.file_size for archive_entry in archive.infolist()))
        for archive_entry in archive.infolist():
            if archive_entry.flag_bits & 1:
                raise calamine.PasswordError
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", archive_entry.filename):
                check_sheet_extent(archive, archive_entry)


def _load_sheet(
    workbook: calamine.CalamineWorkbook, name: str
) -> tuple[calamine.CalamineSheet, MergedRanges]:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # OpenDocument.
        return workbook.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges or []


def _choose_sheet(
    workbook: calamine.CalamineWorkbook, requested: str | None
) -> tuple[calamine.CalamineSheet, MergedRanges]:
    """Load the `requested` sheet, or else the first visible one with a numeric table."""
    names = workbook.sheet_names
    if requested is not None:
        names_by_key = {str(number): name for number, name in enumerate(names, 1)}
        names_by_key |= {name.casefold(): name for name in names}
        if requested.casefold() not in names_by_key:
            sheet_list = ", ".join(map(quote_text, names[:12]))
            raise InputError(
                f"There is no sheet {quote_text(requested)}; choose from {sheet_list}."
            )
        return _load_sheet(workbook, names_by_key[requested.casefold()])
    best_sheet, max_value_count = None, -1
    for metadata in workbook.sheets_metadata:
        is_grid = metadata.typ == calamine.SheetTypeEnum.WorkSheet
        if not is_grid or metadata.visible != calamine.SheetVisibleEnum.Visible:
            continue
        sheet, merged_ranges = _load_sheet(workbook, metadata.name)
        rows = sheet.to_python(nrows=100)
        value_count = sum(
            classify_cell(convert_to_cell(cell)) is CellType.VALUE
            for row in rows
            for cell in row[:20]
        )
        if value_count >= 10:
            return sheet, merged_ranges
        if rows and value_count > max_value_count:
            best_sheet, max_value_count = (sheet, merged_ranges), value_count
    if best_sheet is None:
        raise InputError("The workbook is empty; choose one with a table in it.")
    return best_sheet


def _read_body(
    rows: list[list[Any]],
    merged_ranges: MergedRanges,
    hidden: HiddenRanges,
    layout: Layout,
    _conventions: FormatConventions,
) -> Body:
    cells = np.array(rows, dtype=object)
    for (top, left), (bottom, right) in merged_ranges:
        if left == right and layout.first_data_row <= top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]  # A label shared by several rows.
    cells = cells[layout.first_data_row :]
    cells[cells == ""] = None
    columns = {}
    for index, column in enumerate(cells.T):
        is_numeric = set(map(type, column)) <= {float, int, type(None)}
        columns[index] = pd.Series(column, dtype=float if is_numeric else object)
    return Body(
        pd.DataFrame(columns, copy=False),
        layout,
        hidden_rows=_list_indices(hidden.rows, layout.first_data_row, len(rows)),
        hidden_columns=_list_indices(hidden.columns, 0, len(columns)),
    )


def _list_indices(ranges: list[range], start: int, stop: int) -> set[int]:
    """Return the members of `ranges` from `start` to `stop`, as offsets from `start`."""
    is_member = np.zeros(stop, bool)
    for span in ranges:
        is_member[max(0, span.start) : span.stop] = True
    return set(np.flatnonzero(is_member[start:]).tolist())
