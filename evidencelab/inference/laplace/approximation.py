"""Moving the Gaussian at the mode towards the posterior's mean and covariance."""

import numpy as np

from evidencelab.inference.laplace.newton import PosteriorMode, factorise_precision, solve_precision
from evidencelab.inference.laplace.posterior import GaussianPosterior, compute_skew
from evidencelab.inference.laplace.propagation import propagate_expectations

NEGLIGIBLE_SKEW = 0.05
"""The squared Mahalanobis distance from mode to mean below which one shift is enough."""
MAX_VARIATIONAL_STEPS = 25
VARIATIONAL_TOLERANCE = 0.02


def approximate_posterior(mode: PosteriorMode) -> GaussianPosterior:
    """Move from the mode towards the mean, by an iteration if they are far apart.

    With nearly separated classes the Gaussian at the mode puts mass on the wrong side of the
    boundary, which makes its probabilities far too moderate.
    """
    problem = mode.problem
    posterior = GaussianPosterior(problem, mode.weights, mode.factor)
    pull = problem.features.to_weights(compute_skew(mode, posterior.covariances))
    shift = solve_precision(mode.factor, pull)
    if pull @ shift < NEGLIGIBLE_SKEW:
        return GaussianPosterior(problem, mode.weights + shift, mode.factor)
    if outcomes := problem.likelihood.get_class_outcomes():
        return propagate_expectations(mode, *outcomes)
    rate = 1.0
    for _ in range(MAX_VARIATIONAL_STEPS):
        trial = _take_natural_gradient_step(posterior, rate)
        gain = -np.inf if trial is None else trial.lower_bound - posterior.lower_bound
        if trial is not None and gain > 0:
            posterior = trial
        else:
            rate /= 2
        if abs(gain) < VARIATIONAL_TOLERANCE or rate < 0.02:
            break
    return posterior


def _take_natural_gradient_step(
    posterior: GaussianPosterior, rate: float
) -> GaussianPosterior | None:
    problem = posterior.problem
    _, gradient, information = posterior.expectations
    gram = rate * problem.features.compute_gram(information)
    gram += (1 - rate) * (posterior.factor @ posterior.factor.T)
    if (factor := factorise_precision(gram, rate * problem.precisions)) is None:
        return None
    pull = problem.features.to_weights(gradient) - problem.precisions * posterior.mean
    return GaussianPosterior(problem, posterior.mean + rate * solve_precision(factor, pull), factor)
