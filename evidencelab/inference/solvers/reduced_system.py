"""The evidence of a sum of one-input Gaussian processes, from the fewest features for each.

The features reproduce each kernel to 1e-13 on the fitted rows only, so they serve the
hyperparameter search and never a prediction.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.special import gammaln

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.solvers.gram_system import GramSystem
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.models.model import Covariance, Model
from evidencelab.models.terms.base import Component, ShapeValues
from evidencelab.models.terms.stationary import LatticeProcess

MIN_PROCESS_COUNT = 3
MAX_FEATURE_CELLS = 5e6
MAX_SERIES_RADIUS = 3.0
"""The half-range of an input, in bandwidths, up to which a power series beats the lattice."""
SERIES_ORDERS = np.arange(60)
SERIES_LOG_FACTORIALS = gammaln(SERIES_ORDERS + 1)
KERNEL_TOLERANCE = 1e-13
CACHED_BASES_PER_COMPONENT = 2


@dataclass(frozen=True, eq=False)
class ReducedBasis:
    """`features` is features × rows. `backpropagate` maps ∂/∂`features` to ∂/∂shape values."""

    features: Floats
    backpropagate: Callable[[Floats], Floats]


class ReducedSystem(GramSystem):
    def __init__(self, rows: Rows, bases: list[ReducedBasis]) -> None:
        self.rows, self.bases = rows, bases
        matrix = np.vstack([*(basis.features for basis in bases), rows.y])
        matrix -= (matrix @ rows.precisions)[:, None] / rows.total_weight
        if rows.weights is not None:
            matrix *= rows.sqrt_weights
        self.features, self.target = matrix[:-1], matrix[-1]
        counts = [len(basis.features) for basis in bases]
        super().__init__(matrix @ matrix.T, counts, rows.residual_offset)

    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        root = self.inverse * self.sqrt_ratios[:, None]
        weights = self.sqrt_ratios * self.scaled_weights
        penalty = root @ root.T + np.diag(2 * np.repeat(trace_costs, self.feature_counts))
        adjoint = np.outer(weights, (self.target - weights @ self.features) / variance)
        adjoint -= penalty @ self.features
        adjoint *= self.rows.sqrt_weights
        pairs = zip(self.bases, np.split(adjoint, self.starts[1:]), strict=True)
        return np.concatenate([basis.backpropagate(block) for basis, block in pairs])


class SystemReducer:
    """Builds the `ReducedSystem` of `model` on `rows`, where it is cheaper than the kernel."""

    def __init__(self, model: Model, rows: Rows) -> None:
        self.model, self.rows = model, rows
        self.max_feature_count = min(len(rows), MAX_FEATURE_CELLS / len(rows))
        self._inputs = [rows.z[:, bound.columns] for bound in model.components]
        self._distinct = [np.unique(z, axis=0, return_inverse=True) for z in self._inputs]
        # A scan along one bandwidth leaves the other components' bases unchanged.
        cache_size = CACHED_BASES_PER_COMPONENT * len(model.components)
        self._get_basis = lru_cache(cache_size)(self._build_basis)

    @staticmethod
    def is_applicable(model: Model) -> bool:
        processes = [b.component for b in model.components if not b.component.has_weights]
        return (
            len(processes) >= MIN_PROCESS_COUNT
            and not model.design.raw
            and not model.design.is_curve  # compressed rows serve a single input
            and all(isinstance(process, LatticeProcess) for process in processes)
        )

    def build_system(self, covariance: Covariance) -> ReducedSystem | None:
        """Return None if the components need more than `max_feature_count` features."""
        bases, feature_count = [], 0
        for index, (_, values, _) in enumerate(covariance):
            if (basis := self._get_basis(index, tuple(values))) is None:
                return None
            bases.append(basis)
            if (feature_count := feature_count + len(basis.features)) > self.max_feature_count:
                return None
        return ReducedSystem(self.rows, bases)

    def _build_basis(self, index: int, values: tuple[float, ...]) -> ReducedBasis | None:
        component, z = self.model.components[index].component, self._inputs[index]
        feature_count = component.count_features(values)
        if isinstance(component, LatticeProcess):
            points, indices = self._distinct[index]
            bandwidth = math.exp(values[0])
            if points[-1, 0] - points[0, 0] < 2 * MAX_SERIES_RADIUS * bandwidth:
                return _expand_series((z[:, 0] - (points[0, 0] + points[-1, 0]) / 2) / bandwidth)
            if len(points) < min(feature_count, self.max_feature_count / 2):
                return _factorise_kernel(component, points, indices, values)
        if feature_count > self.max_feature_count:
            return None
        features = component.compute_features(z, values)
        return ReducedBasis(
            features.T,
            lambda adjoint: component.compute_feature_gradient(z, values, features, adjoint.T),
        )


def _expand_series(u: Floats) -> ReducedBasis:
    """Use exp(−(a − b)²/2) = Σ φ_k(a) φ_k(b), with φ_k(u) = exp(−u²/2) uᵏ/√k!."""
    max_square = max(float(np.square(u).max()), 1e-30)
    log_variances = SERIES_ORDERS * math.log(max_square) - SERIES_LOG_FACTORIALS - max_square
    is_needed = log_variances > math.log(KERNEL_TOLERANCE * min(max_square, 1))
    orders = SERIES_ORDERS[: np.flatnonzero(is_needed)[-1] + 1, None]
    features = np.vstack((np.exp(-0.5 * u * u), u / np.sqrt(orders[1:]))).cumprod(axis=0)
    return ReducedBasis(
        features, lambda adjoint: np.array([np.vdot(adjoint, features * (u * u - orders))])
    )


def _factorise_kernel(
    component: Component, points: Floats, indices: Integers, values: ShapeValues
) -> ReducedBasis:
    """Use the pivoted Cholesky factor of the kernel at the distinct inputs, `points`[`indices`]."""
    kernel = component.compute_kernel(points, points, values)
    packed, order, rank, _ = lapack.dpstrf(kernel, tol=KERNEL_TOLERANCE)
    factor, pivots = np.empty((rank, len(points))), order[:rank] - 1
    factor[:, order - 1] = np.triu(packed[:rank])

    def backpropagate(adjoint: Floats) -> Floats:
        """Differentiate K_nm K_mm⁻¹ K_mn with the pivots held."""
        triangle, by_point = factor[:, pivots], adjoint @ np.eye(len(points))[indices]
        by_kernel = solve_triangular(triangle, by_point, check_finite=False)
        by_kernel[:, pivots] -= 0.5 * solve_triangular(triangle, factor @ by_kernel.T).T
        kernel_adjoint = np.zeros_like(kernel)
        kernel_adjoint[pivots] = by_kernel
        return component.compute_kernel_gradient(points, values, kernel, kernel_adjoint)

    return ReducedBasis(factor[:, indices], backpropagate)
