"""Selection of inducing rows by a randomly pivoted Cholesky factorisation of the kernel."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats, Integers, create_rng
from evidencelab.models.terms.base import Component, ShapeValues
from evidencelab.models.terms.inducing import compute_anchored_kernel, compute_anchored_variances

MIN_CANDIDATES, CANDIDATES_PER_PIVOT = 2_000, 4
OUTLYING_FRACTION = 0.25
MIN_BLOCK_SIZE, MAX_BLOCK_SIZE = 16, 128
MIN_RELATIVE_PIVOT = 1e-13
MIN_BLOCK_PIVOT = 0.1
"""A pivot is dropped if the others of its block explain all but this share of its variance."""


@dataclass(frozen=True)
class RowSelection:
    """`rows` starts with the anchor. `errors` maps ranks to the expected error in log evidence."""

    rows: tuple[int, ...]
    errors: dict[int, float]

    @property
    def rank(self) -> int:
        return len(self.rows) - 1

    @property
    def error(self) -> float:
        return float(np.interp(self.rank, list(self.errors), list(self.errors.values())))

    def truncate_to_rank(self, rank: float) -> RowSelection:
        return RowSelection(self.rows[: math.ceil(rank) + 1], self.errors)


def select_inducing_rows(
    process: Component,
    values: ShapeValues,
    ratio: float,
    row_order: Integers,
    max_count: int,
    tolerance: float,
) -> RowSelection:
    """Select up to `max_count` of the rows in `row_order` until the error is below `tolerance`.

    `row_order` holds the fitted rows in a seeded random order, and `ratio` is σ_w²/σ_y².
    """
    candidate_count = max(MIN_CANDIDATES, CANDIDATES_PER_PIVOT * max_count)
    rows, multiplicities = _sample_candidates(process, values, row_order, candidate_count)
    z, weights = process.design.z[rows], process.design.weights
    precisions = ratio * (np.ones(len(rows)) if weights is None else weights[rows])
    pivots = [int(np.einsum("ij,ij->i", z, z).round(6).argmin())]
    anchor, rng = z[pivots], create_rng()
    variances = compute_anchored_variances(process, z, anchor, values)
    min_pivot = MIN_RELATIVE_PIVOT * variances.max()
    factor = np.empty((max_count, len(rows)))
    errors: dict[int, float] = {}
    while True:
        rank, signals = len(pivots) - 1, precisions * variances
        # Exponential keys sample without replacement, and rounding cannot change the draws.
        keys = multiplicities * signals * (variances > min_pivot) / rng.exponential(size=len(rows))
        block_size = min(max(MIN_BLOCK_SIZE, rank // 4), MAX_BLOCK_SIZE, np.count_nonzero(keys))
        block = np.argsort(-keys)[:block_size]
        residual = compute_anchored_kernel(process, z[block], z, anchor, values)
        residual -= factor[:rank, block].T @ factor[:rank]
        scales = np.sqrt(variances[block])
        correlations = residual[:, block] / scales / scales[:, None]
        error = errors[rank] = _estimate_error(signals, multiplicities, correlations)
        if rank == max_count or not block_size or (rank and error < tolerance):
            return RowSelection(tuple(rows[pivots].tolist()), errors)
        # The decreasing diagonal breaks the tie for the first pivot in favour of the first draw.
        np.fill_diagonal(correlations, 1 - 1e-4 * np.arange(block_size))
        _, order, count, _ = lapack.dpstrf(correlations, tol=MIN_BLOCK_PIVOT, lower=True)
        kept = order[: min(count, max_count - rank)] - 1
        np.fill_diagonal(correlations, 1.0)
        triangle = np.linalg.cholesky(correlations[np.ix_(kept, kept)])
        added = blas.dtrsm(1.0, triangle, residual[kept] / scales[kept, None], lower=True)
        factor[rank : rank + len(kept)] = added
        variances = np.maximum(variances - np.einsum("ij,ij->j", added, added), 0)
        variances[block[kept]] = 0.0
        pivots += block[kept].tolist()


def _sample_candidates(
    process: Component, values: ShapeValues, row_order: Integers, candidate_count: int
) -> tuple[Integers, Floats]:
    """Return the most outlying rows and a sample of the rest, with the rows each stands for."""
    if len(row_order) <= candidate_count:
        return row_order, np.ones(len(row_order))
    z = process.design.z
    distances = compute_anchored_variances(process, z, np.zeros_like(z[:1]), values)[row_order]
    is_outlying = np.zeros(len(row_order), bool)
    outlying_count = int(OUTLYING_FRACTION * candidate_count)
    is_outlying[np.argsort(-distances.astype(np.float32), kind="stable")[:outlying_count]] = True
    sample = row_order[~is_outlying][: candidate_count - outlying_count]
    multiplicities = np.ones(candidate_count)
    multiplicities[: len(sample)] = (len(row_order) - outlying_count) / len(sample)
    return np.append(sample, row_order[is_outlying]), multiplicities


def _estimate_error(signals: Floats, multiplicities: Floats, correlations: Floats) -> float:
    """Estimate the change in log evidence from the omitted kernel R, in units of the noise.

    `signals` is its diagonal, and `correlations` are between rows drawn in proportion to that.
    If the model is true, the change has a standard deviation of ‖R‖/√2 and a mean of ‖R‖²/4, in
    the Frobenius norm; and neither is much above half the trace.
    """
    size, trace = len(correlations), float(multiplicities @ signals)
    if size < 2:
        return trace / 2
    mean_square = max(np.square(correlations).sum() - size, 0) / (size * (size - 1))
    deviations = signals - trace / multiplicities.sum()  # σ_y absorbs a constant diagonal
    squared_norm = float(multiplicities @ deviations**2) + trace**2 * mean_square
    max_error = float(multiplicities @ np.log1p(signals))
    return min(math.sqrt(squared_norm / 2) + squared_norm / 4, max_error)
