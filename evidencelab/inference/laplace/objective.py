"""Laplace's approximation to the log evidence and its gradient, over all hyperparameters."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from typing import override

import numpy as np
from scipy.special import logit

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.inference.laplace.correction import NO_TREND, measure_flexibility
from evidencelab.inference.laplace.gradient import EvidenceGradient
from evidencelab.inference.laplace.newton import PosteriorMode, find_mode
from evidencelab.inference.laplace.system import LatentSystem, SystemBuilder
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.results import Evaluation, Optimum, PosteriorSamples
from evidencelab.inference.search.base_objective import (
    BaseObjective,
    compute_signal_log_prior,
    find_active_bounds,
)
from evidencelab.models.model import HyperparameterPoint, Model
from evidencelab.models.terms.base import ShapeParameter

ANCHORED_ITERATIONS = 25
RELAXED_TOLERANCE = 1e-4


class LaplaceObjective(BaseObjective[Evaluation]):
    """An `EvidenceObjective` for any likelihood.

    An evaluation's `variance` is the likelihood's reference variance v, and its `log_ratio` is
    log σ_w²/v.
    """

    def __init__(self, model: Model, design: Design) -> None:
        self.builder = SystemBuilder(model, design)
        self.likelihood = likelihood = self.builder.likelihood
        self.free_likelihood_indices = [
            index
            for index, parameter in enumerate(likelihood.parameters)
            if parameter.pinned is None
        ]
        self.likelihood_parameters = [
            likelihood.parameters[i] for i in self.free_likelihood_indices
        ]
        coordinates = [
            ShapeParameter(parameter.name, parameter.low, parameter.high, prior_sd=None)
            for parameter in self.likelihood_parameters
        ]
        super().__init__(model, design, coordinates)
        self.high[self.signal_slice] = np.minimum(self.high, math.log(likelihood.max_signal))[
            self.signal_slice
        ]
        self._logistic_indices = [
            index
            for index, parameter in enumerate(self.likelihood_parameters, self.shape_slice.stop)
            if not parameter.is_scale
        ]
        # The sampler needs a proper prior on log σ_y; this restores its density of 1.
        self.integration_gain = sum(
            math.log(p.high - p.low) for p in self.likelihood_parameters if p.is_scale
        )
        self.tolerance = min(1e-16 * design.row_count**3, 1e-4)  # the skew falls as rows are added
        self.on_step: Callable[[], None] = lambda: None
        self.skips_shape_gradient = False
        self.trend = NO_TREND
        """Added to the values of evaluations without a gradient, while they are integrated."""
        self.anchor: PosteriorMode | None = None
        """If set, every search for a mode starts here, and is abandoned if it converges slowly."""
        self._last_mode: PosteriorMode | None = None

    @override
    def evaluate_unrestricted(
        self, position: Floats, with_gradient: bool = False
    ) -> Evaluation | None:
        self.on_step()
        values = [parameter.pinned or 0.0 for parameter in self.likelihood.parameters]
        for index, value in zip(
            self.free_likelihood_indices, position[self.likelihood_slice], strict=True
        ):
            values[index] = float(value)
        system = self.builder.build_from_signals(
            self.to_point(position).shapes, position[self.signal_slice], values
        )
        if (mode := self.find_mode(system)) is None:
            return None
        gradient = np.zeros(len(position))
        if with_gradient and len(position):
            gradient = self._compute_gradient(system, mode)
        value = mode.log_evidence
        if self.trend.correction and not with_gradient:
            value += self.trend.predict_correction(measure_flexibility(mode))
        return Evaluation(value, gradient, system.point, system.log_ratio, system.variance)

    def find_mode(self, system: LatentSystem) -> PosteriorMode | None:
        """Start from the last mode only if the mode is unique, so that order changes nothing."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.anchor:
                return find_mode(system.problem, self.anchor, self.tolerance, ANCHORED_ITERATIONS)
            mode = find_mode(system.problem, self._last_mode, self.tolerance)
            if mode is None and self._last_mode is not None:
                mode = find_mode(system.problem, None, self.tolerance)
        if mode and self.likelihood.is_log_concave:
            self._last_mode = mode
        return mode

    @contextmanager
    def relax_mode_search(
        self, anchor: PosteriorMode | None = None, tolerance: float = RELAXED_TOLERANCE
    ) -> Iterator[None]:
        """Save Newton steps where a few hundredths in the log evidence do not matter."""
        previous_tolerance, self.tolerance = self.tolerance, tolerance
        self.anchor = self.anchor if self.likelihood.is_log_concave else anchor or self.anchor
        try:
            yield
        finally:
            self.tolerance, self.anchor = previous_tolerance, None

    def estimate_seconds(self, point: HyperparameterPoint) -> float:
        return 1.5 * self.estimate_draw_seconds(point)

    def estimate_draw_seconds(self, point: HyperparameterPoint) -> float:
        return self.builder.estimate_seconds(point)

    @override
    def compute_log_prior(self, positions: Floats, prior_scale: float = 1.0) -> Floats:
        log_priors = super().compute_log_prior(positions, prior_scale)
        logistic = self._logistic_indices
        log_priors[:, logistic] = compute_signal_log_prior(positions[:, logistic], prior_scale)
        return log_priors

    @override
    def compute_prior_gradient(self, position: Floats, prior_scale: float = 1.0) -> Floats:
        gradient = super().compute_prior_gradient(position, prior_scale)
        logistic = self._logistic_indices
        gradient[logistic] = -np.tanh(position[logistic] / (2 * prior_scale)) / prior_scale
        return gradient

    @override
    def compute_prior_quantiles(self, levels: Floats, prior_scale: float = 1.0) -> Floats:
        positions = super().compute_prior_quantiles(levels, prior_scale)
        positions[:, self._logistic_indices] = prior_scale * logit(
            levels[:, self._logistic_indices]
        )
        return positions

    def predict_component_means(
        self, evaluation: Evaluation, z: Floats, component_index: int
    ) -> Floats:
        system = self.builder.build_at_point(evaluation.point, evaluation.log_ratio)
        if (mode := self.find_mode(system)) is None:
            return np.zeros(len(z))
        columns = self.model.components[component_index].columns
        features = system.create_feature_maps()[component_index].compute_features(z[:, columns])[0]
        return mode.weights[system.component_slices[component_index]] @ features

    def get_residual_variance(self, evaluation: Evaluation) -> float:
        return 1 / self.builder.estimate_information(evaluation.point.likelihood_values or ())

    @override
    def build_optimum(self, maximum: LocalMaximum) -> Optimum:
        """`limits` numbers the likelihood's parameters after the shapes."""
        optimum = super().build_optimum(maximum)
        at_low, at_high = find_active_bounds(maximum.position, self.low, self.high)
        limits = {
            len(self.model.shapes) + parameter_index: "low" if at_low[index] else "high"
            for index, parameter_index in enumerate(
                self.free_likelihood_indices, self.shape_slice.stop
            )
            if at_low[index] or at_high[index]
        }
        return replace(optimum, limits=optimum.limits | limits)

    @override
    def build_samples(
        self, positions: Floats, evaluations: Sequence[Evaluation]
    ) -> PosteriorSamples:
        values = np.array([evaluation.point.likelihood_values or () for evaluation in evaluations])
        values[:, self.free_likelihood_indices] = positions[:, self.likelihood_slice]
        samples = super().build_samples(positions, evaluations)
        samples.shapes[:, self.model.free_indices] = positions[:, self.shape_slice]
        return replace(samples, likelihood_values=values)

    @override
    def _refine_start(self, position: Floats) -> Floats:
        position[self.likelihood_slice] = [p.start for p in self.likelihood_parameters]
        return position

    def _compute_gradient(self, system: LatentSystem, mode: PosteriorMode) -> Floats:
        likelihood, derivatives = self.likelihood, EvidenceGradient(mode)
        by_variance = np.array(
            [
                derivatives.compute_variance_derivative(system.get_weight_indices(index))
                for index in range(len(system.bases))
            ]
        )
        by_signal = by_variance * self.free_components
        by_shape = np.zeros(len(self.model.shapes))
        for index, (bound, basis) in enumerate(
            zip(self.model.components, system.bases, strict=True)
        ):
            is_free = any(shape.fixed_value is None for shape in bound.component.shapes)
            if is_free and not self.skips_shape_gradient:
                sensitivity = derivatives.compute_feature_derivatives(
                    system.component_slices[index]
                )
                by_shape[bound.shapes] = basis.compute_shape_gradient(
                    sensitivity, -by_signal[index] / basis.trace
                )
        by_parameter = []
        for index in self.free_likelihood_indices:
            if (
                likelihood.latent_count > likelihood.mean_count
                and index == len(likelihood.parameters) - 1
            ):
                by_parameter.append(
                    derivatives.compute_variance_derivative(mode.problem.features.slices[-1])
                )
            else:  # at fixed g, σ_w² is proportional to σ_y²
                through_prior = 2 * by_signal.sum() * likelihood.parameters[index].is_scale
                by_parameter.append(derivatives.compute_parameter_derivative(index) + through_prior)
        return np.concatenate(
            (by_variance[self.free_components], by_shape[self.model.free_indices], by_parameter)
        )
