"""Summary statistics and histograms of columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evidencelab.data.table import Kind, Table

BIN_COUNT = 20


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: Kind
    value_count: int
    """The number of non-blank cells."""
    blank_count: int
    histogram: tuple[int, ...] = ()
    """Counts in equal bins from `low` to `high`, or the count of each of `levels`."""
    low: float | pd.Timestamp | None = None
    high: float | pd.Timestamp | None = None
    mean: float | pd.Timestamp | None = None
    sd: float | None = None
    """The sample standard deviation; in days for dates."""
    levels: tuple[str, ...] = ()
    """The most frequent levels of a text column, in decreasing order of frequency."""
    level_count: int = 0


def summarise_columns(table: Table) -> tuple[ColumnSummary, ...]:
    return tuple(
        _summarise_column(column.name, column.kind, table.frame[column.name])
        for column in table.columns
    )


def _summarise_column(name: str, kind: Kind, column: pd.Series) -> ColumnSummary:
    present_values = column.dropna()
    common_fields = (name, kind, len(present_values), len(column) - len(present_values))
    if present_values.empty:
        return ColumnSummary(*common_fields)
    if isinstance(column.dtype, pd.CategoricalDtype):
        level_counts = np.bincount(present_values.cat.codes)
        level_count = int(np.count_nonzero(level_counts))
        top_levels = np.argsort(-level_counts, kind="stable")[: min(BIN_COUNT, level_count)]
        return ColumnSummary(
            *common_fields,
            tuple(level_counts[top_levels].tolist()),
            levels=tuple(column.cat.categories[top_levels]),
            level_count=level_count,
        )
    low, high = present_values.min(), present_values.max()
    if column.dtype.kind == "M":
        histogram, mean, sd = _summarise_values(
            ((present_values - low) / pd.Timedelta(days=1)).to_numpy()
        )
        mean_date = low + pd.Timedelta(seconds=round(mean * 86400))
        return ColumnSummary(*common_fields, histogram, low, high, mean_date, sd)
    histogram, mean, sd = _summarise_values(present_values.to_numpy())
    return ColumnSummary(*common_fields, histogram, float(low), float(high), mean, sd)


def _summarise_values(values: np.ndarray) -> tuple[tuple[int, ...], float, float | None]:
    low, high = float(values.min()), float(values.max())
    half_range = high / 2 - low / 2  # Halved, so that the largest floats do not overflow.
    if half_range == 0:
        return (len(values),), low, 0.0 if len(values) > 1 else None
    fractions = (values / 2 - low / 2) / half_range
    # A narrow integer range gets one bin per integer, to avoid empty bins between them.
    has_few_integers = half_range < BIN_COUNT / 2 and not (values % 1).any()
    bin_count = round(high - low) + 1 if has_few_integers else BIN_COUNT
    histogram = np.bincount(
        np.minimum((fractions * bin_count).astype(int), bin_count - 1), minlength=bin_count
    )
    mean = 2 * (low / 2 + half_range * float(fractions.mean()))
    return tuple(histogram.tolist()), mean, half_range * float(fractions.std(ddof=1)) * 2
