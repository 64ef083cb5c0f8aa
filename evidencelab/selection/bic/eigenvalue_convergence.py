"""Convergence of the eigenvalues of A and B as the sample size grows."""

import msgspec
import numpy as np

from evidencelab.arrays import Floats
from evidencelab.selection.bic.expansion import LikelihoodExpansion

MAX_SAMPLE_SIZES = 11
MAX_PATHS = 24
COARSE_STEP_ROW_COUNT = 2_000
DECAY_SLOPE_THRESHOLD = -0.7
"""A log–log slope. An eigenvalue determined by a fixed number of rows decays with slope −1."""

type EigenvaluePaths = tuple[tuple[float, ...], ...]


class EigenvalueConvergence(msgspec.Struct, frozen=True):
    """Selected eigenvalues of A and B, in ascending order, at each of the ascending `sizes`.

    `falling` is whether an eigenvalue decays towards 0; None if there are too few rows to test.
    """

    sizes: tuple[int, ...] = msgspec.field(name="sizes")
    a: EigenvaluePaths = msgspec.field(name="a")
    b: EigenvaluePaths = msgspec.field(name="b")
    falling: bool | None = msgspec.field(name="falling")


def assess_eigenvalue_convergence(expansion: LikelihoodExpansion) -> EigenvalueConvergence:
    """Track the eigenvalues on nested subsamples, at fixed bandwidths."""
    design, parameter_count = expansion.model.design, len(expansion.matrices.a)
    order = design.sample_rows(design.row_count)
    step = 1.0 if design.row_count > COARSE_STEP_ROW_COUNT else 0.5
    eigenvalues_by_size = {design.row_count: expansion.compute_eigenvalues()}
    for index in range(1, MAX_SAMPLE_SIZES):
        row_count = round(design.row_count / 2 ** (step * index))
        if row_count < max(2 * parameter_count, 6):
            break
        eigenvalues = expansion.compute_subsample_eigenvalues(np.sort(order[:row_count]))
        if eigenvalues is not None:
            eigenvalues_by_size[row_count] = eigenvalues[:, -parameter_count:]
    sizes = sorted(eigenvalues_by_size)
    min_size = max(4 * parameter_count, 25, design.row_count // 32)
    tested_sizes = [size for size in sizes if size >= min_size]
    # The largest belong to the bandwidths, and decay only because overfitted weights shrink.
    tested_count = parameter_count - len(expansion.model.free_indices)
    values = np.array([eigenvalues_by_size[size][:, :tested_count] for size in tested_sizes])
    path_indices = np.unique(np.linspace(0, parameter_count - 1, MAX_PATHS).round().astype(int))
    a, b = (
        tuple(
            tuple(eigenvalues_by_size[row_count][matrix_index, path_indices].tolist())
            for row_count in sizes
        )
        for matrix_index in (0, 1)
    )
    return EigenvalueConvergence(tuple(sizes), a, b, _has_decaying_eigenvalue(tested_sizes, values))


def _has_decaying_eigenvalue(sizes: list[int], values: Floats) -> bool | None:
    """Return whether an eigenvalue decays steeply over all `sizes` and over their upper half."""
    if len(sizes) < 3 or sizes[-1] < 3.9 * sizes[0]:
        return None
    paths = values.reshape(len(sizes), -1)
    log_values, log_sizes = np.log(paths[:, (paths > 0).all(axis=0)]), np.log(sizes)
    is_steep = np.ones(log_values.shape[1], dtype=bool)
    for span in (slice(None), slice(len(sizes) // 2, None)):
        centred = log_sizes[span] - log_sizes[span].mean()
        is_steep &= centred @ log_values[span] < DECAY_SLOPE_THRESHOLD * (centred @ centred)
    return bool(is_steep.any())
