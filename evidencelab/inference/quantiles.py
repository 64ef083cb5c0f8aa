"""Quantiles of a mixture of Student-t or Gaussian components, some of them of the log target."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from evidencelab.arrays import Flags, Floats, Integers

MAX_LOG = 700.0
MAX_DENSITY, MAX_DENSITY_SLOPE = 0.4, 0.25
"""Upper bounds on the standard density and its derivative, for any degrees of freedom."""
TOLERANCE = 2e-7
"""The relative error allowed in a quantile, and in its tail probability."""
NEWTON_ITERATIONS = 8
MAX_ITERATIONS = NEWTON_ITERATIONS + 2 * 66
"""After `NEWTON_ITERATIONS`, every second step halves the at most 2⁶⁴ floats in the bracket."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """Weighted components. `centres` and `scales` are components × rows, in logs if `log`."""

    weights: Floats
    centres: Floats
    scales: Floats
    degrees_of_freedom: float
    log: bool

    def select_rows(self, rows: Integers | Flags) -> Distribution:
        return replace(self, centres=self.centres[:, rows], scales=self.scales[:, rows])

    def compute_standard_quantile(self, level: float) -> float:
        return float(
            ndtri(level)
            if self.degrees_of_freedom == math.inf
            else stdtrit(self.degrees_of_freedom, level)
        )

    def compute_standard_density(self, t: Floats | float) -> Floats:
        degrees_of_freedom = self.degrees_of_freedom
        if degrees_of_freedom == math.inf:
            return np.asarray(np.exp(-0.5 * t * t) / math.sqrt(math.tau))
        log_normaliser = math.lgamma((degrees_of_freedom + 1) / 2) - math.lgamma(
            degrees_of_freedom / 2
        )
        log_normaliser -= 0.5 * math.log(math.pi * degrees_of_freedom)
        return np.asarray(
            np.exp(
                log_normaliser - (degrees_of_freedom + 1) / 2 * np.log1p(t * t / degrees_of_freedom)
            )
        )

    def evaluate_cdf(self, values: Floats) -> tuple[Floats, Floats]:
        """The weighted CDF and density at `values`. Both are 0 at `values` ≤ 0 if `log`."""
        t = (np.log(np.maximum(values, 0)) if self.log else values) - self.centres
        t /= self.scales
        cdf = self.weights @ (
            ndtr(t) if self.degrees_of_freedom == math.inf else stdtr(self.degrees_of_freedom, t)
        )
        density = self.weights @ (self.compute_standard_density(t) / self.scales)
        return cdf, np.where(values > 0, density / values, 0.0) if self.log else density

    def bound_newton_error(self, values: Floats, steps: Floats) -> Floats:
        """An upper bound on the error of the CDF's tangent at `values`, `steps` away."""
        if not self.log:
            return MAX_DENSITY_SLOPE / 2 * (self.weights @ np.square(steps / self.scales))
        curvature = self.weights @ ((MAX_DENSITY_SLOPE / self.scales + MAX_DENSITY) / self.scales)
        low, high = np.minimum(values, values + steps), np.maximum(values, values + steps)
        return np.where(low > 0, curvature / 2 * (steps / low) ** 2, np.where(high > 0, np.inf, 0))


def exponentiate_logs(logs: Floats) -> Floats:
    """exp(`logs`), saturating at exp(`MAX_LOG`) so that the result is finite."""
    return np.exp(np.minimum(logs, MAX_LOG))


def find_quantiles(distributions: Sequence[Distribution], level: float) -> Floats:
    """Find the `level` quantile of each row. The weights of all `members` must sum to 1.

    A row whose components have overflowed gives NaN.
    """
    with np.errstate(all="ignore"):
        if all(distribution.log for distribution in distributions):
            log_scale_members = [replace(distribution, log=False) for distribution in distributions]
            return exponentiate_logs(_solve_cdf(log_scale_members, level, in_logs=True))
        return _solve_cdf(distributions, level, in_logs=False)


def _solve_cdf(distributions: Sequence[Distribution], level: float, in_logs: bool) -> Floats:
    """Newton's method, safeguarded by bisection. A row stops only when its error is bounded."""
    tail = min(level, 1 - level)

    def is_accurate(x: Floats, error: Floats, density: Floats) -> Flags:
        return error <= TOLERANCE * np.minimum(tail, density * (1.0 if in_logs else np.abs(x)))

    low, high, x, error, density = _estimate_quantiles(distributions, level)
    is_valid = np.isfinite(low) & np.isfinite(high)
    result = np.where(is_valid, x, np.nan)
    pending = is_valid & (low < high) & ~is_accurate(x, error, density)
    rows = np.arange(len(x))
    for iteration in range(MAX_ITERATIONS):
        if not pending.any():
            return result
        if not pending.all():
            distributions = [distribution.select_rows(pending) for distribution in distributions]
            rows, x, low, high = rows[pending], x[pending], low[pending], high[pending]
        cdf, density = np.sum(
            [distribution.evaluate_cdf(x) for distribution in distributions], axis=0
        )
        low, high = np.where(cdf < level, x, low), np.where(cdf < level, high, x)
        step = (level - cdf) / density
        newton, middle = x + step, _bisect_floats(low, high)
        error = np.sum(
            [distribution.bound_newton_error(x, step) for distribution in distributions], axis=0
        )
        converged = is_accurate(newton, error, density) & np.isfinite(density)
        result[rows] = np.where(converged, newton, high)
        pending = ~converged & (low < middle) & (middle < high)
        if iteration >= NEWTON_ITERATIONS and iteration % 2:
            x = middle
        else:
            fallback = np.where((low > 0) | (high < 0), middle, low / 2 + high / 2)
            x = np.where((low < newton) & (newton < high), newton, fallback)
    raise ArithmeticError(f"The {level} quantile did not converge in {MAX_ITERATIONS} iterations.")


def _estimate_quantiles(
    distributions: Sequence[Distribution], level: float
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """A bracket, an estimate, a bound on the estimate's CDF error, and the density near it.

    The estimate solves the sum of the components' tangents at their own quantiles.
    """
    quantiles, densities, lows, highs, estimates = [], [], [], [], []
    for distribution in distributions:
        t = distribution.compute_standard_quantile(level)
        component_quantiles, slopes = (
            distribution.centres + t * distribution.scales,
            1 / distribution.scales,
        )
        slope = distribution.weights @ slopes
        summary = np.array(
            [
                component_quantiles.min(0),
                component_quantiles.max(0),
                distribution.weights @ (component_quantiles * slopes) / slope,
            ]
        )
        low, high, estimate = exponentiate_logs(summary) if distribution.log else summary
        quantiles.append(component_quantiles)
        densities.append(slope * distribution.compute_standard_density(t))
        lows.append(low)
        highs.append(high)
        estimates.append(estimate)
    low, high, density = np.min(lows, axis=0), np.max(highs, axis=0), np.sum(densities, axis=0)
    if any(distribution.log for distribution in distributions):
        # Tangents in different scales cannot be summed, so start from the heaviest member.
        x = estimates[
            int(np.argmax([distribution.weights.sum() for distribution in distributions]))
        ]
        return low, high, np.clip(x, low, high), np.full(len(x), np.inf), density
    x = np.clip(np.sum(np.array(densities) / density * estimates, axis=0), low, high)
    pairs = zip(distributions, quantiles, strict=True)
    error = np.sum(
        [
            distribution.bound_newton_error(component_quantiles, x - component_quantiles)
            for distribution, component_quantiles in pairs
        ],
        axis=0,
    )
    return low, high, np.where(np.isnan(x), high, x), error, density


def _bisect_floats(low: Floats, high: Floats) -> Floats:
    """The float that has as many floats between it and `low` as between it and `high`."""
    a, b = (np.abs(end).view(np.int64) * np.where(end < 0, -1, 1) for end in (low, high))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.copysign(np.abs(middle).view(np.float64), middle)
