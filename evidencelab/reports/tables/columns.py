"""The table of the columns that a run used."""

from copy import replace
from typing import Any

from evidencelab.data.statistics.summary import ColumnSummary, summarise_columns
from evidencelab.data.table import Kind, Table
from evidencelab.formatting import format_count, format_exponents, format_list, format_number
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row, build_number_cell
from evidencelab.study.run import Run

_HEADINGS = (
    Heading("Column", "The column's name, with its unit.", "left", wraps=True),
    Heading("Role", "What the column is used for.", "left"),
    Heading("Values", "The range, or the levels, in the rows used.", "left", wraps=True),
    Heading("Mean", "The mean of the rows used."),
    Heading("SD", "The standard deviation of the rows used; in days for dates."),
)


def get_column_roles(run: Run) -> dict[str, str]:
    """Map each column that `run` depends on to its role."""
    setup, settings = run.result.setup, run.result.settings
    inputs = {column.name: "logged input" if column.logged else "input" for column in setup.inputs}
    # A constant input is in no model, but its missing values still exclude rows.
    constants = dict.fromkeys(run.study.design.constant_inputs, "constant, left out")
    roles = {setup.target: "target", **inputs, **constants}
    for name, role in ((settings.weights, "weights"), (settings.errors, "standard errors")):
        if name:
            roles[name] = f"{roles[name]}, {role}" if name in roles else role
    return roles


def build_columns_table(run: Run) -> ReportTable:
    roles = get_column_roles(run)
    columns = tuple(map(run.table.get_column, roles))
    used_table = Table(run.table.frame[list(roles)].iloc[run.study.rows], columns)
    rows = []
    for column, summary in zip(columns, summarise_columns(used_table), strict=True):
        label = column.name if column.unit in column.name else f"{column.name} ({column.unit})"
        mean = _build_mean_cell(summary)
        sd_cell = build_number_cell(summary.sd)
        if column.kind is Kind.DATE:
            sd_cell = replace(sd_cell, text=f"{sd_cell.text} days")
        cells = (
            Cell(label),
            Cell(roles[column.name]),
            Cell(_describe_values(summary)),
            mean,
            sd_cell,
        )
        rows.append(Row(cells, column.name))
    return ReportTable("columns", "The columns, in the rows used", _HEADINGS, tuple(rows))


def _format_value(value: Any, digits: int = 4) -> str:
    if value is None or isinstance(value, float):
        text = format_number(value, digits)
        text = text.replace(",", "") if abs(value or 0) < 1e4 else text  # may be a year
        return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text
    return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _build_mean_cell(summary: ColumnSummary) -> Cell:
    if summary.kind is not Kind.DATE:
        return Cell(_format_value(summary.mean), summary.mean)
    text = _format_value(summary.mean)
    return Cell(text.split()[0] if (summary.sd or 0) > 2 else text)


def _describe_values(summary: ColumnSummary) -> str:
    if summary.levels:
        unnamed = [""] * (summary.level_count - len(summary.levels))
        levels = format_list([*sorted(summary.levels), *unnamed], max_items=8)
        return f"{format_count(summary.level_count, 'level')}: {levels}"
    bounds = (_format_value(summary.low), _format_value(summary.high))
    if bounds[0] == bounds[1]:  # a narrow range far from zero
        bounds = (_format_value(summary.low, 12), _format_value(summary.high, 12))
    return format_exponents(" to ".join(dict.fromkeys(bounds)))
