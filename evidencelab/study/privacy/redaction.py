"""Tables and results reduced to the cells that runs used, for export."""

from collections.abc import Collection, Iterable
from copy import replace

import numpy as np
import pandas as pd

from evidencelab.arrays import Flags
from evidencelab.data.formulas.columns import has_lag, list_dependencies
from evidencelab.data.table import ImportSettings, Table
from evidencelab.study.defaults.row_filter import select_usable_rows
from evidencelab.study.preparation import resolve_columns
from evidencelab.study.privacy.notes import NoteFilter
from evidencelab.study.result import Result
from evidencelab.study.run import Run

REDACTION_NOTE = (
    "This table was exported with only the cells that its runs used: "
    "other columns were removed, and other rows are blank."
)

type CellMask = dict[str, Flags]
"""By column name, True for each row whose cell is used. Columns may share one array."""


def list_used_columns(run: Run) -> tuple[str, ...]:
    """The target, the reserved columns, all inputs (constant ones too), and their sources."""
    settings = run.result.settings
    target, _, inputs = resolve_columns(run.table, settings)
    names = [target, *inputs, *settings.reserved_columns]
    return tuple(list_dependencies(run.table.settings.computed or {}, names))


def find_used_cells(runs: Iterable[Run]) -> CellMask:
    """The union of the cells that `runs` need in order to re-run. They must share one table.

    Merged copies count as used, because a re-run detects and merges them again. A lag reads
    other rows, so every cell of its sources counts.
    """
    cell_mask: CellMask = {}
    for run in runs:
        target, _, inputs = resolve_columns(run.table, run.result.settings)
        row_mask = np.zeros(len(run.table.frame), dtype=bool)
        row_mask[select_usable_rows(run.table, run.result.settings, target, inputs)[0]] = True
        names, formulas = list_used_columns(run), run.table.settings.computed or {}
        lags = [name for name in names if name in formulas and has_lag(formulas[name])]
        for name in names:
            cell_mask[name] = cell_mask[name] | row_mask if name in cell_mask else row_mask
        cell_mask |= dict.fromkeys(list_dependencies(formulas, lags), np.ones_like(row_mask))
    return cell_mask


def select_columns(table: Table, names: Collection[str]) -> Table:
    """`table` with only the columns in `names`, no path, and no text from the rest of its file."""
    names = set(names)
    sheet = table.detected.sheet
    note_filter = NoteFilter([*names, *filter(None, [sheet])])
    columns = [column for column in table.columns if column.name in names]
    return replace(
        table,
        frame=table.frame[[column.name for column in columns]],
        columns=tuple(
            replace(column, notes=note_filter.redact_notes(column.notes)) for column in columns
        ),
        notes=note_filter.redact_notes(table.notes),
        path=None,
        settings=_select_settings(table.settings, names),
        detected=_select_settings(table.detected, names),
        sheets=tuple(name for name in table.sheets if name == sheet),
        originals={name: cells for name, cells in table.originals.items() if name in names},
    )


def redact_table(table: Table, cell_mask: CellMask) -> Table:
    """`table` with only the cells in `cell_mask`.

    Unused rows are blanked, not removed, so that stored row indices stay valid.
    """
    selected = select_columns(table, cell_mask)
    columns = {name: _mask_cells(selected.frame[name], cell_mask[name]) for name in selected.frame}
    frame = pd.DataFrame(columns, copy=False)
    is_reduced = not frame.count().equals(table.frame.count())
    needs_note = is_reduced and REDACTION_NOTE not in selected.notes
    return replace(
        selected,
        frame=frame,
        notes=(*selected.notes, REDACTION_NOTE) if needs_note else selected.notes,
        originals={
            name: _mask_cells(cells, cell_mask[name]) for name, cells in selected.originals.items()
        },
    )


def redact_result(run: Run) -> Result:
    """The result of `run`, with notes and settings that refer only to its used columns.

    An unused column that the verdict names keeps its notes, which explain that verdict.
    """
    result, used_names = run.result, set(list_used_columns(run))
    setup, verdict = result.setup, str(result.verdict)
    cited_names = [column.name for column in run.table.columns if f"“{column.name}”" in verdict]
    cited_names += setup.target_levels or ()
    note_filter = NoteFilter([*used_names, *cited_names, *filter(None, [run.table.detected.sheet])])
    logged = tuple(name for name in setup.settings.logged if name in used_names)
    setup = replace(
        setup,
        settings=replace(setup.settings, logged=logged),
        notes=note_filter.redact_notes(setup.notes),
    )
    # The other entries are unchecked models, whose specs may name unused columns.
    models = setup.settings.models or ()
    colours = {spec: colour for spec, colour in result.colours.items() if spec in models}
    return replace(result, setup=setup, colours=colours)


def _select_settings(settings: ImportSettings, names: Collection[str]) -> ImportSettings:
    return replace(
        settings,
        kinds={name: kind for name, kind in settings.kinds.items() if name in names},
        computed={name: text for name, text in (settings.computed or {}).items() if name in names},
    )


def _mask_cells(cells: pd.Series, row_mask: Flags) -> pd.Series:
    masked = cells if row_mask.all() else cells.where(row_mask)
    if isinstance(masked.dtype, pd.CategoricalDtype):
        return masked.cat.remove_unused_categories()
    return masked
