"""The evidence at any noise level, from one decomposition."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.gram_factor import GramFactor
from evidencelab.inference.solvers.row_compression import Rows


class Decomposition(Protocol):
    """The quadratic form Q and log determinant D as functions of log ρ, where ρ = σ_w²/σ_y².

    D excludes the intercept's log n. `scan_step` is a suitable grid spacing in log ρ.
    """

    @property
    def trace(self) -> float: ...

    @property
    def scan_step(self) -> float: ...

    def compute_terms(self, log_ratios: Floats) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Q(ρ) = r + Σ u²/(1 + ρλ) and D(ρ) = Σ log(1 + ρλ)."""

    eigenvalues: Floats
    projections_squared: Floats
    remainder: float
    scan_step = 1.0

    @property
    def trace(self) -> float:
        return float(self.eigenvalues.sum())

    def compute_terms(self, log_ratios: Floats) -> tuple[Floats, Floats]:
        signal = np.exp(log_ratios)[:, None] * self.eigenvalues
        quadratic_form = self.remainder + (1 / (1 + signal)) @ self.projections_squared
        return quadratic_form, np.log1p(signal).sum(axis=1)


def decompose_factor(factor: GramFactor, amplitudes: Floats) -> tuple[Spectrum, Floats, Floats]:
    """Return the spectrum of the scaled features, the signed projections of y, and Vᵀ."""
    left, singular_values, axes = factor.get_decomposition(
        "spectrum", amplitudes.tobytes(), lambda: _compute_svd(factor.features * amplitudes)
    )
    projections = factor.target @ left
    residual = factor.target - left @ projections
    remainder = factor.residual_offset + float(residual @ residual)
    return Spectrum(singular_values**2, projections**2, remainder), projections, axes


def centre_kernel(kernel: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Centre and weight `kernel` in place, and return it with its original row means."""
    means = np.zeros(len(rows))
    if rows.centred:
        means = kernel @ rows.precisions / rows.total_weight
        centring_vector = means - 0.5 * (means @ rows.precisions / rows.total_weight)
        ones = np.ones(len(rows))
        left, right = (
            np.column_stack((centring_vector, ones)),
            np.column_stack((ones, centring_vector)),
        )
        kernel = blas.dgemm(-1.0, left, right, 1.0, kernel.T, trans_b=True, overwrite_c=True).T
    if rows.weights is not None:
        apply_weights_in_place(kernel, rows)
    return kernel, means


def apply_weights_in_place(matrix: Floats, rows: Rows) -> None:
    """Multiply rows and columns by √w, skipping unit weights if they are the large majority."""
    weighted_indices = np.flatnonzero(rows.precisions != 1)
    indices = weighted_indices if len(weighted_indices) < len(rows) / 10 else slice(None)
    matrix[indices] *= rows.sqrt_weights[indices, None]
    matrix[:, indices] *= rows.sqrt_weights[indices]


def truncate_eigenvalues(eigenvalues: Floats) -> Floats:
    """Set the eigenvalues that are within rounding error of 0 to 0."""
    rounding_error = 4 * math.ulp(1.0) * eigenvalues.max()
    return np.where(eigenvalues > max(rounding_error, 0.0), eigenvalues, 0.0)


def _compute_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    if not matrix.size:
        return np.empty((len(matrix), 0)), np.empty(0), np.empty((0, matrix.shape[1]))
    left, singular_values, axes, info = lapack.dgesdd(matrix, full_matrices=False)
    if info:  # divide and conquer fails on rare matrices, which the slower method handles
        left, singular_values, axes, _ = lapack.dgesvd(matrix, full_matrices=False)
    return left, singular_values, axes


def solve_at_nearest_ratio[T](solve_at_ratio: Callable[[float], T | None], log_ratio: float) -> T:
    """Lower `log_ratio` until the system is no longer numerically singular."""
    while (solution := solve_at_ratio(log_ratio)) is None:
        log_ratio -= 1
    return solution


def count_effective_weights(spectrum: Decomposition, log_ratio: float) -> float:
    """Compute γ = Σ ρλ/(1 + ρλ), as the derivative of D with respect to log ρ."""
    lower, upper = spectrum.compute_terms(log_ratio + np.array([-1e-3, 1e-3]))[1]
    return float(upper - lower) / 2e-3 if upper < math.inf else 0.0
