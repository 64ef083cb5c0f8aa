"""The posterior of f from the sparse solver."""

from copy import replace

import numpy as np
from scipy import sparse

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.solvers.partial_dependence import Averaging, linearise_average
from evidencelab.inference.solvers.posterior import Posterior
from evidencelab.inference.solvers.sparse.gram import SplitFeatures
from evidencelab.inference.solvers.sparse.solution import SparseDecomposition, SparseSolution
from evidencelab.models.model import Covariance


class SparsePosterior(Posterior):
    def __init__(
        self, covariance: Covariance, decomposition: SparseDecomposition, log_ratios: Floats
    ) -> None:
        self.covariance, self.gram, self.ratios = covariance, decomposition.gram, np.exp(log_ratios)
        self.solutions = [_find_nearest_solution(decomposition, value) for value in log_ratios]
        self.quadratic_form = np.array([solution.quadratic_form for solution in self.solutions])

    def predict_moments(self, z: Floats, return_variance: bool = True) -> tuple[Floats, Floats]:
        means, variances = np.zeros((2, len(self.ratios), len(z)))
        for chunk in self.gram.split_rows(len(z)):
            features = self.gram.compute_features(z[chunk])
            means[:, chunk], variances[:, chunk] = self._compute_moments(features, return_variance)
        if return_variance:
            variances += np.outer(self.ratios, self.covariance.compute_truncated_variance(z))
        return means, variances

    def compute_linear_moments(
        self, features: Floats | sparse.csr_array, intercept: Floats
    ) -> tuple[Floats, Floats]:
        """Compute the moments (ratios × rows) of `features` @ weights + `intercept` × b.

        `features` has a column for every uncentred feature of the model, and b excludes the offset.
        """
        matrix, layout = sparse.csc_array(features), self.gram.layout
        parts = [matrix[:, columns] for columns in self.covariance.feature_slices]
        blocks = sparse.csr_array((len(intercept), layout.partition.slot_count))
        for index, positions in layout.partition.positions.items():
            entries = parts[index].tocoo()
            coordinates = entries.row, positions[entries.col]
            blocks += sparse.csr_array((entries.data, coordinates), shape=blocks.shape)
        crossed = [matrix[:, :0], *(parts[index] for index in layout.crossed_indices)]
        dense = [parts[index].toarray() for index in self.gram.dense_members]
        intercept = intercept * self.gram.rows.centred
        shifted = np.column_stack([*dense, intercept]) - np.outer(intercept, self.gram.shift)
        return self._compute_moments(SplitFeatures(blocks, sparse.hstack(crossed, "csr"), shifted))

    def predict_average_moments(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        pair_cells = len(averaging.background) * averaging.grid.shape[1]
        moments = [
            self._average_block(replace(averaging, grid=averaging.grid[chunk]), log_unit)
            for chunk in split_rows(len(averaging.grid), pair_cells)
        ]
        means, variances = np.concatenate(moments, axis=2)
        return means, variances

    def predict_component_means(self, z: Floats) -> Floats:
        gram, solution = self.gram, self.solutions[0]
        block_weights = solution.scaled_blocks * solution.slot_amplitudes
        border_components = np.append(gram.border_components, -1)
        means = np.zeros((len(solution.ratios), len(z)))
        for chunk in gram.split_rows(len(z)):
            features = gram.compute_features(z[chunk])
            for index in range(len(means)):
                means[index, chunk] = features.multiply_weights(
                    block_weights * (gram.layout.slot_components == index),
                    solution.border_weights * (border_components == index),
                )
        return means

    def sample_deviation(self, z: Floats, rng: np.random.Generator) -> Floats:
        return self.solutions[0].sample_deviation(self.gram.compute_features(z), rng)

    def compute_log_determinants(self) -> Floats:
        return np.array([solution.log_determinant for solution in self.solutions])

    def _compute_moments(
        self, features: SplitFeatures, return_variance: bool = True
    ) -> tuple[Floats, Floats]:
        means = np.array([solution.compute_means(features) for solution in self.solutions])
        if not return_variance:
            return means, np.zeros_like(means)
        return means, np.array([item.compute_variances(features) for item in self.solutions])

    def _average_block(self, averaging: Averaging, log_unit: float | None) -> tuple[Floats, Floats]:
        gram, solution = self.gram, self.solutions[0]
        shape = len(averaging.grid), len(averaging.background)
        z = (averaging.grid[:, None] + averaging.background).reshape(-1, averaging.grid.shape[1])
        blocks, crossed = gram.layout.compute_features(z)
        all_pairs = {
            index: averaging.evaluate_pairs(*member) for index, member in gram.dense_members.items()
        }

        def compute_means() -> Floats:
            weights, block_weights = solution.border_weights[:-1], solution.scaled_blocks
            means = blocks @ (block_weights * solution.slot_amplitudes)
            means = (means + crossed @ weights[: crossed.shape[1]]).reshape(shape)
            for index, pairs in all_pairs.items():
                means += pairs.combine_columns(weights[gram.border_components == index])
            return np.asarray(means)

        weights, shift = linearise_average(averaging.weights, compute_means, log_unit)
        row_starts = np.arange(shape[0] + 1) * shape[1]
        average = sparse.csr_array(
            (np.broadcast_to(weights, shape).ravel(), np.arange(len(z)), row_starts)
        )
        dense = [pairs.average_rows(weights) for pairs in all_pairs.values()]
        shifted = np.column_stack([*dense, np.full(shape[0], gram.rows.centred)]) - gram.shift
        means, variances = self._compute_moments(
            SplitFeatures(average @ blocks, average @ crossed, shifted)
        )
        truncated_variance = averaging.compute_truncated_variance(self.covariance)
        return means + shift, variances + np.outer(self.ratios, truncated_variance)


def _find_nearest_solution(decomposition: SparseDecomposition, log_ratio: float) -> SparseSolution:
    while (solution := decomposition.solve_at_ratio(log_ratio)) is None:
        log_ratio -= 1
    return solution
