"""The banded backend: O(n) for one narrow squared-exponential process on one input."""

import math
from typing import Any

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.banded import BLOCK_SIZE, BandedDecomposition, BandedPosterior
from evidencelab.inference.solvers.kernel_posterior import KernelPosterior
from evidencelab.inference.solvers.one_input.kernel_band import KernelBand
from evidencelab.inference.solvers.spectrum import Decomposition
from evidencelab.models.model import Covariance
from evidencelab.models.terms.stationary import LatticeProcess

MAX_DENSE_LATTICE_SIZE = 90
MAX_FALLBACK_ROWS = 20_000
CANCELLATION_THRESHOLD = 1e-3
"""Below this, 1 − leverage by subtraction is too inaccurate when σ_y is nearly 0."""
MAX_INVERTED_ROWS = 3_000


class BandedBackend(SolverBackend[BandedPosterior]):
    name = "banded"
    max_batch_size = 10

    def select_plan(
        self, covariance: Covariance, fallback: SolverBackend[Any]
    ) -> SolverPlan | None:
        if not (MAX_DENSE_LATTICE_SIZE < covariance.feature_count < math.inf and self._process):
            return None
        plan = SolverPlan(covariance, self, len(self.get_rows(covariance)))
        if self.design.row_count > MAX_FALLBACK_ROWS:
            return plan
        fallback_plan = fallback.select_plan(covariance, fallback)
        return fallback_plan if fallback_plan and fallback_plan.seconds < plan.seconds else plan

    def estimate_seconds(self, covariance: Covariance, row_count: int) -> float:
        return 2e-3 + 1e-6 * (row_count + 12 * _count_active_features(covariance, row_count))

    def estimate_memory(self, covariance: Covariance, row_count: int) -> float:
        return 2e3 * _count_active_features(covariance, row_count)

    def estimate_prediction_width(self, covariance: Covariance, row_count: int) -> float:
        return min(covariance.feature_count, 100)

    def describe_method(self, covariance: Covariance) -> str:
        compression = self._describe_compression(covariance)
        return f"banded features that give the kernel to 1e-13{compression}"

    def decompose_covariance(self, covariance: Covariance) -> Decomposition:
        rows, kernel_band = self.get_rows(covariance), None
        if self.design.revision > 1 and not rows.compressed:
            kernel_band = KernelBand.from_rows(rows, math.exp(covariance.point.shapes[0]))
        return kernel_band or self._decompose_lattice(covariance)

    def build_posterior(self, covariance: Covariance, log_ratios: Floats) -> BandedPosterior:
        return BandedPosterior(self._decompose_lattice(covariance), log_ratios)

    def compute_residuals(
        self, posterior: BandedPosterior, optimum: Optimum
    ) -> tuple[Floats, Floats]:
        residuals, variances = super().compute_residuals(posterior, optimum)
        if variances.min() < CANCELLATION_THRESHOLD and self.design.row_count <= MAX_INVERTED_ROWS:
            covariance = Covariance(self.model, optimum.point)
            dense = KernelPosterior(covariance, self.source.distinct, np.array([optimum.log_ratio]))
            return dense.compute_residuals(self.source.all)
        return residuals, variances

    def _decompose_lattice(self, covariance: Covariance) -> BandedDecomposition:
        assert self._process is not None
        lattice = self._process.create_lattice(covariance.point.shapes)
        return BandedDecomposition(self.get_rows(covariance), lattice)

    @property
    def _process(self) -> LatticeProcess | None:
        """The model's only component, if it has lattice features."""
        match [bound_component.component for bound_component in self.model.components]:
            case [LatticeProcess() as process]:
                return process
        return None


def _count_active_features(covariance: Covariance, row_count: int) -> float:
    """Return an upper bound on the features that are non-zero on some row."""
    return min(covariance.feature_count, 2 * BLOCK_SIZE * row_count)
