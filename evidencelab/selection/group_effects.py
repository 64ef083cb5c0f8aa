"""The population's coefficients and each level's effects, for a model with group terms."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.protocols import Predictor
from evidencelab.inference.results import Node
from evidencelab.inference.solvers.backends.markov import MarkovBackend
from evidencelab.inference.solvers.backends.sparse import SparseBackend
from evidencelab.inference.solvers.kernel_posterior import compute_ridge_cholesky
from evidencelab.inference.solvers.spectrum import centre_kernel
from evidencelab.models.model import Covariance
from evidencelab.models.terms.group import Group
from evidencelab.models.terms.linear import Linear
from evidencelab.models.terms.polynomial import Polynomial
from evidencelab.selection.coefficients import Coefficient, TermTransform, mix_nodes

if TYPE_CHECKING:
    from evidencelab.inference.laplace.predictor import LaplacePredictor

FLAT_PRIOR_INFLATION = 1e5
"""A prior variance of this multiple of the largest fitted variance is practically flat."""

type Moments = tuple[Floats, Floats]
"""Means and variances, each ratios × functionals, with variances in units of σ_y²."""


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """Each level's deviation from the population, on the scale on which the terms add up.

    `term` is "Intercept", or the input whose slope deviates, per unit of that input.
    """

    group: str
    term: str
    levels: tuple[str, ...]
    mean: Floats
    low: Floats
    high: Floats


def estimate_population_coefficients(mixture: Mixture, level: float) -> tuple[Coefficient, ...]:
    """Estimate the coefficients outside the group terms, with intervals of probability `level`.

    As is usual in mixed models, linear and polynomial terms get a flat prior here, provided that
    the data determine them; the variances keep their posterior. Otherwise the random slopes would
    absorb part of the population's. Raises `FloatingPointError` if a coefficient is outside the
    range of a float.
    """
    model, point = mixture.model, mixture.nodes[0].point
    feature_count = int(Covariance(model, point).feature_count)
    terms = TermTransform.from_model(model, point, np.zeros(feature_count))
    backend = SparseBackend(model, mixture.solver.source)

    is_relaxed = [
        isinstance(bound.component, Linear | Polynomial) and not bound.sigma_w
        for bound in model.components
    ]

    def compute_moments(node: Node, inflation: float) -> tuple[Moments, Floats]:
        covariance, log_ratios = Covariance(model, node.point), np.array(node.log_ratios)
        quadratic_form = backend.decompose_covariance(covariance).compute_terms(log_ratios)[0]
        if inflation:
            ratios = covariance.variance_ratios
            flat_ratio = inflation * (ratios.max() + math.exp(-log_ratios.min()))
            covariance.variance_ratios = np.where(is_relaxed, flat_ratio, ratios)
        posterior = backend.build_posterior(covariance, log_ratios)
        means, variances = posterior.compute_linear_moments(terms.matrix, terms.intercept)
        return (means + terms.intercept * model.design.offset, variances), quadratic_form

    # The variance of a coefficient that the data determine stops growing with the prior's.
    narrow, wide = (
        compute_moments(mixture.nodes[0], inflation)[0][1]
        for inflation in (FLAT_PRIOR_INFLATION / 100, FLAT_PRIOR_INFLATION)
    )
    inflation = FLAT_PRIOR_INFLATION if np.allclose(narrow, wide, rtol=0.05, atol=0) else 0.0
    posterior = mix_nodes(mixture, partial(compute_moments, inflation=inflation))
    missing = np.full(len(terms.terms), math.nan)
    return terms.create_coefficients(posterior, level, missing, missing)


def estimate_group_effects(predictor: Predictor, level: float) -> list[GroupEffects]:
    """Estimate the random intercepts and slopes, with credible intervals of probability `level`.

    Raises InputError for a category target, or if the fit does not hold the levels' weights.
    """
    results = []
    for index, bound in enumerate(predictor.model.components):
        group = bound.component
        if not isinstance(group, Group) or not (units := _list_effect_units(group)):
            continue
        with limit_blas_threads():
            weights = (
                _predict_gaussian_weights(predictor, index, group)
                if isinstance(predictor, Mixture)
                else _predict_latent_weights(cast("LaplacePredictor", predictor), index)
            )
            values = np.array([weights.expectation, *weights.interval(level, "function")])
        name, levels = " × ".join(group.group_names), group.get_level_labels()
        for column, (term, unit) in enumerate(units):
            results.append(
                GroupEffects(name, term, levels, *values[:, column :: len(units)] / unit)
            )
    return results


def _list_effect_units(group: Group) -> list[tuple[str, float]]:
    """List the label and scale of each weight of a level; empty if they cannot be interpreted."""
    match group.bases:
        case []:
            return [("Intercept", 1.0)]
        case [Linear() as base]:
            scales = np.where(base.design.raw, 1.0, base.design.scale).tolist()
            return list(zip(base.get_feature_labels(), scales, strict=True))
    return []


def _predict_gaussian_weights(mixture: Mixture, index: int, group: Group) -> Prediction:
    model, solver = mixture.model, mixture.solver
    backend, weight_count = SparseBackend(model, solver.source), int(group.count_features(()))

    def compute_moments(node: Node) -> tuple[Moments, Floats]:
        covariance, log_ratios = Covariance(model, node.point), np.array(node.log_ratios)
        if mixture.create_plan(node).backend.is_dense:
            return _compute_dual_moments(mixture, covariance, log_ratios, index, group)
        if covariance.feature_count == math.inf:
            filtered = MarkovBackend(model, solver.source).build_posterior(covariance, log_ratios)
            return filtered.compute_weight_moments(index), filtered.quadratic_form
        posterior = backend.build_posterior(covariance, log_ratios)
        start = covariance.feature_slices[index].start
        selection = sparse.eye_array(weight_count, int(covariance.feature_count), k=start)
        moments = posterior.compute_linear_moments(selection, np.zeros(weight_count))
        return moments, posterior.quadratic_form

    return mix_nodes(mixture, compute_moments)


def _compute_dual_moments(
    mixture: Mixture, covariance: Covariance, log_ratios: Floats, index: int, group: Group
) -> tuple[Moments, Floats]:
    """Compute the moments of the weights of `group` through the kernel between the rows."""

    rows = mixture.solver.source.distinct
    kernel = centre_kernel(covariance.compute_kernel(rows.z, rows.z), rows)[0]
    features = group.compute_features(rows.z[:, mixture.model.components[index].columns], ())
    features -= rows.centred * np.average(features, axis=0, weights=rows.precisions)
    columns = np.column_stack((features, rows.y)) * rows.sqrt_weights[:, None]
    means, variances, quadratic_forms = [], [], []
    for ratio in np.exp(log_ratios):
        if (cholesky := compute_ridge_cholesky(ratio * kernel)) is None:
            raise InputError("The model fits the rows too closely to separate the groups' effects.")
        whitened = solve_triangular(cholesky, columns, lower=True, check_finite=False)
        prior_variance = ratio * covariance.variance_ratios[index]
        explained = prior_variance * np.square(whitened[:, :-1]).sum(axis=0)
        means.append(prior_variance * whitened[:, -1] @ whitened[:, :-1])
        variances.append(prior_variance * np.maximum(1 - explained, 0))
        quadratic_forms.append(rows.residual_offset + whitened[:, -1] @ whitened[:, -1])
    return (np.array(means), np.array(variances)), np.array(quadratic_forms)


def _predict_latent_weights(predictor: LaplacePredictor, index: int) -> Prediction:
    posteriors, unit = predictor.posteriors, predictor.model.unit
    if predictor.likelihood.mean_count > 1:
        raise InputError("With a category target each class has its own group effects.")
    if posteriors[0].feature_maps[index].kernel_rows is not None:
        raise InputError("The group's weights outnumber the rows, so they cannot be listed.")
    means = [item.mean[item.component_slices[index]] for item in posteriors]
    roots = (item.inverse_factor[:, item.component_slices[index]] for item in posteriors)
    components = MixtureComponents(
        weights=predictor.weights / predictor.weights.sum(),
        centres=np.array(means) / unit,
        function_scales=np.array([np.square(root).sum(axis=0) for root in roots]) / unit**2,
        noise_scales=np.zeros(len(posteriors)),
        degrees_of_freedom=math.inf,
    )
    return Prediction([components])
