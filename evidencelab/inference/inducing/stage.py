"""The evidence on a subsample of the rows, by the exact kernel or by inducing rows."""

import math
from collections.abc import Callable
from copy import copy, replace
from dataclasses import dataclass
from typing import override

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.objective import GaussianEvaluation, GaussianEvidenceObjective
from evidencelab.inference.gaussian.ratio_profile import RatioProfile
from evidencelab.inference.inducing.row_selection import RowSelection, select_inducing_rows
from evidencelab.inference.results import Evaluation
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.terms.inducing import (
    apply_inducing_rows,
    remove_inducing_rows,
    supports_inducing_rows,
)
from evidencelab.models.terms.stationary import StationaryProcess

BANDWIDTH_MARGIN = 0.1
"""Rows are selected at log bandwidths lower by this, so that they also serve nearby values."""


def find_process_index(model: Model) -> int | None:
    """Return the index of the only process on several columns, if the rest has finite features."""
    components = [bound.component for bound in model.components]
    indices = [
        index
        for index, component in enumerate(components)
        if supports_inducing_rows(remove_inducing_rows(component))
    ]
    is_rest_finite = sum(not component.has_weights for component in components) == 1
    return indices[0] if len(indices) == 1 and is_rest_finite else None


class MemoisedObjective(GaussianEvidenceObjective):
    """Keeps every evaluation, since each takes a pass over the rows."""

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver)
        self._evaluations: dict[bytes, tuple[GaussianEvaluation | None, bool]] = {}

    @override
    def evaluate_unrestricted(
        self, position: Floats, with_gradient: bool = False
    ) -> GaussianEvaluation | None:
        cached = self._evaluations.get(key := position.tobytes())
        if cached is None or with_gradient > cached[1]:
            evaluation = super().evaluate_unrestricted(position, with_gradient)
            cached = self._evaluations[key] = evaluation, with_gradient
        return cached[0]


@dataclass(frozen=True, eq=False)
class Stage:
    """`selection` is None if the kernel is exact."""

    objective: MemoisedObjective
    selection: RowSelection | None

    @property
    def row_count(self) -> int:
        return self.objective.design.row_count

    @property
    def expected_error(self) -> float:
        return self.selection.error if self.selection else 0.0

    @property
    def rank(self) -> int:
        return self.selection.rank if self.selection else 0

    def estimate_seconds(self, position: Floats) -> float:
        """Estimate the time of one evaluation with its gradient, which is three without."""
        objective = self.objective
        plan = objective.solver.create_plan(objective.to_point(position), needs_gradient=True)
        if self.selection:
            return 1e-3 + self.row_count * self.rank * (2.5e-8 + 2e-10 * self.rank)
        return 5e-4 + plan.row_count**2 * (2.5e-8 + 2.5e-11 * plan.row_count)

    def profile_signal(self, position: Floats) -> Floats:
        """Return `position` with every log g shifted by the same, optimal amount."""
        objective = self.objective
        if objective.model.has_fixed_sigma or not (evaluation := objective.evaluate(position)):
            return position
        spectrum = objective.solver.decompose_covariance(evaluation.point)
        shift = RatioProfile(spectrum, objective.noise).log_ratio - evaluation.log_ratio
        position = position.copy()
        position[objective.signal_slice] += max(shift, -10.0)
        return np.clip(position, objective.low, objective.high)


class StageBuilder:
    """Builds the stages of `model`, on nested subsamples. Their solvers call `on_step`."""

    def __init__(self, model: Model, on_step: Callable[[], None]) -> None:
        index = find_process_index(model)
        assert index is not None
        self.model, self.on_step, self.index = model, on_step, index
        self.bound = model.components[index]
        process = remove_inducing_rows(self.bound.component)
        assert isinstance(process, StationaryProcess)
        self.process = process
        self.row_order = model.design.sample_rows(model.design.row_count)
        self._designs = {model.design.row_count: model.design}

    def build_stage(self, row_count: int, selection: RowSelection | None = None) -> Stage:
        if row_count not in self._designs:
            self._designs[row_count] = self.model.design.take_rows(self.row_order[:row_count])
        model = copy(self.model)
        model.components = list(model.components)
        component = apply_inducing_rows(self.process, selection.rows if selection else ())
        model.components[self.index] = replace(self.bound, component=component)
        solver = Solver(model, self._designs[row_count])
        solver.on_step = self.on_step
        return Stage(MemoisedObjective(solver), selection)

    def select_rows(
        self, row_count: int, evaluation: Evaluation, max_rank: int, tolerance: float
    ) -> RowSelection:
        """Select inducing rows for the hyperparameters of `evaluation`, from any stage."""
        point = evaluation.point
        offset = point.log_variance_ratios[self.index] if point.log_variance_ratios else 0.0
        values = [value - BANDWIDTH_MARGIN for value in point.shapes[self.bound.shapes]]
        ratio, rows = math.exp(evaluation.log_ratio + offset), self.row_order[:row_count]
        return select_inducing_rows(self.process, values, ratio, rows, max_rank, tolerance)
