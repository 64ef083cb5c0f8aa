"""Maximum likelihood for a curve under any likelihood with one mean, which the curve gives."""

import math
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.curves.least_squares import solve_problem
from evidencelab.inference.curves.problem import CurveProblem
from evidencelab.inference.curves.projection import ShapeBounds
from evidencelab.inference.laplace.likelihood_newton import (
    MAX_PARAMETER_STEP,
    append_constant,
    differentiate_rows,
    get_fitted_parameter,
)
from evidencelab.inference.laplace.newton import (
    LatentFeatures,
    factorise_precision,
    solve_precision,
)
from evidencelab.inference.numerics.float_errors import ignore_float_errors
from evidencelab.models.likelihoods.base import Likelihood

MAX_ITERATIONS = 150
MAX_ROUNDS = 4
TOLERANCE = 1e-10
SAME_MAXIMUM_DEVIANCE = 0.01


@dataclass(frozen=True, eq=False)
class CurveMaximum:
    """`weights` are the problem's values, then those of any auxiliary latent value.

    `likelihood_values` are the logs of the likelihood's parameters.
    """

    weights: Floats
    likelihood_values: tuple[float, ...]
    latent: Floats
    deviance: float


class CurveLikelihood:
    """The likelihood as a function of the weights and of log σ_y or log θ, where that is free."""

    def __init__(self, problem: CurveProblem, likelihood: Likelihood) -> None:
        self.problem, self.likelihood = problem, likelihood
        self.parameter = get_fitted_parameter(likelihood)
        self.auxiliary_features: list[Floats] = []
        if likelihood.latent_count > likelihood.mean_count:
            features = likelihood.compute_auxiliary_features(likelihood.design.z)
            self.auxiliary_features.append(orthonormalise_features(features))
        self.weight_count = problem.parameter_count + sum(map(len, self.auxiliary_features))

    @ignore_float_errors
    def evaluate(self, weights: Floats, likelihood_values: tuple[float, ...]) -> CurveMaximum:
        values, auxiliary = np.split(weights, [self.problem.parameter_count])
        latent = np.array(
            [
                self.problem.compute_mean(values),
                *(auxiliary @ item for item in self.auxiliary_features),
            ]
        )
        deviance = -2 * float(self.likelihood.compute_log_density(latent, likelihood_values).sum())
        is_finite = math.isfinite(deviance) and np.isfinite(latent).all()
        return CurveMaximum(weights, likelihood_values, latent, deviance if is_finite else math.inf)

    def linearise_latent(self, maximum: CurveMaximum) -> LatentFeatures:
        """Compute the derivatives of the latent values by the weights."""
        jacobian = self.problem.compute_jacobian(maximum.weights[: self.problem.parameter_count])
        jacobian[~np.isfinite(jacobian)] = 0.0
        return LatentFeatures([jacobian, *self.auxiliary_features])

    def differentiate_rows(self, maximum: CurveMaximum) -> tuple[LatentFeatures, Floats, Floats]:
        """Return features, and each row's gradient and negative Hessian by their latent values.

        A free parameter of the likelihood is the last of those values.
        """
        features, has_parameter = self.linearise_latent(maximum), self.parameter is not None
        derivatives = self._differentiate_density(maximum, has_parameter)
        return append_constant(features) if has_parameter else features, *derivatives

    @ignore_float_errors
    def compute_second_order_term(self, maximum: CurveMaximum, row_gradients: Floats) -> Floats:
        """Compute the part of the log likelihood's Hessian that the curve's curvature adds."""
        parameter_count = self.problem.parameter_count
        hessian = self.problem.compute_hessian(maximum.weights[:parameter_count], row_gradients[0])
        hessian[~np.isfinite(hessian)] = 0.0
        return np.pad(
            hessian, (0, self.weight_count + (self.parameter is not None) - parameter_count)
        )

    def create_start(self, values: Floats) -> CurveMaximum:
        likelihood_values = [
            item.start if item.pinned is None else item.pinned
            for item in self.likelihood.parameters
        ]
        if self.parameter and self.parameter.is_scale:
            residuals = self.likelihood.y - self.problem.compute_mean(values)
            log_scale = math.log(np.abs(residuals).mean() + 1e-300)
            likelihood_values[0] = min(max(log_scale, self.parameter.low), self.parameter.high)
        weights = np.pad(values, (0, self.weight_count - len(values)))
        return self.evaluate(weights, tuple(likelihood_values))

    @ignore_float_errors
    def create_working_problem(
        self, latent: Floats, likelihood_values: tuple[float, ...]
    ) -> CurveProblem:
        """Create the least-squares problem of one scoring step, whose squares are a deviance."""
        information = self.likelihood.compute_information(latent, likelihood_values)[0, 0]
        information = np.maximum(information, max(1e-8 * information.max(), 1e-200))
        gradient = self.likelihood.compute_gradient(latent, likelihood_values)[0]
        target = latent[0] + gradient / information
        return replace(self.problem, y=target, sqrt_weights=np.sqrt(information), variance=1.0)

    @ignore_float_errors
    def find_maximum(self, current: CurveMaximum) -> CurveMaximum:
        """Maximise from `current` by damped Newton steps, within the bounds of the priors."""
        bounds, damping = ShapeBounds(self.problem.mean), 1e-3
        shapes = slice(self.problem.linear_count, self.problem.parameter_count)
        for _ in range(MAX_ITERATIONS if math.isfinite(current.deviance) else 0):
            features, row_gradients, curvature = self.differentiate_rows(current)
            gradient, gram = features.to_weights(row_gradients), features.compute_gram(curvature)
            hessian = gram - self.compute_second_order_term(current, row_gradients)
            scales = np.sqrt(np.abs(gram.diagonal()))
            is_free = scales > 1e-150
            is_free[shapes] &= ~bounds.find_blocked(current.weights[shapes], gradient[shapes])
            if self.parameter:
                bound = self.parameter.high if gradient[-1] > 0 else self.parameter.low
                is_free[-1] &= current.likelihood_values[0] != bound
            if not is_free.any():
                break
            scales, step = scales[is_free], np.zeros(len(gradient))
            hessian = hessian[np.ix_(is_free, is_free)] / scales / scales[:, None]
            while damping < 1e10:
                factor = factorise_precision(hessian, np.full(len(scales), damping))
                if factor is not None:
                    step[is_free] = solve_precision(factor, gradient[is_free] / scales) / scales
                    trial = self._apply_step(current, step, bounds, shapes)
                    if trial.deviance <= current.deviance:
                        break
                    if gradient @ step < TOLERANCE:
                        return current
                damping *= 8
            else:
                break
            gain, current = current.deviance - trial.deviance, trial
            damping = max(damping / 10, 1e-12)
            if gain < TOLERANCE:
                break
        return current

    def _differentiate_density(
        self, maximum: CurveMaximum, has_parameter: bool
    ) -> tuple[Floats, Floats]:
        return differentiate_rows(
            self.likelihood, maximum.latent, maximum.likelihood_values, has_parameter
        )

    def _apply_step(
        self, current: CurveMaximum, step: Floats, bounds: ShapeBounds, shapes: slice
    ) -> CurveMaximum:
        weights, values = current.weights + step[: self.weight_count], current.likelihood_values
        weights[shapes] = np.clip(weights[shapes], bounds.low, bounds.high)
        if self.parameter:
            value = values[0] + np.clip(step[-1], -MAX_PARAMETER_STEP, MAX_PARAMETER_STEP)
            values = (float(np.clip(value, self.parameter.low, self.parameter.high)), *values[1:])
        return self.evaluate(weights, values)


class GaussianCurveLikelihood(CurveLikelihood):
    """Uncensored Gaussian noise, whose derivatives by log σ_y need no finite differences."""

    def _differentiate_density(
        self, maximum: CurveMaximum, has_parameter: bool
    ) -> tuple[Floats, Floats]:
        scales = self.problem.sqrt_weights * math.exp(-maximum.likelihood_values[0])
        u, used = (self.problem.y - maximum.latent[0]) * scales, slice(1 + has_parameter)
        curvature = np.array([[scales**2, 2 * u * scales], [2 * u * scales, 2 * u * u]])
        return np.array([u * scales, u * u - 1])[used], curvature[used, used]


def find_likelihood_maxima(objective: CurveLikelihood) -> list[CurveMaximum]:
    """Find distinct maxima, best first, from the global optima of reweighted least squares."""
    likelihood = objective.likelihood
    values = tuple(
        item.start if item.pinned is None else item.pinned for item in likelihood.parameters
    )
    # The first scoring step is from the target itself, so that it presumes no curve.
    latent = likelihood.estimate_latent()
    first = replace(objective.create_working_problem(latent, values), variance=None)
    problems, maxima = [first], list[CurveMaximum]()
    if not likelihood.is_log_concave:  # outliers may attract every least-squares optimum
        deviations = np.abs(first.y - np.median(first.y))
        scaled = deviations / (3 * np.median(deviations) or 1.0)
        problems.append(replace(first, sqrt_weights=first.sqrt_weights / (1 + scaled**2)))
    for _ in range(MAX_ROUNDS):
        previous = maxima[0].deviance if maxima else math.inf
        maxima += [
            objective.find_maximum(objective.create_start(optimum.values))
            for problem in problems
            for optimum in solve_problem(problem)
        ]
        maxima.sort(key=lambda maximum: maximum.deviance)
        if not maxima[0].deviance < previous - SAME_MAXIMUM_DEVIANCE:
            break
        problems = [objective.create_working_problem(maxima[0].latent, maxima[0].likelihood_values)]
    if not math.isfinite(maxima[0].deviance):
        return maxima[:1]
    return [
        maximum
        for maximum in maxima
        if maximum is maxima[0] or _measure_distance(objective, maxima[0], maximum) > 0.25
    ]


def orthonormalise_features(features: Floats) -> Floats:
    """Return a basis of the rows of `features`, orthogonal and of mean square 1."""
    norms = np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-300)
    _, singular_values, basis = np.linalg.svd(features / norms, full_matrices=False)
    return basis[singular_values > 1e-9] * math.sqrt(features.shape[1])


def _measure_distance(objective: CurveLikelihood, best: CurveMaximum, other: CurveMaximum) -> float:
    """Compute the squared distance between two fits, in standard errors."""
    information = objective.likelihood.compute_information(best.latent, best.likelihood_values)
    with np.errstate(all="ignore"):
        return float(information[0, 0] @ np.square(other.latent[0] - best.latent[0]))
