"""Maximum-likelihood weights, σ_y or θ, and bandwidths under any likelihood, for AIC and BIC."""

import math
from contextlib import suppress
from copy import replace
from dataclasses import dataclass
from functools import cache

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.target_type import TargetType
from evidencelab.inference.laplace.likelihood_newton import (
    TOLERANCE,
    LikelihoodMaximum,
    evaluate_likelihood,
    find_maximum,
    get_fitted_parameter,
    get_restart_values,
    list_starts,
)
from evidencelab.inference.laplace.newton import LatentFeatures
from evidencelab.inference.results import LeastSquares
from evidencelab.inference.search.likelihood_search import (
    BandwidthMaximum,
    NoMaximumLikelihoodError,
    flag_ill_conditioning,
    list_bandwidth_starts,
    optimise_bandwidths,
    require_enough_rows,
    require_finite_weights,
    scan_bandwidth,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.least_squares import (
    MAX_CONDITION_NUMBER,
    LeastSquaresSolution,
    list_redundant_labels,
    solve_least_squares,
)
from evidencelab.models.likelihoods.base import Likelihood
from evidencelab.models.model import Covariance, HyperparameterPoint

SCAN_ROWS = 2_000
SCAN_TOLERANCE = 1e-3
SEPARATED_LOG_LIKELIHOOD = -0.5
"""Above log ½ every row's class is predicted correctly, so the classes are separated."""
SEPARATION_REASON = (
    "the inputs separate some or all of the classes, so the best weights are infinite"
)
DIVERGENCE_REASONS = {
    TargetType.BINARY: SEPARATION_REASON,
    TargetType.CATEGORY: SEPARATION_REASON,
    TargetType.COUNT: "the inputs separate rows whose counts are all 0, "
    "so the best weights are infinite",
    TargetType.CONTINUOUS: "its likelihood has no maximum, "
    "because some rows can be fitted with no noise left",
}


@dataclass(frozen=True, eq=False)
class LatentFit:
    """A maximum at fixed bandwidths, over uncorrelated `features` of unit variance.

    The model's centred features times `whitener` give each mean's features after its intercept.
    `auxiliary_whitener` does the same for the auxiliary latent value.
    """

    likelihood: Likelihood
    covariance: Covariance
    solution: LeastSquaresSolution
    whitener: Floats
    auxiliary_whitener: Floats
    features: LatentFeatures
    maximum: LikelihoodMaximum

    @property
    def feature_weights(self) -> Floats:
        """The weights of the model's own features (means × features)."""
        means = self.features.slices[: self.likelihood.mean_count]
        return np.array([self.whitener @ self.maximum.weights[columns][1:] for columns in means])


def fit_at_point(
    solver: Solver,
    point: HyperparameterPoint,
    previous: LatentFit | None = None,
    tolerance: float = TOLERANCE,
) -> LatentFit:
    """Maximise the likelihood at the bandwidths of `point`, starting near `previous` if given.

    Raises NoMaximumLikelihoodError if there are no more rows than parameters.
    """
    model, design = solver.model, solver.design
    likelihood = previous.likelihood if previous else model.build_likelihood(design)
    covariance, solution = Covariance(model, point), solve_least_squares(solver, point)
    whitener = solution.whitener * math.sqrt(design.total_weight)
    matrix = np.ones((1 + whitener.shape[1], design.row_count))
    matrix[1:] = whitener.T @ (covariance.compute_features(design.z) - solution.factor.means).T
    matrices, auxiliary_whitener = [matrix] * likelihood.mean_count, np.empty((0, 0))
    if likelihood.latent_count > likelihood.mean_count:
        auxiliary = likelihood.compute_auxiliary_features(design.z)
        variances, axes = np.linalg.eigh(auxiliary @ auxiliary.T / design.row_count)
        is_used = variances > 1e-12 * variances[-1]
        auxiliary_whitener = axes[:, is_used] / np.sqrt(variances[is_used])
        matrices.append(auxiliary_whitener.T @ auxiliary)
    features = LatentFeatures(matrices)
    require_enough_rows(
        features.weight_count + _count_hyperparameters(solver, likelihood), len(design.y)
    )
    starts = list_starts(likelihood, features)
    if likelihood.is_log_concave and previous:  # the maximum is unique, so any start will do
        weights = features.to_weights(previous.maximum.latent) / design.row_count
        latent = features.to_latent(weights)
        values = get_restart_values(likelihood, previous.maximum.values)
        starts.append(evaluate_likelihood(likelihood, weights, values, latent))
    if likelihood.is_log_concave or model.free_indices:
        starts = [max(starts, key=lambda start: start.log_likelihood)]
    with np.errstate(over="ignore", invalid="ignore"):
        maxima = [find_maximum(likelihood, features, start, tolerance) for start in starts]
    maximum = max(maxima, key=lambda candidate: (not candidate.diverges, candidate.log_likelihood))
    return LatentFit(
        likelihood, covariance, solution, whitener, auxiliary_whitener, features, maximum
    )


def maximise_latent_likelihood(solver: Solver, start: HyperparameterPoint) -> LeastSquares:
    """Maximise over the weights, σ_y or θ, and the free bandwidths; `start` initialises the last.

    Raises NoMaximumLikelihoodError for a Gaussian process, too many parameters, collinear bases or
    a likelihood without a maximum, as with separated classes.
    """
    model = solver.model
    likelihood = model.build_likelihood()
    hyperparameter_count = _count_hyperparameters(solver, likelihood)
    mean_count = likelihood.mean_count
    require_finite_weights(model, start, mean_count + hyperparameter_count, mean_count)
    profile, divergence = _ProfileLikelihood(solver), DIVERGENCE_REASONS[model.design.target_type]
    try:
        bandwidths = _search_bandwidths(profile, start)
    except NoMaximumLikelihoodError:
        if profile.has_diverged:
            raise NoMaximumLikelihoodError(divergence) from None
        raise
    fit = fit_at_point(solver, bandwidths.point)
    if _is_unbounded(fit):
        raise NoMaximumLikelihoodError(divergence)
    return LeastSquares(
        point=replace(bandwidths.point, likelihood_values=fit.maximum.values),
        residual_squares=None,
        rank=fit.whitener.shape[1] * mean_count,
        parameters=fit.features.weight_count + hyperparameter_count,
        deviance=-2 * fit.maximum.log_likelihood,
        residual_sd=None,
        redundant=list_redundant_labels(model, fit.solution),
        at_limit=bandwidths.at_limit,
        secondary_deviance_gap=bandwidths.secondary_deviance_gap,
    )


def _count_hyperparameters(solver: Solver, likelihood: Likelihood) -> int:
    return len(solver.model.free_indices) + (get_fitted_parameter(likelihood) is not None)


def _is_unbounded(fit: LatentFit) -> bool:
    parameter = get_fitted_parameter(fit.likelihood)
    is_exact = parameter and parameter.is_scale and fit.maximum.values[0] <= parameter.low
    return fit.maximum.diverges or bool(is_exact)


def _search_bandwidths(profile: _ProfileLikelihood, start: HyperparameterPoint) -> BandwidthMaximum:
    """Scan a single bandwidth. A large table is scanned on a sample, and refined by BFGS."""
    solver = profile.solver
    model, design = solver.model, solver.design
    if not model.free_indices:
        return BandwidthMaximum(model.get_prior_centre())
    starts = list_bandwidth_starts(model, start)
    if len(model.free_indices) == 1:
        if design.row_count <= 2 * SCAN_ROWS:
            return scan_bandwidth(solver, cache(profile.compute_value), 1e-5)
        sample = Solver(model, design.take_rows(design.sample_rows(SCAN_ROWS)))
        with suppress(NoMaximumLikelihoodError):  # a sample of rare events may be separated
            point = scan_bandwidth(
                sample, cache(_ProfileLikelihood(sample).compute_value), 1e-2
            ).point
            starts.insert(1, np.array(point.shapes)[model.free_indices])
    maximum = optimise_bandwidths(model, profile.compute_with_gradient, starts, 1e-2)
    return flag_ill_conditioning(solver, maximum)


class _ProfileLikelihood:
    """A function of the free log ℓ, undefined where bases are collinear or weights diverge."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.has_diverged = False
        self._previous: LatentFit | None = None
        self._divergent_below = -math.inf

    def compute_value(self, log_bandwidth: float) -> float:
        if log_bandwidth <= self._divergent_below:
            return -math.inf
        if fit := self._fit_weights([log_bandwidth], SCAN_TOLERANCE):
            return fit.maximum.log_likelihood
        # Bases that hardly overlap isolate the same rows at every narrower bandwidth.
        component = next(b.component for b in self.solver.model.components if b.component.shapes)
        if self.has_diverged and math.exp(log_bandwidth) < (component.compute_min_bandwidth() or 0):
            self._divergent_below = log_bandwidth
        return -math.inf

    def compute_with_gradient(self, position: Floats) -> tuple[float, Floats] | None:
        if (fit := self._fit_weights(position.tolist(), 1e-6)) is None:
            return None
        model, maximum, z = self.solver.model, fit.maximum, self.solver.design.z
        by_latent = fit.likelihood.compute_gradient(maximum.latent, maximum.values)
        by_latent = by_latent[: fit.likelihood.mean_count]
        # Huge weights amplify the part of the gradient that Newton's method has left.
        matrix = fit.features.matrices[0]
        by_latent -= by_latent @ matrix.T @ matrix / len(z)
        gradient, weights = np.zeros(len(model.shapes)), fit.feature_weights
        for (bound, values, _), columns in zip(
            fit.covariance, fit.covariance.feature_slices, strict=True
        ):
            if values:
                component, inputs = bound.component, z[:, bound.columns]
                features = component.compute_features(inputs, values)
                adjoint = (weights[:, columns].T @ by_latent).T
                gradient[bound.shapes] = component.compute_feature_gradient(
                    inputs, values, features, adjoint
                )
        return maximum.log_likelihood, gradient[model.free_indices]

    def _fit_weights(self, log_bandwidths: list[float], tolerance: float) -> LatentFit | None:
        solver, point = self.solver, self.solver.model.create_point(log_bandwidths)
        if solve_least_squares(solver, point).condition >= MAX_CONDITION_NUMBER:
            return None
        fit = fit_at_point(solver, point, self._previous, tolerance)
        self.has_diverged |= (is_unbounded := _is_unbounded(fit))
        has_classes = solver.design.target_type in (TargetType.BINARY, TargetType.CATEGORY)
        if has_classes and fit.maximum.log_likelihood > SEPARATED_LOG_LIKELIHOOD:
            raise NoMaximumLikelihoodError(SEPARATION_REASON)
        if is_unbounded:
            return None
        self._previous = fit
        return fit
