"""A kernel matrix reduced to tridiagonal form, which gives Q and D without any eigenvectors."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.gram_factor import MAX_DIRECT_QR_FLOPS, compute_gram_root
from evidencelab.inference.solvers.spectrum import Spectrum, truncate_eigenvalues

RANK_TOLERANCE = 2e-14


class Tridiagonal:
    """T = HᵀKH, with H chosen so that y lies along the last axis.

    I + ρT = LΔLᵀ then gives D = Σ log Δ and Q = `residual_offset` + ‖y‖²/Δ_last, in O(n) per ρ.
    """

    scan_step = 1.0

    def __init__(self, kernel: Floats, y: Floats, residual_offset: float) -> None:
        # Bordering K with y makes the first reflection turn y into an axis.
        bordered = np.empty((len(y) + 1, len(y) + 1), order="F")
        bordered[0, 0], bordered[1:, 0], bordered[1:, 1:] = 0.0, y, kernel.T
        reduced = lapack.dsytrd(bordered, lower=True, lwork=32 * len(bordered), overwrite_a=True)
        self.diagonal = reduced[1][:0:-1].copy()
        # The trailing zero decouples the blocks for successive ρ, so one call factorises all.
        self.off_diagonal = np.append(reduced[2][:0:-1], 0.0)
        self.sum_of_squares, self.residual_offset = float(y @ y), residual_offset
        self.trace = float(self.diagonal.sum())

    def compute_terms(self, log_ratios: Floats) -> tuple[Floats, Floats]:
        ratios = np.exp(log_ratios)[:, None]
        diagonal, off_diagonal = (
            (1 + ratios * self.diagonal).ravel(),
            (ratios * self.off_diagonal).ravel(),
        )
        pivots, _, info = lapack.dpttrf(
            diagonal, off_diagonal[: max(1, len(off_diagonal) - 1)], True, True
        )
        if info:  # a large ρ has amplified an eigenvalue that is negative from rounding
            return self._spectrum.compute_terms(log_ratios)
        pivots = pivots.reshape(len(ratios), -1)
        return self.residual_offset + self.sum_of_squares / pivots[:, -1], np.log(pivots).sum(
            axis=1
        )

    @cached_property
    def _spectrum(self) -> Spectrum:
        eigenvalues, eigenvectors, _ = lapack.dstevd(self.diagonal, self.off_diagonal[:-1])
        return Spectrum(
            truncate_eigenvalues(eigenvalues),
            self.sum_of_squares * eigenvectors[-1] ** 2,
            self.residual_offset,
        )


def reduce_to_rank(kernel: Floats, y: Floats, residual_offset: float) -> Tridiagonal | None:
    """Tridiagonalise `kernel` on its range only; None if its rank is 70% of its size or more.

    The part of `y` outside the range is added to `residual_offset`. As a further direction it would
    get a spurious eigenvalue from rounding, which a large ρ would use to fit the noise.
    """
    tolerance = RANK_TOLERANCE * kernel.diagonal().max()
    packed, order, rank, _ = lapack.dpstrf(kernel.T, tol=tolerance, lower=True)
    if not 0 < rank < 0.7 * len(y):
        return None
    stacked = packed[:, : rank + 1]
    stacked[:rank] = np.tril(stacked[:rank])
    stacked[:, rank] = y[order - 1]
    root = _compute_triangular_root(stacked)
    features = np.ascontiguousarray(root[:-1, :-1])
    return Tridiagonal(
        features @ features.T, root[:-1, -1], residual_offset + float(root[-1, -1]) ** 2
    )


def _compute_triangular_root(matrix: Floats) -> Floats:
    row_count, column_count = matrix.shape
    if row_count * column_count * column_count > MAX_DIRECT_QR_FLOPS:
        gram = matrix.T @ matrix
        if compute_gram_root(gram, gram.diagonal(), approximate=False) is not None:
            return lapack.dpotrf(gram)[0]
    return np.triu(lapack.dgeqrt(min(32, column_count), matrix)[0][:column_count])
