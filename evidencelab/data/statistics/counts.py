"""Recognition of counts among columns of whole numbers."""

import math
import re

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.tokens import split_words

MIN_COUNT_ROWS = 20
MIN_SMALL_FRACTION = 0.05
MAX_MEDIAN = 30
MAX_SCORE = 100
SCALE_MAXIMA = (3, 4, 5, 6, 7, 9, 10)
"""The usual last points of a rating scale that starts at 1."""
MIN_TOP_ROWS, MIN_TOP_FRACTION = 3, 0.02
BOUND_SIGNIFICANCE = 0.005

_SCORE_NAME = re.compile(
    r"\b(scores?|ratings?|rank|grade|scale|likert|percent|percentage|pct|satisfaction)\b"
)


def is_count(name: str, values: Floats) -> bool:
    """Whether the non-blank `values` of column `name` are small counts with no upper bound."""
    if len(values) < MIN_COUNT_ROWS or values.min() < 0:
        return False
    if np.mean(values <= 1) < MIN_SMALL_FRACTION or (values % 1).any():
        return False
    if np.median(values) >= MAX_MEDIAN or not np.ptp(values):
        return False
    # Small counts have ties; a sequence such as 0, 1, 2, … has none.
    has_ties = len(values) > 2 * MAX_MEDIAN or len(np.unique(values)) < len(values)
    return has_ties and not _is_bounded_score(name, values)


def _is_bounded_score(name: str, values: Floats) -> bool:
    maximum = values.max()
    if maximum > MAX_SCORE:
        return False
    if _SCORE_NAME.search(split_words(name)):
        return True
    top_count = np.count_nonzero(values == maximum)
    if values.min() == 1 and maximum in SCALE_MAXIMA and top_count > 1:
        return True
    return bool(
        top_count >= max(MIN_TOP_ROWS, MIN_TOP_FRACTION * len(values))
        and _compute_count_cdf(values, maximum) ** len(values) < BOUND_SIGNIFICANCE
    )


def _compute_count_cdf(values: Floats, limit: float) -> float:
    """P(y ≤ `limit`) for the negative binomial, or Poisson, with the moments of `values`."""
    from scipy.special import betainc, pdtr

    mean, variance = values.mean(), values.var()
    if variance < mean or math.isclose(variance, mean):
        return float(pdtr(limit, mean))
    return float(betainc(mean**2 / (variance - mean), limit + 1, mean / variance))
