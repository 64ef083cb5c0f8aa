"""The categorical likelihood, with one latent value per level and their sum fixed at 0."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.likelihoods.base import Likelihood, ParameterValues
from evidencelab.models.likelihoods.bernoulli import LOGISTIC_VARIANCE, MAX_CLASS_SIGNAL


def build_contrasts(level_count: int) -> Floats:
    """Build an orthonormal basis (levels × levels − 1) of the vectors that sum to 0."""
    contrasts = np.triu(np.ones((level_count, level_count - 1)))
    sizes = np.arange(1, level_count)
    contrasts[sizes, sizes - 1] = -sizes
    return contrasts / np.sqrt(sizes * (sizes + 1))


def compute_log_probabilities(latent: Floats) -> Floats:
    """Compute each level's log probability, with shape (levels, ..., rows)."""
    logits = np.tensordot(build_contrasts(len(latent) + 1), latent, 1)
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(np.maximum(logits, -300)).sum(axis=0))


def compute_probabilities(latent: Floats) -> Floats:
    return np.exp(np.maximum(compute_log_probabilities(latent), -300))


class Softmax(Likelihood):
    """`design.y` holds level indices. The latent values are coordinates in `build_contrasts`."""

    max_signal = MAX_CLASS_SIGNAL

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        level_count = len(design.target_levels)
        self.mean_count = self.latent_count = level_count - 1
        self.contrasts, self._codes = build_contrasts(level_count), design.y.astype(int)
        # The flat prior has density 1 in the log odds against any one level.
        self.log_intercept_density = 0.5 * math.log(level_count)

    def compute_log_density(self, latent: Floats, values: ParameterValues) -> Floats:
        return self._select_observed(compute_log_probabilities(latent))

    def compute_gradient(self, latent: Floats, values: ParameterValues) -> Floats:
        observed = np.expand_dims(self.contrasts[self._codes].T, tuple(range(1, latent.ndim - 1)))
        return observed - np.tensordot(self.contrasts.T, compute_probabilities(latent), 1)

    def compute_negative_hessian(self, latent: Floats, values: ParameterValues) -> Floats:
        probabilities, contrasts = compute_probabilities(latent), self.contrasts.T
        means = np.tensordot(contrasts, probabilities, 1)
        products = np.tensordot(contrasts[:, None] * contrasts, probabilities, 1)
        return products - means[:, None] * means

    def compute_cdf_bounds(self, latent: Floats, values: ParameterValues) -> tuple[Floats, Floats]:
        probabilities = compute_probabilities(latent)
        upper = self._select_observed(probabilities.cumsum(axis=0))
        return np.maximum(upper - self._select_observed(probabilities), 0), np.minimum(upper, 1)

    def sample_target(
        self, latent: Floats, values: ParameterValues, rng: np.random.Generator
    ) -> Floats:
        cumulative = compute_probabilities(latent).cumsum(axis=0)[:-1]
        return (cumulative < rng.random(latent.shape[1:])).sum(axis=0).astype(float)

    def get_class_outcomes(self) -> tuple[Floats, Floats]:
        return self.contrasts, np.eye(len(self.contrasts))[:, self._codes]

    def to_response(self, latent: Floats) -> Floats:
        return compute_probabilities(latent)

    def from_response(self, response: Floats) -> Floats:
        return np.tensordot(self.contrasts.T, np.log(response), 1)

    def get_reference_variance(self, values: ParameterValues) -> float:
        return LOGISTIC_VARIANCE

    def estimate_intercepts(self) -> Floats:
        counts = np.bincount(self._codes, minlength=len(self.contrasts))
        return np.log(counts + 0.1) @ self.contrasts

    def _select_observed(self, by_level: Floats) -> Floats:
        indices = self._codes.reshape((1,) * (by_level.ndim - 1) + (-1,))
        return np.take_along_axis(by_level, indices, axis=0)[0]
