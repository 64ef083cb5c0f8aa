"""Subsets of a logistic or count regression, scored from their likelihood ratios.

With z the fall in deviance from the constant model and p slopes, Zellner's prior gives the
test-based Bayes factor (1 + g)^(−p/2) exp(sz/2), and shrinks the slopes by s = g/(1 + g).
"""

import math
from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers
from evidencelab.models.likelihoods.base import Likelihood
from evidencelab.selection.subsets.design import Inputs, SubsetDesign
from evidencelab.selection.subsets.fits import SubsetFits, fit_subsets
from evidencelab.selection.subsets.glm_fits import GlmFitter
from evidencelab.selection.subsets.posterior import (
    TOP_MODEL_COUNT,
    Marginals,
    Progress,
    SubsetPosterior,
)
from evidencelab.selection.subsets.priors import (
    LOG_ZERO,
    Scores,
    SubsetPrior,
    normalise_log_weights,
)

MAX_EXACT_INPUTS = 16
SAMPLED_FIT_COUNT = 20_000
"""About the number of distinct subsets that sampling visits."""
MAX_EXACT_COST = 1e11
"""In multiplications; about ten seconds."""
MIN_ROWS_PER_SLOPE = 20
UNBOUNDED_VARIANCE = 100.0
"""Of a slope per standard deviation, in a fit that diverges."""
_BATCH_SIZE = 256
_DRAW_COUNT = 500
_JZS_GRID_SIZE = 400

type DevianceScorer = Callable[[Integers, Floats, int, float], Scores]
"""Takes the slope counts, the falls in deviance, the number of rows and the JZS scale."""


def _score_fixed_g(slope_counts: Integers, statistics: Floats, g: Floats | float) -> Scores:
    shrinkage = g / (1 + g) + np.zeros_like(statistics)
    log_factor = (shrinkage * statistics - slope_counts * np.log1p(g)) / 2
    return Scores(log_factor, shrinkage, np.zeros_like(shrinkage), shrinkage)


def _score_bic(slope_counts: Integers, statistics: Floats, row_count: int, _: float) -> Scores:
    ones = np.ones_like(statistics)
    return Scores((statistics - slope_counts * math.log(row_count)) / 2, ones, 0 * ones, ones)


def _score_jzs(slope_counts: Integers, statistics: Floats, row_count: int, scale: float) -> Scores:
    """Integrate over g ~ InverseGamma(½, n r²/2), by the trapezoid rule in log g."""
    rate, counts, statistics = row_count * scale**2 / 2, slope_counts[:, None], statistics[:, None]
    low = np.log(rate / (counts + 40)) - 1
    step = (np.log(1 + rate + statistics) + 4 + 44 / (counts + 1) - low) / _JZS_GRID_SIZE
    log_g = low + step * np.arange(_JZS_GRID_SIZE)
    scores = _score_fixed_g(counts, statistics, g := np.exp(log_g))
    log_prior = (math.log(rate / math.pi) - log_g) / 2 - rate / g + np.log(step)
    weights, log_factor = normalise_log_weights(log_prior + scores.log_bayes_factor)
    shrinkage = np.sum(weights * scores.shrinkage, axis=1)
    variance = np.sum(weights * (scores.shrinkage - shrinkage[:, None]) ** 2, axis=1)
    return Scores(np.where(slope_counts > 0, log_factor, 0.0), shrinkage, variance, shrinkage)


SCORERS: dict[str, DevianceScorer] = {
    "jzs": _score_jzs,
    "unit": lambda counts, statistics, row_count, _: _score_fixed_g(counts, statistics, row_count),
    "eb": lambda counts, statistics, *_: _score_fixed_g(
        counts, statistics, np.maximum(statistics / np.maximum(counts, 1) - 1, 0)
    ),
    "bic": _score_bic,
}


class GlmEvaluator:
    """A `SubsetEvaluator` that fits each distinct subset once.

    If that would be slow, and every slope is well determined, the fits are approximated.
    """

    def __init__(
        self,
        design: SubsetDesign,
        x: Floats,
        inputs: Inputs,
        likelihood: Likelihood,
        prior: str,
        jzs_scale: float,
    ) -> None:
        self.design, self._scorer, self._jzs_scale = design, SCORERS[prior], jzs_scale
        self._target_sd = float(likelihood.y.std())
        edges = np.cumsum([0, *(len(labels) for _, labels in inputs)])
        blocks = (x[:, edges[t.input_index] : edges[t.input_index + 1]] for t in design.terms)
        columns = [
            ((block - block.mean(axis=0)) @ term.to_units).T / self._target_sd
            for block, term in zip(blocks, design.terms, strict=True)
        ]
        full = fit_subsets(design, np.ones((1, design.free_count), bool))
        self._fitter = GlmFitter(likelihood, np.vstack([np.empty((0, len(x))), *columns]), full)
        self._fit_cost = float(self._fitter.estimate_cost(full.slope_counts[0] / 2))
        is_slow = min(2**design.free_count, SAMPLED_FIT_COUNT) * self._fit_cost > MAX_EXACT_COST
        self._is_exact = not (is_slow and self._is_nearly_quadratic(int(full.slope_counts[0])))
        self._statistics: dict[bytes, tuple[int, float]] = {}
        self._log_factors: dict[bytes, float] = {}

    @property
    def can_enumerate(self) -> bool:
        subset_count = 2**self.design.free_count
        is_quick = not self._is_exact or subset_count * self._fit_cost <= MAX_EXACT_COST
        return self.design.free_count <= MAX_EXACT_INPUTS and (is_quick or subset_count <= 2**12)

    def enumerate_subsets(self, prior: SubsetPrior, progress: Progress) -> SubsetPosterior:
        free_count = self.design.free_count
        subsets = (np.arange(2**free_count)[:, None] >> np.arange(free_count)) & 1 > 0
        log_priors = prior.compute_log_weight(subsets.sum(axis=1), subsets @ prior.slope_counts)
        allowed = np.flatnonzero(log_priors > LOG_ZERO)
        allowed = allowed[np.argsort(subsets[allowed] @ prior.slope_counts, kind="stable")]
        subsets, log_weights = subsets[allowed], np.tile(log_priors[allowed], (2, 1))
        for start in range(0, len(subsets), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            log_weights[0, batch] += self.score_subsets(subsets[batch])[0]
            log_weights[1, batch] += self.with_bic().score_subsets(subsets[batch])[0]
            progress(start / len(subsets))
        probabilities = normalise_log_weights(log_weights[0])[0]
        # Priority sampling, as in `enumeration`: the weights are floored at the threshold.
        keys = log_weights[0] - np.log(1 - np.random.default_rng(0).random(len(subsets)))
        order = np.argsort(-keys)
        threshold = keys[order[_DRAW_COUNT]] if len(order) > _DRAW_COUNT else LOG_ZERO
        draws = order[:_DRAW_COUNT]
        return SubsetPosterior(
            _compute_marginals(subsets, log_weights[0]),
            _compute_marginals(subsets, log_weights[1]),
            np.bincount(subsets.sum(axis=1), probabilities, free_count + 1).astype(float),
            subsets[np.argsort(-log_weights[0])[:TOP_MODEL_COUNT]],
            subsets[draws],
            normalise_log_weights(np.maximum(log_weights[0, draws], threshold))[0],
        )

    def with_bic(self) -> Self:
        if self._scorer is _score_bic:
            return self
        evaluator = copy(self)  # shares the fits
        evaluator._scorer, evaluator._log_factors = _score_bic, {}
        return evaluator

    def score_subsets(self, subsets: Flags) -> tuple[Floats, float]:
        keys, cost = [subset.tobytes() for subset in subsets], 1e5 * len(subsets)
        if new := {key: i for i, key in enumerate(keys) if key not in self._log_factors}:
            fitted_count = len(self._statistics)
            slope_counts, statistics = self._get_statistics(subsets[list(new.values())])
            log_factors = self._compute_scores(slope_counts, statistics).log_bayes_factor
            self._log_factors.update(zip(new, log_factors.tolist(), strict=True))
            fit_cost = self._fitter.estimate_cost(slope_counts.max()) if self._is_exact else 0
            cost += (len(self._statistics) - fitted_count) * float(fit_cost + 2e5)
        return np.array([self._log_factors[key] for key in keys]), cost

    def summarise_fits(self, subsets: Flags) -> tuple[Integers, Floats]:
        """R² is Cox and Snell's, which equals the usual one under Gaussian noise."""
        slope_counts, statistics = self._get_statistics(subsets)
        return slope_counts, np.exp(-statistics / self.design.row_count)

    def estimate_contrasts(
        self, subsets: Flags, fits: SubsetFits, contrasts: Floats, factors: Floats
    ) -> tuple[Floats, Floats]:
        glm = self._fitter.fit_subsets(fits, self._is_exact)
        is_used = np.arange(fits.columns.shape[1] - 1) < fits.slope_counts[:, None]
        columns = np.where(is_used, fits.columns[:, :-1], 0)
        selected = contrasts.T[columns] * is_used[..., None]  # subsets × slopes × contrasts
        estimates = np.einsum("dk,dkc->dc", glm.weights[:, 1:], selected)
        covariances = np.linalg.inv(glm.precisions)[:, 1:, 1:]
        variances = np.abs(np.einsum("dkc,dkc->dc", selected, covariances @ selected))
        scores = self._compute_scores(*self._get_statistics(subsets))
        means, shrunk_variances = scores.shrink_estimates(estimates, variances)
        shrunk_variances[glm.diverges[:, None] & (variances > UNBOUNDED_VARIANCE)] = np.inf
        return means / self._target_sd, shrunk_variances / self._target_sd**2

    def list_notes(self) -> list[str]:
        if self._fitter.full.diverges[0]:
            return [
                "Some subsets separate the rows, so that their best slopes are infinite. They are "
                "scored at the limit of their likelihood, which flatters them, and an input that "
                "depends on them has no coefficient."
            ]
        if not self._is_exact:
            return [
                "For speed, each subset's likelihood is approximated from the fit to all inputs. "
                "Large Bayes factors are rough."
            ]
        return []

    def _is_nearly_quadratic(self, slope_count: int) -> bool:
        """Whether the rows that differ from the commonest target are many for each slope."""
        if self._fitter.full.diverges[0]:
            return False
        counts = np.unique(self._fitter.likelihood.y, return_counts=True)[1]
        return bool(counts.sum() - counts.max() >= MIN_ROWS_PER_SLOPE * slope_count)

    def _compute_scores(self, slope_counts: Integers, statistics: Floats) -> Scores:
        return self._scorer(slope_counts, statistics, self.design.row_count, self._jzs_scale)

    def _get_statistics(self, subsets: Flags) -> tuple[Integers, Floats]:
        """Return each subset's rank and fall in deviance, fitting those that are new."""
        keys = [subset.tobytes() for subset in subsets]
        if new := {key: i for i, key in enumerate(keys) if key not in self._statistics}:
            fits = fit_subsets(self.design, subsets[list(new.values())])
            gains = self._fitter.fit_subsets(fits, self._is_exact).log_likelihoods
            gains = np.maximum(gains - self._fitter.null_log_likelihood, 0) * (
                fits.slope_counts > 0
            )
            pairs = zip(fits.slope_counts.tolist(), (2 * gains).tolist(), strict=True)
            self._statistics.update(zip(new, pairs, strict=True))
        slope_counts, statistics = np.array([self._statistics[key] for key in keys]).T
        return slope_counts.astype(int), statistics


def _compute_marginals(subsets: Flags, log_weights: Floats) -> Marginals:
    def sum_weights(is_selected: Flags) -> float:
        return float(np.logaddexp.reduce(log_weights[is_selected], initial=LOG_ZERO))

    log_odds = [sum_weights(included) - sum_weights(~included) for included in subsets.T]
    return Marginals(np.array(log_odds), float(np.logaddexp.reduce(log_weights)))
