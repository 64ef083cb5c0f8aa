"""The coordinate layout and the hyperparameter prior that all inference engines share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from scipy.special import logit, ndtr, ndtri

from evidencelab.arrays import Flags, Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.results import Evaluation, Optimum, PosteriorSamples
from evidencelab.models.model import HyperparameterPoint, Model
from evidencelab.models.terms.base import ShapeParameter

MIN_LOG_SIGNAL, MAX_LOG_SIGNAL = -45.0, math.log(1e12)
"""Bounds on log g, the prior signal-to-noise ratio, for every model and backend."""


def compute_signal_log_prior(
    log_g: Floats, prior_scale: float = 1.0, component_count: int = 1
) -> Floats:
    """Compute the log density of `log_g`; log(`component_count` · g) has a logistic prior."""
    distance = np.abs(log_g + math.log(component_count)) / prior_scale
    return -distance - 2 * np.log1p(np.exp(-distance)) - math.log(prior_scale)


def find_active_bounds(position: Floats, low: Floats, high: Floats) -> tuple[Flags, Flags]:
    """Return which coordinates are at their lower bound, and which at their upper bound."""
    return position <= low + 1e-9, position >= high - 1e-9


class BaseObjective[E: Evaluation](ABC):
    """The part of `protocols.EvidenceObjective` that does not depend on the likelihood.

    Each of `likelihood_parameters` adds a trailing coordinate, with its bounds and its prior.
    """

    integration_gain = 0.0
    has_constant_cost = False

    def __init__(
        self, model: Model, design: Design, likelihood_parameters: Sequence[ShapeParameter] = ()
    ) -> None:
        self.model, self.design = model, design
        self.free_components = np.array([not bound.sigma_w for bound in model.components], bool)
        self.free_shapes = [model.shapes[index] for index in model.free_indices]
        self.free_parameters = [*self.free_shapes, *likelihood_parameters]
        signal_count = int(self.free_components.sum())
        self.signal_slice = slice(0, signal_count)
        self.shape_slice = slice(signal_count, signal_count + len(self.free_shapes))
        self.likelihood_slice = slice(self.shape_slice.stop, None)
        bounds = [(MIN_LOG_SIGNAL, MAX_LOG_SIGNAL)] * signal_count
        bounds += [(parameter.low, parameter.high) for parameter in self.free_parameters]
        self.low: Floats
        self.high: Floats
        self.low, self.high = np.array(bounds).reshape(-1, 2).T
        self.exclusions: list[Callable[[E], bool]] = []
        self._component_count = max(len(model.components), 1)

    @abstractmethod
    def evaluate_unrestricted(self, position: Floats, with_gradient: bool = False) -> E | None: ...

    def evaluate(self, position: Floats, with_gradient: bool = False) -> E | None:
        evaluation = self.evaluate_unrestricted(position, with_gradient)
        if evaluation and any(is_excluded(evaluation) for is_excluded in self.exclusions):
            return None
        return evaluation

    def evaluate_positions(self, positions: Floats) -> list[E | None]:
        evaluations: list[E | None] = [None] * len(positions)
        for index, position in enumerate(positions):
            with suppress(InputError):  # a narrow bandwidth can exceed the memory limit
                evaluations[index] = self.evaluate(position)
        return evaluations

    def to_point(self, position: Floats) -> HyperparameterPoint:
        return self.model.create_point(position[self.shape_slice].tolist())

    def create_start(self, shapes: Floats) -> Floats:
        position = (self.low + self.high) / 2
        position[self.signal_slice] = 0.0
        position[self.shape_slice] = shapes[self.model.free_indices]
        return np.clip(self._refine_start(position), self.low, self.high)

    def compute_log_prior(self, positions: Floats, prior_scale: float = 1.0) -> Floats:
        log_priors = np.zeros_like(positions)
        log_priors[:, self.signal_slice] = compute_signal_log_prior(
            positions[:, self.signal_slice], prior_scale, self._component_count
        )
        for index, parameter in enumerate(self.free_parameters, self.signal_slice.stop):
            log_priors[:, index] = parameter.compute_log_prior(positions[:, index], prior_scale)
        return log_priors

    def compute_prior_gradient(self, position: Floats, prior_scale: float = 1.0) -> Floats:
        gradient = np.zeros(len(position))
        centred = position[self.signal_slice] + math.log(self._component_count)
        gradient[self.signal_slice] = -np.tanh(centred / (2 * prior_scale)) / prior_scale
        for index, parameter in enumerate(self.free_parameters, self.signal_slice.stop):
            if parameter.prior_sd:
                variance = (parameter.prior_sd * prior_scale) ** 2
                gradient[index] = (parameter.midpoint - position[index]) / variance
        return gradient

    def compute_prior_quantiles(self, levels: Floats, prior_scale: float = 1.0) -> Floats:
        positions, signals = np.empty_like(levels), self.signal_slice
        positions[:, signals] = prior_scale * logit(levels[:, signals])
        positions[:, signals] -= math.log(self._component_count)
        for index, parameter in enumerate(self.free_parameters, signals.stop):
            level = levels[:, index]
            if parameter.prior_sd is None:
                positions[:, index] = parameter.low + level * (parameter.high - parameter.low)
            else:
                sd = parameter.prior_sd * prior_scale
                tail = ndtr((parameter.low - parameter.midpoint) / sd)
                positions[:, index] = parameter.midpoint + sd * ndtri(tail + level * (1 - 2 * tail))
        return positions

    def compute_step_sizes(self, position: Floats) -> Floats:
        shapes = self.to_point(position).shapes
        shape_steps = np.ones(len(shapes))
        for bound in self.model.components:
            shape_steps[bound.shapes] = bound.component.get_step_sizes(shapes[bound.shapes])
        step_sizes = np.ones(len(position))
        step_sizes[self.shape_slice] = shape_steps[self.model.free_indices]
        return step_sizes

    def compute_coordinate_ranks(self) -> list[int]:
        design, components = self.model.design, self.model.components
        signatures = dict(zip(design.names, design.signatures.tolist(), strict=True))
        keys = [
            (0, bound.term_index, signatures.get(bound.component.input or "", 0.0))
            for bound in components
            if not bound.sigma_w
        ]
        keys += [
            (1, bound.term_index, signatures.get(shape.input or "", 0.0))
            for bound in components
            for shape in bound.component.shapes
            if shape.fixed_value is None
        ]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return [*np.argsort(order).tolist(), *range(len(keys), len(self.low))]

    def build_optimum(self, maximum: LocalMaximum) -> Optimum:
        evaluation = self.evaluate_unrestricted(maximum.position)
        assert evaluation is not None
        at_low, at_high = find_active_bounds(maximum.position, self.low, self.high)
        is_cap_binding = bool(at_high[self.signal_slice].any())
        inactive_components = np.flatnonzero(self.free_components)[at_low[self.signal_slice]]
        return Optimum(
            value=evaluation.value,
            point=evaluation.point,
            log_ratio=evaluation.log_ratio,
            variance=evaluation.variance,
            limits={
                shape_index: "low" if at_low[index] else "high"
                for index, shape_index in enumerate(self.model.free_indices, self.shape_slice.start)
                if at_low[index] or at_high[index]
            },
            inactive_components=tuple(inactive_components.tolist()),
            at_cap=is_cap_binding,
            is_cap_binding=is_cap_binding,
        )

    def build_samples(self, positions: Floats, evaluations: Sequence[E]) -> PosteriorSamples:
        log_ratios = [
            np.add(evaluation.point.log_variance_ratios or (0.0,), evaluation.log_ratio)
            for evaluation in evaluations
        ]
        return PosteriorSamples(
            shapes=np.array([evaluation.point.shapes for evaluation in evaluations]),
            log_ratios=np.array(log_ratios)[:, : len(self.model.components)],
            log_signals=positions[:, self.signal_slice],
            likelihood_values=positions[:, self.likelihood_slice],
        )

    def _refine_start(self, position: Floats) -> Floats:
        """Override to improve on the initial g = 1 and mid-range likelihood parameters."""
        return position
