"""Proper priors of shape parameters. They depend on the inputs, and never on the target."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats

TRUNCATION_SDS = 4.0
MAGNITUDE_SCALE = 1.5
MAGNITUDE_RADIUS = 30.0


class Prior(ABC):
    """A density on [`low`, `high`], in the parameter's own units. Methods are elementwise."""

    low: float
    high: float
    is_logarithmic = False
    """Whether the parameter is positive, and is best searched and shown on a log scale."""

    @abstractmethod
    def compute_log_density(self, values: Floats) -> Floats: ...

    @abstractmethod
    def compute_cdf(self, values: Floats) -> Floats: ...

    @abstractmethod
    def compute_quantiles(self, levels: Floats) -> Floats: ...


@dataclass(frozen=True)
class IntervalPrior(Prior):
    """Normal(`centre`, `sd`²) truncated to the interval, or uniform if `sd` is None.

    If `is_logarithmic`, that is the distribution of the logarithm, and `centre` is a logarithm.
    """

    low: float
    high: float
    is_logarithmic: bool = False
    centre: float = 0.0
    sd: float | None = None

    def compute_log_density(self, values: Floats) -> Floats:
        positions = self._to_positions(np.clip(values, self.low, self.high))
        densities = np.full(np.shape(values), -math.log(self._bounds[1] - self._bounds[0]))
        if self.sd:
            densities -= 0.5 * ((positions - self.centre) / self.sd) ** 2
            densities -= math.log(self.sd * math.sqrt(math.tau))
        if self.is_logarithmic:
            densities -= positions
        return np.where((values >= self.low) & (values <= self.high), densities, -np.inf)

    def compute_cdf(self, values: Floats) -> Floats:
        low, high = self._bounds
        return (self._integrate_density(np.clip(values, self.low, self.high)) - low) / (high - low)

    def compute_quantiles(self, levels: Floats) -> Floats:
        from scipy.special import ndtri

        low, high = self._bounds
        positions = low + (high - low) * np.asarray(levels)
        if self.sd:
            positions = self.centre + self.sd * ndtri(positions)
        return np.clip(np.exp(positions) if self.is_logarithmic else positions, self.low, self.high)

    @cached_property
    def _bounds(self) -> Floats:
        return self._integrate_density(np.array([self.low, self.high]))

    def _to_positions(self, values: Floats) -> Floats:
        return np.log(values) if self.is_logarithmic else values

    def _integrate_density(self, values: Floats) -> Floats:
        from scipy.special import ndtr

        positions = self._to_positions(values)
        return ndtr((positions - self.centre) / self.sd) if self.sd else positions


def create_normal_prior(centre: float, sd: float) -> IntervalPrior:
    radius = TRUNCATION_SDS * sd
    return IntervalPrior(centre - radius, centre + radius, False, centre, sd)


def create_log_normal_prior(median: float, sd: float, minimum: float = 0.0) -> IntervalPrior:
    factor = math.exp(TRUNCATION_SDS * sd)
    return IntervalPrior(max(median / factor, minimum), median * factor, True, math.log(median), sd)


@dataclass(frozen=True)
class MagnitudePrior(Prior):
    """Either sign, with log|θ| an equal mixture of Student-t distributions about `centres`.

    Each has 2 degrees of freedom and the scale `MAGNITUDE_SCALE`. The mixture is truncated
    `MAGNITUDE_RADIUS` beyond the outermost centres.
    """

    centres: tuple[float, ...]
    low: float = -math.inf
    high: float = math.inf

    def compute_log_density(self, values: Floats) -> Floats:
        (grid, cdf), logs = self._table, np.log(np.maximum(np.abs(values), 1e-300))
        densities = np.log(self._evaluate_mixture(logs)[1] / (2 * (cdf[-1] - cdf[0]))) - logs
        return np.where((logs >= grid[0] - 1e-9) & (logs <= grid[-1] + 1e-9), densities, -np.inf)

    def compute_cdf(self, values: Floats) -> Floats:
        cdf, logs = self._table[1], np.log(np.maximum(np.abs(values), 1e-300))
        levels = (self._evaluate_mixture(logs)[0] - cdf[0]) / (cdf[-1] - cdf[0])
        return 0.5 + 0.5 * np.sign(values) * np.clip(levels, 0, 1)

    def compute_quantiles(self, levels: Floats) -> Floats:
        (grid, cdf), signed_levels = self._table, 2 * np.asarray(levels) - 1
        targets = cdf[0] + np.abs(signed_levels) * (cdf[-1] - cdf[0])
        logs = np.interp(targets, cdf, grid)
        estimates, densities = self._evaluate_mixture(logs)  # one Newton step
        return np.copysign(np.exp(logs + (targets - estimates) / densities), signed_levels)

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        low, high = min(self.centres) - MAGNITUDE_RADIUS, max(self.centres) + MAGNITUDE_RADIUS
        grid = np.linspace(low, high, 4_001)
        return grid, self._evaluate_mixture(grid)[0]

    def _evaluate_mixture(self, logs: Floats) -> tuple[Floats, Floats]:
        """Compute the untruncated CDF and density of log|θ|."""
        t = np.subtract.outer(logs, self.centres) / MAGNITUDE_SCALE
        inverse_root = 1 / np.sqrt(2 + t * t)
        cdf = 0.5 + 0.5 * (t * inverse_root).mean(axis=-1)
        return cdf, (inverse_root**3).mean(axis=-1) / MAGNITUDE_SCALE


@dataclass(frozen=True, eq=False)
class InputSummary:
    """The statistics of one input's `values` on which priors may depend."""

    values: Floats

    @cached_property
    def distinct_values(self) -> Floats:
        return np.unique(self.values)

    @cached_property
    def low(self) -> float:
        return float(self.values.min())

    @cached_property
    def high(self) -> float:
        return float(self.values.max())

    @property
    def span(self) -> float:
        return self.high - self.low

    @cached_property
    def spacing(self) -> float:
        """The median gap between distinct values."""
        return float(np.median(np.diff(self.distinct_values)))

    @property
    def origin(self) -> float:
        """0, or the minimum if the values are so far from 0 that exponentials could overflow."""
        return 0.0 if max(abs(self.low), abs(self.high)) <= 2 * self.span else self.low
