"""Rows averaged in bins that are narrower than any detectable structure, to start a search."""

import math

import numpy as np

from evidencelab.arrays import Flags, Integers
from evidencelab.inference.solvers.row_compression import Rows

MIN_LEVEL, MAX_LEVEL = 7, 30
"""Level k divides the range of the input into 2ᵏ bins."""
EXTRA_LEVELS = 2
CRITICAL_Z = 3.5


def bin_rows(rows: Rows, row_count: int) -> Rows:
    """Average the sorted, distinct `rows` of one input, which stand for `row_count` rows.

    Bins are doubled until a lack-of-fit test shows more variance between halves than within them.
    """
    z = rows.z[:, 0]
    cells = ((z - z[0]) * ((2**MAX_LEVEL - 1) / (z[-1] - z[0]))).astype(np.int64)
    first_level = min(MAX_LEVEL, math.ceil(math.log2(len(rows))) + EXTRA_LEVELS)
    if len(rows) > 2 * _count_runs(cells >> (MAX_LEVEL - first_level)):
        first_level = MAX_LEVEL  # the rows are clustered
    levels = [rows]
    cells >>= MAX_LEVEL - first_level
    for _ in range(first_level, MIN_LEVEL - EXTRA_LEVELS, -1):
        finer, is_start = levels[-1], np.append(True, cells[1:] != cells[:-1])
        coarser, cells = _merge_runs(finer, is_start), cells[is_start] >> 1
        between_count, within_count = len(finer) - len(coarser), row_count - len(finer)
        if between_count and within_count:
            between = (coarser.residual_offset - finer.residual_offset) / between_count
            spread = math.sqrt(2 / between_count + 2 / within_count)
            max_between = finer.residual_offset / within_count * math.exp(CRITICAL_Z * spread)
            if between > max_between:
                break
        levels.append(coarser)
    return levels[max(len(levels) - EXTRA_LEVELS, 0)]


def merge_rows_within(rows: Rows, width: float) -> Rows:
    """Average the sorted `rows` of one input in bins of this `width`."""
    cells = np.floor(rows.z[:, 0] / width)
    return _merge_runs(rows, np.append(True, cells[1:] != cells[:-1]))


def _count_runs(cells: Integers) -> int:
    return 1 + int(np.count_nonzero(np.diff(cells)))


def _merge_runs(rows: Rows, is_start: Flags) -> Rows:
    groups = np.cumsum(is_start) - 1
    weights = np.bincount(groups, rows.precisions)
    z, y = (np.bincount(groups, rows.precisions * v) / weights for v in (rows.z[:, 0], rows.y))
    squares = float(rows.precisions @ np.square(rows.y - y[groups]))
    return Rows(z[:, None], y, weights, rows.centred, rows.residual_offset + squares)
