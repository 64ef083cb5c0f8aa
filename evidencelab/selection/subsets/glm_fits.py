"""Maximum likelihood for a batch of subsets, under a likelihood with one latent value."""

from typing import NamedTuple

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers
from evidencelab.inference.laplace.likelihood_newton import (
    DIVERGENT_STEP,
    MAX_PARAMETER_STEP,
    MAX_START_LOG_THETA,
    differentiate_rows,
    get_fitted_parameter,
)
from evidencelab.models.likelihoods.base import Likelihood
from evidencelab.selection.subsets.fits import SubsetFits

TOLERANCE = 1e-6
MAX_ITERATIONS = 60
ROW_OPERATIONS = 200
"""The cost of one row's density and derivatives, in multiplications."""
_BATCH_CELLS = 2**18


class GlmFits(NamedTuple):
    """One entry per subset. Index 0 of `weights` and `precisions` is the intercept, and the rest
    follow `SubsetFits.columns`. Where a fit `diverges`, its log likelihood is the supremum."""

    log_likelihoods: Floats
    weights: Floats
    precisions: Floats
    values: Floats
    diverges: Flags


class GlmFitter:
    """Fits subsets of `columns` (slopes × rows), which are centred and have unit variance.

    Each fit starts from the quadratic approximation about the fit to every column.
    """

    def __init__(self, likelihood: Likelihood, columns: Floats, full: SubsetFits) -> None:
        self.likelihood, self.row_count = likelihood, columns.shape[1]
        self.parameter = get_fitted_parameter(likelihood)
        # The last feature is zero, and pads the smaller subsets of a batch.
        self._features = np.vstack((np.ones(self.row_count), columns, np.zeros(self.row_count)))
        self._start_value = self.parameter.start if self.parameter else 0.0
        self._quadratic: tuple[Floats, Floats] | None = None
        self.null_log_likelihood = self._fit_exactly(np.zeros((1, 1), int)).log_likelihoods[0]
        indices = self._get_indices(full)
        self.full = self._fit_exactly(indices)
        if not self.full.diverges[0]:
            self._start_value = min(self.full.values[0], MAX_START_LOG_THETA)
            latent = self.full.weights @ self._features[indices[0]]
            information = likelihood.compute_negative_hessian(latent, self.full.values)[0, 0]
            weighted = self._features * information
            self._quadratic = weighted @ self._features.T, weighted @ latent[0]

    def estimate_cost(self, slope_counts: Integers | float) -> Floats | float:
        """Estimate the multiplications in an exact fit of each of `slope_counts` slopes."""
        row_operations = ROW_OPERATIONS * (3 if self.parameter else 1)
        return 4 * self.row_count * (row_operations + (slope_counts + 12) * (slope_counts + 1))

    def fit_subsets(self, fits: SubsetFits, is_exact: bool = True) -> GlmFits:
        """Fit the independent columns of `fits`. Unless `is_exact`, the full fit must converge."""
        indices = self._get_indices(fits)
        if not is_exact:
            return self._approximate_fits(indices)
        batch_size = max(_BATCH_CELLS // (indices.shape[1] * self.row_count), 1)
        batches = [
            self._fit_exactly(indices[start : start + batch_size])
            for start in range(0, len(indices), batch_size)
        ]
        return GlmFits(*map(np.concatenate, zip(*batches, strict=True)))

    def _get_indices(self, fits: SubsetFits) -> Integers:
        is_used = np.arange(fits.columns.shape[1] - 1) < fits.slope_counts[:, None]
        return np.pad(np.where(is_used, fits.columns[:, :-1] + 1, -1), ((0, 0), (1, 0)))

    def _approximate_fits(self, indices: Integers) -> GlmFits:
        """Maximise the quadratic, which replaces each likelihood ratio by its Wald statistic."""
        assert self._quadratic is not None
        gram, pull = self._quadratic
        precisions = _pad_diagonal(gram[indices[:, :, None], indices[:, None]], indices)
        weights = np.linalg.solve(precisions, pull[indices][..., None])[..., 0]
        full_squares = self.full.weights[0] @ self.full.precisions[0] @ self.full.weights[0]
        wald = full_squares - np.einsum("bk,bk->b", weights, pull[indices])
        log_likelihoods = np.maximum(self.full.log_likelihoods - wald / 2, self.null_log_likelihood)
        log_likelihoods[(indices <= 0).all(axis=1)] = self.null_log_likelihood
        values = np.full(len(indices), self._start_value)
        return GlmFits(log_likelihoods, weights, precisions, values, np.zeros(len(indices), bool))

    def _fit_exactly(self, indices: Integers) -> GlmFits:
        """Run Newton's method on every subset at once, halving the steps that overshoot."""
        likelihood, (subset_count, size) = self.likelihood, indices.shape
        features, positions = self._features[indices], np.zeros((subset_count, size + 1))
        positions[:, 0], positions[:, -1] = likelihood.estimate_intercepts()[0], self._start_value
        if self._quadratic:
            positions[:, :-1] = self._approximate_fits(indices).weights
        steps, precisions = np.zeros_like(positions), np.empty((subset_count, size, size))
        log_likelihoods, diverges = np.full(subset_count, -np.inf), np.ones(subset_count, bool)
        active = np.arange(subset_count)
        for _ in range(MAX_ITERATIONS):
            trials = positions[active] + steps[active]
            latent = (trials[:, None, :-1] @ features).swapaxes(0, 1)
            totals = likelihood.compute_log_density(latent, [trials[:, -1:]]).sum(axis=1)
            is_better = totals >= log_likelihoods[active] - TOLERANCE
            gradients, hessians = self._differentiate(features, latent, trials[:, -1:])
            hessians[:, :-1, :-1] = _pad_diagonal(hessians[:, :-1, :-1], indices[active])
            newton_steps = self._solve_steps(hessians, gradients, trials[:, -1])
            accepted = active[is_better]
            positions[accepted], log_likelihoods[accepted] = trials[is_better], totals[is_better]
            precisions[accepted] = hessians[is_better, :-1, :-1]
            steps[active] = np.where(is_better[:, None], newton_steps, steps[active] / 2)
            decrements = np.einsum("bk,bk->b", gradients, newton_steps)
            if (is_done := is_better & (decrements < TOLERANCE)).any():
                latent_steps = newton_steps[is_done, None, :-1] @ features[is_done]
                diverges[active[is_done]] = np.abs(latent_steps).max(axis=(1, 2)) > DIVERGENT_STEP
                active, features = active[~is_done], features[~is_done]
            if not len(active):
                break
        return GlmFits(log_likelihoods, positions[:, :-1], precisions, positions[:, -1], diverges)

    def _differentiate(
        self, features: Floats, latent: Floats, values: Floats
    ) -> tuple[Floats, Floats]:
        """Sum the rows' gradients and negative Hessians. The last coordinate is log θ, if any."""
        by_row, curvature = differentiate_rows(
            self.likelihood, latent, [values], self.parameter is not None
        )
        subset_count, size, _ = features.shape
        gradients, hessians = (
            np.zeros((subset_count, size + 1)),
            np.zeros((subset_count, size + 1, size + 1)),
        )
        gradients[:, :-1] = (features @ by_row[0, :, :, None])[..., 0]
        hessians[:, :-1, :-1] = (features * curvature[0, 0, :, None]) @ features.swapaxes(1, 2)
        if self.parameter:
            gradients[:, -1], hessians[:, -1, -1] = (
                by_row[1].sum(axis=1),
                curvature[1, 1].sum(axis=1),
            )
        return gradients, hessians

    def _solve_steps(self, hessians: Floats, gradients: Floats, values: Floats) -> Floats:
        """θ is orthogonal to the weights in expectation, so it takes its own bounded step."""
        steps = np.zeros_like(gradients)
        steps[:, :-1] = np.linalg.solve(hessians[:, :-1, :-1], gradients[:, :-1, None])[..., 0]
        if parameter := self.parameter:
            changes = gradients[:, -1] / np.maximum(np.abs(hessians[:, -1, -1]), 1e-12)
            # Towards the Poisson limit the likelihood is a − c/θ, where every step would be 1.
            is_plateau = (values >= MAX_START_LOG_THETA) & (changes > 0.8)
            changes = np.where(
                is_plateau, 10, changes.clip(-MAX_PARAMETER_STEP, MAX_PARAMETER_STEP)
            )
            steps[:, -1] = (values + changes).clip(parameter.low, parameter.high) - values
        return steps


def _pad_diagonal(matrices: Floats, indices: Integers) -> Floats:
    """Make `matrices` invertible where a column is padding, or has lost all its information."""
    diagonal = np.arange(indices.shape[1])
    matrices[:, diagonal, diagonal] *= 1 + 1e-13
    matrices[:, diagonal, diagonal] += np.where(indices < 0, 1.0, 1e-30)
    return matrices
