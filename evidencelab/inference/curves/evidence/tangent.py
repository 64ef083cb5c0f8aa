"""A curve model linearised in its shape parameters, for leave-one-out and residual checks.

With the shapes merely fixed, a row would be predicted by a curve whose shape it had helped to set.
"""

import math
from collections.abc import Callable
from copy import copy, replace
from typing import override

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.inference.curves.evidence.offset_solver import OffsetSolver
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import BoundComponent, Covariance
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.curve_component import DIFFERENCE_STEP

MAX_FEATURES = 2_000


class Tangent(Component):
    """Its features are the derivatives of `compute_mean`(z, shapes) by `indices`, at `shapes`."""

    def __init__(
        self,
        design: Design,
        compute_mean: Callable[[Floats, Floats], Floats],
        shapes: Floats,
        indices: list[int],
    ) -> None:
        super().__init__(design)
        self._compute_mean, self._shapes = compute_mean, shapes
        self._steps = DIFFERENCE_STEP * np.eye(len(shapes))[indices]

    @override
    def count_features(self, values: ShapeValues) -> float:
        return len(self._steps)

    @override
    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        differences = [
            self._compute_mean(z, self._shapes + step) - self._compute_mean(z, self._shapes - step)
            for step in self._steps[feature_slice]
        ]
        return np.column_stack(differences) / (2 * DIFFERENCE_STEP)


def linearise_curves(solver: Solver, optimum: Optimum) -> tuple[Solver, Optimum]:
    """Return the solver and optimum of the target less any offset, with a `Tangent` component.

    Its weights are changes in the shape coordinates, so their prior variance is 1. A jump's
    location has no derivative, and stays fixed; so do all shapes beside a dense kernel.
    """
    assert isinstance(solver, OffsetSolver)
    model, point, conditional = solver.model, optimum.point, solver.condition_on(optimum.point)
    covariance = Covariance(model, point)
    indices = [
        index
        for curve, bound in model.curves
        for index in range(bound.shapes.start, bound.shapes.stop)
        if curve.mean.is_continuous and index not in optimum.limits
    ]
    if not indices or covariance.feature_count > MAX_FEATURES:
        return conditional, optimum
    weights = conditional.build_weight_posterior(point, np.array([optimum.log_ratio])).weights[0]
    slices = covariance.feature_slices[-len(model.curves) :]

    def compute_mean(z: Floats, shapes: Floats) -> Floats:
        total = np.zeros(len(z))
        for (curve, bound), columns in zip(model.curves, slices, strict=True):
            values = shapes[bound.shapes].tolist()
            total += curve.compute_features(z, values) @ weights[columns]
            total += curve.compute_offset(z, values)
        return total

    tangent = Tangent(model.curves[0][0].design, compute_mean, np.array(point.shapes), indices)
    linearised = copy(model)
    bound = BoundComponent(tangent, model.curves[0][1].term_index, slice(None), slice(0, 0), None)
    linearised.components = [*model.components, bound]
    log_ratio = -math.log(optimum.variance) - optimum.log_ratio
    point = replace(point, log_variance_ratios=(*(point.log_variance_ratios or (0.0,)), log_ratio))
    return Solver(linearised, conditional.design), replace(optimum, point=point)
