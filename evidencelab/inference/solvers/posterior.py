"""The posterior of f at one hyperparameter point, for one or more ratios ρ, in units of σ_y."""

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.solvers.gram_factor import GramFactor
from evidencelab.inference.solvers.partial_dependence import (
    Averaging,
    AveragingPosterior,
    linearise_average,
)
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.inference.solvers.spectrum import decompose_factor
from evidencelab.models.model import Covariance


class Posterior(AveragingPosterior, Protocol):
    """Means exclude the design's offset. Variances include the intercept's variance."""

    quadratic_form: Floats

    def predict_component_means(self, z: Floats) -> Floats:
        """Predict each component's mean (components × rows) at the first ρ, up to a constant."""

    def sample_deviation(self, z: Floats, rng: np.random.Generator) -> Floats:
        """Sample f − E[f] at the rows `z`, at the first ρ."""

    def compute_log_determinants(self) -> Floats | None:
        """Compute D for each ρ if it is a by-product of the factorisation; otherwise None."""
        return None


class SpectralPosterior(Posterior, Protocol):
    """A posterior that holds the eigendecomposition of the centred, weighted kernel."""

    def compute_row_spectrum(self, rows: Rows, min_signal: float) -> tuple[Floats, Floats]:
        """Return each ρλ above `min_signal` at the first ρ, and its eigenvector (rows × values).

        `rows` are the fitted rows, in any order and with no repeated inputs merged.
        """


class FeaturePosterior(SpectralPosterior):
    """The posterior of the weights, diagonal along `axes`, the right singular vectors of Φ."""

    def __init__(
        self,
        covariance: Covariance,
        factor: GramFactor,
        log_ratios: Floats,
        intercept_variance: float,
    ) -> None:
        self.covariance, self.means = covariance, factor.means
        self.intercept_variance = intercept_variance
        self.amplitudes, self.ratios = covariance.amplitudes, np.exp(log_ratios)
        spectrum, projections, self.axes = decompose_factor(factor, self.amplitudes)
        self.eigenvalues = spectrum.eigenvalues
        self.quadratic_form = spectrum.compute_terms(log_ratios)[0]
        self.axis_variances = 1 / (1 / self.ratios[:, None] + spectrum.eigenvalues)
        axis_means = self.axis_variances * np.sqrt(spectrum.eigenvalues) * projections
        self.weights = axis_means @ self.axes * self.amplitudes
        self.has_null_space = len(self.axes) < len(self.amplitudes)

    def predict_moments(self, z: Floats, return_variance: bool = True) -> tuple[Floats, Floats]:
        means, variances = np.zeros((2, len(self.ratios), len(z)))
        for row_slice in split_rows(len(z), len(self.means)):
            features = self.covariance.compute_features(z[row_slice])
            means[:, row_slice], variances[:, row_slice] = self.compute_moments(
                features, z[row_slice], return_variance
            )
        return means, variances

    def compute_moments(
        self, features: Floats, z: Floats, return_variance: bool
    ) -> tuple[Floats, Floats]:
        """Compute moments from uncentred `features`, which may be averages over rows near `z`."""
        truncated = self.covariance.compute_truncated_variance(z) if return_variance else None
        return self._compute_moments(features, truncated)

    def compute_linear_moments(self, features: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Compute the moments of `features` @ weights + `intercept` × b, for uncentred features."""
        features = features - np.outer(intercept, self.means)
        means = self.weights @ features.T
        variances = self._compute_variances(features, np.zeros(len(features)))
        return means, variances + intercept**2 * self.intercept_variance

    def predict_average_moments(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        return averaging.map_blocks(
            self.covariance, lambda block: self._average_block(block, log_unit, return_variance)
        )

    def compute_row_spectrum(self, rows: Rows, min_signal: float) -> tuple[Floats, Floats]:
        signals = self.ratios[0] * self.eigenvalues
        mask = signals > min_signal
        transform = (self.axes[mask] * self.amplitudes).T / np.sqrt(self.eigenvalues[mask])
        eigenvectors = self._compute_centred_features(rows.z) @ transform
        return signals[mask], eigenvectors * rows.sqrt_weights[:, None]

    def predict_component_means(self, z: Floats) -> Floats:
        weighted = self._compute_centred_features(z) * self.weights[0]
        return np.array(
            [
                weighted[:, feature_slice].sum(axis=1)
                for feature_slice in self.covariance.feature_slices
            ]
        )

    def sample_deviation(self, z: Floats, rng: np.random.Generator) -> Floats:
        shift = np.sqrt(self.intercept_variance) * rng.standard_normal()
        return shift + self._compute_centred_features(z) @ self._transform_noise(
            rng.standard_normal(len(self.means))
        )

    def compute_weight_covariance(self) -> Floats:
        """Compute the covariance of the weights (features × features) at the first ρ."""
        root = self._transform_noise(np.eye(len(self.means)))
        return root.T @ root

    def _average_block(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        all_pairs = [
            averaging.evaluate_pairs(bound_component, values)
            for bound_component, values, _ in self.covariance
        ]

        def compute_means() -> Floats:
            coefficients = self.weights.mean(axis=0)
            components = zip(all_pairs, self.covariance.feature_slices, strict=True)
            means = [pairs.combine_columns(coefficients[columns]) for pairs, columns in components]
            return np.sum(means, axis=0)

        weights, shift = linearise_average(averaging.weights, compute_means, log_unit)
        features = np.hstack([pairs.average_rows(weights) for pairs in all_pairs])
        truncated = (
            averaging.compute_truncated_variance(self.covariance) if return_variance else None
        )
        means, variances = self._compute_moments(features, truncated)
        return means + shift, variances

    def _compute_moments(
        self, features: Floats, truncated_variance: Floats | None
    ) -> tuple[Floats, Floats]:
        """A `truncated_variance` of None skips the variances."""
        features = features - self.means
        means = self.weights @ features.T
        if truncated_variance is None:
            return means, np.full(means.shape, self.intercept_variance)
        variances = self._compute_variances(features, truncated_variance)
        return means, variances + self.intercept_variance

    def _compute_variances(self, features: Floats, prior_only_variance: Floats) -> Floats:
        """Compute the variances of `features` @ weights; both arguments are overwritten."""
        features *= self.amplitudes
        projections = features @ self.axes.T
        if self.has_null_space:
            prior_only_variance += np.square(features - projections @ self.axes).sum(axis=1)
        return self.axis_variances @ np.square(projections).T + np.outer(
            self.ratios, prior_only_variance
        )

    def _transform_noise(self, noise: Floats) -> Floats:
        """Map standard normal `noise` to deviations of the weights."""
        projections = noise @ self.axes.T
        deviation = (projections * np.sqrt(self.axis_variances[0])) @ self.axes
        if self.has_null_space:
            deviation += np.sqrt(self.ratios[0]) * (noise - projections @ self.axes)
        return deviation * self.amplitudes

    def _compute_centred_features(self, z: Floats) -> Floats:
        return self.covariance.compute_features(z) - self.means


def sample_gaussian(covariance: Floats, rng: np.random.Generator, draw_count: int) -> Floats:
    """Sample (`draw_count` × points) from N(0, `covariance`), which may be singular."""
    packed, order, rank, _ = lapack.dpstrf(covariance, tol=1e-10 * abs(covariance.diagonal()).max())
    values = np.empty((draw_count, len(covariance)))
    values[:, order - 1] = rng.standard_normal((draw_count, rank)) @ np.triu(packed[:rank])
    return values
