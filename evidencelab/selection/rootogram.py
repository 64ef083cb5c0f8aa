"""Observed frequencies of counts, beside those expected from leave-one-out predictions."""

import math
from copy import replace

import msgspec
import numpy as np

from evidencelab.inference.discrete_prediction import CountPrediction
from evidencelab.inference.laplace.predictor import LaplacePredictor
from evidencelab.inference.results import compute_midpoints

MAX_BINS = 40
MAX_PREDICTED_ROWS = 1_000


class CountBin(msgspec.Struct, frozen=True):
    """The counts from `low` to `high` inclusive; `high` is None in the last bin."""

    low: int = msgspec.field(name="low")
    high: int | None = msgspec.field(name="high")
    observed: int = msgspec.field(name="observed")
    expected: float = msgspec.field(name="expected")


def compute_count_bins(predictor: LaplacePredictor) -> tuple[CountBin, ...]:
    """Bin the counts in equal widths, with an open last bin.

    On a large table, rows at evenly spaced quantiles of the expected count stand for the rest.
    """
    design, mixture = predictor.design, predictor.leave_one_out
    y, means = design.y, mixture.means + np.log(1 if design.sizes is None else design.sizes)
    ranks = len(y) * compute_midpoints(min(len(y), MAX_PREDICTED_ROWS))
    rows = np.argsort(means[0, 0])[ranks.astype(int)]
    prediction = CountPrediction(
        [replace(mixture, means=means[..., rows], covariances=mixture.covariances[..., rows])]
    )
    last_count = y.max() + 1 if y.max() < MAX_BINS else np.quantile(y, 0.99) + 1
    width = math.ceil(last_count / MAX_BINS)
    lows = width * np.arange(math.ceil(last_count / width) + 1)
    cumulative = [len(y) * prediction.compute_cdf(low - 1.0).mean() for low in lows]
    expected = np.maximum(np.diff(cumulative, append=len(y)), 0)
    observed = np.bincount(lows.searchsorted(y, "right") - 1, minlength=len(lows))
    highs = [*(lows[1:] - 1).tolist(), None]
    return tuple(
        map(CountBin, lows.tolist(), highs, observed.tolist(), expected.tolist(), strict=True)
    )
