"""Priors on the slopes, which turn a fit into a Bayes factor, and priors on the subsets.

Throughout, `unexplained` is 1 − R², m = n − 1, and s = g/(1 + g) shrinks the least-squares slopes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, binom

from evidencelab.arrays import Floats, Integers
from evidencelab.selection.subsets.design import RESOLUTION, SubsetDesign

JZS_SCALE = 2**0.5 / 4
EXACT_FIT = RESOLUTION**2
LOG_ZERO = -1e300  # the log of probability 0; finite, so that differences are never NaN


class Scores(NamedTuple):
    """Per subset. The slopes have mean `shrinkage`·b and covariance
    `shrinkage_variance`·bbᵀ + `noise`·(XᵀX)⁻¹, where b is the least-squares solution."""

    log_bayes_factor: Floats
    shrinkage: Floats
    shrinkage_variance: Floats
    noise: Floats

    def shrink_estimates(self, estimates: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Convert b and its unscaled `variances` (subsets × contrasts) to posterior moments."""
        spread = self.shrinkage_variance[:, None] * estimates**2
        return self.shrinkage[:, None] * estimates, spread + self.noise[:, None] * variances


type Scorer = Callable[[Integers, Floats], Scores]


def compute_unexplained_fraction(residual_norm: Floats) -> Floats:
    """1 − R², floored so that rounding cannot decide between exact fits."""
    return np.clip(residual_norm**2, EXACT_FIT, 1.0)


def compute_bic_log_bayes_factor(
    row_count: int, slope_counts: Integers, unexplained: Floats
) -> Floats:
    return -(row_count * np.log(unexplained) + slope_counts * np.log(row_count)) / 2


def _score_g_prior(
    m: int, slope_counts: Integers | int, unexplained: Floats, g: Floats | float
) -> Scores:
    shrinkage = g / (1 + g)
    residual_fraction = (1 + g * unexplained) / (1 + g)
    log_factor = -(slope_counts * np.log1p(g) + m * np.log(residual_fraction)) / 2
    zeros = np.zeros_like(residual_fraction)
    return Scores(log_factor, shrinkage + zeros, zeros, shrinkage * residual_fraction / (m - 2))


@dataclass(frozen=True)
class BicScorer:
    """Scores by BIC, with the least-squares slopes and standard errors."""

    row_count: int

    def __call__(self, slope_counts: Integers, unexplained: Floats) -> Scores:
        m = self.row_count - 1
        # The variance of a Student-t whose scale is the usual standard error.
        noise = unexplained / (m - slope_counts) * (m / (m - 2))
        log_factor = compute_bic_log_bayes_factor(self.row_count, slope_counts, unexplained)
        return Scores(log_factor, np.ones_like(noise), np.zeros_like(noise), noise)


def _create_unit_scorer(design: SubsetDesign, _scale: float) -> Scorer:
    return lambda slope_counts, unexplained: _score_g_prior(
        design.row_count - 1, slope_counts, unexplained, design.row_count
    )


def _create_empirical_bayes_scorer(design: SubsetDesign, _scale: float) -> Scorer:
    m = design.row_count - 1

    def score_fits(slope_counts: Integers, unexplained: Floats) -> Scores:
        f_statistic = (1 / unexplained - 1) * (m - slope_counts) / np.maximum(slope_counts, 1)
        return _score_g_prior(m, slope_counts, unexplained, np.maximum(f_statistic - 1, 0))

    return score_fits


class _JzsScorer:
    """Zellner's prior integrated over g ~ InverseGamma(½, n r²/2).

    The integrals depend only on the number of slopes and on t = log(1 + R²/((1 − R²) r²)). They
    are tabulated in t for each number of slopes met, and read off by cubic interpolation.
    """

    _STEP = 0.04

    def __init__(self, design: SubsetDesign, scale: float) -> None:
        self._row_count, self._scale = design.row_count, scale
        min_unexplained = compute_unexplained_fraction(design.r_factor[-1, -1])
        self._knot_count = int(self._to_table_position(min_unexplained)) + 5
        self._is_tabulated = np.zeros(len(design.r_factor), bool)
        self._table = np.zeros((4, len(design.r_factor), self._knot_count))

    def __call__(self, slope_counts: Integers, unexplained: Floats) -> Scores:
        for slope_count in np.unique(slope_counts[~self._is_tabulated[slope_counts]]).tolist():
            self._table[:, slope_count], self._is_tabulated[slope_count] = (
                self._integrate_over_g(slope_count),
                True,
            )
        position = self._to_table_position(unexplained)
        first_knot = np.clip(position.astype(int) - 1, 0, self._knot_count - 4)
        a = position - first_knot
        b, c, d = a - 1, a - 2, a - 3
        first_knot += slope_counts * self._knot_count
        table = self._table.reshape(4, -1)
        lagrange = (b * c * d / -6, a * c * d / 2, a * b * d / -2, a * b * c / 6)
        values = np.zeros((4, len(a)))
        for offset, weight in enumerate(lagrange):
            values += table.take(first_knot + offset, axis=1) * weight
        log_factor = values[0] - (self._row_count - 1) / 2 * np.log(unexplained)
        return Scores(np.where(slope_counts > 0, log_factor, 0.0), values[1], *np.exp(values[2:]))

    def _to_table_position(self, unexplained: Floats) -> Floats:
        return np.log1p((1 / unexplained - 1) / self._scale**2) / self._STEP

    def _integrate_over_g(self, slope_count: int) -> Floats:
        """Apply the trapezoid rule in log g, which converges geometrically for this integrand."""
        m, rate = self._row_count - 1, self._row_count * self._scale**2 / 2
        odds = np.expm1(np.arange(self._knot_count) * self._STEP)[:, None] * self._scale**2
        log_g = np.arange(
            np.log(rate / (slope_count + 40)) - 1,
            np.log(1 + rate + m * odds.max()) + 4 + 44 / (slope_count + 1),
            step := min(0.35, (slope_count + 1) ** -0.5),
        )
        g = np.exp(log_g)
        log_prior = (np.log(rate / np.pi) - log_g) / 2 - rate / g
        # Omits the factor (1 − R²)^(−m/2), which would dominate the interpolation error.
        log_terms = log_prior - (slope_count * np.log1p(g) + m * np.log1p(odds / (1 + g))) / 2
        weights, log_total = normalise_log_weights(log_terms, axis=1)
        complement = 1 / (1 + g)
        mean_complement = weights @ complement
        variance = np.sum(weights * (complement - mean_complement[:, None]) ** 2, axis=1)
        noise = (
            np.sum(weights * g * complement * (1 + odds * complement), axis=1)
            / (1 + odds[:, 0])
            / (m - 2)
        )
        return np.array(
            [log_total + np.log(step), 1 - mean_complement, np.log(variance), np.log(noise)]
        )


def normalise_log_weights(log_weights: Floats, axis: int = -1) -> tuple[Floats, Floats]:
    """Return probabilities that sum to 1 along `axis`, and the log of the total weight."""
    probabilities, maximum = _exponentiate_shifted(log_weights, axis)
    total = probabilities.sum(axis=axis, keepdims=True)
    probabilities /= total
    return probabilities, (maximum + np.log(total)).squeeze(axis)


def compute_log_sum(log_weights: Floats, axis: int = -1) -> Floats:
    """Compute `scipy.special.logsumexp`, with less overhead."""
    weights, maximum = _exponentiate_shifted(log_weights, axis)
    return maximum.squeeze(axis) + np.log(weights.sum(axis=axis))


def _exponentiate_shifted(log_weights: Floats, axis: int) -> tuple[Floats, Floats]:
    maximum = log_weights.max(axis=axis, keepdims=True)
    relative = log_weights - maximum
    relative.clip(-100.0, 0.0, out=relative)  # subnormal numbers are slow
    return np.exp(relative, out=relative), maximum


PRIORS: dict[str, Callable[[SubsetDesign, float], Scorer]] = {
    "jzs": _JzsScorer,
    "unit": _create_unit_scorer,
    "eb": _create_empirical_bayes_scorer,
    "bic": lambda design, _scale: BicScorer(design.row_count),
}

# The log prior of one subset with `size` of the `free_count` inputs.
MODEL_PRIORS: dict[str, Callable[[Integers, int], Floats]] = {
    "beta-binomial": lambda size, free_count: betaln(size + 1, free_count - size + 1),
    "uniform": lambda size, free_count: np.full(len(size), -free_count * np.log(2)),
}


@dataclass(frozen=True)
class SubsetPrior:
    """A model prior, truncated to subsets whose free terms have at most `max_slopes` slopes."""

    log_by_size: Floats  # of one subset, by its number of free terms
    slope_counts: Integers  # of the free terms
    max_slopes: int  # in total, excluding those of forced terms

    @classmethod
    def from_name(cls, name: str, design: SubsetDesign) -> SubsetPrior:
        max_slopes = design.max_slopes - int(design.slope_counts[: design.forced_count].sum())
        log_by_size = MODEL_PRIORS[name](np.arange(design.free_count + 1), design.free_count)
        return cls(log_by_size, design.slope_counts[design.forced_count :], max_slopes)

    @property
    def is_truncated(self) -> bool:
        return bool(self.slope_counts.sum() > self.max_slopes)

    def compute_log_weight(self, sizes: Integers, slope_counts: Integers) -> Floats:
        return np.where(slope_counts <= self.max_slopes, self.log_by_size[sizes], LOG_ZERO)

    def compute_size_probabilities(self) -> Floats:
        mass = np.exp(self.log_by_size) * _count_subsets(self.slope_counts, self.max_slopes)
        return mass / mass.sum()

    def compute_log_inclusion_odds(self) -> Floats:
        """Return the prior log odds of each free term; −inf if it exceeds `max_slopes` alone."""
        subset_prior, log_odds = np.exp(self.log_by_size), np.zeros(len(self.slope_counts))
        for slope_count in np.unique(self.slope_counts):
            other_counts = np.delete(self.slope_counts, np.argmax(self.slope_counts == slope_count))
            included_mass = subset_prior[1:] @ _count_subsets(
                other_counts, self.max_slopes - slope_count
            )
            excluded_mass = subset_prior[:-1] @ _count_subsets(other_counts, self.max_slopes)
            log_odds[self.slope_counts == slope_count] = (
                np.log(included_mass / excluded_mass) if included_mass else -np.inf
            )
        return log_odds


def _count_subsets(slope_counts: Integers, max_slopes: int) -> Floats:
    """Count, for each subset size, the subsets with at most `max_slopes` slopes in total."""
    if slope_counts.sum() <= max_slopes:
        return binom(len(slope_counts), np.arange(len(slope_counts) + 1))
    subset_counts = np.zeros((len(slope_counts) + 1, slope_counts.sum() + 1))
    subset_counts[0, 0] = 1
    for slope_count in slope_counts:
        subset_counts[1:, slope_count:] += subset_counts[:-1, :-slope_count].copy()
    return subset_counts[:, : max(max_slopes + 1, 0)].sum(axis=1)
