"""A Gaussian approximation to the posterior of the weights that allows for its skew."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.laplace.newton import (
    LatentProblem,
    PosteriorMode,
    invert_factor,
    multiply_rowwise,
)
from evidencelab.inference.numerics.cubature import get_cubature, spread_points

DIFFERENCE_STEP = 1e-5


def compute_skew(mode: PosteriorMode, covariances: Floats) -> Floats:
    """Differentiate −½ log det of the posterior precision by each latent value."""
    likelihood, values = mode.problem.likelihood, mode.problem.values
    information = likelihood.compute_information(mode.latent, values)
    skew = np.empty_like(mode.latent)
    for index in range(len(skew)):
        is_mean = index < likelihood.mean_count
        step = DIFFERENCE_STEP * (
            likelihood.get_reference_variance(values) ** 0.5 if is_mean else 1
        )
        moved = mode.latent.copy()
        moved[index] += step
        change = likelihood.compute_information(moved, values) - information
        skew[index] = np.einsum("jkn,jkn->n", covariances, change) / (-2 * step)
    return skew


@dataclass(frozen=True, eq=False)
class GaussianPosterior:
    """Weights with this `mean`, and with precision LLᵀ, where L is `factor`."""

    problem: LatentProblem
    mean: Floats
    factor: Floats
    sites: tuple[Floats, Floats] | None = None
    """Each row's Gaussian factor, as its shift and precision, if these are known."""

    @cached_property
    def inverse_factor(self) -> Floats:
        return invert_factor(self.factor)

    @cached_property
    def latent(self) -> Floats:
        return self.problem.features.to_latent(self.mean)

    @cached_property
    def covariances(self) -> Floats:
        return self.problem.features.compute_covariances(self.inverse_factor)

    @cached_property
    def expectations(self) -> tuple[float, Floats, Floats]:
        """The expected log likelihood, and each row's expected gradient and information."""
        likelihood, values = self.problem.likelihood, self.problem.values
        order = 12 if self.problem.features.row_count <= 20_000 else 3
        points, weights = get_cubature(len(self.latent), order)
        latent = spread_points(self.latent, self.covariances, points)
        return (
            float(weights @ likelihood.compute_log_density(latent, values).sum(axis=-1)),
            weights @ likelihood.compute_gradient(latent, values),
            weights @ likelihood.compute_information(latent, values),
        )

    @property
    def lower_bound(self) -> float:
        """The variational lower bound on the log evidence, up to a constant."""
        second_moments = self.mean**2 + np.square(self.inverse_factor).sum(axis=0)
        log_prior = -0.5 * second_moments @ self.problem.precisions
        return float(self.expectations[0] + log_prior - np.log(self.factor.diagonal()).sum())

    def compute_cavities(self) -> tuple[Floats, Floats]:
        """Compute each row's latent mean and covariance given the other rows alone."""
        if self.sites is None:
            _, gradient, information = self.expectations
        else:
            information = self.sites[1]
            gradient = self.sites[0] - multiply_rowwise(information, self.latent)
        covariances = self.covariances.transpose(2, 0, 1)
        leverages = covariances @ information.transpose(2, 0, 1)
        largest = (
            np.abs(np.linalg.eigvals(leverages)).max(axis=1)
            if len(gradient) > 1
            else leverages[:, 0, 0]
        )
        leverages *= (0.999 / np.maximum(largest, 0.999))[:, None, None]
        cavity = np.linalg.solve(np.eye(len(gradient)) - leverages, covariances).transpose(1, 2, 0)
        return self.latent - multiply_rowwise(cavity, gradient), cavity
