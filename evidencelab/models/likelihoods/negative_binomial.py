"""The negative binomial likelihood, with variance μ + μ²/θ."""

import math

import numpy as np
from scipy.special import betainc, betaln

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.likelihoods.base import LikelihoodParameter, ParameterValues
from evidencelab.models.likelihoods.poisson import Poisson

MAX_SUMMED_COUNT, MAX_SUMMED_RATE = 48, 1e5
THETA = LikelihoodParameter(
    "theta",
    "θ",
    low=-10.0,
    high=14.0,
    start=1.0,
    limit_note="θ → ∞: the counts vary no more than Poisson counts do.",
)


class NegativeBinomial(Poisson):
    def __init__(self, design: Design, theta: float | None = None) -> None:
        super().__init__(design)
        self.parameters = (THETA.pin_value(theta),)
        self._distinct_counts, self._count_indices = np.unique(self.y, return_inverse=True)

    @staticmethod
    def compute_cdf(counts: Floats, mean: Floats, values: ParameterValues) -> Floats:
        theta = np.exp(values[0])
        if (max_count := int(np.max(counts, initial=0))) > MAX_SUMMED_COUNT:
            return betainc(theta, counts + 1, theta / (mean + theta))  # betaincc is 12 times slower
        # Horner's rule on the ratios of successive probabilities. Beyond the cap the CDF is 0.
        rate = np.minimum(theta * (mean / (mean + theta)), MAX_SUMMED_RATE)
        total = np.ones(np.broadcast_shapes(np.shape(counts), np.shape(rate)))
        for count in range(max_count, 0, -1):
            total *= rate
            total *= (counts >= count) * (1 + (count - 1) / theta) / count
            total += 1
        return np.minimum(total * np.exp(-theta * np.log1p(mean / theta)), 1.0)

    @staticmethod
    def compute_variance(mean: Floats, values: ParameterValues) -> Floats:
        return mean + mean**2 / np.exp(values[0])

    def compute_log_density(self, latent: Floats, values: ParameterValues) -> Floats:
        theta, counts = np.exp(values[0]), self._distinct_counts
        log_binomial = -betaln(counts + 1, theta) - np.log(counts + theta)
        return (
            log_binomial[..., self._count_indices]
            + self.y * (latent[0] + (self.log_exposure - values[0]))
            - (self.y + theta) * np.log1p(self.compute_mean(latent[0]) / theta)
        )

    def compute_gradient(self, latent: Floats, values: ParameterValues) -> Floats:
        mean = self.compute_mean(latent)
        return (self.y - mean) / (1 + mean * np.exp(-values[0]))

    def compute_negative_hessian(self, latent: Floats, values: ParameterValues) -> Floats:
        theta, mean = np.exp(values[0]), self.compute_mean(latent)
        return (theta * (self.y + theta) * mean / (mean + theta) ** 2)[None]

    def sample_target(
        self, latent: Floats, values: ParameterValues, rng: np.random.Generator
    ) -> Floats:
        theta = math.exp(values[0])
        multipliers = np.maximum(rng.gamma(theta, 1 / theta, latent.shape), 1e-300)
        return super().sample_target(latent + np.log(multipliers), values, rng)
