"""Finite features for each component of a model, so that one weight-space method serves all."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from evidencelab.arrays import Floats
from evidencelab.memory import require_memory
from evidencelab.models.terms.base import Component, ShapeValues
from evidencelab.models.terms.inducing import compute_anchored_kernel, compute_anchored_variances
from evidencelab.models.terms.stationary import StationaryProcess

MAX_DENSE_ROWS = 500
"""Up to this many rows, one kernel matrix is quicker than a call for each pivot.

Several inputs need more pivots, so the limit is three times as high.
"""
MAX_RANK = 1_200
MAX_FEATURE_CELLS = 2e8
RANK_STEP, TRACE_RANK = 4, 96
FULL_FACTOR_CELLS = 20_000
"""A dense kernel is factorised whole by LAPACK once the rank exceeds rows² over this."""
RELATIVE_PIVOT_TOLERANCE = 1e-13
DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Features as `matrix` @ columns − `offset`, which holds none of the fitted rows.

    The columns are the component's kernel with `kernel_rows`, whose last is the anchor. If that
    is None they are the component's own features, and there is no `matrix`.
    """

    component: Component
    values: ShapeValues
    offset: Floats
    kernel_rows: Floats | None = None
    matrix: Floats | None = None
    means: Floats | float = 0.0

    def transform_columns(self, columns: Floats) -> Floats:
        """Map `columns` (rows × columns) to centred features (features × rows)."""
        return (columns.T if self.matrix is None else self.matrix @ columns.T) - self.offset

    def to_column_weights(self, weights: Floats) -> tuple[Floats, float]:
        """Express `weights` on the features as weights on the columns, and a constant."""
        constant = -float(weights @ self.offset[:, 0])
        return weights if self.matrix is None else weights @ self.matrix, constant

    def compute_features(self, z: Floats) -> tuple[Floats, Floats]:
        """Compute the features of `z`, and the prior variance that they leave out."""
        component, values = self.component, self.values
        if self.kernel_rows is None:
            features = self.transform_columns(component.compute_features(z, values))
            return features, component.compute_truncated_variance(z, values)
        kernel = component.compute_kernel(z, self.kernel_rows, values)
        features = self.transform_columns(kernel)
        variances = component.compute_variance(z, values) - 2 * kernel[:, -1]
        variances += component.compute_variance(self.kernel_rows[-1:], values)
        return features, np.maximum(variances - np.square(features + self.means).sum(axis=0), 0)

    def compute_residual_kernel(self, z: Floats) -> Floats:
        """Compute the prior covariance between the rows of `z` that the features leave out."""
        if self.kernel_rows is None:
            return np.zeros((len(z), len(z)))
        features = self.compute_features(z)[0] + self.means
        kernel = compute_anchored_kernel(self.component, z, z, self.kernel_rows[-1:], self.values)
        return kernel - features.T @ features


class ComponentBasis(ABC):
    """Centred features (features × rows) of one component at given shape `values`."""

    def __init__(self, component: Component, z: Floats, values: ShapeValues) -> None:
        self.component, self.z, self.values = component, z, values

    @abstractmethod
    def select_rank(self, tolerance: float) -> int:
        """Count the features that bring `get_truncation_error` within `tolerance`, if possible."""

    @abstractmethod
    def get_features(self, feature_count: int) -> Floats: ...

    @property
    @abstractmethod
    def cell_count(self) -> int:
        """The number of floats held."""

    @property
    @abstractmethod
    def trace(self) -> float:
        """The trace of the centred kernel matrix."""

    @abstractmethod
    def create_feature_map(self, feature_count: int) -> FeatureMap:
        """Create the map from new rows to the first `feature_count` features."""

    @abstractmethod
    def compute_shape_gradient(self, sensitivity: Floats, trace_sensitivity: float) -> Floats:
        """Chain derivatives by the features and by `trace` through to the shape values."""

    def get_truncation_error(self, feature_count: int) -> float:
        """Estimate the Frobenius norm of the kernel that is left out, over `trace`."""
        return 0.0


class ExplicitBasis(ComponentBasis):
    """The component's own features, which are left uncentred unless `has_intercept`."""

    def __init__(
        self, component: Component, z: Floats, values: ShapeValues, has_intercept: bool = True
    ) -> None:
        super().__init__(component, z, values)
        needed_bytes = 24.0 * len(z) * component.count_features(values)
        require_memory(needed_bytes, f"On {len(z):,} rows, this model", "use fewer bases or inputs")
        features = component.compute_features(z, values).T
        self.means = features.mean(axis=1, keepdims=True) * has_intercept
        self._features = np.subtract(features, self.means, order="C")
        self._trace = max(float(np.vdot(self._features, self._features)), 1e-100)

    def select_rank(self, tolerance: float) -> int:
        return len(self._features)

    def get_features(self, feature_count: int) -> Floats:
        return self._features

    @property
    def cell_count(self) -> int:
        return int(self._features.size)

    @property
    def trace(self) -> float:
        return self._trace

    def create_feature_map(self, feature_count: int) -> FeatureMap:
        return FeatureMap(self.component, self.values, self.means)

    def compute_shape_gradient(self, sensitivity: Floats, trace_sensitivity: float) -> Floats:
        total = sensitivity + 2 * trace_sensitivity * self._features
        features = self._features + self.means
        return self.component.compute_feature_gradient(self.z, self.values, features.T, total.T)


class PivotedBasis(ComponentBasis):
    """A pivoted Cholesky factor of the kernel, extended on demand.

    A broad kernel is given less a constant, which makes it indefinite. So this factors the
    covariance of f(x) − f(anchor), which the flat intercept makes equivalent.
    """

    def __init__(self, component: Component, z: Floats, values: ShapeValues) -> None:
        super().__init__(component, z, values)
        row_count = len(z)
        anchor_index = int(np.einsum("ij,ij->i", z, z).argmin())
        self._anchor = z[[anchor_index]]
        self._anchor_index = anchor_index
        self._dense = None
        is_small = row_count <= MAX_DENSE_ROWS * (1 if component.design.is_curve else 3)
        if is_small or component.has_weights:
            require_memory(24.0 * row_count**2, "This model's kernel", "use fewer bases")
            self._dense = component.compute_kernel(z, z, values)
            self._dense -= self._dense[anchor_index].copy()
            self._dense -= self._dense[:, [anchor_index]]
            self._residuals = np.maximum(self._dense.diagonal(), 0)
        else:
            self._anchor_kernel = component.compute_kernel(self._anchor, z, values)[0]
            self._residuals = compute_anchored_variances(component, z, self._anchor, values)
        self._min_pivot = RELATIVE_PIVOT_TOLERANCE * self._residuals.max()
        self._max_rank = int(min(row_count, MAX_RANK, MAX_FEATURE_CELLS / row_count))
        self._factor = np.empty((min(self._max_rank, 32), row_count))
        self._pivots: list[int] = []
        self._errors: list[float] = []
        total_variance = float(self._residuals.sum())
        self._extend_factor()
        if self._dense is not None:
            mean_kernel = self._dense.mean()
        else:  # the mean is a smooth function, which the first features capture
            while len(self._pivots) < TRACE_RANK and self._can_extend():
                self._extend_factor()
            mean_kernel = np.square(self._factor[: len(self._pivots)].mean(axis=1)).sum()
        self._trace = max(total_variance - row_count * float(mean_kernel), 1e-100)

    def select_rank(self, tolerance: float) -> int:
        while self._errors[-1] > tolerance * self.trace and self._can_extend():
            self._extend_factor()
        enough = np.flatnonzero(np.array(self._errors) <= tolerance * self.trace)
        rank = len(self._pivots)
        return min(RANK_STEP * (int(enough[0]) + 1), rank) if len(enough) else rank

    def get_features(self, feature_count: int) -> Floats:
        factor = self._factor[:feature_count]
        return factor - factor.mean(axis=1, keepdims=True)

    @property
    def cell_count(self) -> int:
        return int(self._factor.size + np.size(self._dense))

    @property
    def trace(self) -> float:
        return self._trace

    def get_truncation_error(self, feature_count: int) -> float:
        return self._errors[max(feature_count - 1, 0) // RANK_STEP] / self.trace

    def create_feature_map(self, feature_count: int) -> FeatureMap:
        pivots, factor = self._pivots[:feature_count], self._factor[:feature_count]
        inverse = solve_triangular(factor[:, pivots], np.eye(len(pivots)), trans="T")
        rows = np.vstack((self.z[pivots], self._anchor))
        matrix = np.column_stack((inverse, -inverse.sum(axis=1)))
        means = factor.mean(axis=1, keepdims=True)
        offset = matrix @ self.component.compute_kernel(rows, self._anchor, self.values) + means
        return FeatureMap(self.component, self.values, offset, rows, matrix, means)

    def compute_shape_gradient(self, sensitivity: Floats, trace_sensitivity: float) -> Floats:
        """Differentiate K_nm K_mm⁻¹ K_mn with the pivots held, which needs no n × n matrix."""
        pivots, factor = self._pivots[: len(sensitivity)], self._factor[: len(sensitivity)]
        total = sensitivity - 2 * trace_sensitivity * factor.mean(axis=1, keepdims=True)
        lower = factor.take(pivots, axis=1).T
        by_kernel = blas.dtrsm(1.0, lower, total.T, side=1, lower=True, overwrite_b=True).T
        product = (factor @ by_kernel.T).T
        by_kernel[:, pivots] -= blas.dtrsm(
            0.5, lower, product, side=1, lower=True, overwrite_b=True
        )
        component, z, anchor = self.component, self.z, self._anchor
        if isinstance(component, StationaryProcess):  # its variance does not depend on a shape
            adjoint = np.vstack((by_kernel, -by_kernel.sum(axis=0) - 2 * trace_sensitivity))
            adjoint[:-1, self._anchor_index] -= by_kernel.sum(axis=1)
            rows = np.vstack((z[pivots], anchor))
            kernel = component.compute_kernel(rows, z, self.values)
            return component.compute_cross_gradient(rows, z, self.values, kernel, adjoint)

        def contract_kernel(values: ShapeValues) -> float:
            kernel = compute_anchored_kernel(component, z[pivots], z, anchor, values)
            variance = compute_anchored_variances(component, z, anchor, values).sum()
            return float(np.vdot(by_kernel, kernel) + trace_sensitivity * variance)

        steps = DIFFERENCE_STEP * self.component.get_step_sizes(self.values)
        moved = [contract_kernel(self.values + step) for step in np.diag(steps)]
        return (np.array(moved) - contract_kernel(self.values)) / steps

    def _can_extend(self) -> bool:
        return len(self._pivots) < self._max_rank and self._residuals.max() > self._min_pivot

    def _extend_factor(self) -> None:
        """Add `RANK_STEP` pivots, and record the error that then remains."""
        start = len(self._pivots)
        if self._dense is not None and start + RANK_STEP > self._dense.size / FULL_FACTOR_CELLS:
            self._factorise_dense(self._dense)
            return
        if start + RANK_STEP > len(self._factor):
            grown = np.empty((min(2 * len(self._factor), self._max_rank), len(self.z)))
            grown[:start] = self._factor[:start]
            self._factor = grown
        for rank in range(start, min(start + RANK_STEP, self._max_rank)):
            pivot = int(self._residuals.argmax())
            if self._residuals[pivot] <= self._min_pivot:
                break
            column = self._get_kernel_row(pivot) - self._factor[:rank, pivot] @ self._factor[:rank]
            column /= math.sqrt(self._residuals[pivot])
            self._factor[rank] = column
            self._residuals -= column * column
            self._pivots.append(pivot)
        added = self._factor[start : len(self._pivots)]
        largest = np.square(added).sum(axis=1).max(initial=0)
        self._errors.append(float(_estimate_remainder_norm(self._residuals.sum(), largest)))

    def _factorise_dense(self, dense: Floats) -> None:
        """Compute every pivot at once, with blocked updates."""
        triangle, order, rank, _ = lapack.dpstrf(dense.T, tol=self._min_pivot, lower=True)
        rank = min(rank, self._max_rank)
        self._pivots = (order[:rank] - 1).tolist()
        self._factor = np.triu(triangle.T[:rank]).take(np.argsort(order), axis=1)
        self._residuals = np.zeros(len(dense))
        norms = np.zeros((max(math.ceil(rank / RANK_STEP), 1), RANK_STEP))
        norms.flat[:rank] = np.vecdot(self._factor, self._factor)
        remainders = dense.trace() - norms.sum(axis=1).cumsum()
        if rank < self._max_rank or rank == len(dense):
            remainders -= remainders[-1]  # rounding error
        self._errors = _estimate_remainder_norm(remainders, norms.max(axis=1)).tolist()

    def _get_kernel_row(self, pivot: int) -> Floats:
        if self._dense is not None:
            return self._dense[pivot]
        row = self.component.compute_kernel(self.z[[pivot]], self.z, self.values)[0]
        row -= self._anchor_kernel
        return row - (self._anchor_kernel[pivot] - self._anchor_kernel[self._anchor_index])


def _estimate_remainder_norm(remaining_trace: Floats, last_squared_norm: Floats) -> Floats:
    """The last columns' squared norm estimates the largest eigenvalue that remains."""
    remaining_trace = np.maximum(remaining_trace, 0.0)
    return np.sqrt(remaining_trace * np.minimum(last_squared_norm, remaining_trace))


def build_basis(
    component: Component, z: Floats, values: ShapeValues, has_intercept: bool = True
) -> ComponentBasis:
    """Use the component's features if it has weights and they do not outnumber the rows."""
    is_explicit = component.has_weights and component.count_features(values) <= max(len(z), 400)
    if is_explicit:
        return ExplicitBasis(component, z, values, has_intercept)
    return PivotedBasis(component, z, values)
