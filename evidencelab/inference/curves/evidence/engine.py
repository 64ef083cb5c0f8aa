"""The `InferenceEngine` of curve and formula models with Gaussian noise."""

from collections.abc import Sequence
from functools import cached_property
from typing import override

from evidencelab.data.design import Design
from evidencelab.inference.curves.estimates import maximise_curve_likelihood
from evidencelab.inference.curves.evidence.batch_search import BatchSearch
from evidencelab.inference.curves.evidence.curve_model import CurveModel, RebasedSearch, bind_curves
from evidencelab.inference.curves.evidence.joint_search import CurveObjective, JointSearch
from evidencelab.inference.curves.evidence.offset_solver import OffsetSolver, PredictiveSolver
from evidencelab.inference.curves.evidence.summary import CurveSummary
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.gaussian.fit import GaussianFit, uses_univariate_search
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.gaussian.summary import GaussianSummary
from evidencelab.inference.gaussian.univariate_search import UnivariateSearch
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.progress import create_step_callback
from evidencelab.inference.protocols import Progress, Search
from evidencelab.inference.results import LeastSquares, Node, Optimum
from evidencelab.inference.search.likelihood_search import NoMaximumLikelihoodError
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model

BATCH_STEPS, JOINT_STEPS = 120, 600
SECONDS_PER_CELL = 1.5e-8
JOINT_SECONDS_PER_SHAPE = 0.4


class CurveEngine(GaussianEngine):
    """Raises InputError if a curve does not apply to the data."""

    model: CurveModel

    def __init__(self, model: Model) -> None:
        super().__init__(bind_curves(model))

    @cached_property
    def solver(self) -> OffsetSolver:
        return OffsetSolver(self.model)

    @property
    def uses_batches(self) -> bool:
        """Whether the model is one curve, with its σ_w and all of its shapes free."""
        model = self.model
        is_free = 0 < len(model.free_indices) == len(model.shapes)
        return is_free and len(model.components) == 1 and not model.components[0].sigma_w

    @override
    def fit_model(self, progress: Progress | None = None) -> GaussianCurveFit:
        return GaussianCurveFit(self, progress)

    @override
    def estimate_seconds(self) -> float:
        if not self.uses_batches:
            shape_seconds = JOINT_SECONDS_PER_SHAPE * (3 if self.model.spec.log_target else 1)
            return max(super().estimate_seconds(), shape_seconds * len(self.model.free_indices))
        curve, size = self.model.curves[0][0], len(self.model.shapes)
        cells = self.model.design.row_count * (curve.count_features(()) + 1)
        draw_count = (2_000 * size + 30 * size**2) * max(min(4e4 / cells, 1), 0.6)
        return 0.03 * size + SECONDS_PER_CELL * cells * draw_count

    @override
    def restore_predictor(self, optimum: Optimum, nodes: Sequence[Node] | None = None) -> Mixture:
        solver = PredictiveSolver(self.model)
        if nodes is None:
            return Mixture.from_optimum(solver, optimum)
        return Mixture.from_nodes(solver, nodes)

    @override
    def create_objective(self, design: Design) -> CurveObjective:
        return CurveObjective(self.model, design)


class GaussianCurveSummary(CurveSummary, GaussianSummary):
    pass


class GaussianCurveFit(GaussianFit):
    model: CurveModel
    solver: OffsetSolver

    def __init__(self, engine: CurveEngine, progress: Progress | None = None) -> None:
        self.engine, self.model, self.solver = engine, engine.model, OffsetSolver(engine.model)
        if progress:
            step_count = BATCH_STEPS if engine.uses_batches else JOINT_STEPS
            self.solver.on_step = create_step_callback(progress, step_count)
        with limit_blas_threads():
            self.search = self._create_search()
            if self.model.omits_intercept:
                self.search = RebasedSearch(
                    self.search, self.model, lambda model: UnivariateSearch(Solver(model))
                )
            self.optimum = self.search.optimum

    @cached_property
    def least_squares(self) -> LeastSquares | str:
        return fit_maximum_likelihood(self.model)

    @cached_property
    def predictor(self) -> Mixture:
        nodes = self.integral.nodes if self.integral else None
        return self.engine.restore_predictor(self.optimum, nodes)

    @override
    def create_plug_in(self) -> Mixture:
        return self.engine.restore_predictor(self.optimum)

    @override
    def summarise_optimum(self, optimum: Optimum) -> GaussianSummary:
        return GaussianCurveSummary(self.solver, optimum)

    @override
    def describe_method(self) -> str:
        if not self.engine.uses_batches:
            return super().describe_method()
        method = "quadrature" if len(self.model.shapes) == 1 else "importance sampling"
        return f"exact in the amplitudes and σ_y, with adaptive {method} over the shape parameters"

    def _create_search(self) -> Search:
        model, engine = self.model, self.engine
        if engine.uses_batches:
            return BatchSearch(self.solver)
        if uses_univariate_search(model) and not model.free_indices:
            return UnivariateSearch(self.solver.condition_on(model.get_prior_centre()))
        objective = engine.create_objective(model.design)
        objective.solver.on_step = self.solver.on_step
        return JointSearch(objective, engine.create_objective)


def fit_maximum_likelihood(model: CurveModel) -> LeastSquares | str:
    """Return the maximum-likelihood fit of `model`, or the reason that there is none."""

    try:
        with limit_blas_threads():
            return maximise_curve_likelihood(model)
    except NoMaximumLikelihoodError as reason:
        return str(reason)
