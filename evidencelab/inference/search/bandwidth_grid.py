"""Grid search over one bandwidth, from broad to narrow, for the evidence or the likelihood."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from evidencelab.inference.numerics.scalar_maximisation import (
    can_exceed_best,
    find_peak_indices,
    refine_maximum,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.terms.radial import compute_exponents
from evidencelab.models.terms.stationary import StationaryProcess

SLOW_EVALUATION_SECONDS = 3e-2
"""Estimated seconds for one evaluation, above which the grid is coarser."""
MAX_SMALL_ROWS = 400
MAX_TINY_ROWS = 20
EARLY_STOP_GAP = 30.0
REFINEMENT_GAP = 8.0
# Broad bandwidths are sampled sparsely, since the functions there are nearly polynomial.
LOG_BANDWIDTH_OFFSETS = (8, 5.5, 3.5, 2, 1, 0, -1, -2, -3, -4, -5, -6, -7, -8)


class BandwidthGrid:
    """The values of `function` over x, the log of the one free shape parameter, with peaks refined.

    Small data sets are scanned over the whole range. On large ones the scan stops once the value is
    decreasing, `EARLY_STOP_GAP` below the maximum, and no finer structure remains. `has_pattern(x)`
    tests the residuals at x for such structure, for a Gaussian process on one input. `estimate`
    approximates `function`, and is used where the value is far below the maximum.
    """

    def __init__(
        self,
        solver: Solver,
        function: Callable[[float], float],
        tolerance: float,
        has_pattern: Callable[[float], bool] = lambda x: True,
        estimate: Callable[[float], float] | None = None,
    ) -> None:
        self.solver, self.function, self.has_pattern = solver, function, has_pattern
        model = solver.model
        self.shape = model.shapes[model.free_indices[0]]
        self.evaluation_seconds = solver.create_plan(model.get_prior_centre()).seconds
        self.tolerance = (
            tolerance if self.evaluation_seconds < SLOW_EVALUATION_SECONDS else max(tolerance, 1e-4)
        )
        self.is_large = solver.design.row_count > MAX_SMALL_ROWS
        self.finest_scale = next(
            bound_component.component
            for bound_component in model.components
            if bound_component.component.shapes
        ).compute_min_bandwidth()
        self.estimate = estimate or function
        self.evaluations: dict[float, float] = {}
        self._exact_points: set[float] = set()
        self._pattern_cache: dict[float, bool] = {}
        self.stopped_early = self._scan_downwards()
        self._subdivide_intervals()
        threshold = self.best[1] - REFINEMENT_GAP
        for x in [x for x, value in self.evaluations.items() if value > threshold]:
            self(x)
        self.grid = sorted(self.evaluations)
        self.values = [self.evaluations[x] for x in self.grid]
        self.peaks = find_peak_indices(self.values)
        self._refined_peaks: dict[int, tuple[float, float]] = {}
        for index in self.peaks:
            if self.values[index] > -math.inf and can_exceed_best(self.values, index, self.best[1]):
                self.refine_peak(index)

    def __call__(self, x: float) -> float:
        if x not in self._exact_points:
            self._exact_points.add(x)
            self.evaluations[x] = self.function(x)
        return self.evaluations[x]

    @property
    def best(self) -> tuple[float, float]:
        return max(self.evaluations.items(), key=lambda item: item[1])

    def refine_peak(self, index: int, tolerance: float = 0.0) -> tuple[float, float]:
        if index not in self._refined_peaks:
            tolerance = max(
                tolerance,
                self.tolerance,
                (1e-12 if self.is_large else 1e-15) * abs(self.values[index]),
            )
            for neighbour in range(max(index - 1, 0), min(index + 2, len(self.grid))):
                self.values[neighbour] = self(self.grid[neighbour])
            self._refined_peaks[index] = refine_maximum(
                self, self.grid, self.values, index, tolerance
            )
        return self._refined_peaks[index]

    def find_limit(self, x: float) -> str | None:
        """Return "high" or "low" if no value between `x` and that bound is below the one at `x`."""
        threshold = self.evaluations[x] - 1e-6
        for name, direction in (("high", 1), ("low", -1)):
            outer_values = (
                value
                for other_x, value in self.evaluations.items()
                if direction * (other_x - x) >= 0
            )
            if all(value >= threshold for value in outer_values):
                return name
        return None

    def _scan_downwards(self) -> bool:
        """Evaluate decreasing bandwidths, and return whether the scan stopped early."""
        min_log_bandwidth, previous_value = self._compute_min_log_bandwidth(), -math.inf
        for offset in LOG_BANDWIDTH_OFFSETS:
            x = self.shape.midpoint + offset
            value = self.evaluations[x] = self.estimate(x)
            if x < min_log_bandwidth:
                break
            if (
                self.is_large
                and value < min(self.best[1] - EARLY_STOP_GAP, previous_value)
                and self._can_stop_at(x)
            ):
                return offset > LOG_BANDWIDTH_OFFSETS[-1]
            previous_value = value
        return False

    def _can_stop_at(self, x: float) -> bool:
        return (
            not self._has_pattern_at_best()
            if self.finest_scale is None
            else x < math.log(self.finest_scale)
        )

    def _has_pattern_at_best(self) -> bool:
        best = self.best[0]
        if best not in self._pattern_cache:
            self._pattern_cache[best] = self.has_pattern(best)
        return self._pattern_cache[best]

    def _subdivide_intervals(self) -> None:
        """Bisect the intervals that could contain an undetected peak.

        Bases at fixed centres give a multimodal curve. A Gaussian process gives a smooth one, with
        sharp peaks only where it first resolves structure left in a broader fit's residuals.
        """
        is_multimodal = self.solver.model.has_weights
        if self.evaluation_seconds > SLOW_EVALUATION_SECONDS and not is_multimodal:
            return
        dense_upper_bound = -math.inf
        if self.evaluation_seconds < SLOW_EVALUATION_SECONDS and (
            is_multimodal or (self.finest_scale is None and self._has_pattern_at_best())
        ):
            dense_upper_bound = self.shape.midpoint + 1 if is_multimodal else self.best[0]
        round_count = (
            1
            + (is_multimodal and not self.is_large)
            + (is_multimodal and self.solver.design.row_count <= MAX_TINY_ROWS)
        )
        for round_index in range(round_count):
            threshold = self.best[1] - REFINEMENT_GAP
            for low, high in pairwise(sorted(self.evaluations)):
                end_values = self.evaluations[low], self.evaluations[high]
                is_plateau = abs(end_values[0] - end_values[1]) < 1e-4 and low > self.shape.midpoint
                is_near_maximum = max(end_values) > threshold and not is_plateau
                if is_near_maximum or (
                    high <= dense_upper_bound
                    and not (round_index and max(end_values) < threshold - 40)
                ):
                    self.evaluations[(low + high) / 2] = self.estimate((low + high) / 2)

    def _compute_min_log_bandwidth(self) -> float:
        """Compute the log bandwidth below which the kernel matrix is numerically diagonal."""
        model, design = self.solver.model, self.solver.design
        if model.has_weights or design.row_count > (20_000 if design.is_curve else MAX_SMALL_ROWS):
            return -math.inf
        component, z = model.components[0].component, self.solver.source.distinct.z
        if not isinstance(component, StationaryProcess):
            return -math.inf
        if design.is_curve:
            gap = np.diff(z[:, 0]).min(initial=1.0)
        else:
            gap = np.sqrt(max(1e-30, -2 * (compute_exponents(z, z) - np.eye(len(z))).max()))
        return math.log(gap / component.support_radius)
