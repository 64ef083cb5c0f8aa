"""The dense kernel backend: O(n³) for n distinct rows. It accepts every covariance."""

import math
from functools import cached_property
from typing import Any

from evidencelab.arrays import Floats
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.gradients import KernelSystem
from evidencelab.inference.solvers.kernel_posterior import KernelPosterior
from evidencelab.inference.solvers.one_input.lag_system import LagSystem, LagTable
from evidencelab.inference.solvers.row_compression import RowSource
from evidencelab.inference.solvers.spectrum import centre_kernel
from evidencelab.inference.solvers.tridiagonal import Tridiagonal, reduce_to_rank
from evidencelab.models.model import Covariance, Model

MIN_ROWS_FOR_RANK_REDUCTION = 60


class KernelBackend(SolverBackend[KernelPosterior]):
    name = "kernel"
    supports_gradient = True
    is_dense = True
    evaluation_cost_ratio = 0.3  # a Cholesky factorisation instead of a tridiagonalisation

    def __init__(self, model: Model, source: RowSource) -> None:
        super().__init__(model, source)
        # Rank reduction failed at this log bandwidth, so it would at every smaller one.
        self._full_rank_below = -math.inf

    def select_plan(self, covariance: Covariance, fallback: SolverBackend[Any]) -> SolverPlan:
        return SolverPlan(covariance, self, len(self.source.distinct))

    def estimate_seconds(self, covariance: Covariance, row_count: int) -> float:
        wide_counts = (size for size in covariance.feature_counts if row_count < size < math.inf)
        feature_count = sum(wide_counts) if self.model.has_weights else 0
        cell_seconds = 2e-8 + 8e-11 * row_count + 3e-11 * feature_count
        return 2e-4 + row_count * (4e-9 * feature_count + row_count * cell_seconds)

    def estimate_memory(self, covariance: Covariance, row_count: int) -> float:
        return 8 * (4 + len(covariance.feature_counts)) * row_count**2

    def estimate_prediction_width(self, covariance: Covariance, row_count: int) -> float:
        return row_count

    def describe_method(self, covariance: Covariance) -> str:
        return "exact, from the kernel matrix"

    def get_memory_remedy(self) -> str:
        if self.model.has_weights:
            return super().get_memory_remedy()
        return "use rbf:200 instead, which takes any number of rows"

    def decompose_covariance(self, covariance: Covariance) -> Tridiagonal:
        rows = self.source.distinct
        kernel, _ = centre_kernel(covariance.compute_kernel(rows.z, rows.z), rows)
        min_log_bandwidth = min(covariance.point.shapes, default=-math.inf)
        y = rows.sqrt_weights * rows.y
        if len(rows) > MIN_ROWS_FOR_RANK_REDUCTION and min_log_bandwidth > self._full_rank_below:
            if reduced := reduce_to_rank(kernel, y, rows.residual_offset):
                return reduced
            self._full_rank_below = min_log_bandwidth
        return Tridiagonal(kernel, y, rows.residual_offset)

    def build_posterior(self, covariance: Covariance, log_ratios: Floats) -> KernelPosterior:
        return KernelPosterior(covariance, self.source.distinct, log_ratios)

    def build_spectral_posterior(
        self, covariance: Covariance, log_ratios: Floats
    ) -> KernelPosterior:
        return KernelPosterior(covariance, self.source.distinct, log_ratios, spectral=True)

    def build_gradient_system(self, covariance: Covariance, approximate: bool) -> KernelSystem:
        if approximate and self._lag_table:
            return LagSystem(self._lag_table, covariance)
        return KernelSystem(self.source.distinct, covariance)

    def compute_residuals(
        self, posterior: KernelPosterior, optimum: Optimum
    ) -> tuple[Floats, Floats]:
        return posterior.compute_residuals(self.source.all)

    @cached_property
    def _lag_table(self) -> LagTable | None:
        if self.model.design.revision == 1:
            return None
        return LagTable.from_model(self.model, self.source.distinct)
