"""Coefficients of a model fitted by Laplace's method, on the scale of its latent values."""

import math
from copy import replace

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Floats
from evidencelab.inference.laplace.maximum_likelihood import LatentFit
from evidencelab.inference.laplace.newton import factorise_precision, invert_factor
from evidencelab.inference.laplace.predictor import LaplacePredictor
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.solvers.least_squares import MAX_CONDITION_NUMBER
from evidencelab.models.likelihoods.softmax import Softmax
from evidencelab.selection.coefficients import Coefficient, TermTransform


def estimate_latent_coefficients(
    predictor: LaplacePredictor, maximum: LatentFit | None, level: float, as_ratios: bool
) -> tuple[Coefficient, ...]:
    """Estimate each term's coefficient; for a category, each level's against the first.

    All nodes of `predictor` must have the same features. Raises `FloatingPointError` if a
    coefficient is outside the range of a float.
    """
    model, likelihood, posteriors = predictor.model, predictor.likelihood, predictor.posteriors
    terms = TermTransform.from_model(model, predictor.nodes[0].point, posteriors[0].means)
    contrasts = np.eye(1)
    if has_levels := isinstance(likelihood, Softmax):
        contrasts = likelihood.contrasts[1:] - likelihood.contrasts[0]
    rows: list[Coefficient] = []
    for index, contrast in enumerate(contrasts, 1):
        transform = _build_transform(terms, terms.matrix, contrast, len(posteriors[0].mean))
        components = MixtureComponents(
            weights=predictor.weights / predictor.weights.sum(),
            centres=np.array([transform @ posterior.mean for posterior in posteriors]),
            function_scales=np.array(
                [np.square(p.inverse_factor @ transform.T).sum(axis=0) for p in posteriors]
            ),
            noise_scales=np.zeros(len(posteriors)),
            degrees_of_freedom=math.inf,
        )
        estimates = _estimate_without_prior(maximum, terms, contrast)
        target_level = model.design.target_levels[index] if has_levels else UNSET
        rows += (
            replace(row, level=target_level)
            for row in terms.create_coefficients(Prediction([components]), level, *estimates)
        )
    return tuple(map(add_ratios, rows) if as_ratios else rows)


def _build_transform(
    terms: TermTransform, matrix: Floats, contrast: Floats, weight_count: int
) -> Floats:
    """Map all the weights to the coefficients of one `contrast` of the latent means."""
    transform = np.kron(contrast, np.column_stack((terms.intercept, matrix))) / terms.model.unit
    return np.pad(transform, ((0, 0), (0, weight_count - transform.shape[1])))


def _estimate_without_prior(
    fit: LatentFit | None, terms: TermTransform, contrast: Floats
) -> Floats:
    """Compute maximum-likelihood estimates and standard errors (2 × terms); NaN if not unique."""
    missing = np.full((2, len(terms.terms)), math.nan)
    if fit is None or fit.maximum.diverges:
        return missing
    maximum, weight_count = fit.maximum, fit.features.weight_count
    hessian = fit.likelihood.compute_negative_hessian(maximum.latent, maximum.values)
    factor = factorise_precision(fit.features.compute_gram(hessian), np.zeros(weight_count))
    if factor is None or (terms.model.shapes and fit.solution.condition > MAX_CONDITION_NUMBER):
        return missing
    transform = _build_transform(terms, terms.matrix @ fit.whitener, contrast, weight_count)
    errors = np.linalg.norm(invert_factor(factor) @ transform.T, axis=0)
    is_unidentified = terms.matrix[:, fit.solution.redundant].any(axis=1)
    return np.where(is_unidentified, missing, [transform @ maximum.weights, errors])


def add_ratios(row: Coefficient) -> Coefficient:
    ratio, low, high = (
        math.exp(x) if abs(x) < 700 else None for x in (row.mean, row.low, row.high)
    )
    return replace(row, ratio=ratio, ratio_low=low, ratio_high=high)
