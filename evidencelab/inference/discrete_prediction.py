"""Predictions of counts and classes, from a mixture of Gaussians over the latent values."""

from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit, gammaincinv

from evidencelab.arrays import Floats, split_rows
from evidencelab.errors import InputError
from evidencelab.inference.numerics.cubature import get_cubature, spread_points
from evidencelab.inference.prediction import Band, Prediction
from evidencelab.inference.quantiles import Distribution, find_quantiles
from evidencelab.models.likelihoods.base import Likelihood

if TYPE_CHECKING:
    import pandas as pd

CUBATURE_ORDER = 24
COUNT_CUBATURE_ORDER = 12
MAX_COUNT = 2.0**52


@dataclass(frozen=True, eq=False)
class LatentMixture:
    """One model's Gaussians over the latent values, with the likelihood's log parameters.

    The shapes are: `weights` (components), `values` (components × parameters), `means`
    (components × latent values × rows) and `covariances` (with the latent axis twice).
    """

    likelihood: Likelihood
    weights: Floats
    values: Floats
    means: Floats
    covariances: Floats
    is_sampled: bool = False
    """Whether the components are draws, whose `covariances` are zero."""

    @staticmethod
    def from_draws(likelihood: Likelihood, draws: Floats, total_weight: float) -> LatentMixture:
        """Weight `draws` (draws × latent values × rows) equally; `likelihood` has no parameters."""
        draw_count, latent_count, row_count = draws.shape
        weights = np.full(draw_count, total_weight / draw_count)
        zeros = np.broadcast_to(0.0, (draw_count, latent_count, latent_count, row_count))
        return LatentMixture(likelihood, weights, np.empty((draw_count, 0)), draws, zeros, True)

    def iterate_points(
        self, order: int, rows: Any = slice(None)
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield each component's point weights, latent points and parameter values."""
        if self.is_sampled:
            yield self.weights, self.means[..., rows].swapaxes(0, 1), self.values[0]
            return
        points, weights = get_cubature(self.means.shape[1], order)
        for index, weight in enumerate(self.weights):
            means, covariances = self.means[index][..., rows], self.covariances[index][..., rows]
            yield weight * weights, spread_points(means, covariances, points), self.values[index]


class LatentPrediction(Prediction):
    """The base of predictions whose target is not continuous."""

    def __init__(self, mixtures: Sequence[LatentMixture]) -> None:
        super().__init__(())
        self.mixtures = tuple(mixtures)
        self.row_count = self.mixtures[0].means.shape[-1]

    def _combine(self, predictions: Sequence[Any], weights: Sequence[float]) -> Prediction:
        return type(self)(
            [
                replace(mixture, weights=mixture.weights * weight)
                for prediction, weight in zip(predictions, weights, strict=True)
                for mixture in prediction.mixtures
            ]
        )

    @cached_property
    def expectation(self) -> Floats:
        return self.mean

    def _iterate_points(
        self, order: int, rows: Any
    ) -> Iterator[tuple[Any, Floats, Floats, Floats]]:
        """Yield the likelihood with `LatentMixture.iterate_points`, the weights summing to 1."""
        total = sum(mixture.weights.sum() for mixture in self.mixtures)
        for mixture in self.mixtures:
            for weights, latent, values in mixture.iterate_points(order, rows):
                yield mixture.likelihood, weights / total, latent, values

    def _find_latent_quantile(
        self, level: float, moments: Sequence[tuple[Floats, Floats]]
    ) -> Floats:
        """`moments` holds each mixture's means and variances (components × rows) of one scalar."""
        total = sum(mixture.weights.sum() for mixture in self.mixtures)
        distributions = [
            Distribution(mixture.weights / total, means, np.sqrt(variances + 1e-24), np.inf, False)
            for mixture, (means, variances) in zip(self.mixtures, moments, strict=True)
        ]
        return find_quantiles(distributions, level) if self.row_count else np.empty(0)

    def _split_rows(self) -> list[slice]:
        return split_rows(self.row_count, 10 * CUBATURE_ORDER * self.mixtures[0].means.shape[1])


class CountPrediction(LatentPrediction):
    """`mean` is the expected count, and an observation's interval has whole-number ends."""

    def with_exposure(self, exposure: Floats) -> Self:
        """Scale the rates, which are otherwise for one unit of exposure."""
        return type(self)([replace(m, means=m.means + np.log(exposure)) for m in self.mixtures])

    @cached_property
    def mean(self) -> Floats:
        """The mean, or the median rate where an uncertain rate puts that outside the interval."""
        mean = self._moments[0]
        if np.all(self._moments[1] < 4 * mean**2):
            return mean
        is_inside = mean <= self.compute_quantile(0.975, "function")
        return np.where(is_inside, mean, self.compute_quantile(0.5, "function"))

    def compute_cdf(self, counts: Floats, rows: Any = slice(None)) -> Floats:
        """Compute P(Y ≤ counts) at `rows`; `counts` is one number or one for each of them."""
        total = 0.0
        for likelihood, weights, latent, values in self._iterate_points(COUNT_CUBATURE_ORDER, rows):
            rates = likelihood.to_response(latent)[0]
            total += weights @ likelihood.compute_cdf(np.maximum(counts, 0), rates, values)
        return np.where(np.less(counts, 0), 0.0, total)

    def compute_quantile(self, level: float, band: Band = "observation") -> Floats:
        if band == "function":
            moments = [(m.means[:, 0], m.covariances[:, 0, 0]) for m in self.mixtures]
            return np.exp(np.minimum(self._find_latent_quantile(level, moments), 700))
        with np.errstate(all="ignore"):  # a gamma distribution with the same mean and variance
            scales = (self._moments[1] + self._moments[2]) / self._moments[0]
            guesses = gammaincinv(self._moments[0] / scales, level) * scales
        guesses = np.rint(np.minimum(np.nan_to_num(guesses), MAX_COUNT))
        pieces = [
            self._search_counts(level, guesses[rows], rows.start) for rows in self._split_rows()
        ]
        return np.concatenate([np.empty(0), *pieces])

    def _search_counts(self, level: float, guesses: Floats, first_row: int) -> Floats:
        """Find the least count whose CDF reaches `level`, by growing steps and then bisection."""
        low, high = np.full(len(guesses), -1.0), np.full(len(guesses), np.inf)
        trials, steps = guesses, np.maximum(np.floor(guesses / 50), 1)
        while len(active := np.flatnonzero(high - low > 1)):
            counts = trials[active]
            reached = (self.compute_cdf(counts, active + first_row) >= level) | (
                counts >= MAX_COUNT
            )
            high[active[reached]], low[active[~reached]] = counts[reached], counts[~reached]
            middles = np.floor((low + high) / 2)
            trials = np.where(
                low < 0, np.maximum(middles, high - steps), np.minimum(middles, low + steps)
            )
            trials, steps = np.minimum(trials, MAX_COUNT), 3 * steps
        return high

    @cached_property
    def _moments(self) -> Floats:
        """The mean, the variance of the rate, and the expected variance given the rate."""
        moments = np.zeros((3, self.row_count))
        for rows in self._split_rows():
            for likelihood, weights, latent, values in self._iterate_points(CUBATURE_ORDER, rows):
                rates = likelihood.to_response(latent)[0]
                terms = [rates, rates**2, likelihood.compute_variance(rates, values)]
                moments[:, rows] += weights @ np.array(terms)
        moments[1] = np.maximum(moments[1] - moments[0] ** 2, 0)
        return moments

    def _compute_sd(self, band: Band) -> Floats:
        return np.sqrt(self._moments[1] + (band == "observation") * self._moments[2])


class ClassPrediction(LatentPrediction):
    """The probability of each level.

    `mean`, the intervals and the standard deviations concern one level: the positive one of two,
    or that given to `select_level`. Otherwise they concern each row's most probable level.
    """

    def __init__(self, mixtures: Sequence[LatentMixture], level_index: int | None = None) -> None:
        super().__init__(mixtures)
        self.levels = self.mixtures[0].likelihood.design.target_levels or ("0", "1")
        self.level_index = 1 if level_index is None and len(self.levels) == 2 else level_index

    def select_level(self, level_index: int) -> Self:
        return type(self)(self.mixtures, level_index)

    @property
    def level_probabilities(self) -> Floats:
        """Levels × rows."""
        return self._moments[0]

    @property
    def probabilities(self) -> pd.DataFrame:
        """A row for each prediction, and a column for each level."""
        import pandas as pd

        return pd.DataFrame(self.level_probabilities.T, columns=list(self.levels))

    @property
    def classes(self) -> Floats:
        """The name of each row's most probable level."""
        return np.array(self.levels, dtype=object)[self.level_probabilities.argmax(axis=0)]

    @cached_property
    def mean(self) -> Floats:
        return self._select_level(self.level_probabilities)

    def interval(self, level: float = 0.95, band: Band = "function") -> tuple[Floats, Floats]:
        """Compute the central interval for the probability; an observation's is of 0 and 1."""
        return super().interval(level, band)

    def compute_quantile(self, level: float, band: Band = "observation") -> Floats:
        if band == "observation":
            return (1 - self.mean < level).astype(float)
        return expit(
            self._find_latent_quantile(level, [self._match_log_odds(m) for m in self.mixtures])
        )

    def _match_log_odds(self, mixture: LatentMixture) -> tuple[Floats, Floats]:
        """Compute the mean and variance of the level's log odds; it is Gaussian for two levels."""
        if mixture.is_sampled:
            draws = self._compute_log_odds(mixture, mixture.means.swapaxes(0, 1), slice(None))
            return draws, np.zeros_like(draws)
        if len(self.levels) == 2:
            sign = 1 if self.level_index else -1
            return sign * mixture.means[:, 0], mixture.covariances[:, 0, 0]
        means, variances = np.zeros((2, len(mixture.weights), self.row_count))
        for rows in self._split_rows():
            for index, (weights, latent, _) in enumerate(
                mixture.iterate_points(CUBATURE_ORDER, rows)
            ):
                log_odds = self._compute_log_odds(mixture, latent, rows)
                means[index, rows] = np.average(log_odds, 0, weights)
                variances[index, rows] = np.average(
                    (log_odds - means[index, rows]) ** 2, 0, weights
                )
        return means, variances

    def _compute_log_odds(self, mixture: LatentMixture, latent: Floats, rows: slice) -> Floats:
        """Convert `latent` (latent values × points × rows) to the level's log odds."""
        probabilities = np.maximum(mixture.likelihood.to_response(latent), 1e-300)
        is_level = (np.arange(len(self.levels))[:, None] == self._level_indices[rows])[:, None]
        selected, others = ((probabilities * flags).sum(axis=0) for flags in (is_level, ~is_level))
        return np.log(selected) - np.log(others)

    @cached_property
    def _level_indices(self) -> Floats:
        if self.level_index is None:
            return self.level_probabilities.argmax(axis=0)
        if not 0 <= self.level_index < len(self.levels):
            raise InputError(
                f"level_index={self.level_index} is outside the {len(self.levels)} levels."
            )
        return np.full(self.row_count, self.level_index)

    def _select_level(self, by_level: Floats) -> Floats:
        return by_level[self._level_indices, np.arange(self.row_count)]

    @cached_property
    def _moments(self) -> Floats:
        """The first and second moments of each level's probability."""
        moments = np.zeros((2, len(self.levels), self.row_count))
        for rows in self._split_rows():
            for likelihood, weights, latent, _ in self._iterate_points(CUBATURE_ORDER, rows):
                probabilities = likelihood.to_response(latent)
                moments[..., rows] += weights @ np.array([probabilities, probabilities**2])
        return moments

    def _compute_sd(self, band: Band) -> Floats:
        second_moment = self.mean if band == "observation" else self._select_level(self._moments[1])
        return np.sqrt(np.maximum(second_moment - self.mean**2, 0))
