"""The posterior mode of the hyperparameters, tracked through subsamples of increasing size."""

import math
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.errors import InputError
from evidencelab.inference.inducing.effort import LARGE_TRUNCATION_ERROR, Effort
from evidencelab.inference.inducing.residual_patterns import find_patterned_columns
from evidencelab.inference.inducing.stage import Stage, StageBuilder
from evidencelab.inference.numerics.bfgs import (
    LocalMaximum,
    clip_eigenvalues,
    estimate_negative_hessian,
    maximise_bfgs,
)
from evidencelab.inference.search.multistart import create_bounds, create_function, merge_maxima

FIRST_ROWS, MAX_GROWTH = 250, 5
START_COUNT, MAX_CANDIDATES, CANDIDATE_GAP = 5, 3, 8.0
MAX_INTERMEDIATE_DENSE_ROWS = 700
MIN_ROWS_PER_RANK = 4
"""At a higher rank, the exact kernel is as fast."""
MIN_ITERATIONS, MAX_ITERATIONS = 5, 60
CHEAP_SECONDS = 0.025
MIN_GAIN = 0.05
MIN_CURVATURE, CURVATURE_EXPONENT = 0.25, 0.5
MAX_RESELECTIONS, MAX_SHAPE_DRIFT, MAX_SIGNAL_DRIFT = 3, 0.25, 1.0
MAX_RESTART_ROWS = 40_000
MAX_RESTART_LOG_BANDWIDTH = -0.7


@dataclass(frozen=True, eq=False)
class Mode:
    """`maximum` is of the log posterior on `stage`, and `curvature` estimates its −Hessian."""

    stage: Stage
    maximum: LocalMaximum
    curvature: Floats
    reselected_stage: Stage | None = None
    """Inducing rows that suit the mode better, but are too many to maximise with."""

    @property
    def position(self) -> Floats:
        return self.maximum.position


class ModeSearch:
    """`mode` is on the largest subsample that `effort` allows, and `stage` has all the rows.

    The prior is included throughout, or a subsample would deactivate inputs that more rows
    support. Raises InputError if the evidence cannot be computed at any start.
    """

    def __init__(self, builder: StageBuilder, effort: Effort) -> None:
        self.builder, self.effort = builder, effort
        self.row_count = builder.model.design.row_count
        step_count = math.ceil(math.log(self.row_count / FIRST_ROWS, MAX_GROWTH))
        sizes = np.geomspace(FIRST_ROWS, self.row_count, step_count + 1).round().astype(int)
        modes = self._find_first_modes()
        for row_count in sizes[1:].tolist():
            stage = self._build_stage(row_count, modes[0].stage, modes[0].position)
            if self._count_iterations(stage, modes[0].position) < MIN_ITERATIONS:
                if row_count < self.row_count:
                    stage = self._build_stage(self.row_count, modes[0].stage, modes[0].position)
                break
            modes = self._advance_modes(modes, stage)
            stage = modes[0].reselected_stage or modes[0].stage
        self.mode, self.stage = modes[0], stage

    def _find_first_modes(self) -> list[Mode]:
        stage = self.builder.build_stage(FIRST_ROWS)
        objective, model, rng = stage.objective, self.builder.model, create_rng()
        function = create_function(objective, 1.0)
        shapes = np.array(model.get_prior_centre().shapes)
        results = []
        for values in self.builder.process.generate_start_points(rng, START_COUNT):
            shapes[self.builder.bound.shapes] = values
            start = objective.create_start(shapes)
            bounds = create_bounds(objective, start)
            results.append(maximise_bfgs(function, start, bounds, MIN_GAIN, MAX_ITERATIONS))
        if not (maxima := merge_maxima(objective, results)):
            raise InputError(
                "The evidence could not be computed from any start; try a simpler model."
            )
        return self._drop_distant_modes(
            [self._create_mode(stage, m) for m in maxima[:MAX_CANDIDATES]]
        )

    def _advance_modes(self, modes: list[Mode], stage: Stage) -> list[Mode]:
        """Refine `modes` on `stage`, each only while it could still become the best."""
        scored = [(stage.objective.evaluate(mode.position), mode) for mode in modes]
        pairs = sorted(
            ((evaluation.value, mode) for evaluation, mode in scored if evaluation),
            key=lambda pair: -pair[0],
        )
        refined: list[Mode] = []
        min_value = -math.inf
        for value, mode in pairs:
            if value > min_value and (result := self._refine_mode(mode, stage, mode.position)):
                if not refined:
                    is_cheap = stage.estimate_seconds(mode.position) < CHEAP_SECONDS
                    min_value = value - CANDIDATE_GAP if is_cheap else math.inf
                refined.append(result)
        if not refined:
            raise InputError("The evidence failed on a larger subsample; try a simpler model.")
        refined.sort(key=lambda mode: -mode.maximum.value)
        return self._drop_distant_modes([self._restart_at_patterns(refined[0]), *refined[1:]])

    def _refine_mode(self, previous: Mode, stage: Stage, start: Floats) -> Mode | None:
        """Maximise from `start`, selecting new inducing rows whenever the mode moves far."""
        growth = stage.row_count / previous.stage.row_count
        curvature = previous.curvature * growth**CURVATURE_EXPONENT
        for remaining in reversed(range(MAX_RESELECTIONS + 1)):
            objective = stage.objective
            maximum = maximise_bfgs(
                create_function(objective, 1.0),
                start,
                create_bounds(objective, start),
                MIN_GAIN,
                self._count_iterations(stage, start),
                curvature,
                max(MIN_GAIN, min(stage.expected_error / 100, 1.0)),
            )
            if maximum is None:
                return None
            if not (remaining and self._needs_reselection(stage, start, maximum.position)):
                break
            start = maximum.position
            next_stage = self._build_stage(stage.row_count, stage, start)
            if self._count_iterations(next_stage, start) < MIN_ITERATIONS:
                return Mode(stage, maximum, curvature, next_stage)
            stage = next_stage
        assert maximum is not None
        if stage.row_count < self.row_count and stage.estimate_seconds(start) < CHEAP_SECONDS:
            return self._create_mode(stage, maximum)
        return Mode(stage, maximum, curvature)

    def _needs_reselection(self, stage: Stage, start: Floats, position: Floats) -> bool:
        if stage.selection is None or stage.expected_error > LARGE_TRUNCATION_ERROR:
            return False
        objective, drift = stage.objective, position - start
        return bool(
            (drift[objective.shape_slice] < -MAX_SHAPE_DRIFT).any()
            or (drift[objective.signal_slice] > MAX_SIGNAL_DRIFT).any()
        )

    def _restart_at_patterns(self, mode: Mode) -> Mode:
        """Restart with short bandwidths for the inputs along which the residuals have a pattern.

        A smaller subsample can miss fine or weak structure, and leave its input inactive.
        """
        for _ in range(3):
            stage = mode.stage
            if stage.row_count > MAX_RESTART_ROWS or (start := self._propose_restart(mode)) is None:
                break
            stage = self._build_stage(stage.row_count, stage, start)
            if self._count_iterations(stage, start) < MIN_ITERATIONS:
                break
            restarted = self._refine_mode(mode, stage, stage.profile_signal(start))
            if restarted is None or restarted.maximum.value < mode.maximum.value + 1:
                break
            mode = restarted
        return mode

    def _propose_restart(self, mode: Mode) -> Floats | None:
        objective, process, bound = mode.stage.objective, self.builder.process, self.builder.bound
        if mode.stage.expected_error > LARGE_TRUNCATION_ERROR:
            return None
        evaluation, rows = objective.evaluate(mode.position), objective.solver.source.all
        assert evaluation is not None
        posterior = objective.solver.build_posterior(
            evaluation.point, np.array([evaluation.log_ratio])
        )
        residuals = rows.sqrt_weights * (rows.y - posterior.predict_moments(rows.z, False)[0][0])
        columns = find_patterned_columns(rows.z[:, bound.columns], residuals)
        shape_indices = bound.shapes.start + process.shape_index_by_column[columns]
        is_narrowed = np.isin(objective.model.free_indices, shape_indices)
        if not is_narrowed.any():
            return None
        start, indices = (
            mode.position.copy(),
            objective.shape_slice.start + np.flatnonzero(is_narrowed),
        )
        start[indices] = np.minimum(start[indices] - 0.7, MAX_RESTART_LOG_BANDWIDTH)
        start[objective.signal_slice] = np.clip(start[objective.signal_slice], -2, 4)
        return np.clip(start, objective.low, objective.high)

    def _build_stage(self, row_count: int, previous: Stage, position: Floats) -> Stage:
        """Use inducing rows if they are accurate or the exact kernel is too slow."""
        builder, effort = self.builder, self.effort
        if (evaluation := previous.objective.evaluate(position)) is None:
            return previous
        is_final = row_count == self.row_count
        max_rank = effort.get_max_rank(row_count, is_subsample=not is_final)
        max_dense_rows = effort.max_dense_rows if is_final else MAX_INTERMEDIATE_DENSE_ROWS
        if allows_dense := row_count <= max_dense_rows:
            max_rank = min(max_rank, row_count // MIN_ROWS_PER_RANK)
        tolerance = effort.tolerance * (1 if is_final else 4)
        selection = builder.select_rows(row_count, evaluation, max_rank, tolerance)
        is_dense = allows_dense and selection.error > tolerance
        return builder.build_stage(row_count, None if is_dense else selection)

    def _count_iterations(self, stage: Stage, position: Floats) -> int:
        if stage.selection is None:
            return MAX_ITERATIONS
        seconds = self.effort.get_search_seconds(self.row_count, stage.expected_error)
        return min(int(seconds / stage.estimate_seconds(position)), MAX_ITERATIONS)

    def _create_mode(self, stage: Stage, maximum: LocalMaximum) -> Mode:
        objective, indices = stage.objective, list(range(len(maximum.position)))
        bounds = create_bounds(objective, maximum.position)
        curvature = estimate_negative_hessian(
            create_function(objective, 1.0), maximum, bounds, indices
        )
        return Mode(stage, maximum, clip_eigenvalues(curvature, MIN_CURVATURE))

    def _drop_distant_modes(self, modes: list[Mode]) -> list[Mode]:
        best = modes[0]
        return [
            mode
            for mode in modes[:MAX_CANDIDATES]
            if mode is best
            or (
                mode.maximum.value > best.maximum.value - CANDIDATE_GAP
                and np.abs(mode.position - best.position).max(initial=0) > 0.7
            )
        ]
