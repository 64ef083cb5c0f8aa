"""The Bernoulli and binomial likelihoods, with η the log odds."""

import math

import numpy as np
from scipy.special import bdtr, expit, gammaln

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.likelihoods.base import Likelihood, ParameterValues

LOGISTIC_VARIANCE = math.pi**2 / 3
MAX_CLASS_SIGNAL = 1e4
"""Separated classes push g to its cap, because the flat intercept's range grows with σ_w.

At this cap the log odds have a standard deviation of 180. Beyond it the posterior is a sharp cone
that no Gaussian approximates, and the predictions no longer change.
"""


def compute_softplus(x: Floats) -> Floats:
    """Compute log(1 + eˣ); this is several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.minimum(np.abs(x), 700)))


class Bernoulli(Likelihood):
    """y successes in `design.sizes` trials, or in one."""

    max_signal = MAX_CLASS_SIGNAL

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.trials: Floats | float = 1.0 if design.sizes is None else design.sizes
        self._log_binomial: Floats | float = 0.0
        if (trials := design.sizes) is not None:
            orders = gammaln(self.y + 1) + gammaln(trials - self.y + 1)
            self._log_binomial = gammaln(trials + 1) - orders

    def compute_log_density(self, latent: Floats, values: ParameterValues) -> Floats:
        return self.y * latent[0] - self.trials * compute_softplus(latent[0]) + self._log_binomial

    def compute_gradient(self, latent: Floats, values: ParameterValues) -> Floats:
        return self.y - self.trials * expit(latent)

    def compute_negative_hessian(self, latent: Floats, values: ParameterValues) -> Floats:
        odds = np.exp(-np.minimum(np.abs(latent), 300))
        return (self.trials * odds / (1 + odds) ** 2)[None]

    def compute_cdf_bounds(self, latent: Floats, values: ParameterValues) -> tuple[Floats, Floats]:
        trials, probability = np.asarray(self.trials, dtype=int), expit(latent[0])
        upper = bdtr(self.y, trials, probability)
        return np.maximum(upper - np.exp(self.compute_log_density(latent, values)), 0), upper

    def sample_target(
        self, latent: Floats, values: ParameterValues, rng: np.random.Generator
    ) -> Floats:
        return rng.binomial(np.asarray(self.trials, dtype=int), expit(latent[0])).astype(float)

    def get_class_outcomes(self) -> tuple[Floats, Floats]:
        return np.array([[0.0], [1.0]]), np.array([self.trials - self.y, self.y])

    def to_response(self, latent: Floats) -> Floats:
        return np.concatenate((expit(-latent), expit(latent)))

    def from_response(self, response: Floats) -> Floats:
        return np.diff(np.log(np.maximum(response, 1e-300)), axis=0)

    def get_reference_variance(self, values: ParameterValues) -> float:
        return LOGISTIC_VARIANCE

    def estimate_intercepts(self) -> Floats:
        return np.log([(self.y.sum() + 0.1) / (np.sum(self.trials - self.y) + 0.1)])
