"""Laplace's approximation to −2 log evidence, about the maximum-likelihood fit."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.search.base_objective import (
    MAX_LOG_SIGNAL,
    MIN_LOG_SIGNAL,
    compute_signal_log_prior,
)
from evidencelab.inference.solvers.least_squares import RANK_TOLERANCE, LeastSquaresSolution
from evidencelab.models.model import Covariance
from evidencelab.selection.bic.linearisation import Linearisation


def compute_laplace_penalty(linearisation: Linearisation) -> float | str:
    """Compute −2 log prior + K log(n/2π) + log det A, or return the reason it is undefined."""
    design, solution = linearisation.design, linearisation.solution
    weights = solution.weights[None] / math.sqrt(linearisation.variance)
    squares = np.square(solution.factor.features).sum(axis=0)
    penalty = compute_weight_penalty(linearisation.covariance, solution, weights, squares)
    if isinstance(penalty, str):
        return penalty
    if not design.raw:
        penalty += math.log(design.total_weight / (math.tau * linearisation.variance))
    if design.noise is None:
        penalty += math.log(2 * design.row_count / math.tau)
    return penalty


def compute_weight_penalty(
    covariance: Covariance, solution: LeastSquaresSolution, weights: Floats, squares: Floats
) -> float | str:
    """Compute −2 log prior of the weights of orthonormal features, less the powers of 2π.

    `weights` (copies × features) are those of the model's own features, over √v. `squares` holds
    each centred feature's sum of squares. Returns the reason if the prior is undefined.
    """
    model = covariance.model
    if model.free_indices:
        return "they are not defined with a fitted bandwidth"
    if model.has_fixed_sigma:
        return "with σ_w or σ_y pinned there is no prior to integrate over"
    penalty, columns = 0.0, [np.empty((len(solution.factor.root), 0))]
    for feature_slice in covariance.feature_slices:
        features = solution.factor.features[:, feature_slice]
        basis = _compute_identifiable_basis(features)
        columns.append(features @ basis)
        if basis.size:
            # The prior variance of each weight, over v, at g = 1.
            ratio = model.design.row_count / squares[feature_slice].sum()
            identified = (weights[:, feature_slice] @ basis).ravel()
            penalty -= 2 * compute_log_prior(identified, ratio, len(model.components))
    independent = np.hstack(columns)
    if independent.shape[1] != solution.whitener.shape[1]:
        return "its parts repeat each other, so least squares cannot share the fit between them"
    log_determinant = np.log(np.diagonal(np.linalg.qr(independent, mode="r")) ** 2).sum()
    return float(penalty + len(weights) * log_determinant)


def _compute_identifiable_basis(features: Floats) -> Floats:
    """Compute an orthonormal basis of the row space; the null space integrates to 1."""
    norms = np.linalg.norm(features, axis=0)
    _, singular_values, axes = np.linalg.svd(
        features / np.where(norms > 0, norms, 1), full_matrices=False
    )
    row_space = axes[singular_values > RANK_TOLERANCE * singular_values.max(initial=0)]
    return (
        np.eye(len(norms))
        if len(row_space) == len(norms)
        else np.linalg.qr((row_space * norms).T)[0]
    )


def compute_log_prior(weights: Floats, ratio: float, component_count: int) -> float:
    """Compute log ∫ N(weights; 0, g · ratio) p(g) dg, omitting the powers of 2π that cancel."""
    weight_count = len(weights)
    step = min(0.1, 0.5 / math.sqrt(weight_count))
    log_g = np.arange(MAX_LOG_SIGNAL - step / 2, MIN_LOG_SIGNAL, -step)
    variances = np.exp(log_g) * ratio
    log_densities = -0.5 * (weight_count * np.log(variances) + weights @ weights / variances)
    log_densities += compute_signal_log_prior(log_g, component_count=component_count)
    return float(np.logaddexp.reduce(log_densities)) + math.log(step)
