"""The state-space backend: O(n) for Matérn processes on one input, plus any finite terms."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.markov.posterior import MarkovPosterior
from evidencelab.inference.solvers.markov.system import (
    MarkovDecomposition,
    MarkovLayout,
    MarkovProblem,
    MarkovSystem,
)
from evidencelab.inference.solvers.row_compression import expand_residuals
from evidencelab.models.model import Covariance
from evidencelab.models.terms.stationary import MaternProcess

MAX_DENSE_ROWS = 200
"""For a single process, up to which one dense decomposition for every ρ is faster."""
MAX_LOG_BANDWIDTH = math.log(1e5)
"""Above this pinned bandwidth, the trace of the centred kernel is lost to cancellation."""


class MarkovBackend(SolverBackend[MarkovPosterior]):
    name = "markov"
    supports_gradient = True
    is_state_space = True
    max_batch_size = 5

    def select_plan(
        self, covariance: Covariance, fallback: SolverBackend[Any]
    ) -> SolverPlan | None:
        if not self.processes:
            return None
        plan = SolverPlan(covariance, self, len(self.source.distinct))
        if len(self.model.components) == 1:
            return plan if plan.row_count > MAX_DENSE_ROWS else None
        if self._count_columns(covariance) > plan.row_count:
            return None
        dense_plan = fallback.select_plan(covariance, fallback)
        return None if dense_plan and dense_plan.evaluation_seconds < plan.seconds else plan

    def estimate_seconds(self, covariance: Covariance, row_count: int) -> float:
        size, column_count = self._state_size, self._count_columns(covariance)
        row_seconds = 5e-8 * size**2 + column_count * (1e-8 * size + 3e-11 * column_count)
        return 2e-4 + 7e-4 * (size - 1) + row_count * row_seconds

    def estimate_memory(self, covariance: Covariance, row_count: int) -> float:
        size = self._state_size
        return 8 * row_count * (12 * size**2 + 4 * (1 + size) * self._count_columns(covariance))

    def estimate_prediction_width(self, covariance: Covariance, row_count: int) -> float:
        return 10 * self._state_size**2 + self._count_columns(covariance)

    def describe_method(self, covariance: Covariance) -> str:
        others = (self.model.components[index] for index in self.layout.finite_indices)
        if all(bound.component.has_weights for bound in others):
            return "exact, by a Kalman filter"
        return "a Kalman filter, with features that give the other kernels to 1e-13"

    def decompose_covariance(self, covariance: Covariance) -> MarkovDecomposition:
        return MarkovDecomposition(MarkovProblem(self.layout, covariance))

    def build_posterior(self, covariance: Covariance, log_ratios: Floats) -> MarkovPosterior:
        return MarkovPosterior(self.decompose_covariance(covariance), log_ratios)

    def build_gradient_system(self, covariance: Covariance, approximate: bool) -> MarkovSystem:
        return MarkovSystem(MarkovProblem(self.layout, covariance), approximate)

    def compute_residuals(
        self, posterior: MarkovPosterior, optimum: Optimum
    ) -> tuple[Floats, Floats]:
        merged_terms = np.empty((2, len(self.layout.rows)))
        merged_terms[:, self.layout.order] = posterior.smoothers[0].compute_residuals()
        return expand_residuals(self.source.distinct, self.source.all, *merged_terms)

    @cached_property
    def processes(self) -> dict[int, MaternProcess]:
        """The Matérn components by index; empty unless they all have the same single input."""
        model = self.model
        processes = {
            index: bound.component
            for index, bound in enumerate(model.components)
            if isinstance(bound.component, MaternProcess)
        }
        is_supported = (
            model.has_closed_form
            and model.design.revision > 1
            and len({process.design.names for process in processes.values()}) == 1
            and all(
                process.design.is_curve and (process.shapes[0].fixed_value or 0) < MAX_LOG_BANDWIDTH
                for process in processes.values()
            )
        )
        return processes if is_supported else {}

    @cached_property
    def layout(self) -> MarkovLayout:
        return MarkovLayout(self.model, self.source.distinct, self.processes)

    @cached_property
    def _state_size(self) -> int:
        return sum(process.state_size for process in self.processes.values())

    def _count_columns(self, covariance: Covariance) -> float:
        counts = enumerate(covariance.feature_counts)
        return 2 + sum(count for index, count in counts if index not in self.processes)
