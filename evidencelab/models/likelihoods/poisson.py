"""The Poisson likelihood, with η the log of the rate per unit of exposure."""

import numpy as np
from scipy.special import gammaln, pdtr

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.likelihoods.base import Likelihood, ParameterValues

MAX_LOG_MEAN = 200.0
MAX_SAMPLED_MEAN = 1e15


class Poisson(Likelihood):
    """The mean is exp η, times `design.sizes` if there is an exposure."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.log_exposure: Floats | float = 0.0 if design.sizes is None else np.log(design.sizes)
        self._log_factorials = gammaln(self.y + 1)

    def compute_mean(self, latent: Floats) -> Floats:
        return np.exp(np.clip(latent + self.log_exposure, -MAX_LOG_MEAN, MAX_LOG_MEAN))

    @staticmethod
    def compute_cdf(counts: Floats, mean: Floats, values: ParameterValues) -> Floats:
        """Compute P(Y ≤ counts), for counts ≥ 0."""
        return pdtr(counts, mean)

    @staticmethod
    def compute_variance(mean: Floats, values: ParameterValues) -> Floats:
        return mean

    def compute_log_density(self, latent: Floats, values: ParameterValues) -> Floats:
        log_mean = latent[0] + self.log_exposure
        return self.y * log_mean - self.compute_mean(latent[0]) - self._log_factorials

    def compute_gradient(self, latent: Floats, values: ParameterValues) -> Floats:
        return self.y - self.compute_mean(latent)

    def compute_negative_hessian(self, latent: Floats, values: ParameterValues) -> Floats:
        return self.compute_mean(latent)[None]

    def compute_cdf_bounds(self, latent: Floats, values: ParameterValues) -> tuple[Floats, Floats]:
        upper = self.compute_cdf(self.y, self.compute_mean(latent[0]), values)
        return np.maximum(upper - np.exp(self.compute_log_density(latent, values)), 0), upper

    def sample_target(
        self, latent: Floats, values: ParameterValues, rng: np.random.Generator
    ) -> Floats:
        return rng.poisson(np.minimum(self.compute_mean(latent[0]), MAX_SAMPLED_MEAN)).astype(float)

    def to_response(self, latent: Floats) -> Floats:
        return np.exp(np.clip(latent, -MAX_LOG_MEAN, MAX_LOG_MEAN))

    def from_response(self, response: Floats) -> Floats:
        return np.log(response)

    def get_reference_variance(self, values: ParameterValues) -> float:
        return 1.0

    def estimate_intercepts(self) -> Floats:
        exposure = len(self.y) if self.design.sizes is None else self.design.sizes.sum()
        return np.log([(self.y.sum() + 0.1) / exposure])

    def estimate_latent(self) -> Floats:
        return (np.log(self.y + 0.1 * self.y.mean() + 0.01) - self.log_exposure)[None]
