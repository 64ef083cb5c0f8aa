"""One Gaussian model fitted to one design, with each expensive stage computed on first access."""

from functools import cached_property
from typing import override

from evidencelab.inference.gaussian.least_squares import maximise_likelihood
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.gaussian.one_input import select_one_input_search
from evidencelab.inference.gaussian.signal_search import SignalSearch
from evidencelab.inference.gaussian.stacked.objective import (
    StackedObjective,
    create_gaussian_objective,
)
from evidencelab.inference.gaussian.stacked.search import StackedSearch
from evidencelab.inference.gaussian.summary import GaussianSummary
from evidencelab.inference.gaussian.univariate_search import UnivariateSearch
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.progress import create_step_callback
from evidencelab.inference.protocols import ObjectiveFactory, Progress, Search
from evidencelab.inference.results import LeastSquares, Optimum
from evidencelab.inference.search.base_fit import BaseFit
from evidencelab.inference.search.multistart import MultistartSearch
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.spectrum import count_effective_weights
from evidencelab.models.model import Model


def uses_univariate_search(model: Model) -> bool:
    """Return whether `model` has at most one σ_w and at most one free shape parameter."""
    return len(model.components) <= 1 and (not model.free_indices or len(model.shapes) == 1)


def estimate_step_count(model: Model) -> int:
    """Estimate the number of decompositions in a complete fit."""
    if uses_univariate_search(model):
        return (45 if model.has_weights else 30) if model.free_indices else 2
    return 450


def _run_search(solver: Solver, create_objective: ObjectiveFactory) -> Search:
    if one_input_search := select_one_input_search(solver):
        return one_input_search(GaussianEvidenceObjective(solver), create_objective)
    if uses_univariate_search(solver.model):
        return UnivariateSearch(solver)
    objective = create_gaussian_objective(solver)
    if isinstance(objective, StackedObjective):
        return StackedSearch(objective, create_objective)
    # Lines alone are small enough for many starts, which their correlations can need.
    is_linear = all(bound.component.is_linear for bound in solver.model.components)
    search = SignalSearch if objective.gram_system and not is_linear else MultistartSearch
    return search(objective, create_objective)


class GaussianFit(BaseFit):
    """The `ModelFit` of the Gaussian engine."""

    def __init__(
        self, model: Model, create_objective: ObjectiveFactory, progress: Progress | None = None
    ) -> None:
        self.model, self.solver = model, Solver(model)
        if progress:
            self.solver.on_step = create_step_callback(progress, estimate_step_count(model))
        with limit_blas_threads():
            self.search = _run_search(self.solver, create_objective)
            self.optimum = self.search.optimum

    @override
    def _maximise_likelihood(self) -> LeastSquares:
        return maximise_likelihood(self.solver, self.optimum.point)

    @cached_property
    def effective_weights(self) -> float:
        optimum = self.optimum
        with limit_blas_threads():
            if isinstance(self.search, UnivariateSearch):
                spectrum = self.search.get_spectrum(optimum.point)
            else:
                spectrum = self.solver.decompose_covariance(optimum.point)
            return count_effective_weights(spectrum, optimum.log_ratio)

    @cached_property
    def predictor(self) -> Mixture:
        if self.integral is None:
            return self.create_plug_in()
        return Mixture.from_nodes(self.solver, self.integral.nodes)

    def create_plug_in(self) -> Mixture:
        return Mixture.from_optimum(self.solver, self.optimum)

    def summarise_optimum(self, optimum: Optimum) -> GaussianSummary:
        return GaussianSummary(self.solver, optimum)

    def describe_method(self) -> str:
        return self.solver.describe_method(self.optimum.point)
