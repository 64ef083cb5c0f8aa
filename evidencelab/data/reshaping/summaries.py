"""Detection of a mean with its SD and N, and the standard errors that they imply."""

import re
from copy import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evidencelab.data.parsing.type_inference import deduplicate_names
from evidencelab.data.reshaping.stacking import Block, stack_table
from evidencelab.data.table import HIDDEN_REASON, Column, Kind, Table
from evidencelab.data.tokens import quote_text
from evidencelab.formatting import format_count

_STATISTIC_PATTERNS = {
    "Mean": r"mean|average|avg",
    "SEM": r"s\.?e\.?m?\.?|(?:std|standard)[ _.]*err(?:or)?",
    "SD": r"s\.?d\.?|st(?:d|andard)?[ _.]*dev(?:iation)?\.?|std",
    "N": r"n|sample[ _.]size",
}
_NAME_PATTERNS = {
    statistic: re.compile(
        rf"(?:(.+?)[ _.:-]+)??(?:{pattern})|(?:{pattern})[ _.:-]+(?:of )?(.+)", re.IGNORECASE
    )
    for statistic, pattern in _STATISTIC_PATTERNS.items()
}
_SUFFIX = re.compile(r"(?: ?[(\[][^()\[\]]*[)\]])+$")


class Summary(NamedTuple):
    label: str
    names: dict[str, str]
    """The column of each statistic, keyed like `_STATISTIC_PATTERNS`."""


def find_summaries(table: Table) -> list[Summary]:
    """Return each mean that has an SD or SEM beside it, if these are the table's outcome."""
    names = [column.name for column in table.columns]
    if not re.search(_STATISTIC_PATTERNS["Mean"], "\n".join(names).lower()):
        return []
    parsed = [_parse_name(column) for column in table.columns]
    summaries: list[Summary] = []
    used_indices: set[int] = set()
    for index, (statistic, label) in enumerate(parsed):
        if statistic != "Mean":
            continue
        indices = {"Mean": index}
        for step in (1, -1):
            neighbour = index + step
            while 0 <= neighbour < len(names) and neighbour not in used_indices:
                other, other_label = parsed[neighbour]
                is_same_label = other_label.casefold() in ("", label.casefold())
                if not other or other in indices or not is_same_label:
                    break
                indices[other] = neighbour
                neighbour += step
        summary = Summary(label, {key: names[i] for key, i in indices.items()})
        if _has_valid_statistics(table.frame, summary):
            summaries.append(summary)
            used_indices.update(indices.values())
    if not summaries:
        return []
    # In a table such as "age mean, age SD, effect", the mean is a covariate.
    is_last = not any(
        column.kind is Kind.NUMERIC for column in table.columns[max(used_indices) + 1 :]
    )
    is_unlabelled = len(summaries) == 1 and not summaries[0].label and "N" in summaries[0].names
    return summaries if is_last or is_unlabelled else []


def stack_summaries(table: Table, summaries: list[Summary]) -> Table:
    """Stack Prism's layout of X followed by Mean, SD and N for each group; else return `table`."""
    statistics = list(summaries[0].names)
    key, *columns = table.columns
    labels = [summary.label for summary in summaries]
    mean_names = [summary.names["Mean"] for summary in summaries]
    units = {table.get_column(name).unit for name in mean_names}
    suffixes = {"".join(_SUFFIX.findall(name)) for name in mean_names if all(labels)}
    is_prism_layout = (
        len(summaries) > 1
        and statistics in (["Mean", "SD", "N"], ["Mean", "SEM", "N"])
        and all(list(summary.names) == statistics for summary in summaries)
        and [column.name for column in columns]
        == [name for summary in summaries for name in summary.names.values()]
        and key.kind in (Kind.NUMERIC, Kind.DATE)
        and len(units) == 1
        and len(suffixes) <= 1
    )
    if not is_prism_layout:
        return table
    labels = deduplicate_names(label or f"Group {i}" for i, label in enumerate(labels, 1))[0]
    blocks = [
        Block(label, [{field: table.frame[name] for field, name in summary.names.items()}])
        for label, summary in zip(labels, summaries, strict=True)
    ]
    return stack_table(table, [key.name], blocks)


def link_standard_errors(table: Table, summary: Summary) -> Table:
    """Set the mean's `error_column`, and exclude its other statistics from the default inputs."""
    mean_name = summary.names["Mean"]
    mean = table.get_column(mean_name)
    spread_name = summary.names.get("SEM") or summary.names["SD"]
    counts = table.frame[summary.names["N"]] if "N" in summary.names else None
    errors, imputed_count = _compute_standard_errors(
        table.frame[mean_name], table.frame[spread_name], counts, is_sem="SEM" in summary.names
    )
    formula = quote_text(spread_name)
    is_divided = counts is not None and "SEM" not in summary.names
    if is_divided:
        formula += f"/√{quote_text(summary.names['N'])}"
    reason = f"it describes the precision of {quote_text(mean_name)}"
    frame, error_name, added_columns = table.frame, spread_name, []
    if is_divided or imputed_count:
        error_name = deduplicate_names([*frame.columns, f"{summary.label} SE".strip()])[0][-1]
        frame = frame.copy(deep=False)
        frame[error_name] = errors
        added_columns.append(Column(error_name, Kind.NUMERIC, mean.unit, reason))
    notes = [f"The standard errors of {quote_text(mean_name)} are proportional to {formula}."]
    if imputed_count:
        notes.append(
            f"{quote_text(spread_name)} gives no positive standard error in "
            f"{format_count(imputed_count, 'row')}, where the pooled value is used instead."
        )
    columns = [
        replace(column, error_column=error_name)
        if column is mean
        else replace(column, exclusion_reason=reason)
        if column.name in summary.names.values()
        else column
        for column in table.columns
    ]
    return replace(
        table, frame=frame, columns=(*columns, *added_columns), notes=(*table.notes, *notes)
    )


def exclude_other_means(table: Table, summaries: list[Summary]) -> Table:
    """Exclude all means but the last, the default target, from the inputs if another remains."""
    mean_names = [summary.names["Mean"] for summary in summaries]
    if all(column.exclusion_reason or column.name in mean_names for column in table.columns):
        return table
    columns = (
        replace(column, exclusion_reason="it is another measured mean")
        if column.name in mean_names[:-1]
        else column
        for column in table.columns
    )
    return replace(table, columns=tuple(columns))


def _parse_name(column: Column) -> tuple[str, str]:
    """Return the statistic that `column` holds and its label; both are empty for other columns."""
    if column.kind is Kind.NUMERIC and column.exclusion_reason != HIDDEN_REASON:
        name = _SUFFIX.sub("", column.name)
        for statistic, pattern in _NAME_PATTERNS.items():
            if match := pattern.fullmatch(name):
                return statistic, match[1] or match[2] or ""
    return "", ""


def _has_valid_statistics(frame: pd.DataFrame, summary: Summary) -> bool:
    spread_name = summary.names.get("SEM") or summary.names.get("SD")
    if spread_name is None:
        return False
    spreads = frame[spread_name]
    if "N" in summary.names:
        counts = frame[summary.names["N"]].dropna()
        if counts.empty or counts.min() < 0 or (counts % 1).any():
            return False
    return bool(spreads.min() >= 0 and spreads.max() > 0)


def _compute_standard_errors(
    means: pd.Series, spreads: pd.Series, counts: pd.Series | None, *, is_sem: bool
) -> tuple[pd.Series, int]:
    """Return the standard errors, and the number of rows in which they are imputed.

    A row with N = 1 or identical replicates has no usable SD. It takes the pooled SD, since it
    would otherwise be dropped or have infinite weight.
    """
    counts = pd.Series(1.0, means.index) if counts is None else counts
    has_count = counts > 0
    counts = counts.where(has_count, 1.0)
    deviations = spreads * np.sqrt(counts) if is_sem else spreads
    is_usable = deviations > 0
    degrees_of_freedom = (counts[is_usable] - 1).clip(lower=1)
    largest = deviations.max()
    pooled = largest * np.sqrt(
        np.average((deviations[is_usable] / largest) ** 2, weights=degrees_of_freedom)
    )
    errors = deviations.where(is_usable, pooled) / np.sqrt(counts)
    return errors.where(means.notna()), int((means.notna() & ~is_usable).sum())
