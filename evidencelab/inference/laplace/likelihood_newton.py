"""Newton's method on the weights and the likelihood's parameters together, without priors."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.laplace.newton import (
    MAX_HALVINGS,
    LatentFeatures,
    factorise_precision,
    multiply_rowwise,
    solve_precision,
)
from evidencelab.models.likelihoods.base import Likelihood, LikelihoodParameter, ParameterValues

MAX_ITERATIONS = 60
TOLERANCE = 1e-10
DIFFERENCE_STEP = 2e-3
MAX_PARAMETER_STEP = 2.0
DIVERGENT_STEP = 0.05
"""At a maximum the step vanishes with the gain. Where weights diverge, only the gain does."""
NEGLIGIBLE_GAIN = 1e-6
MAX_START_LOG_THETA = 4.0
"""Above this the likelihood is so flat in θ that Newton's method may stop where it starts."""


@dataclass(frozen=True, eq=False)
class LikelihoodMaximum:
    """If `diverges`, there is no maximum, and `log_likelihood` approaches the supremum."""

    weights: Floats
    values: tuple[float, ...]
    latent: Floats
    log_likelihood: float
    diverges: bool = False


def get_fitted_parameter(likelihood: Likelihood) -> LikelihoodParameter | None:
    """Return σ_y or θ unless it is pinned. Var h belongs to a prior, so it is never fitted."""
    parameter = next(iter(likelihood.parameters), None)
    return parameter if parameter and parameter.pinned is None else None


def differentiate_rows(
    likelihood: Likelihood, latent: Floats, values: ParameterValues, with_parameter: bool
) -> tuple[Floats, Floats]:
    """Compute each row's gradient and negative Hessian by its latent values.

    `with_parameter` appends `values[0]` as a last latent value, by central differences.
    """
    gradient = likelihood.compute_gradient(latent, values)
    curvature = likelihood.compute_negative_hessian(latent, values)
    if not with_parameter:
        return gradient, curvature
    step = DIFFERENCE_STEP
    above, below = ((values[0] + change, *values[1:]) for change in (step, -step))
    high, middle, low = (likelihood.compute_log_density(latent, v) for v in (above, values, below))
    extended = np.empty((len(latent) + 1, len(latent) + 1, *latent.shape[1:]))
    extended[:-1, :-1] = curvature
    extended[:-1, -1] = extended[-1, :-1] = (
        likelihood.compute_gradient(latent, below) - likelihood.compute_gradient(latent, above)
    ) / (2 * step)
    extended[-1, -1] = (2 * middle - high - low) / step**2
    return np.concatenate((gradient, [(high - low) / (2 * step)])), extended


def compute_latent_scales(likelihood: Likelihood, values: ParameterValues) -> Floats:
    """Compute the unit of each latent value: √v for a mean, and 1 for a logarithm."""
    scales = np.ones(likelihood.latent_count)
    scales[: likelihood.mean_count] = math.sqrt(likelihood.get_reference_variance(values))
    return scales


def list_starts(likelihood: Likelihood, features: LatentFeatures) -> list[LikelihoodMaximum]:
    """List the constant model and one scoring step from the target, best first.

    The first feature of each mean must be 1.
    """
    values = tuple(p.start if p.pinned is None else p.pinned for p in likelihood.parameters)
    means = LatentFeatures(features.matrices[: likelihood.mean_count])
    candidates = np.zeros((2, features.weight_count))
    intercepts = likelihood.estimate_intercepts()[: likelihood.mean_count]
    candidates[:, [columns.start for columns in means.slices]] = intercepts
    latent, used = likelihood.estimate_latent(), slice(likelihood.mean_count)
    information = likelihood.compute_information(latent, values)[used, used]
    factor = factorise_precision(means.compute_gram(information), np.zeros(means.weight_count))
    if factor is not None:
        working = multiply_rowwise(information, latent[used])
        working += likelihood.compute_gradient(latent, values)[used]
        candidates[1, : means.weight_count] = solve_precision(factor, means.to_weights(working))
    starts, parameter = [], get_fitted_parameter(likelihood)
    for weights in candidates:
        latent = features.to_latent(weights)
        if parameter and parameter.is_scale:
            log_scale = math.log(np.abs(likelihood.y - latent[0]).mean() + 1e-300)
            values = (min(max(log_scale, parameter.low), parameter.high), *values[1:])
        starts.append(evaluate_likelihood(likelihood, weights, values, latent))
    return sorted(starts, key=lambda start: -start.log_likelihood)


def get_restart_values(likelihood: Likelihood, values: ParameterValues) -> tuple[float, ...]:
    """Adapt the `values` of one fit to start another."""
    parameter = get_fitted_parameter(likelihood)
    if parameter is None or parameter.is_scale:
        return tuple(values)
    return (min(values[0], MAX_START_LOG_THETA), *values[1:])


def evaluate_likelihood(
    likelihood: Likelihood, weights: Floats, values: tuple[float, ...], latent: Floats
) -> LikelihoodMaximum:
    with np.errstate(over="ignore", invalid="ignore"):
        value = float(likelihood.compute_log_density(latent, values).sum())
    return LikelihoodMaximum(weights, values, latent, value if math.isfinite(value) else -math.inf)


def find_maximum(
    likelihood: Likelihood,
    features: LatentFeatures,
    start: LikelihoodMaximum,
    tolerance: float = TOLERANCE,
) -> LikelihoodMaximum:
    """Maximise from `start` until the Newton decrement is below `tolerance`.

    While the step is large the default applies, so that slow convergence is not called divergence.
    """
    parameter, current = get_fitted_parameter(likelihood), start
    min_tolerance = max(TOLERANCE, 1e-14 * features.row_count)
    extended = append_constant(features) if parameter else features
    previous_decrement = math.inf
    for _ in range(MAX_ITERATIONS):
        by_row, curvature = differentiate_rows(
            likelihood, current.latent, current.values, parameter is not None
        )
        gradient, hessian = extended.to_weights(by_row), extended.compute_gram(curvature)
        if not np.isfinite(hessian).all():
            break
        step = _solve_bounded_step(hessian, gradient, parameter, current.values)
        decrement, weight_step = gradient @ step, step[: features.weight_count]
        latent_step = features.to_latent(weight_step)
        sizes = np.abs(latent_step).max(axis=1) / compute_latent_scales(likelihood, current.values)
        is_small = bool(sizes.max() < DIVERGENT_STEP)
        # Differences in the parameter put a floor of rounding error under the decrement.
        has_stalled = is_small and previous_decrement <= decrement < NEGLIGIBLE_GAIN
        weight_decrement = gradient[: len(weight_step)] @ weight_step
        has_stalled |= not is_small and abs(weight_decrement) < min_tolerance and decrement < 1e-3
        previous_decrement = decrement
        for fraction in 0.5 ** np.arange(MAX_HALVINGS):
            values = current.values
            if parameter:
                value = np.clip(values[0] + fraction * step[-1], parameter.low, parameter.high)
                values = (float(value), *values[1:])
            trial = evaluate_likelihood(
                likelihood,
                current.weights + fraction * weight_step,
                values,
                current.latent + fraction * latent_step,
            )
            slack = NEGLIGIBLE_GAIN if decrement < NEGLIGIBLE_GAIN else 0.0
            if trial.log_likelihood > current.log_likelihood - slack:
                current = trial
                break
        else:
            has_stalled = True
        if decrement < max(tolerance * is_small, min_tolerance) or has_stalled:
            return replace(current, diverges=not is_small)
    return replace(current, diverges=True)


def append_constant(features: LatentFeatures) -> LatentFeatures:
    """Add the feature of the likelihood's parameter, which is the same in every row."""
    return LatentFeatures([*features.matrices, np.ones((1, features.row_count))])


def _solve_bounded_step(
    hessian: Floats,
    gradient: Floats,
    parameter: LikelihoodParameter | None,
    values: Sequence[float],
) -> Floats:
    """Solve for the Newton step. A `parameter` is last, and is held if its step is limited."""
    step = _solve_ascent_step(hessian, gradient)
    if parameter is None:
        return step
    low, high = parameter.low - values[0], parameter.high - values[0]
    change = min(max(step[-1], low, -MAX_PARAMETER_STEP), high, MAX_PARAMETER_STEP)
    if change == step[-1]:
        return step
    change *= change * gradient[-1] > 0
    return np.append(_solve_ascent_step(hessian[:-1, :-1], gradient[:-1]), change)


def _solve_ascent_step(hessian: Floats, gradient: Floats) -> Floats:
    """Where `hessian` is indefinite, use the magnitudes of its eigenvalues."""
    if (factor := factorise_precision(hessian, np.zeros(len(hessian)))) is not None:
        return solve_precision(factor, gradient)
    scales = np.sqrt(np.abs(hessian.diagonal())) + 1e-150
    eigenvalues, axes = np.linalg.eigh(hessian / scales / scales[:, None])
    return axes @ ((gradient / scales) @ axes / np.maximum(np.abs(eigenvalues), 1e-14)) / scales
