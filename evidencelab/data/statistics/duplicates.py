"""Grouping of exactly equal rows."""

import numpy as np

from evidencelab.arrays import Floats, Integers, create_rng


def group_equal_rows(matrix: Floats) -> tuple[Integers, Integers]:
    """Return the first row index of each group (g,) and the group index of each row (n,).

    `matrix` is (n, d) with n ≥ 1. If d = 1, the groups are in increasing order of value.
    """
    row_count, column_count = matrix.shape
    if column_count == 1:
        order = np.argsort(matrix[:, 0], kind="stable")
    else:
        # Sorting by a random projection makes equal rows adjacent. It is summed column by
        # column because a matrix product may round equal rows differently.
        key = np.zeros(row_count)
        for column, factor in enumerate(1 + create_rng().random(int(column_count))):
            key += factor * matrix[:, column]
        order = np.argsort(key, kind="stable")
    starts = np.zeros(row_count, dtype=bool)
    starts[0] = True
    for column in range(column_count):
        values = matrix[order, column]
        starts[1:] |= values[1:] != values[:-1]
    groups = np.empty(row_count, dtype=int)
    groups[order] = np.cumsum(starts) - 1
    return order[starts], groups
