"""The `InferenceEngine` for Gaussian noise, with the weights and σ_y integrated analytically."""

from collections.abc import Sequence
from functools import cached_property

from evidencelab.data.design import Design
from evidencelab.inference.gaussian.fit import (
    GaussianFit,
    estimate_step_count,
    uses_univariate_search,
)
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.gaussian.one_input import select_one_input_search
from evidencelab.inference.gaussian.stacked.objective import (
    StackedObjective,
    create_gaussian_objective,
    supports_stacking,
)
from evidencelab.inference.protocols import Progress
from evidencelab.inference.results import Node, Optimum
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model


class GaussianEngine:
    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def solver(self) -> Solver:
        """Shared by restored predictors and analyses. Each fit has a separate solver."""
        return Solver(self.model)

    def fit_model(self, progress: Progress | None = None) -> GaussianFit:
        return GaussianFit(self.model, self.create_objective, progress)

    def estimate_seconds(self) -> float:
        model = self.model
        plan = self.solver.create_plan(model.get_prior_centre())
        self.solver.start_step(plan)
        if one_input_search := select_one_input_search(self.solver):
            return one_input_search.estimate_seconds(self.solver)
        component_count = len(model.components)
        if not model.shapes:
            return 2 * plan.seconds + 0.012 * component_count
        if uses_univariate_search(model):
            return 0.04 + plan.seconds * estimate_step_count(model) * (
                1 if model.has_weights else 0.5
            )
        # A slow model is searched on a subsample and integrated with fewer draws.
        size = component_count + len(model.free_indices)
        if supports_stacking(self.solver):
            seconds = StackedObjective(self.solver).estimate_draw_seconds(plan.covariance.point)
            return 0.03 + min(250 * (size + 2) * seconds, 0.7 + 400 * seconds)
        seconds = max(plan.seconds, 5e-4 * component_count)
        return min(300 * size * seconds, 2 + 160 * seconds)

    def restore_predictor(self, optimum: Optimum, nodes: Sequence[Node] | None = None) -> Mixture:
        if nodes is None:
            return Mixture.from_optimum(self.solver, optimum)
        return Mixture.from_nodes(self.solver, nodes)

    def create_objective(self, design: Design) -> GaussianEvidenceObjective:
        return create_gaussian_objective(Solver(self.model, design))
