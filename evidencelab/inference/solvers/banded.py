"""A narrow Gaussian process on one input, whose lattice features have a banded Gram matrix."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.inference.solvers.partial_dependence import Averaging, linearise_average
from evidencelab.inference.solvers.posterior import Posterior
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.inference.solvers.spectrum import solve_at_nearest_ratio
from evidencelab.models.grids.lattice import SUPPORT_RADIUS, Lattice, compute_lattice_features

BLOCK_SIZE = 2 * SUPPORT_RADIUS
"""Lattice points per block. A row in cell c has non-zero features in blocks c and c + 1 only."""
_OFFSETS = np.arange(2 * BLOCK_SIZE)


@dataclass(frozen=True, eq=False)
class BandedSolution:
    """With A = ΦᵀWΦ + I/ρ: its Cholesky factor, and A⁻¹ΦᵀW applied to y and to 1."""

    cholesky: Floats
    solution_vectors: Floats
    intercept: float
    intercept_precision: float
    quadratic_form: float
    log_determinant: float


class BandedDecomposition:
    """Only blocks with a non-zero feature on some row are stored, so gaps in z are free."""

    scan_step = 3.0

    def __init__(self, rows: Rows, lattice: Lattice) -> None:
        self.rows, self.lattice = rows, lattice
        cells = np.unique(self._compute_cells(rows.z))
        self.block_indices = np.union1d(cells, cells + 1)
        self.size = BLOCK_SIZE * len(self.block_indices)
        self.targets = rows.sqrt_weights[:, None] * np.column_stack((rows.y, np.ones(len(rows))))
        panels = np.zeros((len(self.block_indices), 2 * BLOCK_SIZE, BLOCK_SIZE))
        self.right_hand_sides = np.zeros((self.size, 2))
        for row_slice, slot, features in self._iterate_training_cells():
            gram = features.T @ features
            panels[slot] += gram[:, :BLOCK_SIZE]
            panels[slot + 1, :BLOCK_SIZE] += gram[BLOCK_SIZE:, BLOCK_SIZE:]
            self.right_hand_sides[slot * BLOCK_SIZE : (slot + 2) * BLOCK_SIZE] += (
                features.T @ self.targets[row_slice]
            )
        column = np.arange(BLOCK_SIZE)[:, None]
        self.band = panels[:, column + np.arange(BLOCK_SIZE + 1), column].reshape(self.size, -1).T
        self.target_gram = self.targets.T @ self.targets
        self.trace = float(self.band[0].sum())
        if rows.centred:
            self.trace -= (
                float(self.right_hand_sides[:, 1] @ self.right_hand_sides[:, 1]) / rows.total_weight
            )

    def compute_terms(self, log_ratios: Floats) -> tuple[Floats, Floats]:
        quadratic_form, log_determinant = np.ones(len(log_ratios)), np.full(len(log_ratios), np.inf)
        for index, log_ratio in enumerate(log_ratios):
            if solution := self.solve_at_ratio(log_ratio):
                quadratic_form[index], log_determinant[index] = (
                    solution.quadratic_form,
                    solution.log_determinant,
                )
        return quadratic_form, log_determinant

    def solve_at_ratio(self, log_ratio: float) -> BandedSolution | None:
        """Solve at `log_ratio`; None if ρ is so large that A is numerically singular."""
        ridge = math.exp(-log_ratio)
        band = self.band.copy(order="F")
        band[0] += ridge
        cholesky, info = lapack.dpbtrf(band, lower=True, overwrite_ab=True)
        if info:
            return None
        solution_vectors = lapack.dpbtrs(cholesky, self.right_hand_sides, lower=True)[0]
        residual_gram = self.target_gram - self.right_hand_sides.T @ solution_vectors
        is_close_fit = (
            self.rows.residual_offset + residual_gram[0, 0] < 1e-9 * self.target_gram[0, 0]
        )
        if is_close_fit or residual_gram[1, 1] < 1e-13 * self.target_gram[1, 1]:
            # The subtraction cancelled catastrophically, so sum the residuals directly.
            residual_gram = ridge * (solution_vectors.T @ solution_vectors)
            for row_slice, slot, features in self._iterate_training_cells():
                error = (
                    self.targets[row_slice]
                    - features @ solution_vectors[slot * BLOCK_SIZE : (slot + 2) * BLOCK_SIZE]
                )
                residual_gram += error.T @ error
        log_determinant = float(np.log(cholesky[0] ** 2 / ridge).sum())
        precision = float(residual_gram[1, 1]) if self.rows.centred else math.inf
        if self.rows.centred:
            log_determinant += math.log(precision / self.rows.total_weight)
        intercept = float(residual_gram[0, 1]) / precision
        quadratic_form = self.rows.residual_offset + float(
            residual_gram[0, 0] - residual_gram[0, 1] * intercept
        )
        return BandedSolution(
            cholesky, solution_vectors, intercept, precision, quadratic_form, log_determinant
        )

    def iterate_cells(self, z: Floats) -> Iterator[tuple[slice, int, Floats]]:
        """Yield the row slice, cell and features of each run of sorted `z` within one cell."""
        cells = self._compute_cells(z)
        steps = self._compute_positions(z) - BLOCK_SIZE * cells
        for chunk in split_rows(len(z), 2 * BLOCK_SIZE, 100_000):
            features = compute_lattice_features(steps[chunk, None] - _OFFSETS)
            edges = [0, *(np.flatnonzero(np.diff(cells[chunk])) + 1).tolist(), len(features)]
            for start, stop in itertools.pairwise(edges):
                row_slice = slice(chunk.start + start, chunk.start + stop)
                yield row_slice, int(cells[row_slice.start]), features[start:stop]

    def _iterate_training_cells(self) -> Iterator[tuple[slice, int, Floats]]:
        slots = {block: slot for slot, block in enumerate(self.block_indices.tolist())}
        for row_slice, cell, features in self.iterate_cells(self.rows.z):
            if self.rows.weights is not None:
                features *= self.rows.sqrt_weights[row_slice, None]
            yield row_slice, slots[cell], features

    def _compute_positions(self, z: Floats) -> Floats:
        return np.clip(self.lattice.to_position(z[:, 0]), -1e15, 1e15)

    def _compute_cells(self, z: Floats) -> Integers:
        return np.floor((self._compute_positions(z) - SUPPORT_RADIUS) / BLOCK_SIZE).astype(int)


class BandedPosterior(Posterior):
    """A block without rows keeps its prior, which is stored at slot −1 of each block array."""

    def __init__(self, decomposition: BandedDecomposition, log_ratios: Floats) -> None:
        self.decomposition, self.ratios = decomposition, np.exp(log_ratios)
        self.solutions = [
            solve_at_nearest_ratio(decomposition.solve_at_ratio, value) for value in log_ratios
        ]
        self.quadratic_form = np.array([solution.quadratic_form for solution in self.solutions])
        self.slots = {
            block: slot for slot, block in enumerate(decomposition.block_indices.tolist())
        }

    def predict_moments(self, z: Floats, return_variance: bool = True) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, len(self.ratios), len(z)))
        order = np.argsort(z[:, 0], kind="stable")
        for index, solution in enumerate(self.solutions):
            solution_vectors = np.vstack(
                (solution.solution_vectors, np.zeros((BLOCK_SIZE, 2)))
            ).reshape(-1, BLOCK_SIZE, 2)
            if return_variance:
                diagonal_blocks, subdiagonal_blocks = _compute_inverse_blocks(
                    solution.cholesky, self.ratios[index]
                )
            for row_slice, cell, features in self.decomposition.iterate_cells(z[order]):
                left_slot, right_slot = self.slots.get(cell, -1), self.slots.get(cell + 1, -1)
                left, right = features[:, :BLOCK_SIZE], features[:, BLOCK_SIZE:]
                fitted_target, fitted_ones = (
                    left @ solution_vectors[left_slot] + right @ solution_vectors[right_slot]
                ).T
                means[index, order[row_slice]] = fitted_target + solution.intercept * (
                    1 - fitted_ones
                )
                if return_variance:
                    cross_block = subdiagonal_blocks[left_slot if right_slot >= 0 else -1]
                    variances[index, order[row_slice]] = (
                        np.einsum(
                            "ij,ij->i",
                            left @ diagonal_blocks[left_slot] + 2 * right @ cross_block,
                            left,
                        )
                        + np.einsum("ij,ij->i", right @ diagonal_blocks[right_slot], right)
                        + (1 - fitted_ones) ** 2 / solution.intercept_precision
                    )
        return means, np.maximum(variances, 0) if return_variance else np.zeros_like(means)

    def predict_average_moments(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        # The model's only input is not varied, so the grid has one point.
        means = self.predict_moments(averaging.background, return_variance=False)[0]
        weights, shift = linearise_average(averaging.weights, lambda: means.mean(0)[None], log_unit)
        return means @ weights.T + shift, self.compute_sum_variances(averaging.background, weights)

    def compute_sum_variances(self, z: Floats, weights: Floats) -> Floats:
        """Compute the variance (ratios × sums) of Σ w · f(`z`), for each row w of `weights`."""
        order, shape = np.argsort(z[:, 0], kind="stable"), (len(weights), BLOCK_SIZE)
        sums: dict[int, Floats] = defaultdict(lambda: np.zeros(shape))
        for row_slice, cell, features in self.decomposition.iterate_cells(z[order]):
            left, right = np.split(weights[:, order[row_slice]] @ features, 2, axis=1)
            sums[cell] += left
            sums[cell + 1] += right
        training_features = np.hstack([sums.pop(block, np.zeros(shape)) for block in self.slots])
        prior_squares = sum((np.vecdot(b, b) for b in sums.values()), np.zeros(len(weights)))
        variances = np.outer(self.ratios, prior_squares)
        for index, solution in enumerate(self.solutions):
            whitened = lapack.dtbtrs(solution.cholesky, training_features.T, uplo="L")[0]
            intercepts = weights.sum(axis=1) - training_features @ solution.solution_vectors[:, 1]
            variances[index] += np.square(whitened).sum(axis=0)
            variances[index] += intercepts**2 / solution.intercept_precision
        return variances

    def predict_component_means(self, z: Floats) -> Floats:
        return self.predict_moments(z, return_variance=False)[0][:1]

    def sample_deviation(self, z: Floats, rng: np.random.Generator) -> Floats:
        solution = self.solutions[0]
        shift = rng.standard_normal() / math.sqrt(solution.intercept_precision)
        noise = rng.standard_normal((self.decomposition.size, 1))
        weights = lapack.dtbtrs(solution.cholesky, noise, uplo="L", trans="T")[0][:, 0]
        weights = (weights - shift * solution.solution_vectors[:, 1]).reshape(-1, BLOCK_SIZE)
        block_weights = {block: weights[slot] for block, slot in self.slots.items()}
        values, order = np.empty(len(z)), np.argsort(z[:, 0], kind="stable")
        for row_slice, cell, features in self.decomposition.iterate_cells(z[order]):
            for block in sorted({cell, cell + 1}.difference(block_weights)):
                block_weights[block] = math.sqrt(self.ratios[0]) * rng.standard_normal(BLOCK_SIZE)
            values[order[row_slice]] = features @ np.concatenate(
                (block_weights[cell], block_weights[cell + 1])
            )
        return values + shift


def _compute_inverse_blocks(cholesky: Floats, ratio: float) -> tuple[Floats, Floats]:
    """Compute the diagonal and subdiagonal blocks of A⁻¹ by Takahashi's recurrence."""
    block_count = cholesky.shape[1] // BLOCK_SIZE
    panels, column = (
        np.zeros((block_count, 2 * BLOCK_SIZE, BLOCK_SIZE)),
        np.arange(BLOCK_SIZE)[:, None],
    )
    panels[:, column + np.arange(BLOCK_SIZE + 1), column] = cholesky.T.reshape(
        block_count, BLOCK_SIZE, -1
    )
    inverses = np.array([lapack.dtrtri(panel[:BLOCK_SIZE], lower=True)[0] for panel in panels])
    gains = panels[:, BLOCK_SIZE:] @ inverses
    diagonal_blocks = np.concatenate((inverses.mT @ inverses, ratio * np.eye(BLOCK_SIZE)[None]))
    subdiagonal_blocks = np.zeros_like(diagonal_blocks)
    for slot in range(block_count - 2, -1, -1):
        subdiagonal_blocks[slot] = -diagonal_blocks[slot + 1] @ gains[slot]
        diagonal_blocks[slot] -= gains[slot].T @ subdiagonal_blocks[slot]
    return diagonal_blocks, subdiagonal_blocks
