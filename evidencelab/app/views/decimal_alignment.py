"""Formatting of a numeric column with aligned decimal points."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.row_formatting import format_cell_value
from evidencelab.formatting import format_number

SAMPLE_SIZE = 200
RANGE_SIGNIFICANT_DIGITS = 6
MAX_DECIMALS = 10
MAX_FIXED_POINT_VALUE = 1e12


class DecimalAlignedColumn:
    """Formats `values` with a common number of decimals, estimated from a sample.

    A value that this precision would misrepresent is formatted individually.
    """

    def __init__(self, values: Floats) -> None:
        self.values = values
        sample = values[:: max(len(values) // SAMPLE_SIZE, 1)]
        sample = sample[np.abs(sample) < MAX_FIXED_POINT_VALUE]
        value_range = float(np.ptp(sample) or abs(sample[0])) if len(sample) else 0.0
        max_decimals = RANGE_SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(value_range or 1))
        max_decimals = min(max(max_decimals, 2), MAX_DECIMALS)
        exact_decimals = (
            decimals
            for decimals in range(max_decimals + 1)
            if (sample.round(decimals) == sample).all()
        )
        self.decimals = next(exact_decimals, -1)
        self.is_rounded = self.decimals < 0
        if self.is_rounded:
            self.decimals = max_decimals

    def format_value(self, row: int) -> str:
        value = float(self.values[row])
        if abs(value) < MAX_FIXED_POINT_VALUE:
            keeps_digits = self.is_rounded and abs(value) >= 10.0 ** (1 - self.decimals)
            if keeps_digits or round(value, self.decimals) == value:
                return f"{value:z.{self.decimals}f}".replace("-", "−")
            if self.is_rounded:
                return format_number(value)
        return format_cell_value(value)
