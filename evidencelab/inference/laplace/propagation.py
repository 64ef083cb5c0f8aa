"""Expectation propagation for classes, which stays accurate where they are nearly separated.

A site is one trial's outcome. Under a Gaussian, its probability is close to the softmax at the
mean, with the log odds against each other level divided by √(1 + πv/8), where v is their variance.
So no quadrature is needed. Arrays here have the site as their first axis.
"""

import math

import numpy as np
from scipy.special import softmax

from evidencelab.arrays import Floats
from evidencelab.inference.laplace.newton import PosteriorMode, solve_precision
from evidencelab.inference.laplace.posterior import GaussianPosterior

MAX_SWEEPS = 40
DAMPING = 0.6
TOLERANCE = 0.03
"""On the largest change of a latent mean in one sweep, in its standard deviations."""
MAX_LEVERAGE = 0.9
UNCERTAIN_VARIANCE = 10.0


def propagate_expectations(
    mode: PosteriorMode, contrasts: Floats, level_counts: Floats
) -> GaussianPosterior:
    """`contrasts` (levels × latent values) give the logits, and `level_counts` is levels × rows."""
    problem = mode.problem
    levels, rows = np.nonzero(level_counts)
    trial_counts = level_counts[levels, rows]
    is_unanimous = trial_counts == level_counts.sum(axis=0)[rows]

    def sum_by_row(values: Floats, counts: Floats) -> Floats:
        totals = np.zeros((level_counts.shape[1], *values.shape[1:]))
        np.add.at(totals, rows, (counts * values.T).T)
        return np.moveaxis(totals, 0, -1)

    means, differences = mode.latent.T[rows], contrasts - contrasts[levels][:, None]
    gradients, precisions = _differentiate_softmax(means, differences)
    shifts = gradients + np.matvec(precisions, means)
    posterior = GaussianPosterior(problem, mode.weights, mode.factor)
    for _ in range(MAX_SWEEPS):
        covariances = posterior.covariances.transpose(2, 0, 1)[rows]
        new_precisions, new_shifts = _update_sites(
            means, covariances, precisions, shifts, differences
        )
        precisions += DAMPING * (new_precisions - precisions)
        shifts += DAMPING * (new_shifts - shifts)
        # Where the log odds are very uncertain, equal outcomes are one constraint, not many.
        redundancy = is_unanimous * (covariances.trace(0, 1, 2) / UNCERTAIN_VARIANCE) ** 2
        counts = 1 + (trial_counts - 1) / (1 + redundancy)
        sites = sum_by_row(shifts, counts), sum_by_row(precisions, counts)
        if (factor := problem.factorise_curvature(sites[1])) is None:
            break
        weights = solve_precision(factor, problem.features.to_weights(sites[0]))
        posterior = GaussianPosterior(problem, weights, factor, sites)
        previous, means = means, posterior.latent.T[rows]
        if (np.square(means - previous) < TOLERANCE**2 * covariances.diagonal(0, 1, 2)).all():
            break
    return posterior


def _update_sites(
    means: Floats,
    covariances: Floats,
    precisions: Floats,
    shifts: Floats,
    differences: Floats,
) -> tuple[Floats, Floats]:
    """Compute the natural parameters that match the moments of each cavity times its outcome."""
    identity = np.eye(means.shape[1])
    leverages = covariances @ precisions
    leverages *= _limit_trace(leverages, 0.999)
    cavities = np.linalg.solve(identity - leverages, covariances)
    centres = means + np.matvec(cavities, np.matvec(precisions, means) - shifts)
    variances = np.vecdot(differences @ cavities, differences)
    scales = np.sqrt(1 + math.pi / 8 * variances)[..., None]
    gradients, curvatures = _differentiate_softmax(centres, differences / scales)
    curvatures *= _limit_trace(curvatures @ cavities, MAX_LEVERAGE)
    new_precisions = np.linalg.solve(identity - curvatures @ cavities, curvatures)
    tilted_means = centres + np.matvec(cavities, gradients)
    return new_precisions, gradients + np.matvec(new_precisions, tilted_means)


def _differentiate_softmax(latent: Floats, differences: Floats) -> tuple[Floats, Floats]:
    """Compute the gradient and negative Hessian of each outcome's log probability.

    `differences` (sites × levels × latent values) give each level's log odds against the outcome.
    """
    probabilities = softmax(np.matvec(differences, latent), axis=1)
    gradients = -np.vecmat(probabilities, differences)
    deviations = differences + gradients[:, None]
    return gradients, (deviations * probabilities[..., None]).mT @ deviations


def _limit_trace(matrices: Floats, limit: float) -> Floats:
    """Compute the factor, at most 1, that brings each matrix's trace within `limit`."""
    return (limit / np.maximum(matrices.trace(0, 1, 2), limit))[:, None, None]
