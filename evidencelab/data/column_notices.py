"""Sentences about a table's columns, for the verdict and for errors."""

from collections.abc import Iterable

from evidencelab.data.parsing.masking import format_codes
from evidencelab.data.table import Column, Kind, Table
from evidencelab.data.tokens import format_cell, quote_text
from evidencelab.formatting import format_list

MAX_DESCRIBED_COLUMNS = 12


def describe_missing_codes(table: Table, names: Iterable[str]) -> str:
    """Return a sentence on the codes that were blanked in the columns `names`, or ""."""
    name_set = set(names)
    columns = [item for item in table.columns if item.missing_codes and item.name in name_set]
    if not columns:
        return ""
    codes = sorted({code for column in columns for code in column.missing_codes or ()})
    quoted_names = format_list([quote_text(column.name) for column in columns], max_items=4)
    verb = "was" if len(codes) == 1 else "were"
    return f"In {quoted_names}, {format_codes(codes)} {verb} read as missing."


def describe_unusable_columns(table: Table, skipped: Iterable[str] = ()) -> str:
    """Return one sentence for each column not in `skipped` that says what it was read as."""
    skipped_names = set(skipped)
    columns = [column for column in table.columns if column.name not in skipped_names]
    sentences = [
        f"{quote_text(column.name)} {_describe_column(table, column)}."
        for column in columns[:MAX_DESCRIBED_COLUMNS]
    ]
    if (hidden_count := len(columns) - MAX_DESCRIBED_COLUMNS) > 0:
        sentences.append(f"And {hidden_count:,} more.")
    return " ".join(sentences)


def _describe_column(table: Table, column: Column) -> str:
    values = table.frame[column.name]
    reason = column.exclusion_reason.removeprefix("it ")
    if column.kind is Kind.DATE and not reason:
        return "holds dates"
    if values.dtype != "category" or not values.count():
        return reason or "has another role"
    text = f"holds text such as {quote_text(format_cell(str(values.dropna().iloc[0])))}"
    return f"{reason} and {text}" if reason else text
