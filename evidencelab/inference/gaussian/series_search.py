"""The search for sums of a trend, cycles and autocorrelation along one input."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import override

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.gaussian.series_objective import DRAW_OVERHEAD_SECONDS, SeriesObjective
from evidencelab.inference.numerics.bfgs import (
    LocalMaximum,
    Objective,
    SearchBounds,
    estimate_negative_hessian,
    maximise_bfgs,
)
from evidencelab.inference.protocols import EvidenceObjective, ObjectiveFactory
from evidencelab.inference.search.multistart import (
    MultistartSearch,
    create_bounds,
    create_function,
    merge_maxima,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.terms.base import ShapeParameter

MAX_TYPICAL_SECONDS = 0.05
"""Above this estimate for one decomposition, a search on a subsample is faster."""
MAX_START_SECONDS, MAX_START_COST_RATIO = 0.15, 8
"""A bandwidth is too narrow for a start if it costs more than these seconds and this ratio."""
BANDWIDTH_OFFSETS = (0.5, -1.25, -3.0)
NARROW_CYCLE, PERIOD_OFFSETS = -1.5, np.array([-2.0, -1.0, 1.0, 2.0])
MAX_SHORT_SERIES_ROWS = 500
EVALUATIONS_PER_COORDINATE = 110
RIDGE_OFFSET, MAX_RIDGE_DROP, RIDGE_ITERATIONS = 2.0, 40.0, 15
PERIODS_PER_BACKGROUND, FINALIST_COUNT = 2, 3
SCREENING_ITERATIONS = 6
FINALIST_GAP, FINALIST_GAP_PER_ROW = 10.0, 0.03
MIN_GAIN, MIN_MODE_GAIN = 2e-4, 0.03
MIN_CURVATURE = 0.3
MAX_MODE_STARTS, MODE_GAP = 3, 15.0


class SeriesSearch(MultistartSearch):
    """A `Search` that ranks periods and bandwidths separately, not every combination of them."""

    objective: GaussianEvidenceObjective

    def __init__(
        self, objective: GaussianEvidenceObjective, create_objective: ObjectiveFactory
    ) -> None:
        self._screened_modes: list[LocalMaximum] = []
        super().__init__(SeriesObjective(objective.solver), create_objective)

    @staticmethod
    def is_applicable(solver: Solver) -> bool:
        model = solver.model
        shaped = [bound.component for bound in model.components if bound.component.shapes]
        if (
            model.design.revision == 1
            or model.has_fixed_sigma
            or not model.free_indices
            or len({component.design.names for component in shaped}) > 1
            or any(item.has_weights or not item.design.is_curve for item in shaped)
        ):
            return False
        plan = solver.create_plan(model.get_prior_centre(), needs_gradient=True)
        if plan.backend.is_state_space:
            return len(model.components) > 1
        is_periodic = any(shape.name == "period" for shape in model.shapes)
        return is_periodic and plan.seconds < MAX_TYPICAL_SECONDS

    @staticmethod
    def estimate_seconds(solver: Solver) -> float:
        """Estimate the time of the search and the integral, which mostly visit narrow trends."""
        model = solver.model
        shapes = [model.shapes[index] for index in model.free_indices]
        values = [shape.midpoint - 2 * _is_trend_bandwidth(shape) for shape in shapes]
        plan = solver.create_plan(model.create_point(values), needs_gradient=True)
        evaluation_count = EVALUATIONS_PER_COORDINATE * (len(model.components) + len(shapes))
        evaluation_count *= 1 + any(shape.name == "period" for shape in shapes)
        return evaluation_count * (DRAW_OVERHEAD_SECONDS + 2.2 * plan.evaluation_seconds)

    @override
    def _find_maxima(self, create_objective: ObjectiveFactory) -> list[LocalMaximum]:
        objective = self.objective
        with self._exclude_costly_bandwidths() as low:
            if len(self.model.components) == 1:
                maxima = self._search_from_starts(objective, start_count=12, with_prior=False)
            else:
                maxima = self._refine_best_starts(self._list_starts())
            maxima = self._restart_near_periods(self._restart_along_bandwidths(maxima))
        if maxima and ((maxima[0].position <= low) & (low > objective.low)).any():
            maxima = self._restart_along_bandwidths(
                self._add_restarts(maxima, [maxima[0].position])
            )
        return self._remove_aliases(maxima)

    @override
    def _find_posterior_modes(self, log_posterior: Objective) -> list[LocalMaximum]:
        objective = self.objective
        # A component with g ≈ 0 at the evidence maximum is far from the posterior mode.
        low, high = objective.low.copy(), objective.high
        low[objective.signal_slice] = -math.log(objective.design.row_count)
        starts = [
            item.position
            for items in (self.maxima, self._screened_modes)
            for item in items[: MAX_MODE_STARTS if self._is_short_series else 2]
            if item.value > items[0].value - MODE_GAP
        ]
        modes = (
            self._run_bfgs(log_posterior, np.clip(start, low, high), MIN_MODE_GAIN)
            for start in starts
        )
        if not (merged := merge_maxima(objective, modes)):
            return super()._find_posterior_modes(log_posterior)
        return merge_maxima(objective, [*merged, *self._follow_ridges(log_posterior, merged[0])])

    def _follow_ridges(
        self, log_posterior: Objective, mode: LocalMaximum
    ) -> Iterator[LocalMaximum | None]:
        """Maximise with each bandwidth held broader, where the components share the trend anew.

        These curved ridges can hold most of the mass, and a proposal at the mode misses them.
        """
        objective = self.objective
        for index in self._list_coordinates("bandwidth") if len(self.model.components) > 1 else ():
            start = mode.position.copy()
            start[index] = min(start[index] + RIDGE_OFFSET, objective.high[index])
            steps = objective.compute_step_sizes(start)
            bounds = SearchBounds(objective.low.copy(), objective.high.copy(), steps)
            bounds.low[index] = bounds.high[index] = start[index]
            evaluation = objective.evaluate(start)
            if evaluation and evaluation.value > mode.value - MAX_RIDGE_DROP:
                yield maximise_bfgs(log_posterior, start, bounds, 0.1, RIDGE_ITERATIONS)

    @override
    def _maximise_from(
        self,
        objective: EvidenceObjective,
        start: Floats,
        with_prior: bool = False,
        max_iterations: int = 200,
    ) -> LocalMaximum | None:
        function = create_function(objective, 1.0 if with_prior else None)
        min_gain = MIN_MODE_GAIN if with_prior else MIN_GAIN
        return self._run_bfgs(function, start, min_gain, max_iterations)

    @cached_property
    def _is_short_series(self) -> bool:
        return self.objective.design.row_count <= MAX_SHORT_SERIES_ROWS

    def _run_bfgs(
        self, function: Objective, start: Floats, min_gain: float, max_iterations: int = 200
    ) -> LocalMaximum | None:
        bounds, negative_hessian = create_bounds(self.objective, start), None
        # In a sum the curvatures differ by orders of magnitude, which BFGS is slow to learn.
        needs_hessian = max_iterations > SCREENING_ITERATIONS and len(self.model.components) > 1
        if needs_hessian and (evaluation := function(start)):
            centre = LocalMaximum(start, *evaluation)
            curvature = estimate_negative_hessian(function, centre, bounds, [*range(len(start))])
            eigenvalues, vectors = np.linalg.eigh(curvature)
            negative_hessian = (
                vectors * np.maximum(np.abs(eigenvalues), MIN_CURVATURE)
            ) @ vectors.T
        return maximise_bfgs(
            function, start, bounds, min_gain * 5, max_iterations, negative_hessian, min_gain
        )

    @contextmanager
    def _exclude_costly_bandwidths(self) -> Iterator[Floats]:
        """Raise the objective's lower bounds temporarily, and yield the raised ones."""
        objective, original = self.objective, self.objective.low
        centre, low = (original + objective.high) / 2, original.copy()
        typical_seconds = objective.estimate_seconds(objective.to_point(centre))
        max_seconds = max(MAX_START_SECONDS, MAX_START_COST_RATIO * typical_seconds)
        for index in self._list_coordinates("bandwidth"):
            position = centre.copy()
            for value in np.arange(centre[index], original[index], -0.25):
                position[index] = value
                if objective.estimate_seconds(objective.to_point(position)) > max_seconds:
                    low[index] = value + 0.25
                    break
        objective.low = low
        try:
            yield low
        finally:
            objective.low = original

    def _list_starts(self) -> list[Floats]:
        objective = self.objective
        base = objective.create_start(self._generate_starts(1)[0])
        period_starts = [base]
        for component_index, index, periods in self._list_free_periods():
            ranked = [
                self._rank_periods(background, component_index, index, periods)
                for background in (period_starts[0], self._fit_background(period_starts[0], index))
            ]
            period_starts = [start for pair in zip(*ranked, strict=False) for start in pair] or [
                base
            ]
        shapes = enumerate(objective.free_shapes, objective.shape_slice.start)
        indices = [index for index, shape in shapes if _is_trend_bandwidth(shape)][:3]
        grid = np.tile(period_starts[0], (len(BANDWIDTH_OFFSETS) ** len(indices), 1))
        grid[:, indices] = list(itertools.product(BANDWIDTH_OFFSETS, repeat=len(indices)))
        # The best start for each value of each bandwidth covers every division of the scales.
        ranked_grid = [position for _, position in self._score_positions(grid)]
        best_ranks = {
            (index, position[index]): rank
            for rank, position in reversed(list(enumerate(ranked_grid)))
            for index in indices
        }
        return [*period_starts, *(ranked_grid[rank] for rank in sorted({*best_ranks.values()}))]

    def _fit_background(self, start: Floats, period_index: int) -> Floats:
        """Fit the other components without the one whose period is at `period_index`."""
        objective, start = self.objective, start.copy()
        bounds = SearchBounds(objective.low.copy(), objective.high.copy(), np.ones(len(start)))
        shape_index = self.model.free_indices[period_index - objective.shape_slice.start]
        signal_index = next(
            index
            for index, bound in enumerate(self.model.components)
            if shape_index < bound.shapes.stop
        )
        start[signal_index] = bounds.high[signal_index] = objective.low[signal_index]
        bounds.low[period_index] = bounds.high[period_index] = start[period_index]
        function = create_function(objective, 1.0)
        result = maximise_bfgs(function, start, bounds, 1.0, 2 * SCREENING_ITERATIONS, min_gain=0.3)
        return result.position if result else start

    def _rank_periods(
        self, background: Floats, signal_index: int, index: int, periods: list[float]
    ) -> list[Floats]:
        """Add a cycle of each of `periods` to `background`, and return the best positions."""
        largest = background[self.objective.signal_slice].max()
        best_by_period = []
        for period in periods:
            positions = np.tile(background, (2, 1))
            positions[:, index] = period
            positions[:, signal_index] = max(largest, 0) - 1, -2.5
            best_by_period += self._score_positions(positions)[:1]
        best_by_period.sort(key=lambda pair: -pair[0])
        return [
            position
            for _, position in best_by_period[: PERIODS_PER_BACKGROUND + self._is_short_series]
        ]

    def _refine_best_starts(self, starts: list[Floats]) -> list[LocalMaximum]:
        objective = self.objective
        self._screened_modes = screened = merge_maxima(
            objective,
            (self._maximise_from(objective, x, True, SCREENING_ITERATIONS) for x in starts),
        )
        gap = FINALIST_GAP + FINALIST_GAP_PER_ROW * objective.design.row_count
        finalists = [item for item in screened if item.value > screened[0].value - gap]
        return self._add_restarts([], (item.position for item in finalists[:FINALIST_COUNT]))

    def _restart_near_periods(self, maxima: list[LocalMaximum]) -> list[LocalMaximum]:
        """With a narrow bandwidth, a slightly wrong period can fit a cycle that changes."""
        starts = []
        for index, maximum in itertools.product(self._list_coordinates("period"), maxima[:1]):
            shape_index = self.model.free_indices[index - self.objective.shape_slice.start]
            if self.objective.to_point(maximum.position).shapes[shape_index - 1] < NARROW_CYCLE:
                positions = np.tile(maximum.position, (len(PERIOD_OFFSETS), 1))
                step = self.objective.compute_step_sizes(maximum.position)[index]
                positions[:, index] += step * PERIOD_OFFSETS
                starts += list(np.clip(positions, self.objective.low, self.objective.high))
        return self._add_restarts(maxima, starts)

    def _score_positions(self, positions: Floats) -> list[tuple[float, Floats]]:
        """Pair each valid position, clipped to the bounds, with its evidence; highest first."""
        objective = self.objective
        positions = np.clip(positions, objective.low, objective.high)
        pairs = zip(objective.evaluate_positions(positions), positions, strict=True)
        return sorted(((item.value, x) for item, x in pairs if item), key=lambda pair: -pair[0])

    def _list_coordinates(self, name: str) -> list[int]:
        shapes = enumerate(self.objective.free_shapes, self.objective.shape_slice.start)
        return [index for index, shape in shapes if shape.name == name]

    def _list_free_periods(self) -> Iterator[tuple[int, int, list[float]]]:
        """Yield each free period's component index, its coordinate and its candidate values."""
        model = self.model
        for component_index, bound in enumerate(model.components):
            for offset, shape in enumerate(bound.component.shapes):
                if shape.name == "period" and shape.fixed_value is None:
                    starts = bound.component.generate_start_points(create_rng(), 1)
                    index = model.free_indices.index(bound.shapes.start + offset)
                    periods = list(dict.fromkeys(float(start[offset]) for start in starts))
                    yield component_index, self.objective.shape_slice.start + index, periods


def _is_trend_bandwidth(shape: ShapeParameter) -> bool:
    """Whether `shape` is a distance along the input, unlike a periodic process's bandwidth."""
    return shape.name == "bandwidth" and shape.unit != "rad"
