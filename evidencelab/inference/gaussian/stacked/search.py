"""The multistart search of a `StackedObjective`, with all its starts advanced together."""

import math
from collections.abc import Iterable
from typing import override

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.stacked.objective import StackedObjective
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.numerics.stacked_bfgs import maximise_stacked
from evidencelab.inference.protocols import EvidenceObjective
from evidencelab.inference.results import Optimum
from evidencelab.inference.search.multistart import (
    MAX_MULTIMODAL_ROWS,
    MAX_SECONDARY_OPTIMA,
    MultistartSearch,
    merge_maxima,
)

GAIN_TOLERANCE, MAX_ITERATIONS = 1e-6, 150
MAX_EXCHANGED_INPUTS = 8
START_LOG_SIGNALS = (3.0, 1.5)
LINEAR_AMPLITUDE, LINEAR_INVERSE_BANDWIDTH = 0.3, 0.1
"""Below these values of √g, and of 1/ℓ relative to the prior's midpoint, coordinates are linear."""


class StackedSearch(MultistartSearch):
    """It searches in u, with √g or 1/ℓ proportional to sinh u.

    An inactive component or input is then an ordinary maximum at u = 0. In logarithms it lies at
    infinity, and BFGS would spend most of its iterations on the way there.
    """

    objective: StackedObjective

    @override
    def _search_from_starts(
        self, objective: EvidenceObjective, start_count: int, with_prior: bool
    ) -> list[LocalMaximum]:
        if objective is not self.objective:
            return super()._search_from_starts(objective, start_count, with_prior)
        shapes = np.array(self._generate_starts(start_count // (1 if self._is_multimodal else 2)))
        signal_count = objective.signal_slice.stop
        log_signals = np.resize(START_LOG_SIGNALS, len(shapes)) - math.log(signal_count)
        signals = log_signals[:, None].repeat(signal_count, axis=1)
        return self._add_restarts([], np.hstack((signals, shapes)))

    @property
    def _is_multimodal(self) -> bool:
        return len(self.objective.rows) <= MAX_MULTIMODAL_ROWS

    @override
    def _propose_restarts(self, best: LocalMaximum) -> Floats:
        """Also exchange each of a few active inputs for narrower others, and the reverse."""
        restarts, shapes = super()._propose_restarts(best), self.objective.shape_slice
        active = np.flatnonzero(~self._find_inactive_inputs(best)) + shapes.start
        if not 1 < len(active) <= MAX_EXCHANGED_INPUTS or not self._is_multimodal:
            return restarts
        removals, narrowings = np.tile(best.position, (2, len(active), 1))
        is_chosen = np.eye(len(active), dtype=bool)
        removals[:, active] += np.where(is_chosen, 4.0, -0.75)
        narrowings[:, active] += np.where(is_chosen, -2.0, 2.0)
        starts = np.vstack((restarts, removals, narrowings))
        signals = self.objective.signal_slice
        starts[:, signals] = np.minimum(starts[:, signals], max(START_LOG_SIGNALS) + 2)
        return np.clip(starts, self.objective.low, self.objective.high)

    @override
    def find_secondary_optima(self) -> list[Optimum]:
        """The lower maxima were only located roughly, so they are refined first."""
        coarse_maxima = self.maxima[1 : MAX_SECONDARY_OPTIMA + 1]
        refined = [
            self._maximise_from(self.objective, maximum.position) for maximum in coarse_maxima
        ]
        self.maxima = merge_maxima(self.objective, [self.maxima[0], *refined])
        return super().find_secondary_optima()

    @override
    def _add_restarts(
        self, maxima: list[LocalMaximum], starts: Iterable[Floats]
    ) -> list[LocalMaximum]:
        objective, positions = self.objective, np.array(list(starts))
        if not len(positions) or not self.is_fast:
            return super()._add_restarts(maxima, positions)
        # A position is midpoint + power · log(floor + (scale · sinh u)²).
        is_signal = np.arange(len(objective.low)) < objective.signal_slice.stop
        midpoints = np.where(is_signal, 0.0, (objective.low + objective.high) / 2)
        powers = np.where(is_signal, 1.0, -0.5)
        scales = np.where(is_signal, LINEAR_AMPLITUDE, LINEAR_INVERSE_BANDWIDTH)
        limits = np.where(is_signal, objective.max_log_signal, objective.high)
        floors, ceilings = np.sort(
            np.exp((np.array([objective.low, limits]) - midpoints) / powers), 0
        )
        max_coordinates = np.arcsinh(np.sqrt(ceilings - floors) / scales)

        def to_positions(coordinates: Floats) -> tuple[Floats, Floats]:
            """Also return the derivatives, which are 0 beyond the bounds."""
            bounded = np.minimum(np.maximum(coordinates, -max_coordinates), max_coordinates)
            roots = scales * np.sinh(bounded)
            squares = floors + roots * roots
            slopes = (2 * powers * scales) * np.cosh(bounded) * roots / squares
            return midpoints + powers * np.log(squares), slopes * (bounded == coordinates)

        def evaluate_coordinates(coordinates: Floats) -> tuple[Floats, Floats]:
            trial_positions, slopes = to_positions(coordinates)
            stack = objective.evaluate_stack(trial_positions, with_gradient=True)
            return stack.values, stack.gradients * slopes

        coordinates, values = maximise_stacked(
            evaluate_coordinates,
            np.arcsinh(np.exp((positions - midpoints) / (2 * powers)) / scales),
            GAIN_TOLERANCE,
            MAX_ITERATIONS,
            maxima[0].value if maxima else -math.inf,
        )
        positions = np.clip(to_positions(coordinates)[0], objective.low, objective.high)
        results: list[LocalMaximum | None] = []
        for position, value in zip(positions, values.tolist(), strict=True):
            if position[is_signal].max() > objective.max_log_signal - 1 or value == -math.inf:
                results.append(self._maximise_from(objective, position))
            else:
                results.append(LocalMaximum(position, value, np.zeros(len(position))))
        return merge_maxima(objective, [*maxima, *results])
