"""The objective for a sum of processes along one input, whose draws are tested for aliases."""

from typing import override

import numpy as np
from scipy.linalg import blas

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.objective import GaussianEvaluation, GaussianEvidenceObjective
from evidencelab.inference.solvers.backends.base import SolverPlan
from evidencelab.inference.solvers.gradients import GradientSystem
from evidencelab.inference.solvers.one_input.lag_system import LagSystem
from evidencelab.models.model import HyperparameterPoint

DRAW_OVERHEAD_SECONDS = 3e-4


class SeriesObjective(GaussianEvidenceObjective):
    _latest_system: GradientSystem | None = None
    _latest_evaluation: GaussianEvaluation | None = None

    @override
    def evaluate_unrestricted(
        self, position: Floats, with_gradient: bool = False
    ) -> GaussianEvaluation | None:
        evaluation = super().evaluate_unrestricted(position, with_gradient)
        # A gradient overwrites the factorisation.
        self._latest_evaluation = None if with_gradient else evaluation
        return evaluation

    @override
    def predict_component_means(
        self, evaluation: GaussianEvaluation, z: Floats, component_index: int
    ) -> Floats:
        """Reuse the factorisation of the latest `evaluation`, which saves most of a draw's time."""
        system = self._latest_system
        if evaluation is not self._latest_evaluation or not isinstance(system, LagSystem):
            return super().predict_component_means(evaluation, z, component_index)
        bound, rows = self.model.components[component_index], system.rows
        dual = rows.sqrt_weights * blas.dtrsv(system.cholesky, system.whitened, lower=True, trans=1)
        kernel = bound.component.compute_kernel(
            z[:, bound.columns], rows.z[:, bound.columns], evaluation.point.shapes[bound.shapes]
        )
        return np.asarray(system.component_ratios[component_index] * (kernel @ dual))

    @override
    def estimate_draw_seconds(self, point: HyperparameterPoint) -> float:
        """Add the overhead of several components, which dominates on a short series."""
        return super().estimate_draw_seconds(point) + DRAW_OVERHEAD_SECONDS

    @override
    def _build_system(self, plan: SolverPlan, use_gram: bool) -> GradientSystem:
        self._latest_system = super()._build_system(plan, use_gram)
        return self._latest_system
