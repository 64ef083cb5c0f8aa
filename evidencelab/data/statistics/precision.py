"""The precision in which numbers were recorded, inferred from their values."""

import math

import numpy as np
from scipy.special import bdtrc

from evidencelab.arrays import Floats, Integers
from evidencelab.data.statistics.duplicates import group_equal_rows

SIGNIFICANT_DIGITS = 12
SIGNIFICANCE_LEVEL = 1e-4
MAX_RELATIVE_STEP = 0.25
"""In standard deviations. Values coarser than this are round numbers, not rounded ones."""
SINGLE_PRECISION = float(np.finfo(np.float32).eps)
MAX_SINGLE_PRECISION_ERROR = 1e-5
"""In standard deviations, so that a large offset does not make a column's values agree."""


def count_decimals(values: Floats) -> Integers:
    """Count the decimal places of each value; negative for multiples of 10, 100 and so on."""
    min_decimals = -math.floor(math.log10(np.abs(values).max() or 1.0))
    decimals = np.full(len(values), min_decimals + SIGNIFICANT_DIGITS)
    for decimal_count in range(min_decimals + SIGNIFICANT_DIGITS - 1, min_decimals - 1, -1):
        scaled = values * 10.0**decimal_count
        decimals[np.abs(scaled - np.rint(scaled)) <= 4e-15 * np.abs(scaled)] = decimal_count
    return decimals


def estimate_tolerances(column: Floats) -> Floats:
    """Estimate, per cell, the distance within which values agree to the recorded precision."""
    values, inverse = np.unique(column, return_inverse=True)
    decimals, deviation = count_decimals(values), float(column.std()) or 1.0
    coarsest = int(decimals.max())
    # A tenth of the values end in 0 by chance; only a significant excess is a second precision.
    for decimal_count in np.unique(decimals)[-2::-1].tolist():
        if 10.0**-decimal_count > MAX_RELATIVE_STEP * deviation:
            break
        observed, total = int((decimals <= decimal_count).sum()), int((decimals <= coarsest).sum())
        if bdtrc(observed - 1, total, 10.0 ** (decimal_count - coarsest)) < SIGNIFICANCE_LEVEL:
            coarsest = decimal_count
    # Neighbours on one grid are a whole step apart, and must not agree.
    steps = 0.9999 * 10.0 ** -np.maximum(decimals, coarsest)
    # At the limit of `count_decimals` the digits show no rounding.
    steps[steps < 10.0 ** (0.5 - SIGNIFICANT_DIGITS) * np.abs(values).max()] = 1e-30 * deviation
    conversion = np.minimum(
        SINGLE_PRECISION * np.abs(values), MAX_SINGLE_PRECISION_ERROR * deviation
    )
    return np.maximum(steps, conversion)[inverse]


def estimate_step(values: Floats) -> float:
    """Estimate the spacing of the coarsest regular grid through sorted, distinct `values`."""
    gaps = np.diff(values)
    multiples = gaps / gaps.min()
    if np.abs(multiples - np.rint(multiples)).max() < 1e-4:
        return float(gaps.min())
    unit = 10.0 ** -int(count_decimals(values).max())
    return unit * max(int(np.gcd.reduce(np.rint(gaps / unit).astype(int))), 1)


def group_matching_rows(matrix: Floats, tolerances: Floats) -> Integers:
    """Return a group index (n,) for the rows of `matrix` (n, d).

    Two rows match if every cell agrees within the larger of their `tolerances` (n, d).
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    first_indices, groups = group_equal_rows(matrix)
    matrix, tolerances = matrix[first_indices], tolerances[first_indices]
    row_count = len(first_indices)
    scaled = matrix / tolerances.max(axis=0)
    # Linking only nearest neighbours keeps the graph linear in the row count.
    nearest = KDTree(scaled).query(scaled, k=2, p=np.inf, distance_upper_bound=1.0)[1][:, 1]
    left = np.flatnonzero(nearest < row_count)
    right = nearest[left]
    limits = np.maximum(tolerances[left], tolerances[right])
    is_match = (np.abs(matrix[left] - matrix[right]) <= limits).all(axis=1)
    graph = coo_array(
        (np.ones(is_match.sum()), (left[is_match], right[is_match])), shape=(row_count, row_count)
    )
    return connected_components(graph, directed=False)[1][groups]
