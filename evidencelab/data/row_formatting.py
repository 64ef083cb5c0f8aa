"""Display formatting of cells and rows."""

from datetime import datetime, time
from typing import Any

from evidencelab.data.table import Table

MAX_CELLS = 10


def format_cell_value(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    return f"{value:.12g}".replace("-", "−") if isinstance(value, float) else str(value)


def describe_row(table: Table, row: int) -> str:
    """Format `row` as plain text: its 1-based number, its first cells and its last cell."""
    columns = table.columns
    displayed_columns = (
        columns if len(columns) <= MAX_CELLS else (*columns[: MAX_CELLS - 1], columns[-1])
    )
    cells = (
        (column.name, format_cell_value(table.frame[column.name].iat[row]))
        for column in displayed_columns
    )
    return "\n".join([f"Row {row + 1:,}", *(f"{name}: {text}" for name, text in cells if text)])
