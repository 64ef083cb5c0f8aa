"""Calibration, ROC curves and confusion counts from leave-one-out class probabilities."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from scipy.special import betaincinv

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.inference.discrete_prediction import ClassPrediction
from evidencelab.inference.laplace.predictor import LaplacePredictor

MAX_ROC_POINTS = 200
MAX_BINS, MIN_BINS, ROWS_PER_BIN = 10, 3, 25
MIN_POOLED_FRACTION, MIN_POOLED_ROWS = 0.1, 20


class CalibrationBin(msgspec.Struct, frozen=True):
    """`low` and `high` bound the exact 95% confidence interval of `frequency`."""

    probability: float = msgspec.field(name="probability")
    frequency: float = msgspec.field(name="frequency")
    low: float = msgspec.field(name="low")
    high: float = msgspec.field(name="high")
    count: int = msgspec.field(name="count")


class LevelPerformance(msgspec.Struct, frozen=True):
    """One level against the rest. `auc` is exact; the ROC curve is thinned."""

    level: str = msgspec.field(name="level")
    auc: float = msgspec.field(name="auc")
    false_positive_rates: tuple[float, ...] = msgspec.field(name="false_positive_rates")
    true_positive_rates: tuple[float, ...] = msgspec.field(name="true_positive_rates")
    calibration: tuple[CalibrationBin, ...] = msgspec.field(name="calibration")


@dataclass(frozen=True, eq=False)
class HeldOutClasses:
    """`probabilities` is levels × rows of `design`, which has the model's inputs alone.

    Leaving a row out lowers the probability of its own class. Among rows with equal inputs, that
    would order the outcomes exactly backwards, so such rows are treated as ties.
    """

    design: Design
    levels: tuple[str, ...]
    probabilities: Floats

    @staticmethod
    def from_predictor(predictor: LaplacePredictor) -> HeldOutClasses:
        prediction = ClassPrediction([predictor.leave_one_out])
        return HeldOutClasses(predictor.design, prediction.levels, prediction.level_probabilities)

    @property
    def reported_levels(self) -> range:
        """The indices of every level, or of the positive one of two."""
        return range(len(self.levels) == 2, len(self.levels))

    @cached_property
    def trials(self) -> Floats:
        return np.ones(self.design.row_count) if self.design.sizes is None else self.design.sizes

    @cached_property
    def counts(self) -> Floats:
        """The observed number of each level in each row (levels × rows)."""
        y = self.design.y
        if len(self.levels) == 2:
            return np.array([self.trials - y, y])
        return (np.arange(len(self.levels))[:, None] == y).astype(float)

    @cached_property
    def groups(self) -> Integers:
        """An index that rows with equal inputs share."""
        return group_equal_rows(self.design.x)[1]

    @cached_property
    def pooled_probabilities(self) -> Floats:
        """`probabilities`, averaged within groups so large that one row has little influence."""
        sizes, row_count = np.bincount(self.groups), self.design.row_count
        is_large = sizes >= min(max(MIN_POOLED_FRACTION * row_count, MIN_POOLED_ROWS), row_count)
        means = np.array([np.bincount(self.groups, row) / sizes for row in self.probabilities])
        return np.where(is_large[self.groups], means[:, self.groups], self.probabilities)

    def count_confusion(self, threshold: float | None) -> Floats:
        """Count outcomes by observed and predicted level; `threshold` applies to two levels."""
        probabilities = self.pooled_probabilities
        predicted = (
            probabilities.argmax(axis=0) if threshold is None else probabilities[1] > threshold
        )
        return np.array([np.bincount(predicted, row, len(self.levels)) for row in self.counts])

    def compute_brier_score(self) -> float:
        """Compute the mean squared error of the probabilities, summed over `reported_levels`."""
        probabilities, counts = self.probabilities, self.counts
        errors = counts * (1 - probabilities) ** 2 + (self.trials - counts) * probabilities**2
        return float(errors[self.reported_levels].sum() / self.trials.sum())

    def assess_level(self, index: int) -> LevelPerformance:
        rates = self._compute_roc(index)
        auc = float(np.trapezoid(rates[1], rates[0]))
        if rates.shape[1] > MAX_ROC_POINTS:
            distances = rates.sum(axis=0)
            retained_indices = distances.searchsorted(np.linspace(0, distances[-1], MAX_ROC_POINTS))
            rates = rates[:, np.unique(retained_indices)]
        false_rates, true_rates = map(tuple, rates.tolist())
        return LevelPerformance(
            self.levels[index], auc, false_rates, true_rates, self._bin_probabilities(index)
        )

    def _compute_roc(self, index: int) -> Floats:
        """Compute the false and true positive rates (2 × points), from (0, 0) to (1, 1)."""
        order = np.argsort(-self.probabilities[index], kind="stable")
        is_last = (np.diff(self.probabilities[index, order]) != 0) & (
            np.diff(self.groups[order]) != 0
        )
        positives = self.counts[index, order]
        totals = np.cumsum([self.trials[order] - positives, positives], axis=1)
        totals = np.pad(totals[:, np.append(is_last, True)], ((0, 0), (1, 0)))
        return totals / np.maximum(totals[:, -1:], 1)

    def _bin_probabilities(self, index: int) -> tuple[CalibrationBin, ...]:
        """Bin by quantiles of the probability, never splitting a tie."""
        probabilities, total = self.pooled_probabilities[index], self.trials.sum()
        bin_count = int(np.clip(total // ROWS_PER_BIN, MIN_BINS, MAX_BINS))
        ties = np.unique(probabilities, return_inverse=True)[1]
        tie_sizes = np.bincount(ties, self.trials)
        bins = ((np.cumsum(tie_sizes) - tie_sizes / 2) * bin_count / total).astype(int)[ties]
        weights = (self.trials, self.counts[index], self.trials * probabilities)
        return tuple(
            CalibrationBin(
                expected / size,
                observed / size,
                float(betaincinv(observed, size - observed + 1, 0.025)) if observed else 0.0,
                float(betaincinv(observed + 1, size - observed, 0.975)) if observed < size else 1.0,
                round(size),
            )
            for size, observed, expected in np.transpose(
                [np.bincount(bins, w) for w in weights]
            ).tolist()
            if size
        )
