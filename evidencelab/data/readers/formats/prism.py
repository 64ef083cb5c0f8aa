"""GraphPad Prism's .pzfx projects."""

from copy import replace
from xml.etree.ElementTree import Element

import pandas as pd
from defusedxml.ElementTree import fromstring

from evidencelab.data.parsing import limits
from evidencelab.data.parsing.type_inference import deduplicate_names
from evidencelab.data.readers.formats.source import TypedSource, choose_sheet
from evidencelab.data.reshaping.stacking import Block, describe_stacking, stack_blocks
from evidencelab.data.table import ImportSettings
from evidencelab.formatting import format_count
from evidencelab.memory import require_memory

_PARSED_BYTES_PER_BYTE = 25
# The subcolumns of a data set for each `YFormat` other than replicates.
_STATISTICS = {
    "SDN": ("Mean", "SD", "N"),
    "SEN": ("Mean", "SEM", "N"),
    "CVN": ("Mean", "CV", "N"),
    "SD": ("Mean", "SD"),
    "SE": ("Mean", "SEM"),
    "CV": ("Mean", "CV"),
    "low-high": ("Mean",),
    "upper-lower-limits": ("Mean",),
}


def read_prism(data: bytes, settings: ImportSettings, _max_rows: int | None) -> TypedSource:
    require_memory(_PARSED_BYTES_PER_BYTE * len(data), "Reading this file", "export it as CSV")
    elements = [
        element
        for element in fromstring(data)
        if element.tag.rpartition("}")[2] in ("Table", "HugeTable")
    ]
    names = deduplicate_names(_get_title(element) or "Data" for element in elements)[0]
    tables = dict(zip(names, elements, strict=True))
    cell_counts = {name: len(table.findall("{*}YColumn//{*}d")) for name, table in tables.items()}
    sheet = choose_sheet(cell_counts, settings.sheet)
    source = _convert_table(tables[sheet], stack=settings.stack is not False)
    return replace(source, sheets=tuple(tables), sheet=sheet)


def _convert_table(table: Element, *, stack: bool) -> TypedSource:
    subcolumns = table.findall("*/{*}Subcolumn")
    row_count = max(map(len, subcolumns), default=0)
    limits.check_shape(row_count, len(subcolumns))
    limits.check_size(8 * row_count * len(subcolumns))
    keys, notes = _read_keys(table, row_count)
    statistics = _STATISTICS.get(table.get("YFormat", ""))
    if statistics == ("Mean",):
        notes.append("Skipped the upper and lower limits of each value.")
    data_sets = table.findall("{*}YColumn")
    labels = deduplicate_names(
        _get_title(data_set) or f"Data set {number}" for number, data_set in enumerate(data_sets, 1)
    )[0]
    blocks = []
    for label, data_set in zip(labels, data_sets, strict=True):
        columns = _read_subcolumns(data_set, row_count)
        if not any(column.count() for column in columns):
            continue
        if statistics is None:
            blocks.append(Block(label, [{"Value": column} for column in columns]))
        else:
            blocks.append(Block(label, [_name_statistics(statistics, columns)]))
    if excluded_count := len(table.findall("{*}YColumn//{*}d[@Excluded='1']")):
        notes.append(f"Left out {format_count(excluded_count, 'value')} excluded in Prism.")
    # The columns of a multiple-variables table are different quantities.
    is_stacked = (
        stack
        and sum(len(block.replicates) for block in blocks) > 1
        and "MultipleVariables" not in (table.get("TableType"), table.get("ExtTableType"))
    )
    if not is_stacked:
        return TypedSource(pd.concat([keys, *map(_widen_block, blocks)], axis=1), tuple(notes))
    frame = stack_blocks(keys, blocks).frame
    notes.append(describe_stacking(blocks, len(frame)))
    return TypedSource(frame, tuple(notes), is_stacked=True)


def _read_keys(table: Element, row_count: int) -> tuple[pd.DataFrame, list[str]]:
    """Return the X column, or the row titles if there is none, and notes on what was skipped."""
    keys, notes = pd.DataFrame(index=range(row_count)), []
    # For dates, XColumn has only the elapsed time.
    x_tag = "{*}XAdvancedColumn" if table.get("XFormat") == "date" else "{*}XColumn"
    for tag, default_name in ((x_tag, "X"), ("{*}RowTitlesColumn", "Row title")):
        element = table.find(tag)
        columns = [] if element is None else _read_subcolumns(element, row_count)
        if element is None or not columns or not columns[0].count():
            continue
        if not keys.columns.empty:
            notes.append("Skipped the row titles, because the X column identifies the rows.")
            continue
        keys[_get_title(element) or default_name] = columns[0]
        if any(column.count() for column in columns[1:]):
            notes.append("Skipped the errors of X; X is taken as exact.")
    return keys, notes


def _read_subcolumns(element: Element, row_count: int) -> list[pd.Series]:
    return [
        pd.Series(list(map(_parse_cell, subcolumn))).reindex(range(row_count))
        for subcolumn in element.findall("{*}Subcolumn")
    ]


def _parse_cell(cell: Element) -> float | str | None:
    text = "".join(cell.itertext()).strip()
    if not text or cell.get("Excluded") == "1":
        return None
    try:
        return float(text.replace(",", "."))  # Prism writes the locale's decimal mark.
    except ValueError:
        return text


def _name_statistics(statistics: tuple[str, ...], columns: list[pd.Series]) -> dict[str, pd.Series]:
    fields = {}
    for name, column in zip(statistics, columns, strict=False):
        if name == "CV":
            fields["SD"] = column.astype(float) * columns[0].astype(float).abs() / 100
        else:
            fields[name] = column
    return fields


def _widen_block(block: Block) -> pd.DataFrame:
    columns = {}
    for number, fields in enumerate(block.replicates, 1):
        for name, column in fields.items():
            suffix = name if len(fields) > 1 else number if len(block.replicates) > 1 else ""
            columns[f"{block.label} {suffix}".strip()] = column
    return pd.DataFrame(columns)


def _get_title(element: Element) -> str:
    title = element.find("{*}Title")
    return "" if title is None else " ".join("".join(title.itertext()).split())
