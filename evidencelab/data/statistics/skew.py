"""Detection of skewed columns that benefit from a log transform."""

from collections.abc import Iterable

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.table import Kind, Table

MIN_SKEWNESS = 1.0
MIN_RANGE_RATIO = 30
MIN_VALUE_COUNT, MAX_SAMPLE_SIZE = 10, 2_000


def needs_log_transform(values: Floats) -> bool:
    """Whether `values` are positive and right-skewed, and the log halves their skewness."""
    if values.min() <= 0:
        return False
    skewness = _compute_skewness(values)
    return skewness > MIN_SKEWNESS and abs(_compute_skewness(np.log(values))) < skewness / 2


def find_skewed_inputs(table: Table, names: Iterable[str]) -> list[str]:
    """Return the numeric `names` that are skewed over too wide a range for one bandwidth."""
    numeric = {column.name for column in table.columns if column.kind is Kind.NUMERIC}
    return [
        name for name in names if name in numeric and _is_skewed_input(table.frame[name].to_numpy())
    ]


def _is_skewed_input(values: Floats) -> bool:
    sample = values[:: len(values) // MAX_SAMPLE_SIZE + 1]
    sample = sample[~np.isnan(sample)]
    if len(sample) < MIN_VALUE_COUNT or sample.max() / MIN_RANGE_RATIO < sample.min():
        return False
    return needs_log_transform(sample) and not (values <= 0).any()


def _compute_skewness(values: Floats) -> float:
    scaled = values / np.abs(values).max()  # so that no square overflows
    standardised = (scaled - scaled.mean()) / scaled.std()
    return float((standardised * standardised) @ standardised) / len(values)
