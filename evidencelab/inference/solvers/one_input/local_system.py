"""The weight-space system on one input, from only the features that are non-zero near each row."""

from dataclasses import dataclass
from typing import override

import numpy as np

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.inference.solvers.gram_system import GramSystem
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.models.grids.lattice import SUPPORT_RADIUS
from evidencelab.models.model import Covariance
from evidencelab.models.terms.base import ALL_FEATURES
from evidencelab.models.terms.stationary import LatticeProcess

MIN_LOCAL_FEATURES = 60
MIN_BLOCK_ROWS = 150
LATTICE_POINTS_PER_BLOCK = 30


@dataclass(frozen=True, eq=False)
class Block:
    """`matrix` holds √w times the columns of [Φ y 1] in `indices`, as columns × rows."""

    rows: slice
    feature_slices: list[slice]
    features: list[Floats]
    indices: Integers
    matrix: Floats


class LocalSystem(GramSystem):
    """`rows` must be sorted. The features are kept, so the gradient does not compute them again."""

    def __init__(self, rows: Rows, covariance: Covariance) -> None:
        self.rows, self.covariance = rows, covariance
        size = int(covariance.feature_count) + 2
        self._shifts = np.zeros(size)
        self._indices = [np.arange(part.start, part.stop) for part in covariance.feature_slices]
        block_rows = len(rows) // count_blocks(covariance, len(rows)) + 1
        self.blocks = [self._build_block(part) for part in split_rows(len(rows), 1, block_rows)]
        gram = np.zeros((size, size))
        for block in self.blocks:
            cells = (size * block.indices[:, None] + block.indices).ravel()
            gram.ravel()[cells] += (block.matrix @ block.matrix.T).ravel()
        self.means = gram[-1, :-1] * (rows.centred / rows.total_weight)
        centred = gram[:-1, :-1] - np.outer(self.means, gram[-1, :-1])
        super().__init__(centred, [*map(int, covariance.feature_counts)], rows.residual_offset)

    @override
    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        root = self.inverse * self.sqrt_ratios[:, None]
        weights = self.sqrt_ratios * self.scaled_weights
        # ∂/∂Φ = W (e wᵀ/σ² − centred Φ · penalty) is W [Φ y 1] times the transpose of `transform`.
        transform = np.zeros((len(weights), len(weights) + 2))
        transform[:, :-2] = -(root @ root.T) - np.diag(2 * trace_costs.repeat(self.feature_counts))
        transform[:, :-1] += np.outer(weights, np.append(-weights, 1.0) / variance)
        transform[:, -1] = -transform[:, :-1] @ self.means
        gradient = np.zeros(len(self.covariance.point.shapes))
        for block in self.blocks:
            adjoint = transform[block.indices[:-2]][:, block.indices] @ block.matrix
            if self.rows.weights is not None:
                adjoint *= self.rows.sqrt_weights[block.rows]
            z, start = self.rows.z[block.rows], 0
            members = zip(self.covariance, block.features, block.feature_slices, strict=True)
            for (bound, values, _), features, feature_slice in members:
                own_adjoint = adjoint[start : (start := start + features.shape[1])].T
                gradient[bound.shapes] += bound.component.compute_feature_gradient(
                    z, values, features, own_adjoint, feature_slice
                )
        return gradient

    def _build_block(self, row_slice: slice) -> Block:
        z, feature_slices, features, indices = self.rows.z[row_slice], [], [], []
        for (bound, values, _), own in zip(self.covariance, self._indices, strict=True):
            component, feature_slice = bound.component, ALL_FEATURES
            if isinstance(component, LatticeProcess) and len(own) > MIN_LOCAL_FEATURES:
                feature_slice = component.find_active_features(z, values)
            feature_slices.append(feature_slice)
            features.append(component.compute_features(z, values, feature_slice))
            indices.append(own[feature_slice])
            if feature_slice is ALL_FEATURES and self.rows.centred and not row_slice.start:
                # Broad features are nearly constant, so centring the Gram matrix would cancel.
                self._shifts[own] = features[-1][len(z) // 2]
        all_indices = np.concatenate((*indices, len(self._shifts) - np.array([2, 1])))
        matrix = np.empty((len(all_indices), len(z)))
        np.concatenate([item.T for item in features], out=matrix[:-2])
        matrix[-2], matrix[-1] = self.rows.y[row_slice], 1.0
        matrix -= self._shifts[all_indices, None]
        if self.rows.weights is not None:
            matrix *= self.rows.sqrt_weights[row_slice]
        return Block(row_slice, feature_slices, features, all_indices, matrix)


def count_blocks(covariance: Covariance, row_count: int) -> int:
    point_count = max(_list_local_counts(covariance), default=0)
    return max(1, int(min(point_count / LATTICE_POINTS_PER_BLOCK, row_count / MIN_BLOCK_ROWS)))


def estimate_block_width(covariance: Covariance, row_count: int) -> float:
    """Estimate the number of features that are non-zero in one block of rows."""
    counts, block_count = _list_local_counts(covariance), count_blocks(covariance, row_count)
    local_width = sum(min(count, count / block_count + 2 * SUPPORT_RADIUS) for count in counts)
    return covariance.feature_count - sum(counts) + local_width


def _list_local_counts(covariance: Covariance) -> list[float]:
    pairs = zip(covariance.model.components, covariance.feature_counts, strict=True)
    return [
        count
        for bound, count in pairs
        if isinstance(bound.component, LatticeProcess) and count > MIN_LOCAL_FEATURES
    ]
