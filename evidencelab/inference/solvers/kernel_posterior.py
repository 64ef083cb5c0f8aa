"""The posterior of f from a dense kernel matrix."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.solvers.partial_dependence import (
    Averaging,
    linearise_average,
    list_component_kernels,
)
from evidencelab.inference.solvers.posterior import SpectralPosterior, sample_gaussian
from evidencelab.inference.solvers.row_compression import Rows, expand_residuals, match_rows
from evidencelab.inference.solvers.spectrum import centre_kernel, truncate_eigenvalues
from evidencelab.models.model import Covariance

MAX_CHOLESKY_FACTORS = 3


class KernelPosterior(SpectralPosterior):
    """With C = I + ρK: mean ρ kᵀC⁻¹y and variance ρ k(z, z) − ρ² kᵀC⁻¹k, all centred.

    It holds a Cholesky factor of C for each ρ, or one eigendecomposition of K. The latter is used
    if `spectral` is set (as `compute_row_spectrum` requires), if there are many ratios, or if a
    Cholesky factorisation fails.
    """

    def __init__(
        self, covariance: Covariance, rows: Rows, log_ratios: Floats, spectral: bool = False
    ) -> None:
        self.covariance, self.rows, self.ratios = covariance, rows, np.exp(log_ratios)
        kernel, self.means = centre_kernel(covariance.compute_kernel(rows.z, rows.z), rows)
        self.mean_weights = rows.precisions / rows.total_weight * rows.centred
        y = rows.sqrt_weights * rows.y
        use_cholesky = not spectral and len(log_ratios) <= MAX_CHOLESKY_FACTORS
        factors = (
            [compute_ridge_cholesky(ratio * kernel) for ratio in self.ratios]
            if use_cholesky
            else [None]
        )
        self.factors = [factor for factor in factors if factor is not None]
        if len(self.factors) == len(self.ratios):
            self.duals = np.array(
                [lapack.dpotrs(factor, y, lower=True)[0] for factor in self.factors]
            )
        else:
            self.factors = []
            eigenvalues, self.eigenvectors = np.linalg.eigh(kernel)
            self.signals = np.outer(self.ratios, truncate_eigenvalues(eigenvalues))
            self.shrinkage = 1 / (1 + self.signals)
            self.duals = (self.shrinkage * (y @ self.eigenvectors)) @ self.eigenvectors.T
        self.quadratic_form = rows.residual_offset + self.duals @ y

    def predict_moments(self, z: Floats, return_variance: bool = True) -> tuple[Floats, Floats]:
        means, variances = np.zeros((2, len(self.ratios), len(z)))
        for row_slice in split_rows(len(z), len(self.rows), 2_000_000):
            kernel = self.covariance.compute_kernel(z[row_slice], self.rows.z)
            prior = self.covariance.compute_variance(z[row_slice]) if return_variance else None
            means[:, row_slice], variances[:, row_slice] = self.compute_moments(kernel, prior)
        return means, variances

    def compute_moments(
        self, kernel: Floats, prior: Floats | None, intercept_factor: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Compute moments of linear functionals of f; a `prior` of None skips the variances.

        `prior` holds their prior variances. `kernel` holds their covariances with the fitted rows,
        and is overwritten. Each includes the intercept times `intercept_factor`.
        """
        cross_kernel, averages = self._centre_kernel(kernel, intercept_factor)
        ratios, squares = self.ratios[:, None], intercept_factor**2
        intercept = squares * self.rows.centred / self.rows.total_weight
        means = ratios * (self.duals @ cross_kernel.T)
        if prior is None:
            return means, np.full(means.shape, intercept)
        prior = prior - 2 * intercept_factor * averages + squares * (self.mean_weights @ self.means)
        if self.factors:
            explained = np.array(
                [
                    np.square(whitened).sum(axis=1)
                    for whitened in self._iterate_whitened(cross_kernel)
                ]
            )
        else:
            explained = self.shrinkage @ np.square(cross_kernel @ self.eigenvectors).T
        return means, np.maximum(ratios * (prior - ratios * explained), 0) + intercept

    def predict_average_moments(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        return averaging.map_blocks(
            self.covariance, lambda block: self._average_block(block, log_unit, return_variance)
        )

    def compute_log_determinants(self) -> Floats | None:
        if not self.factors:
            return None
        return np.array([2 * np.log(factor.diagonal()).sum() for factor in self.factors])

    def compute_row_spectrum(self, rows: Rows, min_signal: float) -> tuple[Floats, Floats]:
        mask = self.signals[0] > min_signal
        eigenvectors = self.eigenvectors[:, mask]
        if rows is not self.rows:
            groups, weight_fractions = match_rows(self.rows, rows)
            eigenvectors = eigenvectors[groups] * np.sqrt(weight_fractions)[:, None]
        return self.signals[0, mask], eigenvectors

    def compute_residuals(self, rows: Rows) -> tuple[Floats, Floats]:
        """Compute the residuals and 1 − leverage of the unmerged `rows`, at the first ρ.

        With M = C⁻¹ projected off the intercept, these are M y and diag M, free of cancellation.
        """
        merged = self.rows
        if self.factors:
            root = lapack.dtrtri(self.factors[0], lower=True)[0]
        else:
            root = (self.eigenvectors * np.sqrt(self.shrinkage[0])).T
        if merged.centred:
            intercept = root @ merged.sqrt_weights
            root -= np.outer(intercept, intercept @ root / (intercept @ intercept))
        residuals = (root @ (merged.sqrt_weights * merged.y)) @ root / merged.sqrt_weights
        return expand_residuals(merged, rows, residuals, np.einsum("ij,ij->j", root, root))

    def predict_component_means(self, z: Floats) -> Floats:
        dual = self.ratios[0] * self.duals[0] * self.rows.sqrt_weights
        kernels = self.covariance.compute_component_kernels(z, self.rows.z)
        return (
            np.array([kernel @ dual for kernel in kernels])
            * self.covariance.variance_ratios[:, None]
        )

    def sample_deviation(self, z: Floats, rng: np.random.Generator) -> Floats:
        cross_kernel, averages = self._centre_kernel(self.covariance.compute_kernel(z, self.rows.z))
        prior = self.covariance.compute_kernel(z, z) - averages - averages[:, None]
        prior += self.mean_weights @ self.means
        whitened, ratio = next(self._iterate_whitened(cross_kernel)), self.ratios[0]
        covariance = ratio * (prior - ratio * (whitened @ whitened.T))
        return sample_gaussian(covariance + self.rows.centred / self.rows.total_weight, rng, 1)[0]

    def _average_block(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        components = list_component_kernels(self.covariance, averaging, self.rows.z)

        def compute_means() -> Floats:
            duals = self.rows.sqrt_weights * (self.ratios @ self.duals) / len(self.ratios)
            duals -= self.mean_weights * duals.sum()
            means = [
                component.variance_share * component.combine_rows(duals) for component in components
            ]
            return np.sum(means, axis=0)

        weights, shift = linearise_average(averaging.weights, compute_means, log_unit)
        kernel = np.zeros((len(averaging.grid), len(self.rows)))
        prior = np.zeros(len(averaging.grid))
        for component in components:
            component_kernel, component_prior = component.average_kernel(weights, return_variance)
            kernel += component.variance_share * component_kernel
            prior += component.variance_share * component_prior
        means, variances = self.compute_moments(kernel, prior if return_variance else None)
        return means + shift, variances

    def _centre_kernel(
        self, cross_kernel: Floats, intercept_factor: float = 1.0
    ) -> tuple[Floats, Floats]:
        averages = cross_kernel @ self.mean_weights
        cross_kernel -= averages[:, None]
        cross_kernel -= intercept_factor * (self.means - self.mean_weights @ self.means)
        cross_kernel *= self.rows.sqrt_weights
        return cross_kernel, averages

    def _iterate_whitened(self, cross_kernel: Floats) -> Iterator[Floats]:
        """Yield, for each ρ, a matrix W with W Wᵀ = `cross_kernel` C⁻¹ `cross_kernel`ᵀ."""
        if self.factors:
            return (
                blas.dtrsm(1.0, factor, cross_kernel.T, lower=True).T for factor in self.factors
            )
        return (
            cross_kernel @ self.eigenvectors * np.sqrt(shrinkage) for shrinkage in self.shrinkage
        )


def compute_ridge_cholesky(matrix: Floats) -> Floats | None:
    """Compute the lower Cholesky factor of I + `matrix` in place; None if it is indefinite."""
    matrix.flat[:: len(matrix) + 1] += 1
    factor, info = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if info else factor
