"""Detection of the parameters of a curve that the data cannot identify."""

import numpy as np

from evidencelab.arrays import Flags, Floats
from evidencelab.inference.curves.least_squares import sample_problem
from evidencelab.inference.curves.problem import CurveProblem
from evidencelab.inference.curves.projection import compute_squares, minimise_squares
from evidencelab.inference.curves.start_points import estimate_log_magnitudes
from evidencelab.models.curves.priors import MagnitudePrior

RANK_TOLERANCE = 1e-7
MAX_RELATIVE_ERROR = 100.0
LIMIT_FACTOR = 1_000.0
PROFILE_LEVELS = np.array([0.001, 0.1, 0.3, 0.6, 0.8, 0.999])
FLAT_PROFILE_DEVIANCE = 6.0
"""The 95% point of χ² with 2 degrees of freedom: a spurious term has an amplitude and a shape."""


def compute_row_norms(matrix: Floats) -> Floats:
    """Compute Euclidean norms without overflow, since a feature such as exp(year) is huge."""
    scales = np.abs(matrix).max(axis=1, initial=1e-300)
    return scales * np.linalg.norm(matrix / scales[:, None], axis=1)


def decompose_jacobian(jacobian: Floats) -> tuple[Floats, Flags]:
    """Return W with WWᵀ a generalised inverse of JJᵀ, and flags of J's collinear rows."""
    jacobian = np.where(np.isfinite(jacobian), jacobian, 0.0)
    scales = compute_row_norms(jacobian)
    scales[scales < 1e-280] = np.inf
    triangle = np.linalg.qr((jacobian / scales[:, None]).T, mode="r")
    _, singular_values, axes = np.linalg.svd(triangle)
    rank = int((singular_values > RANK_TOLERANCE).sum())
    whitener = (axes[:rank] / singular_values[:rank, None] / scales).T
    return whitener, np.abs(axes[rank:]).max(axis=0, initial=0) > 1e-3


def find_unidentified(problem: CurveProblem, values: Floats) -> Flags:
    """Flag each of the optimum's `values` that could be changed freely at no cost in fit.

    That is so where the Jacobian is singular, where a shape's standard error dwarfs its scale, and
    where a shape's profile likelihood is flat, as for the rate of a term that only fits noise.
    """
    mean, shapes = problem.mean, values[problem.linear_count :]
    whitener, is_collinear = decompose_jacobian(
        problem.compute_jacobian(values) * problem.sqrt_weights
    )
    if not mean.shape_count:
        return is_collinear
    squares = max(compute_squares(problem, shapes[None])[0], problem.rounding_squares)
    variance = problem.variance or squares / len(problem.y)
    errors = variance**0.5 * compute_row_norms(whitener[problem.linear_count :])
    ranged = {constraint.name for constraint in mean.options.constraints}
    names = [parameter.name for parameter in mean.parameters[mean.amplitude_count :]]
    flags = is_collinear[problem.linear_count :]  # a view
    flags |= errors > MAX_RELATIVE_ERROR * _compute_scales(problem, names, shapes)
    flags &= [name not in mean.jump_names for name in names]
    is_candidate = ~flags & [name not in ranged for name in names]
    if (sample := sample_problem(problem)) is not problem:
        is_candidate = _find_flat_profiles(sample, shapes, is_candidate)
    flags |= _find_flat_profiles(problem, shapes, is_candidate)
    return is_collinear


def compute_limit_gap(problem: CurveProblem, values: Floats) -> float:
    """Compute the least rise in deviance when one scale is taken towards infinity; inf if none.

    It is small where the data bound a shape on one side only, as K on a straight line.
    """
    mean, shapes = problem.mean, values[problem.linear_count :]
    limits = np.minimum(LIMIT_FACTOR * shapes, [prior.high for prior in mean.priors])
    is_scale = [prior.is_logarithmic or isinstance(prior, MagnitudePrior) for prior in mean.priors]
    if not len(indices := np.flatnonzero(is_scale)):
        return float(np.inf)
    is_free = np.arange(len(shapes)) != indices[:, None]
    squares = minimise_squares(problem, np.where(is_free, shapes, limits), 8, 1e-4, is_free)[1]
    best = problem.compute_deviance(compute_squares(problem, shapes[None])[0])
    return float(problem.compute_deviance(squares.min()) - best)


def _compute_scales(problem: CurveProblem, names: list[str], shapes: Floats) -> Floats:
    log_magnitudes, scales = estimate_log_magnitudes(problem), np.abs(shapes)
    for index, (name, prior) in enumerate(zip(names, problem.mean.priors, strict=True)):
        if isinstance(prior, MagnitudePrior):
            scales[index] = max(scales[index], np.exp(log_magnitudes[name]))
        elif not prior.is_logarithmic:
            scales[index] = max(prior.high - prior.low, scales[index])
    return scales


def _find_flat_profiles(problem: CurveProblem, shapes: Floats, is_candidate: Flags) -> Flags:
    """Pin each candidate across its prior and refit the rest. Flag it if no value is rejected."""
    is_flat, finite_counts = is_candidate.copy(), np.zeros(len(shapes))
    best = problem.compute_deviance(compute_squares(problem, shapes[None])[0])
    # Most shapes are rejected at once, so the levels are tried one after another.
    for level in PROFILE_LEVELS:
        if not len(indices := np.flatnonzero(is_flat)):
            break
        is_free = np.arange(len(shapes)) != indices[:, None]
        pinned = problem.mean.compute_prior_quantiles(np.full(len(shapes), level))
        squares = minimise_squares(problem, np.where(is_free, shapes, pinned), 15, 1e-4, is_free)[1]
        is_finite = np.isfinite(squares)
        is_flat[indices] = ~is_finite | (
            problem.compute_deviance(squares) < best + FLAT_PROFILE_DEVIANCE
        )
        finite_counts[indices] += is_finite
    return is_flat & (finite_counts >= len(PROFILE_LEVELS) // 2)
