"""A fast test for structure that a fit has left in its residuals."""

import math
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from evidencelab.arrays import Floats, Integers

BIN_COUNT, BINS_PER_CELL = 32, 4
MAX_PAIRED_COLUMNS = 25
FALSE_ALARM_RATE = 0.005


def find_patterned_columns(z: Floats, residuals: Floats) -> list[int]:
    """Return the column or pair of `z` in whose bins the residuals' means differ most, if any."""
    bins = [_assign_bins(column) for column in z.T]
    p_values = {(index,): _test_bin_means(codes, residuals) for index, codes in enumerate(bins)}
    cells = [codes // BINS_PER_CELL if codes.max() > BINS_PER_CELL else codes for codes in bins]
    pair_p_values = {
        (first, second): _test_bin_means(cells[first] * BIN_COUNT + cells[second], residuals)
        for first, second in combinations(range(min(len(bins), MAX_PAIRED_COLUMNS)), 2)
    }
    for tests in (p_values, pair_p_values):
        columns, p_value = min(tests.items(), key=lambda item: item[1], default=((), math.inf))
        if p_value * len(tests) < FALSE_ALARM_RATE:
            return list(columns)
    return []


def _assign_bins(column: Floats) -> Integers:
    edges = np.unique(np.quantile(column, np.arange(BIN_COUNT) / BIN_COUNT, method="lower"))
    return np.searchsorted(edges, column, side="right") - 1


def _test_bin_means(bins: Integers, residuals: Floats) -> float:
    """Return the p-value of zero means, allowing each bin its own variance."""
    sums, squares = (np.bincount(bins, values) for values in (residuals, residuals**2))
    is_occupied = squares > 0
    statistic = (sums[is_occupied] ** 2 / squares[is_occupied]).sum()
    return float(chdtrc(max(is_occupied.sum(), 1), statistic))
