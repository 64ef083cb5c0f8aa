"""A parametric bootstrap test of A = B under any likelihood, on the observed inputs."""

from copy import replace

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.data.design import Design
from evidencelab.inference.laplace.likelihood_newton import (
    LikelihoodMaximum,
    append_constant,
    differentiate_rows,
    evaluate_likelihood,
    find_maximum,
    get_fitted_parameter,
    get_restart_values,
)
from evidencelab.inference.laplace.newton import (
    LatentFeatures,
    factorise_precision,
    invert_factor,
)
from evidencelab.models.likelihoods.base import Likelihood
from evidencelab.models.model import Model
from evidencelab.selection.bic.misspecification import MAX_ROWS, EqualityTest, rank_statistics

MIN_SIMULATION_COUNT, MAX_SIMULATION_COUNT = 59, 199
MAX_WORK = 2e9
"""The limit on simulations × rows × weights², above `MIN_SIMULATION_COUNT`."""
REFIT_TOLERANCE = 1e-4
SYMPTOMS = (
    "the residuals' spread is not what its likelihood implies",
    "the residuals change with the inputs in a way that its likelihood does not allow",
    "the residuals' tails are not those of its likelihood",
)
"""The interpretation of each statistic, in the order of `_compute_statistics`."""


def run_bootstrap_test(
    model: Model, features: LatentFeatures, fitted: LikelihoodMaximum
) -> EqualityTest | None:
    """Refit `features` to targets simulated from `fitted`. None if too few can be refitted."""
    rows, rng = model.design.sample_rows(MAX_ROWS), create_rng()
    if len(rows) < features.weight_count + 3:
        return None
    design = model.design.take_rows(rows)
    likelihood = model.build_likelihood(design)
    features = LatentFeatures([matrix[:, rows] for matrix in features.matrices])
    start = replace(fitted, latent=fitted.latent[:, rows])
    maximum = _refit_target(likelihood, features, start)
    if (observed := _compute_statistics(likelihood, features, maximum)) is None:
        return None
    budgeted_count = int(MAX_WORK / (len(rows) * features.weight_count**2))
    statistics = [observed]
    for _ in range(min(max(budgeted_count, MIN_SIMULATION_COUNT), MAX_SIMULATION_COUNT)):
        target = likelihood.sample_target(maximum.latent, maximum.values, rng)
        simulated = model.build_likelihood(_censor_target(design, target, rng))
        refitted = _refit_target(simulated, features, maximum)
        if (draw := _compute_statistics(simulated, features, refitted)) is not None:
            statistics.append(draw)
    if len(statistics) < 20:  # fewer cannot reach the significance level
        return None
    return rank_statistics(np.array(statistics).T, len(rows), SYMPTOMS)


def _refit_target(
    likelihood: Likelihood, features: LatentFeatures, start: LikelihoodMaximum
) -> LikelihoodMaximum:
    values = get_restart_values(likelihood, start.values)
    start = evaluate_likelihood(likelihood, start.weights, values, start.latent)
    with np.errstate(over="ignore", invalid="ignore"):
        return find_maximum(likelihood, features, start, REFIT_TOLERANCE)


def _censor_target(design: Design, target: Floats, rng: np.random.Generator) -> Design:
    """Apply each row's limit. An unrecorded one is drawn from the limits that the row satisfies."""
    if design.censoring is None:
        return design.replace_target(target)
    censoring = np.zeros_like(design.censoring)
    for direction in (-1, 1):
        is_censored, signed = design.censoring == direction, direction * design.y
        limits = np.append(np.sort(signed[is_censored]), np.inf)
        first = np.searchsorted(limits, signed)
        drawn = limits[rng.integers(first, np.maximum(len(limits) - 1, first + 1))]
        row_limits = np.where(is_censored, signed, drawn)
        is_beyond = direction * target > row_limits
        censoring[is_beyond] = direction
        target = np.where(is_beyond, direction * row_limits, target)
    return replace(design.replace_target(target), censoring=censoring)


def _compute_statistics(
    likelihood: Likelihood, features: LatentFeatures, maximum: LikelihoodMaximum
) -> Floats | None:
    """Measure B − A, whitened by A: the weights' trace and norm, and the norm of σ_y's column."""
    parameter = get_fitted_parameter(likelihood)
    has_scale = parameter is not None and parameter.is_scale  # θ has no information at its limit
    weights = slice(features.weight_count)
    gradient, curvature = differentiate_rows(likelihood, maximum.latent, maximum.values, has_scale)
    features = append_constant(features) if has_scale else features
    a = features.compute_gram(curvature)
    if (factor := factorise_precision(a, np.zeros(len(a)))) is None:
        return None
    inverse = invert_factor(factor)
    excess = inverse @ (features.compute_gram(gradient[:, None] * gradient) - a) @ inverse.T
    block, rest = excess[weights, weights], excess[features.slices[-1]] if has_scale else 0.0
    return np.array([abs(block.trace()), np.square(block).sum(), np.square(rest).sum()])
