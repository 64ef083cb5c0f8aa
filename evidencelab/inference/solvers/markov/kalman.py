"""A Kalman filter as a factorisation of C = W⁻¹ + Σ ρK, for Matérn kernels K on sorted rows.

Given the gains, the recursions for the means are banded triangular systems, which LAPACK solves
for many columns at once. `columns` is columns × rows, and states are columns × rows × states.
"""

import itertools
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.markov.dynamics import Dynamics
from evidencelab.inference.solvers.markov.scan import (
    Steps,
    multiply_vectors,
    scan_covariances,
)

MAX_TRIDIAGONAL_WEIGHT_RATIO = 1e5
MAX_KRONECKER_CELLS = 60_000
"""Up to this size, one banded solve for all the cells of N costs less than a scan."""


class Recurrence:
    """x_{i+1} = L_i x_i + b_{i+1}, for `transitions` L of states × states × rows."""

    def __init__(self, transitions: Floats) -> None:
        size, _, row_count = transitions.shape
        band = np.zeros((row_count, size, 2 * size))
        for row, column in itertools.product(range(size), repeat=2):
            np.negative(transitions[row, column], out=band[:, column, size + row - column])
        self.band = band.reshape(-1, 2 * size).T

    def solve(self, sources: Floats, backward: bool = False) -> Floats:
        """Overwrite `sources` b with x. If `backward`, solve x_i = L_iᵀ x_{i+1} + b_i."""
        flat = sources.reshape(len(sources), -1).T
        states: Floats = lapack.dtbtrs(self.band, flat, "L", "NT"[backward], "U", True)[0]
        return states.T.reshape(sources.shape)


class KalmanFilter:
    """Filters for a batch of hyperparameters, concatenated along the rows.

    `transitions` and `noises` are states × states × batch × rows, and lead from each row to the
    next. The last gap must be infinite: its noise is then the prior, and it decouples the batch.
    """

    def __init__(
        self, dynamics: Dynamics, transitions: Floats, noises: Floats, weights: Floats
    ) -> None:
        self.dynamics, (size, _, self.batch_size, _) = dynamics, noises.shape
        transitions = np.broadcast_to(transitions, noises.shape)
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            covariances = _predict_covariances(dynamics, transitions, noises, weights)
            self.transitions, self.noises, self.covariances = (
                array.reshape(size, size, -1) for array in (transitions, noises, covariances)
            )
            self.weights = np.tile(weights, self.batch_size)
            cross_covariances = dynamics.observe_states(self.covariances.swapaxes(0, 1))
            signals = dynamics.observe_states(cross_covariances) * self.weights
            self.log_determinants = np.log1p(signals).reshape(self.batch_size, -1).sum(axis=1)
        # A failed member has a non-finite determinant, and its NaNs must not reach the next one.
        if not (is_valid := np.isfinite(self.log_determinants)).all():
            is_failed = np.repeat(~is_valid, len(weights))
            signals[is_failed] = cross_covariances[:, is_failed] = 0.0
        self.precisions = self.weights / (1 + signals)
        """The inverse variance of each innovation."""
        self.filter_gains = cross_covariances * self.precisions
        self.gains = multiply_vectors(self.transitions, self.filter_gains)
        self.error_transitions = self.transitions.copy()
        for block in dynamics.blocks:
            self.error_transitions[:, block.start] -= self.gains
        self._recurrence = Recurrence(self.error_transitions)

    def predict_states(self, columns: Floats) -> tuple[Floats, Floats]:
        """Predict each state from the earlier rows; return the states and the innovations."""
        sources = np.empty((*columns.shape, self.dynamics.size))
        sources[:, 0] = 0.0
        for index, gains in enumerate(self.gains):
            np.multiply(columns[:, :-1], gains[:-1], out=sources[:, 1:, index])
        states = self._recurrence.solve(sources)
        return states, columns - self.dynamics.observe_states(np.moveaxis(states, 2, 0))

    def compute_adjoints(self, innovations: Floats) -> Floats:
        """Compute r, the derivative of −½ xᵀC⁻¹x by each predicted state of a column x."""
        sources = np.zeros((*innovations.shape, self.dynamics.size))
        for block in self.dynamics.blocks:
            np.multiply(innovations, self.precisions, out=sources[:, :, block.start])
        return self._recurrence.solve(sources, backward=True)

    def compute_duals(self, innovations: Floats, adjoints: Floats) -> Floats:
        """Compute C⁻¹x for each column x."""
        duals = innovations * self.precisions
        for index, gains in enumerate(self.gains):
            duals[:, :-1] -= adjoints[:, 1:, index] * gains[:-1]
        return duals

    def compute_inverse_diagonal(self) -> Floats:
        diagonal, gains = self.precisions.copy(), self.gains[:, :-1]
        diagonal[:-1] += np.einsum("in,ijn,jn->n", gains, self.adjoint_covariances[..., 1:], gains)
        return diagonal

    @cached_property
    def adjoint_covariances(self) -> Floats:
        """N, the covariance of r under the model: N_i = L_iᵀ N_{i+1} L_i + h hᵀ/S_i."""
        size, observation = self.dynamics.size, self.dynamics.observation
        sources = np.multiply.outer(np.outer(observation, observation), self.precisions)
        if size == 1 or size**2 * sources.size <= MAX_KRONECKER_CELLS:
            products = np.einsum("ikn,jln->ijkln", self.error_transitions, self.error_transitions)
            recurrence = Recurrence(products.reshape(size**2, size**2, -1))
            flat = np.ascontiguousarray(sources.reshape(size**2, -1).T)[None]
            return recurrence.solve(flat, backward=True)[0].T.reshape(sources.shape)
        transitions = self.error_transitions.swapaxes(0, 1)[:, :, None, ::-1]
        steps = Steps(transitions, sources[:, :, None, ::-1], transitions[:0])
        covariances = scan_covariances(steps, np.zeros((size, size, 1, 1)))
        return np.ascontiguousarray(covariances[:, :, 0, :0:-1])


def _predict_covariances(
    dynamics: Dynamics, transitions: Floats, noises: Floats, weights: Floats
) -> Floats:
    """Compute the covariance of each state given the earlier rows."""
    if dynamics.size == 1 and weights.max() < MAX_TRIDIAGONAL_WEIGHT_RATIO * weights.min():
        # y_{i+1} − A_i y_i has a tridiagonal covariance, whose pivots are the innovation variances.
        off_diagonal = transitions[0, 0] / weights
        diagonal = np.roll(noises[0, 0] + transitions[0, 0] * off_diagonal, 1, 1) + 1 / weights
        pivots = lapack.dpttrf(diagonal.ravel(), off_diagonal.ravel()[:-1], True, True)[0]
        return np.asarray(pivots.reshape(noises.shape) - 1 / weights)
    observations = np.zeros((1, *noises.shape[1:]))
    for block in dynamics.blocks:
        observations[0, block.start] = np.sqrt(weights)
    steps = Steps(transitions[..., :-1], noises[..., :-1], observations[..., :-1])
    return scan_covariances(steps, noises[..., -1:])
