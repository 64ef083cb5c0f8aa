"""The maximum-likelihood fit of a model with a curve: BIC's inputs, and standard errors."""

import math
from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.formulas.expression import list_symbols
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_list
from evidencelab.inference.curves.identifiability import (
    compute_limit_gap,
    compute_row_norms,
    decompose_jacobian,
    find_unidentified,
)
from evidencelab.inference.curves.least_squares import solve_problem
from evidencelab.inference.curves.maximum_likelihood import (
    CurveLikelihood,
    CurveMaximum,
    GaussianCurveLikelihood,
    find_likelihood_maxima,
    orthonormalise_features,
)
from evidencelab.inference.curves.problem import CurveProblem, create_problem
from evidencelab.inference.laplace.maximum_likelihood import DIVERGENCE_REASONS
from evidencelab.inference.results import CurveFit, LeastSquares
from evidencelab.inference.search.likelihood_search import (
    NoMaximumLikelihoodError,
    require_enough_rows,
)
from evidencelab.models.model import Model
from evidencelab.models.terms.curve import CURVE_ENGINE, build_mean_function
from evidencelab.models.terms.registry import FAMILIES

MAX_MAGNITUDE = 1e240
"""A value beyond this is limited by the range of floating point, not by the data."""
MIN_ROW_INFORMATION = 1e-7
"""A count or class with less information than this is fitted with certainty."""


@dataclass(frozen=True, eq=False)
class CurveEstimates:
    """Estimates of `MeanFunction.quantities`, in the data's units.

    A standard error and its correlations are NaN where the quantity is not identified, or depends
    on the location of a jump. `unidentified` lists the labels of the parameters that are not.
    """

    labels: tuple[str, ...]
    values: Floats
    standard_errors: Floats
    correlations: Floats
    unidentified: tuple[str, ...]


def create_model_problem(model: Model) -> CurveProblem:
    """Create the problem of the model's curve, plus an intercept and its other terms' features.

    Raises NoMaximumLikelihoodError unless those features are fixed.
    """
    terms, design = model.spec.terms, model.design
    curves = [
        i
        for i, term in enumerate(terms)
        if FAMILIES.get(term.family) and FAMILIES[term.family].engine == CURVE_ENGINE
    ]
    if len(curves) > 1:
        raise NoMaximumLikelihoodError("it has several curves; write them as one formula")
    mean = build_mean_function(
        terms[curves[0]], design, model.unit if model.spec.log_target else None
    )
    if len(terms) == 1:
        return create_problem(mean, design)
    features = [np.empty((0, design.row_count))]
    for bound in model.components:
        if bound.term_index == curves[0]:
            continue
        values = [shape.fixed_value for shape in bound.component.shapes]
        if not bound.component.has_weights:
            raise NoMaximumLikelihoodError("a Gaussian process has infinitely many weights")
        if None in values:
            raise NoMaximumLikelihoodError(
                "it has a curve and a fitted bandwidth; pin the bandwidth"
            )
        matrix = bound.component.compute_features(
            design.z[:, bound.columns], [value or 0.0 for value in values]
        )
        features.append((matrix - matrix.mean(axis=0)).T)
    if not mean.spans_constant:
        features.append(np.ones((1, design.row_count)))
    return create_problem(mean, design, orthonormalise_features(np.vstack(features)))


def maximise_curve_likelihood(model: Model) -> LeastSquares:
    """Maximise the likelihood of a model with a curve, over all parameters and from no start.

    Raises NoMaximumLikelihoodError if there is no maximum, and InputError outside the domain.
    """
    problem, design = create_model_problem(model), model.design
    if model.has_closed_form:
        return _fit_least_squares(model, problem)
    likelihood = model.build_likelihood()
    if likelihood.mean_count > 1:
        raise NoMaximumLikelihoodError("a curve has one mean, and its likelihood needs several")
    objective = CurveLikelihood(problem, likelihood)
    parameter_count = objective.weight_count + bool(objective.parameter)
    require_enough_rows(parameter_count, design.row_count)
    best, *others = find_likelihood_maxima(objective)
    if not math.isfinite(best.deviance) or _is_unbounded(objective, best):
        raise NoMaximumLikelihoodError(DIVERGENCE_REASONS[design.target_type])
    weights, curve = best.weights.copy(), slice(problem.fixed_count, problem.parameter_count)
    weights[curve] = problem.mean.sort_terms(weights[curve])
    working = objective.create_working_problem(best.latent, best.likelihood_values)
    curve_fit = _diagnose_fit(working, weights)
    return LeastSquares(
        point=replace(model.get_prior_centre(), likelihood_values=best.likelihood_values),
        residual_squares=None,
        rank=problem.parameter_count - _count_intercepts(problem),
        parameters=parameter_count,
        deviance=best.deviance,
        residual_sd=None,
        at_limit=bool(curve_fit.bounded),
        secondary_deviance_gap=_compute_secondary_gap(
            working, weights, [item.deviance - best.deviance for item in others]
        ),
        curve=curve_fit,
    )


class FittedCurve:
    """The stored `fit` of `model`, with its likelihood and its derivatives rebuilt."""

    def __init__(self, model: Model, fit: LeastSquares) -> None:
        if not isinstance(fit.curve, CurveFit):
            raise TypeError(f"The fit of {model.spec} has no curve")
        self.model, self.fit, self.curve = model, fit, fit.curve
        self.problem = create_model_problem(model)
        design, values = model.design, fit.point.likelihood_values or ()
        if model.has_closed_form:
            # As for every least-squares fit, neither a pinned σ_y nor rounding enters.
            self.likelihood = model.likelihood_family.build_likelihood(
                replace(design, noise_floor=0.0),
                sigma_y=design.noise,
                **model.spec.likelihood_options,
            )
            variance = (fit.residual_squares or 0.0) / design.row_count
            values = (0.5 * math.log(self.problem.variance or max(variance, 1e-300)),)
        else:
            self.likelihood = model.build_likelihood()
        objective_type = GaussianCurveLikelihood if model.has_closed_form else CurveLikelihood
        self.objective = objective_type(self.problem, self.likelihood)
        self.maximum = self.objective.evaluate(np.array(fit.curve.weights), values)

    @cached_property
    def covariance_factor(self) -> Floats:
        """F, where FFᵀ is the covariance of the curve's values; directions with none are left out.

        For least squares that is s²(JᵀJ)⁻¹, with s² = RSS/(n − p). Otherwise it is the inverse of
        the observed information.
        """
        problem, objective = self.problem, self.objective
        curve = slice(problem.fixed_count, problem.parameter_count)
        if self.model.has_closed_form:
            jacobian = problem.compute_jacobian(self.maximum.weights) * problem.sqrt_weights
            sd = self.model.design.noise or (self.fit.residual_sd or 0.0) * self.model.unit
            return sd * decompose_jacobian(jacobian)[0][curve]
        features, gradients, curvature = objective.differentiate_rows(self.maximum)
        gram = features.compute_gram(curvature)
        hessian = gram - objective.compute_second_order_term(self.maximum, gradients)
        scales = np.maximum(np.sqrt(np.abs(gram.diagonal())), 1e-150)
        eigenvalues, axes = np.linalg.eigh(hessian / scales / scales[:, None])
        is_used = eigenvalues > 1e-13
        return (axes[:, is_used] / np.sqrt(eigenvalues[is_used]) / scales[:, None])[curve]


def estimate_curve(model: Model, fit: LeastSquares) -> CurveEstimates:
    """Compute the reported quantities of `fit`, with standard errors by the delta method."""
    fitted = FittedCurve(model, fit)
    problem, mean = fitted.problem, fitted.problem.mean
    values = fitted.maximum.weights[problem.fixed_count : problem.parameter_count]
    is_irregular = {
        (parameter.name, parameter.level)
        for parameter in mean.parameters
        if parameter.label in fitted.curve.unidentified or parameter.name in mean.jump_names
    }
    with np.errstate(all="ignore"):
        factor = mean.compute_quantity_jacobian(values) @ fitted.covariance_factor
        for row, quantity in zip(factor, mean.quantities, strict=True):
            names = list_symbols(quantity.expression)
            if any(
                (name, level) in is_irregular for name in names for level in (None, quantity.level)
            ):
                row[:] = np.nan
        errors = compute_row_norms(factor) if factor.size else np.full(len(factor), np.nan)
        errors[~np.isfinite(errors)] = np.nan
        factor /= errors[:, None]
        correlations = np.clip(factor @ factor.T, -1, 1)
    labels = tuple(quantity.label for quantity in mean.quantities)
    return CurveEstimates(
        labels, mean.compute_quantities(values), errors, correlations, fitted.curve.unidentified
    )


def _fit_least_squares(model: Model, problem: CurveProblem) -> LeastSquares:
    row_count, is_known = model.design.row_count, problem.variance is not None
    parameter_count = problem.parameter_count + (not is_known)
    require_enough_rows(parameter_count, row_count)
    best, *others = solve_problem(problem)
    curve_fit = _diagnose_fit(problem, best.values)
    is_exact = not is_known and best.squares < problem.rounding_squares
    return LeastSquares(
        point=model.get_prior_centre(),
        residual_squares=best.squares,
        rank=problem.parameter_count - _count_intercepts(problem),
        parameters=parameter_count,
        deviance=None if is_exact else best.deviance,
        residual_sd=math.sqrt(best.squares / (row_count - problem.parameter_count)) / model.unit,
        at_limit=bool(curve_fit.bounded),
        secondary_deviance_gap=_compute_secondary_gap(
            problem, best.values, [item.deviance - best.deviance for item in others]
        ),
        curve=curve_fit,
    )


def _compute_secondary_gap(
    problem: CurveProblem, weights: Floats, gaps: list[float]
) -> float | None:
    """Return the least of the other optima's deviance `gaps`, and of those of the limits."""
    gap = min([compute_limit_gap(problem, weights[: problem.parameter_count]), *gaps])
    return max(gap, 0.0) if math.isfinite(gap) else None


def _count_intercepts(problem: CurveProblem) -> int:
    return int(problem.mean.spans_constant or problem.fixed_count > 0)


def _is_unbounded(objective: CurveLikelihood, maximum: CurveMaximum) -> bool:
    """Whether the noise vanishes, or an amplitude acts only on rows fitted with certainty."""
    parameter, problem = objective.parameter, objective.problem
    if objective.likelihood.design.target_type is TargetType.CONTINUOUS:
        return bool(parameter and maximum.likelihood_values[0] <= parameter.low)
    information = objective.likelihood.compute_information(
        maximum.latent, maximum.likelihood_values
    )[0, 0]
    features = objective.linearise_latent(maximum).matrices[0][: problem.linear_count]
    basis = orthonormalise_features(features)
    eigenvalues = np.linalg.eigvalsh((basis * information) @ basis.T / len(information))
    return bool(min(eigenvalues.min(initial=1), information.max()) < MIN_ROW_INFORMATION)


def _diagnose_fit(problem: CurveProblem, weights: Floats) -> CurveFit:
    mean, values = problem.mean, weights[: problem.parameter_count]
    flags = find_unidentified(problem, values)[problem.fixed_count :]
    unidentified = tuple(label for label, flag in zip(mean.labels, flags, strict=True) if flag)
    bounded = tuple(
        label
        for label, prior, value in zip(
            mean.labels[mean.amplitude_count :],
            mean.priors,
            values[problem.linear_count :],
            strict=True,
        )
        if value in (prior.low, prior.high)
    )
    bounded += tuple(
        label
        for label, value in zip(mean.labels, values[problem.fixed_count :], strict=True)
        if abs(value) > MAX_MAGNITUDE or 0 < abs(value) < 1 / MAX_MAGNITUDE
    )
    reason = ""
    if unidentified:
        names = format_list(unidentified)
        reason = f"its best fit lies on a ridge, where the data cannot identify {names}"
    elif bounded:
        reason = f"its best fit has {format_list(bounded)} at a limit, not at a peak"
    elif not mean.is_continuous:
        names = format_list(sorted(mean.jump_names))
        reason = f"its likelihood jumps as {names} varies, so it has no smooth peak"
    return CurveFit(tuple(weights.tolist()), unidentified, bounded, reason)
