"""Selection of the solver backend for each hyperparameter point."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.inference.solvers.backends.banded import BandedBackend
from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.backends.features import FeatureBackend
from evidencelab.inference.solvers.backends.kernel import KernelBackend
from evidencelab.inference.solvers.backends.local import LocalFeatureBackend
from evidencelab.inference.solvers.backends.markov import MarkovBackend
from evidencelab.inference.solvers.backends.sparse import SparseBackend
from evidencelab.inference.solvers.gram_factor import GramFactor
from evidencelab.inference.solvers.posterior import FeaturePosterior, Posterior, SpectralPosterior
from evidencelab.inference.solvers.row_compression import Rows, RowSource
from evidencelab.inference.solvers.spectrum import Decomposition
from evidencelab.memory import require_memory
from evidencelab.models.model import Covariance, HyperparameterPoint, Model

STRUCTURED_BACKENDS: tuple[type[SolverBackend[Any]], ...] = (
    BandedBackend,
    MarkovBackend,
    SparseBackend,
    LocalFeatureBackend,
)
"""The registry of backends for special structure, tried in order before the two general ones."""


class Solver:
    """Linear algebra for `model`, on its own rows or those of a `design` with the same columns.

    `on_step` is called before each factorisation, to report progress or to cancel.
    """

    def __init__(self, model: Model, design: Design | None = None) -> None:
        self.model, self.design = model, design or model.design
        self.source = RowSource(self.design)
        self.on_step: Callable[[], None] = lambda: None
        self.features = FeatureBackend(model, self.source)
        self.intercept_variance = self.features.intercept_variance
        self._fallback = KernelBackend(model, self.source)
        self._backends = [backend(model, self.source) for backend in STRUCTURED_BACKENDS]
        self._backends.append(self.features)

    def create_plan(self, point: HyperparameterPoint, needs_gradient: bool = False) -> SolverPlan:
        """Select the backend for `point`; with `needs_gradient`, one that has a gradient."""
        covariance = Covariance(self.model, point)
        for backend in self._backends:
            if needs_gradient and not backend.supports_gradient:
                continue
            if plan := backend.select_plan(covariance, self._fallback):
                return plan
        return self._fallback.select_plan(covariance, self._fallback)

    def start_step(self, plan: SolverPlan) -> None:
        """Call `on_step`, or raise InputError if `plan` exceeds the available memory."""
        subject = f"On {self.design.row_count:,} rows, this model"
        require_memory(plan.memory, subject, plan.backend.get_memory_remedy())
        self.on_step()

    def get_rows(self, covariance: Covariance) -> Rows:
        """Return the rows on which to evaluate features, compressed if the resolution allows."""
        return self.features.get_rows(covariance)

    def get_factor(self, covariance: Covariance, approximate: bool = False) -> GramFactor:
        """Return the Gram factor of the features, which must be finite in number."""
        return self.features.get_factor(covariance, approximate)

    def decompose_covariance(self, point: HyperparameterPoint) -> Decomposition:
        """Build the decomposition that gives the evidence at `point` for every ρ."""
        plan = self._start_plan(point)
        return plan.backend.decompose_covariance(plan.covariance)

    def build_posterior(self, point: HyperparameterPoint, log_ratios: Floats) -> Posterior:
        """Build the posterior of f at `point`, for each of `log_ratios`."""
        plan = self._start_plan(point)
        posterior: Posterior = plan.backend.build_posterior(plan.covariance, log_ratios)
        return posterior

    def build_spectral_posterior(
        self, point: HyperparameterPoint, log_ratio: float
    ) -> SpectralPosterior | None:
        """Build the posterior with its eigendecomposition; None if the backend has no exact one."""
        plan = self._start_plan(point)
        return plan.backend.build_spectral_posterior(plan.covariance, np.array([log_ratio]))

    def build_weight_posterior(
        self, point: HyperparameterPoint, log_ratios: Floats
    ) -> FeaturePosterior:
        """Build the posterior in weight space, whichever backend is cheapest at `point`."""
        plan = SolverPlan(Covariance(self.model, point), self.features, self.design.row_count)
        require_memory(plan.memory, "The posterior of all the weights", "use fewer bases or levels")
        return self.features.build_posterior(plan.covariance, log_ratios)

    def describe_method(self, point: HyperparameterPoint) -> str:
        """Describe the method at `point`, with its error bound if it is approximate."""
        plan = self.create_plan(point)
        return plan.backend.describe_method(plan.covariance)

    def _start_plan(self, point: HyperparameterPoint) -> SolverPlan:
        plan = self.create_plan(point)
        self.start_step(plan)
        return plan
