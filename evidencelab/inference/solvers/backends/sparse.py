"""The sparse backend: linear in the rows and in the levels of the largest grouping."""

import math
from functools import cached_property
from typing import Any

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.inference.solvers.sparse.gram import GroupGram, SparseGram
from evidencelab.inference.solvers.sparse.layout import SparseLayout
from evidencelab.inference.solvers.sparse.posterior import SparsePosterior
from evidencelab.inference.solvers.sparse.solution import SparseDecomposition, SparseSystem
from evidencelab.models.model import Covariance
from evidencelab.models.terms.group import Group

MAX_DENSE_GROUP_WEIGHTS = 60


class SparseBackend(SolverBackend[SparsePosterior]):
    name = "sparse"
    supports_gradient = True
    max_batch_size = 10
    _cached_gram: tuple[tuple[float, ...], SparseGram] | None = None

    def select_plan(
        self, covariance: Covariance, fallback: SolverBackend[Any]
    ) -> SolverPlan | None:
        if self._group_weight_count <= MAX_DENSE_GROUP_WEIGHTS:
            return None
        if covariance.feature_count == math.inf:
            return None
        if self._count_dense_features(covariance) > max(self.design.row_count / 2, 40):
            return None
        return SolverPlan(covariance, self, self.design.row_count)

    def estimate_seconds(self, covariance: Covariance, row_count: int) -> float:
        partition, width = self._layout.partition, self._count_dense_features(covariance) + 2
        slot_work = partition.block_size**2 + width * (partition.block_size + 0.1 * width)
        seconds = 3e-4 + 5e-9 * partition.slot_count * slot_work
        seconds += 1e-10 * (width + self._layout.crossed_count) ** 3
        row_seconds = row_count * width * (1e-8 + 1e-10 * width)
        return seconds + (row_seconds if self.model.shapes else 0.0)

    def estimate_memory(self, covariance: Covariance, row_count: int) -> float:
        partition, width = self._layout.partition, self._count_dense_features(covariance) + 2
        slot_cells = partition.slot_count * (partition.block_size + width)
        return 8 * (5 * slot_cells + 8 * (width + self._layout.crossed_count) ** 2)

    def estimate_prediction_width(self, covariance: Covariance, row_count: int) -> float:
        layout = self._layout
        border_size = self._count_dense_features(covariance) + layout.crossed_count
        return border_size + layout.partition.block_size

    def describe_method(self, covariance: Covariance) -> str:
        if self.model.has_weights:
            return "exact, by sparse elimination of the groups"
        return "sparse elimination of the groups, with features that give the kernel to 1e-13"

    def decompose_covariance(self, covariance: Covariance) -> SparseDecomposition:
        return SparseDecomposition(self._get_gram(covariance), covariance.variance_ratios)

    def build_posterior(self, covariance: Covariance, log_ratios: Floats) -> SparsePosterior:
        return SparsePosterior(covariance, self.decompose_covariance(covariance), log_ratios)

    def build_gradient_system(self, covariance: Covariance, approximate: bool) -> SparseSystem:
        return SparseSystem(self._get_gram(covariance), len(covariance.point.shapes))

    def get_memory_remedy(self) -> str:
        return "use fewer bases, or leave out a crossed group"

    def get_rows(self, covariance: Covariance) -> Rows:
        return self.source.all

    @cached_property
    def _group_weight_count(self) -> float:
        components = (bound.component for bound in self.model.components)
        return sum(item.count_features(()) for item in components if isinstance(item, Group))

    @cached_property
    def _layout(self) -> SparseLayout:
        return SparseLayout(self.model)

    @cached_property
    def _group_gram(self) -> GroupGram:
        return GroupGram(self._layout, self.source.all)

    def _count_dense_features(self, covariance: Covariance) -> float:
        return covariance.feature_count - self._group_weight_count

    def _get_gram(self, covariance: Covariance) -> SparseGram:
        shapes = covariance.point.shapes
        if self._cached_gram is None or self._cached_gram[0] != shapes:
            self._cached_gram = shapes, SparseGram(self._group_gram, covariance)
        return self._cached_gram[1]
