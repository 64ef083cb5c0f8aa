"""The evidence, its gradient and the weights' posterior, by eliminating the group blocks."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.solvers.gradients import GradientSystem
from evidencelab.inference.solvers.sparse.gram import SparseGram, SplitFeatures

CANCELLATION_THRESHOLD = 1e-7
"""Below this fraction of Σy², Q is summed from the residuals instead of subtracted."""


class SparseSolution:
    """The posterior given each component's ρ in `ratios`, in units of σ_y².

    Each weight is scaled to a prior variance of 1, except the flat intercept. Raises LinAlgError if
    ρ is so large that the system is numerically singular.
    """

    def __init__(self, gram: SparseGram, ratios: Floats) -> None:
        self.gram, self.ratios, rows = gram, ratios, gram.rows
        amplitudes = np.sqrt(ratios)
        self.slot_amplitudes = amplitudes[gram.layout.slot_components]
        self.border_amplitudes = np.append(amplitudes[gram.border_components], 1.0)
        scales = self.slot_amplitudes.reshape(gram.blocks.shape[:2])
        self.block_roots = _invert_ridge_cholesky(gram.blocks * scales[:, None] * scales[..., None])
        self.whitened = _multiply_blocks(self.block_roots * scales[:, None], gram.coupling)
        scales = np.append(self.border_amplitudes, 1.0)
        schur = (gram.border - self.whitened.T @ self.whitened) * scales * scales[:, None]
        # In raw mode the intercept's column is zero, and a unit prior removes it from every sum.
        prior = np.append(np.ones(len(schur) - 2), not rows.centred)
        self.cholesky = np.linalg.cholesky(schur[:-1, :-1] + np.diag(prior))
        projections = lapack.dtrtrs(self.cholesky, schur[:-1, -1], lower=True)[0]
        self.scaled_border = lapack.dtrtrs(self.cholesky, projections, lower=True, trans=1)[0]
        self.border_weights = self.scaled_border * self.border_amplitudes
        self.log_determinant = 2 * float(
            np.log(self.cholesky.diagonal()).sum()
            - np.log(self.block_roots.diagonal(axis1=1, axis2=2)).sum()
        ) - rows.centred * math.log(rows.total_weight)
        squares = float(schur[-1, -1] - projections @ projections)
        if squares < CANCELLATION_THRESHOLD * gram.border[-1, -1]:
            squares = float(self.scaled_blocks @ self.scaled_blocks + prior @ self.scaled_border**2)
            for chunk, features in gram.iterate_training_features():
                residuals = rows.y[chunk] - self.compute_means(features)
                squares += float(rows.precisions[chunk] @ residuals**2)
        self.quadratic_form = rows.residual_offset + squares

    @cached_property
    def scaled_blocks(self) -> Floats:
        residuals = self.whitened @ np.append(-self.border_weights, 1.0)
        weights: Floats = _multiply_blocks(self.block_roots.mT, residuals)
        return weights

    @cached_property
    def inverse_cholesky(self) -> Floats:
        inverse: Floats = lapack.dtrtri(self.cholesky, lower=True)[0]
        return inverse

    @cached_property
    def border_root(self) -> Floats:
        """R such that R Rᵀ is the covariance of the unscaled border weights."""
        return np.ascontiguousarray((self.inverse_cholesky * self.border_amplitudes).T)

    @cached_property
    def gain(self) -> Any:
        """The fall in each scaled block weight per unit of each border weight; may be sparse."""
        return _multiply_blocks(self.block_roots.mT, self.whitened[:, :-1])

    def compute_means(self, features: SplitFeatures) -> Floats:
        block_weights = self.scaled_blocks * self.slot_amplitudes
        return features.multiply_weights(block_weights, self.border_weights)

    def compute_variances(self, features: SplitFeatures) -> Floats:
        whitened = self._scale_blocks(features) @ _create_block_diagonal(self.block_roots.mT)
        border_variances = np.square(self.project_on_border(features)).sum(axis=1)
        variances: Floats = whitened.power(2).sum(axis=1) + border_variances
        return variances

    def project_on_border(self, features: SplitFeatures) -> Floats:
        """Express `features` in whitened border coordinates, with the blocks eliminated."""
        crossed_root, dense_root = np.split(self.border_root, [features.crossed.shape[1]])
        projections: Floats = features.crossed @ crossed_root + features.dense @ dense_root
        projections -= (self._scale_blocks(features) @ self.gain) @ self.border_root
        return projections

    def sample_deviation(self, features: SplitFeatures, rng: np.random.Generator) -> Floats:
        border = self.border_root @ rng.standard_normal(len(self.border_root))
        noise = rng.standard_normal(len(self.slot_amplitudes))
        blocks = _multiply_blocks(self.block_roots.mT, noise) - self.gain @ border
        return features.multiply_weights(blocks * self.slot_amplitudes, border)

    def _scale_blocks(self, features: SplitFeatures) -> sparse.csr_array:
        blocks = features.blocks
        data = blocks.data * self.slot_amplitudes[blocks.indices]
        return sparse.csr_array((data, blocks.indices, blocks.indptr), shape=blocks.shape)


class SparseDecomposition:
    """A `Decomposition` that factorises once per ρ; `variance_ratios` are relative to that ρ."""

    scan_step = 3.0

    def __init__(self, gram: SparseGram, variance_ratios: Floats) -> None:
        self.gram, self.variance_ratios = gram, variance_ratios
        self.trace = float(gram.traces @ variance_ratios)

    def solve_at_ratio(self, log_ratio: float) -> SparseSolution | None:
        return _solve_system(self.gram, self.variance_ratios * math.exp(log_ratio))

    def compute_terms(self, log_ratios: Floats) -> tuple[Floats, Floats]:
        terms = [
            (solution.quadratic_form, solution.log_determinant) if solution else (1.0, math.inf)
            for solution in map(self.solve_at_ratio, log_ratios)
        ]
        quadratic_form, log_determinant = np.reshape(terms, (-1, 2)).T
        return quadratic_form, log_determinant


class SparseSystem(GradientSystem):
    def __init__(self, gram: SparseGram, shape_count: int) -> None:
        self.gram, self.traces, self.shape_count = gram, gram.traces, shape_count

    def compute_terms(self, ratios: Floats) -> tuple[float, float] | None:
        if (solution := _solve_system(self.gram, ratios)) is None:
            return None
        self.solution = solution
        return solution.quadratic_form, solution.log_determinant

    def compute_ratio_gradient(self, variance: float) -> Floats:
        solution, gram = self.solution, self.gram
        roots, border_root = solution.block_roots, solution.border_root
        slot_variances = np.einsum("bij,bij->bj", roots, roots).ravel()
        for chunk in split_rows(len(slot_variances), len(border_root)):
            projections = solution.gain[chunk] @ border_root
            slot_variances[chunk] += np.einsum("ij,ij->i", projections, projections)
        variances = np.append(slot_variances, np.square(solution.inverse_cholesky).sum(axis=0)[:-1])
        weights = np.append(solution.scaled_blocks, solution.scaled_border[:-1])
        components = np.append(gram.layout.slot_components, gram.border_components)
        return 0.5 * np.bincount(components, weights**2 / variance - 1 + variances)

    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        solution, gram, rows = self.solution, self.gram, self.gram.rows
        dense = slice(gram.layout.crossed_count, len(gram.border_components))
        means = gram.border[-2, dense] / rows.total_weight
        costs, gradient = 2 * trace_costs[gram.dense_components], np.zeros(self.shape_count)
        for chunk, features in gram.iterate_training_features():
            residuals = rows.y[chunk] - solution.compute_means(features)
            adjoint = np.outer(residuals / variance, solution.border_weights[dense])
            adjoint -= solution.project_on_border(features) @ solution.border_root[dense].T
            adjoint -= (features.dense[:, :-1] - means) * costs
            adjoint *= rows.precisions[chunk, None]
            for index, (bound, values) in gram.dense_members.items():
                if len(values):
                    z, component = rows.z[chunk][:, bound.columns], bound.component
                    own_adjoint = adjoint[:, gram.dense_components == index]
                    gradient[bound.shapes] += component.compute_feature_gradient(
                        z, values, component.compute_features(z, values), own_adjoint
                    )
        return gradient


def _solve_system(gram: SparseGram, ratios: Floats) -> SparseSolution | None:
    try:
        return SparseSolution(gram, ratios)
    except np.linalg.LinAlgError:
        return None


def _invert_ridge_cholesky(blocks: Floats) -> Floats:
    """Return the inverse lower Cholesky factor of I + each of `blocks` (count × size × size).

    It is built row by row across all blocks, since a LAPACK call per block is ten times slower.
    """
    roots = np.zeros_like(blocks)
    for index in range(blocks.shape[1]):
        leading = roots[:, :index, :index]
        row = np.einsum("bij,bj->bi", leading, blocks[:, index, :index])
        pivots = 1 + blocks[:, index, index] - np.einsum("bi,bi->b", row, row)
        if not (pivots > 0).all():
            raise np.linalg.LinAlgError("A group's block is not positive definite.")
        roots[:, index, index] = scales = pivots**-0.5
        roots[:, index, :index] = np.einsum("bi,bij->bj", row * -scales[:, None], leading)
    return roots


def _create_block_diagonal(blocks: Floats) -> sparse.csr_array:
    block_count, size = blocks.shape[:2]
    columns = np.arange(block_count * size).reshape(block_count, 1, size).repeat(size, axis=1)
    arrays = blocks.ravel(), columns.ravel(), np.arange(block_count * size + 1) * size
    return sparse.csr_array(arrays, shape=(block_count * size, block_count * size))


def _multiply_blocks(blocks: Floats, matrix: Any) -> Any:
    """Multiply `matrix`, a vector or a dense or sparse matrix, by the block diagonal `blocks`."""
    if sparse.issparse(matrix):
        return _create_block_diagonal(blocks) @ matrix
    return (blocks @ matrix.reshape(*blocks.shape[:2], -1)).reshape(matrix.shape)
