"""Conversion of side-by-side columns to long form."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec import UNSET

from evidencelab.arrays import Integers
from evidencelab.data.parsing import limits
from evidencelab.data.parsing.identifier_detection import get_exclusion_reason, has_identifier_name
from evidencelab.data.parsing.type_inference import deduplicate_names
from evidencelab.data.table import HIDDEN_REASON, Column, Kind, Table
from evidencelab.formatting import format_count

GROUP_NAME, VALUE_NAME = "Group", "Value"


@dataclass(frozen=True, eq=False)
class Block:
    """One group's columns. Each replicate maps an output column's name to its source column."""

    label: str
    replicates: list[dict[str, pd.Series]]


@dataclass(frozen=True, eq=False)
class StackedFrame:
    frame: pd.DataFrame
    source_rows: Integers
    """For each row of `frame`, the index of its source row."""
    cell_indices: Integers
    """For each row of `frame`, its index in the concatenation of all replicates."""


def stack_blocks(keys: pd.DataFrame, blocks: Sequence[Block]) -> StackedFrame:
    """Stack `blocks` by group, row and replicate, dropping rows whose first field is blank.

    The columns are those of `keys`, the group if there are several, and the replicates' fields.
    """
    replicates = [fields for block in blocks for fields in block.replicates]
    field_names = list(replicates[0])
    group_codes = np.repeat(range(len(blocks)), [len(block.replicates) for block in blocks])
    limits.check_shape(
        sum(fields[field_names[0]].count() for fields in replicates),
        keys.shape[1] + 1 + len(field_names),
    )
    values = [
        pd.concat([fields[name] for fields in replicates], ignore_index=True)
        for name in field_names
    ]
    cell_indices = np.flatnonzero(values[0].notna())
    replicate_indices, rows = np.divmod(cell_indices, len(keys))
    order = np.lexsort((rows, group_codes[replicate_indices]))
    cell_indices, rows = cell_indices[order], rows[order]
    names, columns = list(keys), [column.array.take(rows) for _, column in keys.items()]
    if len(blocks) > 1:
        names.append(GROUP_NAME)
        labels = [block.label for block in blocks]
        columns.append(pd.Categorical.from_codes(group_codes[replicate_indices[order]], labels))
    elif field_names == [VALUE_NAME]:
        field_names = [blocks[0].label or VALUE_NAME]
    columns += [column.array.take(cell_indices) for column in values]
    names = deduplicate_names([*names, *field_names])[0]
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)
    return StackedFrame(frame, rows, cell_indices)


def stack_table(table: Table, key_names: list[str], blocks: Sequence[Block]) -> Table:
    """Stack `blocks`, whose series are columns of `table.frame`, and keep the key columns."""
    stacked = stack_blocks(table.frame[key_names], blocks)
    frame = stacked.frame
    columns_by_name = {column.name: column for column in table.columns}
    columns = [columns_by_name[name] for name in key_names]
    if columns and all(column.kind is Kind.IDENTIFIER for column in columns):
        columns[-1] = _promote_key(table, columns[-1])
    originals = {
        name: table.originals[name].take(stacked.source_rows).reset_index(drop=True)
        for name in key_names
        if name in table.originals
    }
    if len(blocks) > 1:
        columns.append(Column(frame.columns[len(columns)], Kind.CATEGORY))
    for field, name in zip(blocks[0].replicates[0], frame.columns[len(columns) :], strict=True):
        sources = [fields[field] for block in blocks for fields in block.replicates]
        source_columns = [columns_by_name[source.name] for source in sources]
        unit = max((column.unit for column in source_columns), key=len)
        notes = tuple(note for column in source_columns for note in column.notes)
        reason = get_exclusion_reason(Kind.NUMERIC, frame[name])
        codes = sorted({code for column in source_columns for code in column.missing_codes or ()})
        columns.append(
            Column(name, Kind.NUMERIC, unit, reason, notes, missing_codes=tuple(codes) or UNSET)
        )
        if any(source.name in table.originals for source in sources):
            cells = pd.concat([table.originals.get(source.name, source) for source in sources])
            originals[name] = cells.take(stacked.cell_indices).reset_index(drop=True)
    return replace(
        table,
        frame=frame,
        columns=tuple(columns),
        notes=(*table.notes, describe_stacking(blocks, len(frame))),
        detected=replace(table.detected, stack=True),
        originals=originals,
    )


def _promote_key(table: Table, column: Column) -> Column:
    """Make `column` an input if it was an identifier only because each X had a single row."""
    values = table.frame[column.name]
    if column.name in table.settings.kinds or column.exclusion_reason == HIDDEN_REASON:
        return column
    if isinstance(values.dtype, pd.CategoricalDtype):
        kind = Kind.CATEGORY
    elif column.name == "column 1" and not (values.diff().dropna() == 1).all():
        kind = Kind.NUMERIC
    else:
        return column
    if has_identifier_name(column.name):
        return column
    return replace(column, kind=kind, exclusion_reason=get_exclusion_reason(kind, values))


def describe_stacking(blocks: Sequence[Block], row_count: int) -> str:
    column_count = sum(len(fields) for block in blocks for fields in block.replicates)
    # The note quotes no label, so that it survives the redaction of reports and exports.
    return (
        f"{column_count:,} side-by-side columns were stacked into "
        f"{format_count(row_count, 'row')}. "
        "Undo this with --no-stack, stack=False or Replicates in the import settings."
    )
