"""The weight-space backend: O(n p²) for n rows and p features."""

import math
from functools import cached_property
from typing import Any

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.gradients import FeatureSystem
from evidencelab.inference.solvers.gram_factor import (
    GramFactor,
    factorise_design,
    factorise_features,
)
from evidencelab.inference.solvers.posterior import FeaturePosterior
from evidencelab.inference.solvers.row_compression import RowSource
from evidencelab.inference.solvers.spectrum import Spectrum, decompose_factor
from evidencelab.models.model import Covariance, Model
from evidencelab.models.terms.inducing import InducingProcess

MAX_CACHED_FEATURES = 400
MAX_CACHED_FACTORS = 100


class FeatureBackend(SolverBackend[FeaturePosterior]):
    name = "features"
    supports_gradient = True
    factorises_per_ratio = False

    def __init__(self, model: Model, source: RowSource) -> None:
        super().__init__(model, source)
        self.intercept_variance = 0.0 if self.design.raw else 1 / self.design.total_weight
        self._factors: dict[tuple[float, ...], GramFactor] = {}
        self._cached_factor: tuple[object, GramFactor] | None = None

    def select_plan(
        self, covariance: Covariance, fallback: SolverBackend[Any]
    ) -> SolverPlan | None:
        feature_count, row_count = covariance.feature_count, self.design.row_count
        if not self.model.shapes and feature_count <= max(row_count, MAX_CACHED_FEATURES):
            return SolverPlan(covariance, self, row_count)
        if feature_count == math.inf:
            return None
        rows = self.get_rows(covariance)
        distinct_count = row_count if rows.compressed else len(rows)
        if feature_count <= max(distinct_count * (1 if self.model.has_weights else 0.5), 40):
            return SolverPlan(covariance, self, len(rows))
        return None

    def estimate_seconds(self, covariance: Covariance, row_count: int) -> float:
        feature_count = covariance.feature_count
        row_seconds = row_count * feature_count * (5e-9 + 1e-10 * feature_count)
        return 2e-4 + row_seconds + 1e-9 * feature_count**3

    def estimate_memory(self, covariance: Covariance, row_count: int) -> float:
        return 8 * 14 * covariance.feature_count**2

    def estimate_prediction_width(self, covariance: Covariance, row_count: int) -> float:
        return covariance.feature_count

    def describe_method(self, covariance: Covariance) -> str:
        compression = self._describe_compression(covariance)
        if self._has_inducing_rows:
            return "inducing rows"
        if not self.model.has_weights:
            return f"low-rank features that give the kernel to 1e-13{compression}"
        return f"features{compression}" if compression else "exact, from the features"

    def decompose_covariance(self, covariance: Covariance) -> Spectrum:
        factor = self.get_factor(covariance, self._has_inducing_rows)
        return decompose_factor(factor, covariance.amplitudes)[0]

    def build_posterior(self, covariance: Covariance, log_ratios: Floats) -> FeaturePosterior:
        factor = self.get_factor(covariance, self._has_inducing_rows)
        return FeaturePosterior(covariance, factor, log_ratios, self.intercept_variance)

    def build_spectral_posterior(
        self, covariance: Covariance, log_ratios: Floats
    ) -> FeaturePosterior | None:
        if self.get_rows(covariance).compressed:
            return None
        return self.build_posterior(covariance, log_ratios)

    def build_gradient_system(self, covariance: Covariance, approximate: bool) -> FeatureSystem:
        factor = self.get_factor(covariance, approximate)
        return FeatureSystem(self.get_rows(covariance), covariance, factor)

    def get_factor(self, covariance: Covariance, approximate: bool = False) -> GramFactor:
        """Return the Gram factor of the features; exact ones are cached for least squares."""
        key = covariance.point.shapes
        if key in self._factors:
            return self._factors[key]
        if self._cached_factor and self._cached_factor[0] == (key, approximate):
            return self._cached_factor[1]
        factor = factorise_design(self.design) if self._is_linear() else None
        approximate = approximate and bool(key)
        if factor is None:
            rows, feature_count = self.get_rows(covariance), int(covariance.feature_count)
            factor = factorise_features(
                rows, covariance.compute_features, feature_count, approximate=approximate
            )
        is_cacheable = (
            covariance.feature_count <= MAX_CACHED_FEATURES
            and len(self._factors) < MAX_CACHED_FACTORS
        )
        if not key or (is_cacheable and not approximate and self.model.has_weights):
            self._factors[key] = factor
        elif self._has_inducing_rows:
            self._cached_factor = (key, approximate), factor
        return factor

    @cached_property
    def _has_inducing_rows(self) -> bool:
        """Their features are graded in size, so that a Gram matrix loses little to rounding."""
        return any(isinstance(b.component, InducingProcess) for b in self.model.components)

    def _is_linear(self) -> bool:
        components = [bound_component.component for bound_component in self.model.components]
        names = tuple(name for component in components for name in component.design.names)
        return all(component.is_linear for component in components) and names == self.design.names
