"""Partial dependence: the posterior of f averaged over background rows, at each grid point.

The average is a linear functional of f, so its posterior is exact. For a model of the log
target, the log of the average of exp f is linearised about the posterior mean of f.
"""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from evidencelab.arrays import Flags, Floats, split_rows
from evidencelab.models.model import BoundComponent, Covariance
from evidencelab.models.separation import Pairs, evaluate_pairs
from evidencelab.models.terms.base import ShapeValues

BLOCK_CELLS = 8_000_000
TYPICAL_ROW_COUNT = 7


@dataclass(frozen=True, eq=False)
class Averaging:
    """`grid` sets the `varied` columns of z, and `background` the others; the rest are zeros.

    `weights` has one entry for each background row, and sums to 1.
    """

    grid: Floats
    background: Floats
    weights: Floats
    varied: Flags

    def evaluate_pairs(
        self, bound_component: BoundComponent, values: ShapeValues, rows: Floats | None = None
    ) -> Pairs:
        column_slice = bound_component.columns
        grid, background = self.grid[:, column_slice], self.background[:, column_slice]
        rows = None if rows is None else rows[:, column_slice]
        return evaluate_pairs(
            bound_component.component, values, grid, background, self.varied[column_slice], rows
        )

    def compute_truncated_variance(self, covariance: Covariance) -> Floats:
        """Compute the prior variance that the features omit, at a typical background row."""
        if covariance.model.has_weights:
            return np.zeros(len(self.grid))
        sample = self.background[:: max(1, len(self.background) // TYPICAL_ROW_COUNT)]
        z = (self.grid[:, None] + sample).reshape(-1, sample.shape[1])
        return np.median(covariance.compute_truncated_variance(z).reshape(-1, len(sample)), axis=1)

    def map_blocks(
        self, covariance: Covariance, compute_moments: Callable[[Averaging], tuple[Floats, Floats]]
    ) -> tuple[Floats, Floats]:
        """Apply `compute_moments` to blocks of the grid, to bound memory, and join the results."""
        feature_count = sum(size for size in covariance.feature_counts if size < np.inf)
        grid_slices = split_rows(len(self.grid), feature_count, BLOCK_CELLS)
        blocks = (replace(self, grid=self.grid[grid_slice]) for grid_slice in grid_slices)
        means, variances = np.concatenate([compute_moments(block) for block in blocks], axis=2)
        return means, variances


class AveragingPosterior(Protocol):
    """The methods of `Posterior` that partial dependence needs."""

    def predict_moments(self, z: Floats, return_variance: bool = True) -> tuple[Floats, Floats]:
        """Predict means and variances (ratios × rows); the latter only with `return_variance`."""

    def predict_average_moments(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        """Implement `compute_average_moments` for a grid that leaves some column unvaried."""


def compute_average_moments(
    posterior: AveragingPosterior,
    averaging: Averaging,
    log_unit: float | None,
    return_variance: bool,
) -> tuple[Floats, Floats]:
    """Compute the means and variances (ratios × grid points) of the averaged f.

    `log_unit` is the model's `unit` for a model of the log target, and otherwise None.
    """
    if averaging.varied.all():
        return posterior.predict_moments(averaging.grid, return_variance)
    point_count = len(averaging.grid)
    if not averaging.varied.any() and point_count > 1:
        first_point = replace(averaging, grid=averaging.grid[:1])
        means, variances = compute_average_moments(
            posterior, first_point, log_unit, return_variance
        )
        return means.repeat(point_count, axis=1), variances.repeat(point_count, axis=1)
    return posterior.predict_average_moments(averaging, log_unit, return_variance)


def linearise_average(
    weights: Floats, compute_means: Callable[[], Floats], log_unit: float | None
) -> tuple[Floats, Floats | float]:
    """Return weights p and a shift, such that the average is Σ p f + shift to first order.

    `compute_means` returns f (grid points × background rows), up to a constant.
    """
    if log_unit is None:
        return weights[None], 0.0
    log_values = compute_means() / log_unit
    log_values -= log_values[:, weights > 0].max(axis=1, keepdims=True)
    tilted_weights = weights * np.exp(np.minimum(log_values, 0))
    total = tilted_weights.sum(axis=1)
    tilted_weights /= total[:, None]
    return tilted_weights, log_unit * (np.log(total) - (tilted_weights * log_values).sum(axis=1))


class _ProcessKernel:
    """A Gaussian process's kernel between the pairs and the fitted `rows`."""

    def __init__(
        self,
        bound_component: BoundComponent,
        values: ShapeValues,
        variance_share: float,
        averaging: Averaging,
        rows: Floats,
    ) -> None:
        self.component, self.values, self.variance_share = (
            bound_component.component,
            values,
            variance_share,
        )
        self.grid, self.varied = (
            averaging.grid[:, bound_component.columns],
            averaging.varied[bound_component.columns],
        )
        self.background = averaging.background[:, bound_component.columns]
        self.pairs = averaging.evaluate_pairs(bound_component, values, rows)

    def combine_rows(self, duals: Floats) -> Floats:
        return self.pairs.combine_columns(duals)

    def average_kernel(
        self, weights: Floats, return_variance: bool
    ) -> tuple[Floats, Floats | float]:
        """Return the averaged kernel, and the prior variance of the average."""
        if not return_variance:
            return self.pairs.average_rows(weights), 0.0
        return self.pairs.average_rows(weights), self._compute_prior_variances(weights)

    def _compute_prior_variances(self, weights: Floats) -> Floats:
        def average_at(z: Floats, row_weights: Floats) -> Floats:
            kernel = self.component.compute_kernel(z, z, self.values)
            return np.vecdot(row_weights @ kernel, row_weights)

        if self.component.is_stationary or not self.varied.any():
            # Two pairs at one grid point differ only in their background rows.
            return average_at(self.background, weights)
        if self.varied.all():
            return self.component.compute_variance(self.grid, self.values)
        weights = np.broadcast_to(weights, (len(self.grid), len(self.background)))
        pairs = zip(self.grid, weights, strict=True)
        return np.array([average_at(point + self.background, row) for point, row in pairs])


class _FeatureKernel:
    """The same for a component whose kernel is the inner product of its features."""

    def __init__(
        self,
        bound_component: BoundComponent,
        values: ShapeValues,
        variance_share: float,
        averaging: Averaging,
        rows: Floats,
    ) -> None:
        self.component, self.values, self.variance_share = (
            bound_component.component,
            values,
            variance_share,
        )
        self.rows, self.pairs = (
            rows[:, bound_component.columns],
            averaging.evaluate_pairs(bound_component, values),
        )
        self.blocks = split_rows(len(rows), self.component.count_features(values), BLOCK_CELLS)

    def combine_rows(self, duals: Floats) -> Floats:
        block_sums = [duals[rows] @ self._compute_features(rows) for rows in self.blocks]
        return self.pairs.combine_columns(np.sum(block_sums, axis=0))

    def average_kernel(
        self, weights: Floats, return_variance: bool
    ) -> tuple[Floats, Floats | float]:
        features = self.pairs.average_rows(weights)
        kernel = np.hstack([features @ self._compute_features(rows).T for rows in self.blocks])
        return kernel, np.square(features).sum(axis=1)

    def _compute_features(self, rows: slice) -> Floats:
        return self.component.compute_features(self.rows[rows], self.values)


def list_component_kernels(
    covariance: Covariance, averaging: Averaging, rows: Floats
) -> Sequence[_ProcessKernel | _FeatureKernel]:
    return [
        (_FeatureKernel if bound_component.component.has_weights else _ProcessKernel)(
            bound_component, values, variance_share, averaging, rows
        )
        for bound_component, values, variance_share in covariance
    ]
