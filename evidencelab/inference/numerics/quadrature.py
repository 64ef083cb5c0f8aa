"""Adaptive integration of exp(f) over one variable, with few evaluations of f."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2
NEGLIGIBLE_LOG_DROP = 18.0
MAX_LOG_INCREMENT = 40.0
MAX_POINTS = 200


@dataclass(frozen=True, eq=False)
class Density:
    """A distribution as sorted, weighted points; `log_total` is its log normalising constant."""

    points: Floats
    weights: Floats
    log_total: float

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.weights @ (self.points - self.weights @ self.points) ** 2))

    def compute_quantiles(self, levels: Floats) -> Floats:
        return np.interp(levels, np.cumsum(self.weights) - self.weights / 2, self.points)


def integrate_log_density(
    function: Callable[[Floats], Floats], xs: Floats, values: Floats, tolerance: float
) -> Density:
    """Integrate exp(`function`) over the range of `xs`, to relative `tolerance`.

    `xs` must be sorted and include every local maximum; `values` is `function(xs)`. Each interval
    is interpolated by two parabolas, through its left and its right neighbour, and is split where
    they disagree.
    """
    for remaining_rounds in range(60, -1, -1):
        max_value = values.max()
        log_densities, widths = np.maximum(values - max_value, -1e12), np.diff(xs)
        increments = np.diff(log_densities)
        second_differences = np.diff(increments / widths) / (xs[2:] - xs[:-2])
        interval_maxima = np.maximum(log_densities[:-1], log_densities[1:])
        active = np.flatnonzero(interval_maxima > -NEGLIGIBLE_LOG_DROP)
        chord = log_densities[active, None] + increments[active, None] * _NODES
        quadratic_basis = widths[active, None] ** 2 * (_NODES * (_NODES - 1))
        left, right = (
            np.pad(second_differences, 1)[active + direction, None] * quadratic_basis
            for direction in (0, 1)
        )
        upper_bound = np.minimum(interval_maxima[active, None] + 8, 1.0)
        masses = [
            np.exp(np.minimum(chord + correction, upper_bound)) * _WEIGHTS * widths[active, None]
            for correction in ((left + right) / 2, left, right)
        ]
        total = masses[0].sum()
        errors = np.abs(masses[1] - masses[2]).sum(axis=1)
        is_steep = (np.abs(increments[active]) > MAX_LOG_INCREMENT) & (interval_maxima[active] > -6)
        errors[is_steep] += (
            np.exp(interval_maxima[active][is_steep])
            * widths[active][is_steep]
            / np.abs(increments[active][is_steep])
        )
        errors[widths[active] < 1e-9] = 0
        # Rounding noise in f near the upper bound on g can prevent convergence.
        if errors.sum() < tolerance * total or not remaining_rounds or len(xs) > MAX_POINTS:
            break
        split_indices = active[
            errors >= max(0.2 * errors.max(), 0.2 * tolerance * total / len(active))
        ]
        # A steep interval is split near its higher end, where its mass is concentrated.
        split_fraction = np.minimum(
            0.5, np.sqrt(MAX_LOG_INCREMENT / 4 / np.maximum(np.abs(increments[split_indices]), 1))
        )
        split_points = xs[split_indices] + widths[split_indices] * np.where(
            increments[split_indices] < 0, split_fraction, 1 - split_fraction
        )
        xs = np.insert(xs, split_indices + 1, split_points)
        values = np.insert(values, split_indices + 1, function(split_points))
    points = xs[active, None] + widths[active, None] * _NODES
    return Density(points.ravel(), masses[0].ravel() / total, float(max_value + np.log(total)))
