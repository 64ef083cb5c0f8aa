"""The trapezoid rule over a few hyperparameters, on a lattice grown from the posterior's modes."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from scipy.special import logsumexp, softmax

from evidencelab.arrays import Floats, Integers, create_rng
from evidencelab.errors import InputError
from evidencelab.inference.protocols import EvidenceObjective
from evidencelab.inference.results import (
    POSTERIOR_SAMPLE_COUNT,
    Evaluation,
    Integral,
    Node,
    resample_indices,
)

STEP_DEVIATIONS = 1.8
"""The spacing in posterior standard deviations; a Gaussian's integral is then within 0.5%."""
MAX_STEP, MAX_SHAPE_STEP = 1.8, 1.2
NEGLIGIBLE_LOG_DROP = 4.5
MAX_POINTS = 3_000
NODE_COUNT = 12
FULL_LATTICE_SECONDS = 0.02
"""Below this estimated time, every point is evaluated."""
POINTS_PER_AXIS = 5
COSTLY_SECONDS, COSTLY_CHECK_COUNT = 0.02, 6
TARGET_ERROR, COSTLY_TARGET_ERROR = 0.1, 0.2
WEAK_SIGNAL_GAIN, WEAK_SIGNAL_ERROR = 6.0, 0.3

type Cell = tuple[int, ...]


def integrate_on_lattice(
    objective: EvidenceObjective,
    seeds: Sequence[Floats],
    negative_hessian: Floats,
    prior_scale: float,
    min_position: Floats,
    is_exhaustive: bool = False,
) -> Integral:
    """Integrate the evidence over every region of non-negligible mass that contains a seed.

    The first of `seeds` is the posterior mode, where the log posterior has `negative_hessian`.
    Below `min_position` the evidence is taken to be constant. With `is_exhaustive`, no value is
    predicted from the others.
    """
    axes = _choose_axes(objective, negative_hessian)
    point = objective.to_point(seeds[0])
    seconds = objective.estimate_draw_seconds(point)
    is_weak = not is_exhaustive and _has_weak_signal(objective, seeds[0])
    if is_exhaustive or (is_weak and seconds < COSTLY_SECONDS):
        seconds, is_weak = 0.0, False
    while True:
        lattice = _Lattice(objective, seeds, axes, prior_scale, min_position)
        if (estimate := lattice.integrate_by_increasing_order(seconds)) is not None:
            break
        axes = 1.5 * axes
    log_total, error, cells, masses = estimate
    error = math.hypot(error, WEAK_SIGNAL_ERROR) if is_weak and error else error
    log_evidence = log_total + np.linalg.slogdet(axes)[1] + objective.integration_gain
    nodes = tuple(
        Node(evaluation.point, (evaluation.log_ratio,), (weight,))
        for evaluation, weight in lattice.node_weights
    )
    # Jitter fills the gaps between the points, and shrinking restores the variance that it adds.
    indices = resample_indices(masses, POSTERIOR_SAMPLE_COUNT)
    originals = lattice.to_positions(np.array(cells, dtype=int)[indices])
    draws = originals + (create_rng().random(originals.shape) - 0.5) @ axes.T
    shrinkage = np.maximum(originals.std(axis=0) / draws.std(axis=0), 0.5)
    draws = draws.mean(axis=0) + (draws - draws.mean(axis=0)) * shrinkage
    nearest = lattice.find_nearest_evaluated([cells[index] for index in indices])
    samples = objective.build_samples(draws, [lattice.evaluate_cell(cell) for cell in nearest])
    if shifts := objective.signal_slice.stop:
        offsets = draws - lattice.to_positions(np.array(nearest))
        samples.log_ratios[:, :shifts] += offsets[:, objective.signal_slice]
    return Integral(float(log_evidence), error, nodes, samples)


def _has_weak_signal(objective: EvidenceObjective, mode: Floats) -> bool:
    """Whether the posterior reaches g = 0, where shapes have no effect and predictions are low."""
    if not objective.free_shapes or not objective.signal_slice.stop:
        return False
    without_signal = mode.copy()
    without_signal[objective.signal_slice] = -math.log(objective.design.row_count) - 10
    at_mode, at_zero = objective.evaluate_positions(np.array([mode, without_signal]))
    return bool(at_mode and at_zero and at_mode.value < at_zero.value + WEAK_SIGNAL_GAIN)


def _choose_axes(objective: EvidenceObjective, negative_hessian: Floats) -> Floats:
    """Return lattice vectors as columns. Only one changes the shape, so bases are reused."""
    size = len(negative_hessian)
    max_steps = np.full(size, MAX_STEP)
    max_steps[objective.shape_slice] = MAX_SHAPE_STEP
    curvatures, directions = np.linalg.eigh(negative_hessian)
    precision = (directions * np.abs(curvatures)) @ directions.T / STEP_DEVIATIONS**2
    precision += np.diag(max_steps**-2)
    order = np.argsort(
        [index not in range(size)[objective.shape_slice] for index in range(size)], stable=True
    )
    axes = np.empty((size, size))
    axes[order] = np.linalg.cholesky(np.linalg.inv(precision)[np.ix_(order, order)])
    return axes


class _Lattice:
    """The points `seeds[0]` + `axes` @ cell, with the evidence evaluated at most once at each.

    At an interaction `order` below the dimension, only cells with at most that many non-zero
    coordinates are evaluated. The others are predicted from those, by the anchored ANOVA expansion.
    """

    def __init__(
        self,
        objective: EvidenceObjective,
        seeds: Sequence[Floats],
        axes: Floats,
        prior_scale: float,
        min_position: Floats,
    ) -> None:
        self.objective, self.origin, self.axes = objective, seeds[0], axes
        self.prior_scale, self.min_position = prior_scale, np.maximum(min_position, objective.low)
        self.seed_cells = {
            tuple(np.rint(np.linalg.solve(axes, seed - self.origin)).astype(int).tolist())
            for seed in seeds
        }
        self.node_weights: list[tuple[Evaluation, float]] = []
        self._by_cell: dict[Cell, Evaluation | None] = {}
        self._by_position: dict[bytes, Evaluation | None] = {}

    def to_positions(self, cells: Integers) -> Floats:
        return self.origin + cells @ self.axes.T

    def evaluate_cell(self, cell: Cell) -> Evaluation | None:
        if cell not in self._by_cell:
            position = self.to_positions(np.array(cell))
            position = np.clip(position, self.min_position, self.objective.high)
            if (key := position.tobytes()) not in self._by_position:
                self._by_position[key] = None
                with suppress(InputError):  # a narrow bandwidth can exceed the memory limit
                    self._by_position[key] = self.objective.evaluate(position)
            self._by_cell[cell] = self._by_position[key]
        return self._by_cell[cell]

    def find_nearest_evaluated(self, cells: list[Cell]) -> list[Cell]:
        """The first coordinate counts most, because it alone changes the shape and the trace."""
        evaluated = [cell for cell, evaluation in self._by_cell.items() if evaluation]
        weights = np.where(np.arange(len(self.axes)), 1, 100)
        nearest = {
            cell: evaluated[(np.abs(np.subtract(evaluated, cell)) @ weights).argmin()]
            for cell in set(cells)
        }
        return [nearest[cell] for cell in cells]

    def integrate_by_increasing_order(
        self, seconds: float
    ) -> tuple[float, float, list[Cell], Floats] | None:
        """Return the log total mass, its error, the cells and their shares; None if too many.

        The predictions are checked at cells drawn by mass, which become `node_weights`. That
        importance sample corrects the total, and a large error raises the order. `seconds` is the
        estimated time of one evaluation.
        """
        size, is_costly = len(self.axes), seconds > COSTLY_SECONDS
        is_cheap = seconds * POINTS_PER_AXIS**size < FULL_LATTICE_SECONDS
        partial_orders = [order for order in (1, 2) if 2 * order <= size and not is_cheap]
        for order in (*partial_orders, size):
            if (points := self._grow_region(order)) is None:
                continue
            if not points:
                raise InputError(
                    "The evidence could not be computed near its maximum; try a simpler model."
                )
            cells = sorted(points)
            values, log_masses = np.array([points[cell] for cell in cells]).T
            masses = softmax(log_masses)
            check_count = COSTLY_CHECK_COUNT if is_costly else NODE_COUNT
            indices = resample_indices(masses, check_count)
            evaluations = [self.evaluate_cell(cells[index]) for index in indices]
            if not all(evaluations):
                continue
            residuals = np.array([item.value for item in evaluations if item]) - values[indices]
            error = float(np.sqrt(np.square(residuals).mean() / check_count))
            if error < (COSTLY_TARGET_ERROR if is_costly else TARGET_ERROR) or order == size:
                weights = defaultdict[int, float](float)
                for index, weight in zip(
                    indices.tolist(), softmax(residuals).tolist(), strict=True
                ):
                    weights[index] += weight
                self.node_weights = [
                    (evaluation, weight)
                    for index, weight in weights.items()
                    if (evaluation := self.evaluate_cell(cells[index]))
                ]
                log_total = logsumexp(log_masses) + logsumexp(residuals) - math.log(check_count)
                return float(log_total), error, cells, masses
        return None

    def _grow_region(self, order: int) -> dict[Cell, tuple[float, float]] | None:
        """Map each cell to its log evidence and log mass; None if `order` is inadequate."""
        objective, size = self.objective, len(self.axes)
        max_drop = NEGLIGIBLE_LOG_DROP + 0.25 * size

        @cache
        def predict_value(cell: Cell) -> float:
            non_zero = [index for index, coordinate in enumerate(cell) if coordinate]
            if len(non_zero) > order:
                value = sum(
                    (-1) ** (count + 1)
                    * predict_value(tuple(0 if i in zeroed else c for i, c in enumerate(cell)))
                    for count in range(1, len(non_zero) + 1)
                    for zeroed in itertools.combinations(non_zero, count)
                )
                if math.isfinite(value):
                    return float(value)
            evaluation = self.evaluate_cell(cell)
            return evaluation.value if evaluation else -math.inf

        def to_entry(cell: Cell) -> tuple[int, Cell, int, Cell]:
            return abs(cell[0]) if cell else 0, cell[:1], sum(map(abs, cell)), cell

        visited = set(self.seed_cells)
        queue, points, highest = sorted(map(to_entry, visited)), {}, -math.inf
        while queue:
            cell = heapq.heappop(queue)[-1]
            position = self.to_positions(np.array(cell))
            if (position < objective.low).any() or (position > objective.high).any():
                continue
            value = predict_value(cell)
            log_prior = float(objective.compute_log_prior(position[None], self.prior_scale).sum())
            if cell in self.seed_cells and (evaluation := self.evaluate_cell(cell)):
                is_significant = evaluation.value + log_prior > highest - NEGLIGIBLE_LOG_DROP
                if is_significant and evaluation.value > value + 1:
                    return None  # a ridge or a second mode that the prediction misses
            if value + log_prior > highest + 2 and cell not in self._by_cell:
                return None  # the prediction diverges
            if value == -math.inf:
                continue
            points[cell] = value, value + log_prior
            highest = max(highest, value + log_prior)
            if len(points) > MAX_POINTS:
                return None
            if value + log_prior > highest - max_drop:
                for index, step in itertools.product(range(size), (-1, 1)):
                    neighbour = (*cell[:index], cell[index] + step, *cell[index + 1 :])
                    if neighbour not in visited:
                        visited.add(neighbour)
                        heapq.heappush(queue, to_entry(neighbour))
        return points
