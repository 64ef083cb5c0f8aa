"""The evidence and its derivatives by each component's ρ, from one Gram matrix."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.gradients import GradientSystem


class GramSystem(GradientSystem):
    """`gram` is the centred, weighted Gram matrix of [Φ y]; `compute_terms` may be called again.

    A Cholesky factorisation costs a sixth of the QR in `FeatureSystem`, but its rounding error
    grows with g · n.
    """

    def __init__(self, gram: Floats, feature_counts: Sequence[int], residual_offset: float) -> None:
        self.gram, self.residual_offset = gram, residual_offset
        self.feature_counts = np.array(feature_counts, dtype=int)
        self.starts = np.cumsum(self.feature_counts) - self.feature_counts
        self.traces = np.add.reduceat(gram.diagonal()[:-1], self.starts)

    def compute_terms(self, ratios: Floats) -> tuple[float, float] | None:
        self.sqrt_ratios = np.repeat(np.sqrt(ratios), self.feature_counts)
        # Adding 1/ρ to the diagonal saves scaling the matrix, and Cholesky is scale invariant.
        matrix, size = self.gram.copy(), len(self.gram)
        matrix.flat[: size * size - 1 : size + 1] += self.sqrt_ratios**-2
        self.triangle, info = lapack.dpotrf(matrix.T, overwrite_a=True)
        if info:
            return None
        diagonal = self.triangle.diagonal()
        log_determinant = 2 * float(np.log(diagonal[:-1] * self.sqrt_ratios).sum())
        return self.residual_offset + diagonal[-1] ** 2, log_determinant

    def compute_ratio_gradient(self, variance: float) -> Floats:
        self.inverse = lapack.dtrtri(self.triangle[:-1, :-1])[0] / self.sqrt_ratios[:, None]
        self.scaled_weights = self.inverse @ self.triangle[:-1, -1]
        self.weight_squares = np.add.reduceat(self.scaled_weights**2, self.starts)
        variances = np.einsum("ij,ij->i", self.inverse, self.inverse)
        self.variance_sums = np.add.reduceat(variances, self.starts)
        return 0.5 * (self.weight_squares / variance - self.feature_counts + self.variance_sums)

    def compute_ratio_hessian(self, variance: float, degrees_of_freedom: float) -> Floats:
        """Compute ∂² log p/∂ log ρ² after the gradient. `degrees_of_freedom` is inf if σ_y is
        known.
        """
        covariance, weights = self.inverse @ self.inverse.T, self.scaled_weights
        cells = covariance * (np.outer(weights, weights / variance) + 0.5 * covariance)
        hessian = np.add.reduceat(np.add.reduceat(cells, self.starts, axis=1), self.starts)
        squares = self.weight_squares / variance
        hessian += np.outer(squares, squares) / (2 * degrees_of_freedom)
        return hessian - 0.5 * np.diag(squares + self.variance_sums)

    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        return np.empty(0)
