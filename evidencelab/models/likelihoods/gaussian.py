"""Gaussian noise on a target that may be censored, and the base of the other noise models."""

import math

import numpy as np
from scipy.special import log_ndtr, ndtr

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.likelihoods.base import Likelihood, LikelihoodParameter, ParameterValues

LOG_SQRT_TAU = 0.5 * math.log(math.tau)
MAX_LOG_NOISE_FACTOR = 40.0


class Gaussian(Likelihood):
    """y = η + s·u with u standard normal, and s = σ_y over the root of the row's weight.

    A row with `design.censoring` of −1 or 1 lies below or above its y. Subclasses replace the
    distribution of u, or add a latent value to log s.
    """

    def __init__(self, design: Design, sigma_y: float | None = None) -> None:
        super().__init__(design)
        log_sd = math.log(design.y.std() or 1.0)
        low = max(log_sd - 14, math.log(self.get_min_scale() or 1e-300))
        pinned = None if sigma_y is None else math.log(sigma_y)
        bounds = (min(low, log_sd - 1), log_sd + 4)
        self.parameters = (
            LikelihoodParameter(
                "sigma_y",
                "σ_y",
                *bounds,
                log_sd - 0.7,
                True,
                pinned,
                "σ_y is at the precision in which the target was recorded.",
            ),
        )
        self._log_weights = 0.0 if design.weights is None else np.log(design.weights)
        censoring = np.zeros(0) if design.censoring is None else design.censoring
        self._censored = np.flatnonzero(censoring)
        self._signs = -censoring[self._censored]
        self._is_observed = np.ones(len(self.y))
        self._is_observed[self._censored] = 0.0

    def get_min_scale(self) -> float:
        return self.design.noise_floor

    def compute_standard_log_density(self, u: Floats) -> Floats:
        return -0.5 * u * u - LOG_SQRT_TAU

    def compute_standard_derivatives(self, u: Floats) -> tuple[Floats, Floats]:
        """Compute the first derivative of the standard log density, and minus the second."""
        return -u, np.ones_like(u)

    def compute_standard_log_cdf(self, u: Floats) -> Floats:
        return log_ndtr(u)

    def compute_standard_cdf(self, u: Floats) -> Floats:
        return ndtr(u)

    def sample_standard_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.standard_normal(shape)

    def get_variance_mixture(self) -> tuple[Floats, Floats]:
        """Return the weights and variances of the Gaussians that u is a mixture of."""
        return np.ones(1), np.ones(1)

    def compute_log_density(self, latent: Floats, values: ParameterValues) -> Floats:
        u, log_scale = self._standardise(latent, values)
        densities = self.compute_standard_log_density(u) - log_scale
        densities -= 0.5 * self._compute_floor_ratio(log_scale)
        tails = self._signs * u[..., self._censored]
        densities[..., self._censored] = self.compute_standard_log_cdf(tails)
        return densities

    def compute_gradient(self, latent: Floats, values: ParameterValues) -> Floats:
        u, log_scale = self._standardise(latent, values)
        return (-self._differentiate(u)[0] * np.exp(-log_scale))[None]

    def compute_negative_hessian(self, latent: Floats, values: ParameterValues) -> Floats:
        u, log_scale = self._standardise(latent, values)
        return (self._differentiate(u)[1] * np.exp(-2 * log_scale))[None, None]

    def compute_cdf_bounds(self, latent: Floats, values: ParameterValues) -> tuple[Floats, Floats]:
        lower = self.compute_standard_cdf(self._standardise(latent, values)[0])
        upper = lower.copy()
        lower[..., self._censored[self._signs > 0]] = 0.0
        upper[..., self._censored[self._signs < 0]] = 1.0
        return lower, upper

    def sample_target(
        self, latent: Floats, values: ParameterValues, rng: np.random.Generator
    ) -> Floats:
        scale = np.exp(self._standardise(latent, values)[1])
        return latent[0] + scale * self.sample_standard_noise(latent.shape[1:], rng)

    def get_reference_variance(self, values: ParameterValues) -> float:
        return math.exp(2 * values[0])

    def estimate_intercepts(self) -> Floats:
        return np.append(np.median(self.y), np.zeros(self.latent_count - 1))

    def estimate_latent(self) -> Floats:
        return np.vstack((self.y, np.zeros((self.latent_count - 1, len(self.y)))))

    def _standardise(self, latent: Floats, values: ParameterValues) -> tuple[Floats, Floats]:
        """Compute u and log s."""
        log_scale = values[0] - 0.5 * self._log_weights
        if len(latent) > 1:
            log_scale = log_scale + np.clip(latent[1], -MAX_LOG_NOISE_FACTOR, MAX_LOG_NOISE_FACTOR)
        return (self.y - latent[0]) * np.exp(-log_scale), log_scale

    def _compute_floor_ratio(self, log_scale: Floats) -> Floats:
        """Compute the rounding error's variance over s², which adds to each squared residual."""
        floor = self.design.noise_floor
        return floor and floor**2 * np.exp(-2 * log_scale) * self._is_observed

    def _differentiate(self, u: Floats) -> tuple[Floats, Floats]:
        """Compute `compute_standard_derivatives`, of the log tail probability where censored."""
        first_derivative, second_derivative = self.compute_standard_derivatives(u)
        if len(self._censored):
            tails = self._signs * u[..., self._censored]
            log_hazard = self.compute_standard_log_density(tails)
            hazard = np.exp(np.clip(log_hazard - self.compute_standard_log_cdf(tails), -300, 30))
            curvature = hazard * (hazard - self.compute_standard_derivatives(tails)[0])
            first_derivative[..., self._censored] = self._signs * hazard
            # Far in the tail the difference above loses its digits.
            second_derivative[..., self._censored] = np.where(
                tails < -300, second_derivative[..., self._censored], curvature
            )
        return first_derivative, second_derivative
