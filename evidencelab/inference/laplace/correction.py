"""The exact integral over the weights, by tempered importance sampling from a Gaussian."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.laplace.newton import PosteriorMode
from evidencelab.inference.laplace.posterior import GaussianPosterior

MIN_PARTICLES, MAX_PARTICLES = 12, 600
PARTICLE_CELLS = 60_000
"""Particles × rows × latent values, where that allows `MIN_PARTICLES`."""
MAX_STAGES, MAX_CORRELATED_STAGES = 40, 6
MIN_EFFECTIVE_SHARE = 0.8
LEAPFROG_STEPS = 3
QUADRATURE_POINTS = np.sinh(np.linspace(-4.4, 4.4, 89))
"""In standard deviations; they reach far, since a rare event's posterior has a long tail."""
MAX_TREND_RATIO = 3.0


@dataclass(frozen=True)
class CorrectionTrend:
    """Predicts the error of Laplace's method from one sampled `correction`, as a control variate.

    The error is close to proportional to `measure_flexibility`, which was `flexibility` there.
    """

    correction: float = 0.0
    flexibility: float = 1.0

    def predict_correction(self, flexibility: float) -> float:
        return self.correction * min(flexibility / self.flexibility, MAX_TREND_RATIO)


NO_TREND = CorrectionTrend()


def measure_flexibility(mode: PosteriorMode) -> float:
    """Multiply the effective weight counts of the first and the last latent value."""
    shares, slices = mode.effective_shares, mode.problem.features.slices
    return max(float(shares[slices[0]].sum() * shares[slices[-1]].sum()), 1e-6)


def integrate_weights(
    posterior: GaussianPosterior, rng: np.random.Generator
) -> tuple[float, float]:
    """Estimate the log evidence at fixed hyperparameters, and its standard error.

    Particles start from `posterior`. If their weights are even, this is plain importance
    sampling; otherwise they are tempered towards the exact posterior with Hamiltonian moves.
    """
    problem = posterior.problem
    sampler = _WhitenedTarget(posterior)
    log_evidence = problem.compute_log_volume(posterior.factor)
    if problem.features.weight_count == 1:
        points = QUADRATURE_POINTS
        log_terms = sampler.compute_log_ratio(points[:, None]) - points**2 / 2
        widths = np.hypot(1, points) * np.diff(np.arcsinh(points))[0] / math.sqrt(math.tau)
        return log_evidence + float(logsumexp(log_terms, b=widths)), 0.0
    cells = problem.features.row_count * problem.likelihood.latent_count
    pair_count = int(np.clip(PARTICLE_CELLS / cells, MIN_PARTICLES, MAX_PARTICLES))
    pair_count = min(pair_count, max(MIN_PARTICLES // 2, int(2e7 / (cells * len(posterior.mean)))))
    particles = rng.standard_normal((pair_count, len(posterior.mean)))
    particles = np.vstack((particles, -particles))
    log_ratios = sampler.compute_log_ratio(particles)
    temperature, variance = 0.0, 0.0
    for stage in range(MAX_STAGES):
        increment = 1 - temperature
        while stage < MAX_STAGES - 1 and increment > 1e-4:
            if _compute_effective_share(increment * log_ratios) >= MIN_EFFECTIVE_SHARE:
                break
            increment *= 0.7
        log_weights = increment * log_ratios
        log_evidence += float(logsumexp(log_weights)) - math.log(len(particles))
        # Antithetic pairs are not independent, and one move does not fully separate copies.
        correlation = 1 + min(stage, MAX_CORRELATED_STAGES)
        variance += correlation * (1 / _compute_effective_share(log_weights) - 1) / pair_count
        if (temperature := temperature + increment) >= 1 - 1e-12:
            break
        levels = (np.arange(len(particles)) + rng.random()) / len(particles)
        retained_indices = np.searchsorted(np.cumsum(softmax(log_weights))[:-1], levels)
        particles, log_ratios = sampler.move_particles(
            particles[retained_indices], log_ratios[retained_indices], temperature, rng
        )
    return log_evidence, math.sqrt(max(variance, 0))


def _compute_effective_share(log_weights: Floats) -> float:
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / np.mean(weights**2))


class _WhitenedTarget:
    """The posterior over the Gaussian, in coordinates where that Gaussian is N(0, I)."""

    def __init__(self, posterior: GaussianPosterior) -> None:
        self.posterior, self.problem, self.step_size = posterior, posterior.problem, 0.5

    def compute_log_ratio(self, particles: Floats) -> Floats:
        weights = self._to_weights(particles)
        features = self.problem.features
        log_joints = [
            self.problem.compute_log_joint(weights[block], features.to_latent(weights[block]))
            for block in split_rows(len(weights), features.row_count)
        ]
        log_ratios = np.concatenate(log_joints) + 0.5 * np.square(particles).sum(axis=1)
        return np.nan_to_num(log_ratios, nan=-1e300, neginf=-1e300)

    def move_particles(
        self, particles: Floats, log_ratios: Floats, temperature: float, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Make one Hamiltonian move, in which the Gaussian part is an exact rotation."""
        position, momentum = particles, rng.standard_normal(particles.shape)
        energy = np.square(position).sum(axis=1) + np.square(momentum).sum(axis=1)
        angles = self.step_size * rng.uniform(0.5, 1.5, (len(particles), 1))
        cosine, sine = np.cos(angles / 2), np.sin(angles / 2)
        for _ in range(LEAPFROG_STEPS):
            position, momentum = (
                cosine * position + sine * momentum,
                cosine * momentum - sine * position,
            )
            momentum = momentum + angles * temperature * self._compute_gradient(position)
            position, momentum = (
                cosine * position + sine * momentum,
                cosine * momentum - sine * position,
            )
        proposed = self.compute_log_ratio(position)
        energy -= np.square(position).sum(axis=1) + np.square(momentum).sum(axis=1)
        log_acceptance = temperature * (proposed - log_ratios) + energy / 2
        accepted = np.log(rng.random(len(particles))) < log_acceptance
        self.step_size = min(0.5, self.step_size * math.exp(accepted.mean() - 0.7))
        return np.where(accepted[:, None], position, particles), np.where(
            accepted, proposed, log_ratios
        )

    def _to_weights(self, particles: Floats) -> Floats:
        return self.posterior.mean + particles @ self.posterior.inverse_factor

    def _compute_gradient(self, particles: Floats) -> Floats:
        weights = self._to_weights(particles)
        gradient = self.problem.compute_gradient(weights, self.problem.features.to_latent(weights))
        # Any function of the position keeps the move valid, so clipping only prevents overflow.
        return np.clip(gradient @ self.posterior.inverse_factor.T + particles, -1e3, 1e3)
