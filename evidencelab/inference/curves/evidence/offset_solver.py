"""Gaussian linear algebra for a mean with an offset, which depends on the shape parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import override

import numpy as np
from scipy.special import logsumexp

from evidencelab.arrays import Floats, split_rows
from evidencelab.data.design import Design
from evidencelab.inference.curves.evidence.curve_model import CurveModel
from evidencelab.inference.solvers.backends.base import SolverPlan
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.inference.solvers.posterior import Posterior
from evidencelab.models.model import HyperparameterPoint


class OffsetSolver(Solver):
    """Its plans and posteriors are those of the target less the offset at their point."""

    model: CurveModel

    def __init__(self, model: CurveModel, design: Design | None = None) -> None:
        super().__init__(model, design)
        self._get_solver = lru_cache(maxsize=2)(self._create_solver)

    def condition_on(self, point: HyperparameterPoint) -> Solver:
        """Return the solver of the target less the offset at `point`."""
        return self._get_solver(point.shapes) if self.model.has_offset else self

    @override
    def create_plan(self, point: HyperparameterPoint, needs_gradient: bool = False) -> SolverPlan:
        return Solver.create_plan(self.condition_on(point), point, needs_gradient)

    def _create_solver(self, shapes: tuple[float, ...]) -> Solver:
        offset = self.model.compute_offset(self.design.z, HyperparameterPoint(shapes))
        return Solver(self.model, self.design.replace_target(self.design.y - offset))


class PredictiveSolver(OffsetSolver):
    """Its posteriors include the offset."""

    @override
    def build_posterior(self, point: HyperparameterPoint, log_ratios: Floats) -> Posterior:
        posterior = super().build_posterior(point, log_ratios)
        if not self.model.has_offset:
            return posterior
        shift = self.condition_on(point).design.offset - self.design.offset
        return OffsetPosterior(posterior, self.model, point, shift)


@dataclass(frozen=True, eq=False)
class OffsetPosterior(Posterior):
    """`inner` plus the offset of `model` at `point`, plus `shift`."""

    inner: Posterior
    model: CurveModel
    point: HyperparameterPoint
    shift: float

    @property
    def quadratic_form(self) -> Floats:
        return self.inner.quadratic_form

    def predict_moments(self, z: Floats, return_variance: bool = True) -> tuple[Floats, Floats]:
        means, variances = self.inner.predict_moments(z, return_variance)
        return means + self.model.compute_offset(z, self.point) + self.shift, variances

    def predict_average_moments(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        """For a log target the variance is that of the average log, with no tilt by the mean."""
        weights, background = averaging.weights, averaging.background
        average: Callable[[Floats], Floats] = (
            (lambda means: log_unit * logsumexp(means / log_unit, axis=-1, b=weights))
            if log_unit
            else (lambda means: means @ weights)
        )
        blocks = []
        for points in split_rows(len(averaging.grid), background.size):
            z = averaging.grid[points, None] + background
            means = self.predict_moments(z.reshape(-1, z.shape[2]), return_variance=False)[0]
            blocks.append(average(means.reshape(-1, *z.shape[:2])))
        variances = self.inner.predict_average_moments(averaging, None, return_variance)[1]
        return np.hstack(blocks), variances

    def predict_component_means(self, z: Floats) -> Floats:
        means = self.inner.predict_component_means(z)
        for row, (curve, bound) in enumerate(self.model.curves, -len(self.model.curves)):
            means[row] += curve.compute_offset(z, self.point.shapes[bound.shapes])
        return means

    def sample_deviation(self, z: Floats, rng: np.random.Generator) -> Floats:
        return self.inner.sample_deviation(z, rng)
