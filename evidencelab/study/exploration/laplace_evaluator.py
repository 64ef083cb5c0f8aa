"""Laplace's approximation to the log evidence, offset to equal the stored value at the optimum."""

import math
from collections.abc import Sequence, Set
from contextlib import suppress
from copy import replace
from functools import cache, cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.inference.laplace.gradient import EvidenceGradient
from evidencelab.inference.laplace.newton import PosteriorMode
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.laplace.system import LatentSystem
from evidencelab.inference.numerics.bfgs import SearchBounds, maximise_bfgs
from evidencelab.inference.search.base_objective import MAX_LOG_SIGNAL, MIN_LOG_SIGNAL
from evidencelab.models.model import HyperparameterPoint
from evidencelab.study.exploration.coordinates import Position, Score
from evidencelab.study.progress import report_progress
from evidencelab.study.result import ModelResult

TOLERANCE, MIN_GAIN = 0.03, 2e-3
MAX_FAILURES = 5
"""Newton's method is slow to fail, so past this count the neighbours of a failure are skipped."""
MAX_ITERATIONS = 25
EVALUATIONS_PER_FREE_SCALE = 4
MAX_MODE_SECONDS, MAX_MODE_COST_RATIO = 1.0, 3.0
"""A grid position is skipped if its cost exceeds both: the ratio is to the optimum's cost."""
SKIPPED = (-math.inf, math.inf, 0.0, 0.0)

_corrections: WeakKeyDictionary[LaplaceObjective, float] = WeakKeyDictionary()
"""A run has one objective for each model, so a slider move needs no second mode."""


class LaplaceEvaluator:
    """The `EvidenceEvaluator` of the Laplace engine. σ_y is the likelihood's first parameter."""

    shares_decompositions = False

    def __init__(self, objective: LaplaceObjective, fit: ModelResult) -> None:
        self.objective, self.builder, self.fit = objective, objective.builder, fit
        self.optimum = Position(fit.optimum.point, fit.optimum.log_ratio, fit.optimum.variance)
        self._failure_count = 0
        self.max_log_signal = min(MAX_LOG_SIGNAL, math.log(objective.likelihood.max_signal))

    def estimate_seconds(self, point: HyperparameterPoint, free: Set[str] = frozenset()) -> float:
        if self._is_too_costly(point):
            return 0.0
        return self.builder.estimate_seconds(point) * (1 + EVALUATIONS_PER_FREE_SCALE * len(free))

    def compute_score(self, position: Position) -> Score:
        if self.objective not in _corrections:
            uncorrected = self._find_mode(self.optimum)[1].log_evidence
            _corrections[self.objective] = self.fit.max_log_evidence - uncorrected
        mode = self._find_mode(position)[1]
        penalty = compute_penalty(mode)
        return Score(mode.log_evidence + _corrections[self.objective] + penalty, penalty)

    def evaluate_positions(self, positions: Sequence[Position], free: Set[str]) -> Floats:
        """Work outwards from the optimum, starting each search at the nearest solution."""
        offsets = np.array([_flatten_position(position) for position in positions])
        offsets -= _flatten_position(self.optimum)
        offsets /= np.maximum(np.ptp(offsets, axis=0), 1e-6)
        # Positions that share shapes are adjacent, so that their features are built once.
        shape_offsets = offsets[:, : len(self.optimum.point.shapes)]
        order = np.lexsort(
            (np.square(offsets).sum(axis=1), *shape_offsets.T, np.square(shape_offsets).sum(axis=1))
        )
        results = np.tile(SKIPPED, (len(positions), 1))
        is_solved, has_failed = np.zeros((2, len(positions)), bool)
        evaluate_without_signal = cache(partial(self._evaluate_without_signal, free=free))
        for step, index in enumerate(order.tolist()):
            report_progress(step / len(order))
            if self._is_too_costly(positions[index].point):
                continue
            distances = np.square(offsets - offsets[index]).sum(axis=1)
            nearest = np.where(is_solved | has_failed, distances, np.inf).argmin()
            if self._failure_count > MAX_FAILURES and has_failed[nearest]:
                has_failed[index] = True
                continue
            start = results[np.where(is_solved, distances, np.inf).argmin(), 2:]
            previous_failure_count = self._failure_count
            with suppress(InputError):
                results[index] = self._evaluate_cell(positions[index], free, start)
                if "sigma_w" in free and positions[index].point.shapes != self.optimum.point.shapes:
                    # σ_w → 0 is a separate maximum, which does not depend on the shapes.
                    point = replace(positions[index].point, shapes=self.optimum.point.shapes)
                    cell = evaluate_without_signal(replace(positions[index], point=point))
                    results[index] = cell if cell[0] > results[index, 0] + 0.1 else results[index]
            is_solved[index] = math.isfinite(results[index, 0])
            has_failed[index] = self._failure_count > previous_failure_count
        return results.T

    def _evaluate_without_signal(self, position: Position, free: Set[str]) -> Sequence[float]:
        signal = (MIN_LOG_SIGNAL - self._compute_log_signal(position)) / 2
        scaled = _scale_position(position, np.array([signal, 0.0]))
        value, penalty, _, noise = self._evaluate_cell(scaled, free - {"sigma_w"}, np.zeros(2))
        return value, penalty, signal, noise

    def _evaluate_cell(self, position: Position, free: Set[str], start: Floats) -> Sequence[float]:
        """`start` and the last two results are the log factors of σ_w and σ_y."""
        log_signal, factors = self._compute_log_signal(position), np.zeros(2)
        if free:
            # In the coordinates (½ Δ log g, Δ log σ_y) the cap on g is a simple bound.
            low, high = np.zeros((2, 2))
            if "sigma_y" in free:
                parameter = self.objective.likelihood.parameters[0]
                log_noise = math.log(position.variance) / 2
                low[1], high[1] = parameter.low - log_noise, parameter.high - log_noise
            coupling = float("sigma_w" in free)
            initial = np.array([coupling * (start[0] - start[1]), start[1]])
            if coupling:
                low[0], high[0] = (np.array([MIN_LOG_SIGNAL, self.max_log_signal]) - log_signal) / 2
                # The gradient vanishes as g → 0, so a search would not leave such a start.
                min_start = -(math.log(self.objective.design.row_count) + log_signal) / 2
                initial[0] = max(initial[0], min_start)
            to_factors = np.array([[1.0, coupling], [0.0, 1.0]])
            steps = np.array([1.0, self.objective.design.row_count**-0.5])
            maximum = maximise_bfgs(
                partial(self._evaluate_scales, position, to_factors, free, self._failure_count + 1),
                np.clip(initial, low, high),
                SearchBounds(low, high, steps),
                TOLERANCE,
                MAX_ITERATIONS,
                min_gain=MIN_GAIN,
            )
            if maximum is None:
                return SKIPPED
            factors = to_factors @ maximum.position
        if log_signal + 2 * (factors[0] - factors[1]) > self._signal_limit:
            return SKIPPED
        score = self.compute_score(_scale_position(position, factors))
        return score.log_evidence, score.penalty, *factors

    def _evaluate_scales(
        self,
        position: Position,
        to_factors: Floats,
        free: Set[str],
        max_failure_count: int,
        scales: Floats,
    ) -> tuple[float, Floats] | None:
        if self._failure_count > max_failure_count:
            return None
        try:
            system, mode = self._find_mode(_scale_position(position, to_factors @ scales))
        except InputError:
            return None
        derivatives, gradient = EvidenceGradient(mode), np.zeros(2)
        if "sigma_w" in free:
            indices = np.concatenate([*map(system.get_weight_indices, range(len(system.bases)))])
            gradient[0] = 2 * derivatives.compute_variance_derivative(indices)
        if "sigma_y" in free:
            gradient[1] = derivatives.compute_parameter_derivative(0)
        return mode.log_evidence, gradient @ to_factors

    def _find_mode(self, position: Position) -> tuple[LatentSystem, PosteriorMode]:
        system = self.builder.build_at_point(position.point, position.log_ratio)
        if (mode := self.objective.find_mode(system)) is None:
            self._failure_count += 1
            raise InputError(
                f"The evidence of {self.fit.title} cannot be computed at these hyperparameters; "
                "choose values nearer the maximum."
            )
        return system, mode

    def _compute_log_signal(self, position: Position) -> float:
        """Compute the largest log g of any component; a tiny σ_w keeps the system small."""
        bases = self.builder.build_at_point(position.point, 2 * MIN_LOG_SIGNAL).bases
        offsets = position.point.log_variance_ratios or (0.0,) * len(bases)
        log_traces = np.log([basis.trace / self.objective.design.row_count for basis in bases])
        return float(np.max(position.log_ratio + log_traces + offsets, initial=-np.inf))

    @cached_property
    def _signal_limit(self) -> float:
        """The cap on log g, which a pinned σ_w may exceed."""
        return max(self.max_log_signal, self._compute_log_signal(self.optimum)) + 1e-6

    def _is_too_costly(self, point: HyperparameterPoint) -> bool:
        limit = MAX_MODE_COST_RATIO * self.builder.estimate_seconds(self.optimum.point)
        return self.builder.estimate_seconds(point) > max(MAX_MODE_SECONDS, limit)


def compute_penalty(mode: PosteriorMode) -> float:
    """Compute ½ log det(posterior precision / prior precision), with the intercepts integrated out.

    For Gaussian noise this equals ½ Σ log(1 + ρλ).
    """
    precisions = mode.problem.precisions
    intercept_rows = mode.factor[precisions == 0]
    log_determinant = 2 * np.log(mode.factor.diagonal()).sum()
    log_determinant -= np.linalg.slogdet(intercept_rows @ intercept_rows.T)[1]
    return max(float(log_determinant - np.log(precisions[precisions > 0]).sum()) / 2, 0.0)


def _scale_position(position: Position, log_factors: Floats) -> Position:
    """Multiply every σ_w by exp `log_factors[0]`, and σ_y by exp `log_factors[1]`."""
    (signal, noise), point = log_factors.tolist(), position.point
    if noise and (values := point.likelihood_values):
        point = replace(point, likelihood_values=(values[0] + noise, *values[1:]))
    log_ratio = position.log_ratio + 2 * (signal - noise)
    return Position(point, log_ratio, position.variance * math.exp(2 * noise))


def _flatten_position(position: Position) -> Floats:
    point = position.point
    log_variances = np.add(point.log_variance_ratios or (0.0,), position.log_ratio)
    return np.concatenate(
        (point.shapes, log_variances + math.log(position.variance), point.likelihood_values or ())
    )
