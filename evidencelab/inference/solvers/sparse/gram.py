"""The Gram matrix of a model with group terms, in the partition of a `SparseLayout`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.inference.solvers.sparse.layout import SparseLayout
from evidencelab.models.model import Covariance

SHIFT_ROWS = 1_000
MAX_DENSE_COUPLING_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class SplitFeatures:
    """Linear functionals of the weights, one per row. The border is [`crossed` `dense`]."""

    blocks: sparse.csr_array
    crossed: sparse.csr_array
    dense: Floats

    def multiply_weights(self, block_weights: Floats, border_weights: Floats) -> Floats:
        crossed_weights, dense_weights = np.split(border_weights, [self.crossed.shape[1]])
        products: Floats = self.blocks @ block_weights + self.crossed @ crossed_weights
        return products + self.dense @ dense_weights


class GroupGram:
    """The statistics of `rows` that do not depend on the shape parameters."""

    def __init__(self, layout: SparseLayout, rows: Rows) -> None:
        self.layout, self.rows = layout, rows
        self.block_features, self.crossed_features = layout.compute_features(rows.z)
        weighted = self.block_features.T @ sparse.diags_array(rows.precisions)
        partition = layout.partition
        entries, size = (weighted @ self.block_features).tocoo(), partition.block_size
        self.blocks = np.zeros((partition.block_count, size, size))
        self.blocks.reshape(-1, size)[entries.row, entries.col % size] = entries.data
        self.coupling = sparse.csr_array(weighted @ self.crossed_features)
        weighted = self.crossed_features.T @ sparse.diags_array(rows.precisions)
        self.crossed = (weighted @ self.crossed_features).toarray()


class SparseGram:
    """The Gram matrix [[`blocks`, `coupling`], [`coupling`ᵀ, `border`]] at the given shapes.

    The border's columns are the crossed groups, the dense features less `shift`, the intercept
    (zeros in raw mode) and y. `traces` holds the trace of each component's centred kernel.
    """

    def __init__(self, groups: GroupGram, covariance: Covariance) -> None:
        self.groups, self.layout, self.rows = groups, groups.layout, groups.rows
        self.blocks, rows, layout = groups.blocks, self.rows, self.layout
        self.dense_members = {
            index: (bound, values)
            for index, (bound, values, _) in enumerate(covariance)
            if index not in layout.groups
        }
        counts = [int(covariance.feature_counts[index]) for index in self.dense_members]
        self.dense_components = np.repeat(np.array(list(self.dense_members), np.intp), counts)
        self.border_components = np.append(layout.crossed_components, self.dense_components)
        self.shift = np.zeros(len(self.dense_components) + 1)
        if rows.centred:  # approximate means suffice to avoid cancellation with the intercept
            sample = rows.z[:: max(1, len(rows) // SHIFT_ROWS)]
            self.shift[:-1] = self._compute_dense_features(sample).mean(axis=0)[:-1]
        self._accumulate_border()
        self.traces = self._compute_traces(len(covariance.feature_counts))

    def compute_features(self, z: Floats) -> SplitFeatures:
        return SplitFeatures(*self.layout.compute_features(z), self._compute_dense_features(z))

    def split_rows(self, row_count: int) -> list[slice]:
        """Split `row_count` rows so that a chunk's border features fit in a few megabytes."""
        return split_rows(row_count, len(self.border_components) + 2)

    def iterate_training_features(self) -> Iterator[tuple[slice, SplitFeatures]]:
        groups = self.groups
        for chunk in split_rows(len(self.rows), len(self.shift)):
            dense = self._compute_dense_features(self.rows.z[chunk])
            blocks, crossed = groups.block_features[chunk], groups.crossed_features[chunk]
            yield chunk, SplitFeatures(blocks, crossed, dense)

    def _compute_dense_features(self, z: Floats) -> Floats:
        arrays = [
            bound.component.compute_features(z[:, bound.columns], values)
            for bound, values in self.dense_members.values()
        ]
        features = np.hstack([*arrays, np.full((len(z), 1), float(self.rows.centred))])
        features -= self.shift
        return features

    def _accumulate_border(self) -> None:
        groups, rows, width = self.groups, self.rows, len(self.shift) + 1
        coupling = np.zeros((self.layout.partition.slot_count, width))
        crossed, dense = np.zeros((self.layout.crossed_count, width)), np.zeros((width, width))
        for chunk, features in self.iterate_training_features():
            columns = np.column_stack((features.dense, rows.y[chunk]))
            weighted = columns if rows.weights is None else columns * rows.weights[chunk, None]
            coupling += features.blocks.T @ weighted
            crossed += features.crossed.T @ weighted
            dense += columns.T @ weighted
        self.border = np.block([[groups.crossed, crossed], [crossed.T, dense]])
        self._slot_sums = coupling[:, -2]
        self.coupling: Floats | sparse.csr_array
        if len(coupling) * len(crossed) <= max(MAX_DENSE_COUPLING_CELLS, 4 * groups.coupling.nnz):
            self.coupling = np.hstack((groups.coupling.toarray(), coupling))
        else:
            self.coupling = sparse.hstack((groups.coupling, sparse.csr_array(coupling)), "csr")

    def _compute_traces(self, component_count: int) -> Floats:
        squares = np.append(self.blocks.diagonal(axis1=1, axis2=2), self.border.diagonal()[:-2])
        sums = np.append(self._slot_sums, self.border[-2, :-2])
        components = np.append(self.layout.slot_components, self.border_components)
        return np.bincount(components, squares - sums**2 / self.rows.total_weight, component_count)
