"""The weight-space backend for Gaussian processes on one input, with a faster search."""

from typing import Any, override

from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.backends.features import FeatureBackend
from evidencelab.inference.solvers.one_input.local_system import LocalSystem, estimate_block_width
from evidencelab.models.model import Covariance

MAX_KEPT_CELLS = 2e7


class LocalFeatureBackend(FeatureBackend):
    """Only the gradient system differs from the base class, which serves every posterior."""

    evaluation_cost_ratio = 0.2

    @override
    def select_plan(
        self, covariance: Covariance, fallback: SolverBackend[Any]
    ) -> SolverPlan | None:
        model = self.model
        if not (
            len(model.shapes) > 1
            and model.design.is_curve
            and model.design.revision > 1
            and model.has_closed_form
            and not model.has_weights
            and all(covariance.feature_counts)
        ):
            return None
        plan = super().select_plan(covariance, fallback)
        if (
            plan
            and plan.row_count * estimate_block_width(covariance, plan.row_count) > MAX_KEPT_CELLS
        ):
            return None
        return plan

    @override
    def build_gradient_system(self, covariance: Covariance, approximate: bool) -> Any:
        if not approximate:
            return super().build_gradient_system(covariance, approximate)
        return LocalSystem(self.get_rows(covariance), covariance)
