"""The `InferenceEngine` of curves under other likelihoods, where the curve is the latent value."""

from functools import cached_property
from typing import cast, override

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.inference.curves.evidence.curve_model import CurveModel, RebasedSearch, bind_curves
from evidencelab.inference.curves.evidence.engine import fit_maximum_likelihood
from evidencelab.inference.curves.evidence.joint_search import JointSearch
from evidencelab.inference.curves.evidence.summary import CurveSummary
from evidencelab.inference.laplace.engine import LaplaceEngine, LaplaceFit
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.laplace.search import LaplaceSearch
from evidencelab.inference.laplace.summary import LaplaceSummary
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.progress import create_step_callback
from evidencelab.inference.protocols import Progress, Search
from evidencelab.inference.results import Evaluation, Integral, LeastSquares, Optimum
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model


class LatentCurveObjective(LaplaceObjective):
    @override
    def evaluate_unrestricted(
        self, position: Floats, with_gradient: bool = False
    ) -> Evaluation | None:
        is_defined = cast("CurveModel", self.model).is_defined(self.to_point(position))
        return super().evaluate_unrestricted(position, with_gradient) if is_defined else None


class LatentCurveSearch(JointSearch, LaplaceSearch):
    """Bypasses the scan of `LaplaceSearch`, which takes a lone shape for a bandwidth."""

    @property
    @override
    def _uses_scan(self) -> bool:
        return False

    @override
    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        return self._replace_nodes(LaplaceSearch.integrate_evidence(self, prior_scale))


class LatentCurveSummary(CurveSummary, LaplaceSummary):
    pass


class LatentCurveEngine(LaplaceEngine):
    """Raises InputError for a category target, or for a curve with an offset."""

    model: CurveModel

    def __init__(self, model: Model) -> None:
        super().__init__(model := bind_curves(model))
        if model.build_likelihood().mean_count > 1:
            raise InputError(
                f"{model.spec} gives one value for each row, but a category of several levels "
                "needs more; choose a target with two classes."
            )
        if model.has_offset:
            remedy = (
                "leave out target=log or the likelihood"
                if model.spec.log_target
                else "give each added part a free factor with no range, as in b*(x - m)"
            )
            raise InputError(
                f"{model.spec} has a part that no free amplitude multiplies, which can be fitted "
                f"only with uncensored Gaussian noise; {remedy}."
            )

    @override
    def fit_model(self, progress: Progress | None = None) -> LatentCurveFit:
        return LatentCurveFit(self, progress)

    @override
    def estimate_step_count(self) -> int:
        return 1_200 if self.model.shapes else super().estimate_step_count()

    @override
    def create_objective(self, design: Design) -> LaplaceObjective:
        return LatentCurveObjective(self.model, design)


class LatentCurveFit(LaplaceFit):
    model: CurveModel

    def __init__(self, engine: LatentCurveEngine, progress: Progress | None = None) -> None:
        self.engine, self.model, self.solver = engine, engine.model, Solver(engine.model)
        self.objective = engine.create_objective(self.model.design)
        self.objective.builder.check_size()
        if progress:
            self.objective.on_step = create_step_callback(progress, engine.estimate_step_count())
        search_type = LatentCurveSearch if self.model.shapes else LaplaceSearch
        with limit_blas_threads():
            self.search = self._search = search_type(self.objective, engine.create_objective)
            if self.model.omits_intercept:
                self.search = RebasedSearch(self.search, self.model, _create_constant_search)
            self.optimum = self.search.optimum

    @cached_property
    def least_squares(self) -> LeastSquares | str:
        return fit_maximum_likelihood(self.model)

    @override
    def summarise_optimum(self, optimum: Optimum) -> LaplaceSummary:
        return LatentCurveSummary(self.model, self.objective.likelihood, optimum)


def _create_constant_search(model: Model) -> Search:
    def create_objective(design: Design) -> LaplaceObjective:
        return LatentCurveObjective(model, design)

    return LaplaceSearch(create_objective(model.design), create_objective)
