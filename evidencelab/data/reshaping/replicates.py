"""Detection of replicates that lie side by side.

Stacking different variables would be a silent misread, so the names, the position of the columns
and their values must all indicate replicates.
"""

import re
from copy import replace
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from evidencelab.data.reshaping.stacking import VALUE_NAME, Block, stack_table
from evidencelab.data.table import HIDDEN_REASON, Kind, Table
from evidencelab.data.tokens import quote_text
from evidencelab.formatting import format_list

MAX_KEY_COLUMNS = 3
MAX_EXAMINED_ROWS = 5_000
SIGNIFICANCE = 0.002

_EXPLICIT_NAME = re.compile(
    r"(?:(.*?)[ _.:-]+)?\(?(?:rep|replicate|repl)[ _.#-]*(\d+)\)?|(.+?)[ :]Y(\d+)", re.IGNORECASE
)
_NUMBERED_NAME = re.compile(r"(.*[^\W\d_]{2}.*?)[ _#-]+(\d+)")
_REPEATED_NAME = re.compile(r"(.+) \(\d+\)")
_REPEAT_STEM = re.compile(r"(?:.* )?(?:trial|run|reading|measurement|repeat)", re.IGNORECASE)
_VARIABLE_STEM = re.compile(
    r"(?:.*[ _])?(?:item|question|var|variable|col|column|feature|factor|lag|pc|dim|wave|visit"
    r"|time|day|week|month|year|quarter|test|exam|score|sensor|channel)s?",
    re.IGNORECASE,
)
_ROW_STATISTIC = re.compile(r"mean|average|avg|sd|stdev|std|sem?|n|cv|%cv", re.IGNORECASE)


class Naming(Enum):
    EXPLICIT = auto()
    """Such as "Control rep 1", or Prism's "A:Y1"."""
    SHARED = auto()
    """One name, followed by blank or identical names."""
    NUMBERED = auto()
    """Such as "Control 1"."""


class _ColumnRun(NamedTuple):
    label: str
    naming: Naming
    names: list[str]


def stack_replicates(table: Table) -> Table:
    """Return `table` in long form if it is key columns followed by replicates, else unchanged."""
    runs = _group_columns([column.name for column in table.columns])
    indices = [index for index, run in enumerate(runs) if len(run.names) > 1]
    if not indices:
        return table
    key_names = [run.names[0] for run in runs[: indices[0]]]
    trailing_names = [run.names[0] for run in runs[indices[-1] + 1 :]]
    runs = runs[indices[0] : indices[-1] + 1]
    if not (
        len(runs) == len(indices) == len({run.label for run in runs})
        and len({run.naming for run in runs}) == 1
        and (0 if len(runs) > 1 else 1) <= len(key_names) <= MAX_KEY_COLUMNS
        and all(map(_ROW_STATISTIC.fullmatch, trailing_names))
        and _has_one_quantity(table, runs)
        and (runs[0].naming is not Naming.NUMBERED or _is_designed(table, key_names, runs))
        and all(_are_exchangeable(table.frame[run.names], run.naming) for run in runs)
    ):
        return table
    if (
        len(runs) == 1
        and _REPEAT_STEM.fullmatch(runs[0].label)
        and runs[0].naming is Naming.NUMBERED
    ):
        runs = [runs[0]._replace(label="")]  # "Trial" names the replicates, not the quantity.
    blocks = [
        Block(run.label, [{VALUE_NAME: table.frame[name]} for name in run.names]) for run in runs
    ]
    # The notes on how blank and repeated headings were renamed no longer apply.
    notes = [note for note in table.notes if not note.startswith("Repeated names were numbered")]
    if trailing_names:
        name_list = format_list([quote_text(name) for name in trailing_names])
        notes.append(f"Skipped the statistics of the replicates: {name_list}.")
    return stack_table(replace(table, notes=tuple(notes)), key_names, blocks)


def _group_columns(names: list[str]) -> list[_ColumnRun]:
    """Partition `names` into runs of adjacent columns whose names indicate one group."""
    keys: list[tuple[str, Naming]] = []
    for index, name in enumerate(names):
        following = names[index + 1] if index + 1 < len(names) else ""
        repeated = _REPEATED_NAME.fullmatch(name)
        is_blank = name == f"column {index + 1}"
        if keys and (is_blank or (repeated and repeated[1] == keys[-1][0])):
            keys.append(keys[-1] if keys[-1][0] != "column 1" else (name, Naming.NUMBERED))
        elif is_blank or following in (f"column {index + 2}", f"{name} (2)"):
            keys.append((name, Naming.SHARED))
        elif match := _EXPLICIT_NAME.fullmatch(name):
            keys.append((match[1] or match[3] or "", Naming.EXPLICIT))
        elif match := _NUMBERED_NAME.fullmatch(name):
            keys.append((match[1], Naming.NUMBERED))
        else:
            keys.append((name, Naming.SHARED))
    return [
        _ColumnRun(label, naming, [name for _, name in pairs])
        for (label, naming), pairs in groupby(zip(keys, names, strict=True), lambda pair: pair[0])
    ]


def _has_one_quantity(table: Table, runs: list[_ColumnRun]) -> bool:
    names = {name for run in runs for name in run.names}
    columns = [column for column in table.columns if column.name in names]
    units = {column.unit for column in columns} - {""}
    label_units = {unit for run in runs for unit in re.findall(r"[(\[](.*)[)\]]$", run.label)}
    is_numeric = all(column.kind is Kind.NUMERIC for column in columns)
    is_hidden = any(column.exclusion_reason == HIDDEN_REASON for column in columns)
    return is_numeric and not is_hidden and len(units) <= 1 and len(label_units) <= 1


def _is_designed(table: Table, key_names: list[str], runs: list[_ColumnRun]) -> bool:
    """Whether numbered columns are replicates: equal runs from 1, beside a monotonic X."""
    if len(key_names) != 1 or table.get_column(key_names[0]).kind is not Kind.NUMERIC:
        return False
    steps = np.diff(table.frame[key_names[0]].dropna().to_numpy())
    expected_numbers = [str(number) for number in range(1, len(runs[0].names) + 1)]
    return (
        bool((steps > 0).all() or (steps < 0).all())
        and (len(runs) > 1 or bool(_REPEAT_STEM.fullmatch(runs[0].label)))
        and not any(_VARIABLE_STEM.fullmatch(run.label) for run in runs)
        and all(
            [re.findall(r"\d+", name)[-1] for name in run.names] == expected_numbers for run in runs
        )
    )


def _are_exchangeable(frame: pd.DataFrame, naming: Naming) -> bool:
    """Whether the columns of `frame` could be repeated measurements of one quantity."""
    frame = frame.head(MAX_EXAMINED_ROWS)
    counts = frame.count()
    if naming is Naming.EXPLICIT:
        return bool(counts.max())
    are_copies = frame.eq(frame.iloc[:, 0], axis=0).all(axis=None)
    if counts.max() < 3 or 3 * counts.min() < counts.max() or are_copies:
        return False
    from scipy.special import stdtrit

    with np.errstate(all="ignore"):
        row_means = frame.mean(axis=1)
        deviations = frame.sub(row_means, axis=0)
        # A column's offset must be explained by noise, or be small beside the variation with X.
        degrees_of_freedom = (counts.max() - 1) * (len(counts) - 1)
        critical_value = stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE / (2 * len(counts)))
        noise_tolerance = critical_value * np.sqrt(deviations.var().mean() / counts)
        tolerance = np.fmax(noise_tolerance, 0.15 * row_means.std())
        # Nor may a column rise faster than the others: its slope on the row means must be near 1.
        correlations = deviations.corrwith(row_means).abs()
        excess_slopes = correlations * deviations.std() / row_means.std()
        t_values = correlations * np.sqrt((counts - 2) / (1 - correlations**2).clip(lower=0))
        critical_values = stdtrit(counts - 2, 1 - SIGNIFICANCE / (2 * len(counts)))
        if ((t_values > critical_values) & (excess_slopes > 0.2)).any():
            return False
        spreads = frame.std()
        max_ratio = 1.5 + 30 / counts.max()
        return bool(
            (deviations.mean().abs() <= tolerance).all()
            and spreads.between(spreads.median() / max_ratio, spreads.median() * max_ratio).all()
        )
