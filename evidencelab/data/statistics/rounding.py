"""The rounding error of a numeric column."""

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.statistics.precision import count_decimals


def estimate_rounding_error(values: Floats) -> Floats:
    """Return half a unit in the last recorded digit of each value.

    Both a fixed count of decimals and a fixed count of significant digits are recognised.
    """
    decimals, nonzero = count_decimals(values), values != 0
    steps = np.full(len(values), 10.0 ** -decimals.max())
    exponents = np.floor(np.log10(np.abs(values[nonzero])))
    significant = 10.0 ** (exponents - (decimals[nonzero] + exponents).max())
    steps[nonzero] = np.maximum(steps[nonzero], significant)
    return steps / 2


def is_regular_grid(values: Floats) -> bool:
    """Whether the distinct values are evenly spaced and equally frequent, as in a design."""
    levels, counts = np.unique(values, return_counts=True)
    gaps = np.diff(levels)
    return bool(len(levels) > 1 and np.ptp(counts) == 0 and np.ptp(gaps) <= 1e-6 * gaps[0])
