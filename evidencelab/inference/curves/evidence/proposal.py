"""A mixture of Student-t distributions, fitted to weighted draws, for importance sampling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.results import resample_indices

DEGREES_OF_FREEDOM = 6
MAX_COMPONENTS = 10
MAX_FITTED_DRAWS = 700
EM_ITERATIONS = 6


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Component k has weight `weights`[k] and draws `centres`[k] + `frames`[k] · t."""

    weights: Floats
    centres: Floats
    frames: Floats

    @staticmethod
    def combine(mixtures: Sequence[StudentMixture], weights: Sequence[float]) -> StudentMixture:
        pairs = zip(mixtures, weights, strict=True)
        return StudentMixture(
            np.concatenate([mixture.weights * weight / sum(weights) for mixture, weight in pairs]),
            np.concatenate([mixture.centres for mixture in mixtures]),
            np.concatenate([mixture.frames for mixture in mixtures]),
        )

    def sample_positions(self, draw_count: int, rng: np.random.Generator) -> Floats:
        indices = resample_unnormalised(self.weights, draw_count)
        noise = rng.standard_normal((draw_count, self.centres.shape[1]))
        noise /= np.sqrt(rng.chisquare(DEGREES_OF_FREEDOM, (draw_count, 1)) / DEGREES_OF_FREEDOM)
        return self.centres[indices] + np.matvec(self.frames[indices], noise)

    def compute_log_density(self, positions: Floats) -> Floats:
        return sum_logs(self.compute_log_terms(positions))

    def compute_log_terms(self, positions: Floats) -> Floats:
        """Compute each component's weighted log density (components × draws)."""
        size, nu = positions.shape[1], DEGREES_OF_FREEDOM
        whitened = np.linalg.inv(self.frames) @ (positions.T - self.centres[:, :, None])
        distances = np.einsum("kdn,kdn->kn", whitened, whitened)
        constants = np.log(self.weights) - np.linalg.slogdet(self.frames)[1]
        constants += math.lgamma((nu + size) / 2) - math.lgamma(nu / 2)
        constants -= size / 2 * math.log(nu * math.pi)
        return constants[:, None] - (nu + size) / 2 * np.log(1 + distances / nu)


def sum_logs(log_terms: Floats) -> Floats:
    """Compute log Σ exp over the first axis; SciPy's version has ten times the overhead."""
    peaks = log_terms.max(axis=0)
    return peaks + np.log(np.exp(np.maximum(log_terms - peaks, -100)).sum(axis=0))


def resample_unnormalised(weights: Floats, draw_count: int) -> Floats:
    return resample_indices(weights, draw_count, np.cumsum(weights)[-1])


def count_effective_draws(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def fit_mixture(positions: Floats, weights: Floats, rng: np.random.Generator) -> StudentMixture:
    """Fit a mixture by weighted expectation–maximisation, from k-means++ centres."""
    size, effective_count = positions.shape[1], count_effective_draws(weights)
    indices, counts = np.unique(
        resample_unnormalised(weights, MAX_FITTED_DRAWS), return_counts=True
    )
    positions, weights = positions[indices], counts / MAX_FITTED_DRAWS
    centre = weights @ positions
    covariance = (positions - centre).T * weights @ (positions - centre)
    covariance += np.eye(size) * (1e-12 * covariance.trace() + 1e-20)
    frame = np.linalg.cholesky(covariance)
    # The EM steps run in whitened coordinates, in which one regulariser suits every direction.
    whitened = np.linalg.solve(frame, (positions - centre).T).T
    component_count = int(np.clip(effective_count / (3 * size + size**2 / 2), 1, MAX_COMPONENTS))
    distances = np.empty((component_count, len(positions)))
    for index in range(component_count):
        masses = np.cumsum(weights * (distances[:index].min(axis=0) + 1e-12 if index else 1))
        seed = whitened[np.searchsorted(masses, rng.random() * masses[-1])]
        distances[index] = np.square(whitened - seed).sum(axis=1)
    memberships: Floats = distances == distances.min(axis=0)
    for _ in range(EM_ITERATIONS if component_count > 1 else 1):
        masses = memberships * weights + 1e-12
        totals = masses.sum(axis=1)
        centres = masses @ whitened / totals[:, None]
        deviations = whitened - centres[:, None]
        covariances = (deviations.mT * masses[:, None]) @ deviations / totals[:, None, None]
        shrinkage = (1 / (1 + totals * effective_count))[:, None, None]
        covariances += shrinkage * np.eye(size) / component_count
        mixture = StudentMixture(totals / totals.sum(), centres, np.linalg.cholesky(covariances))
        log_terms = mixture.compute_log_terms(whitened)
        memberships = np.exp(log_terms - sum_logs(log_terms))
    # Flatter weights protect a component whose mass the draws underestimate.
    flattened = mixture.weights**0.75
    return StudentMixture(
        flattened / flattened.sum(), centre + mixture.centres @ frame.T, frame @ mixture.frames
    )
