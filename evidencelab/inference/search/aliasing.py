"""Detection of fitted periods that are aliases of longer ones.

On a regular grid a harmonic above the Nyquist frequency equals a lower frequency: on monthly data
the second harmonic of period 24/11 is an annual sine wave. The evidence cannot distinguish the two,
although they predict differently between the grid points.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Flags, Floats
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.protocols import EvidenceObjective
from evidencelab.inference.results import Evaluation
from evidencelab.models.grids.sampling_grid import fold_frequencies
from evidencelab.models.model import BoundComponent
from evidencelab.models.terms.periodic import Periodic

SIGNIFICANT_SQUARES = 12.0
"""Sum of squares, in residual variances, that noise exceeds at one frequency with p = 0.0025."""
CYCLE_SQUARES = 24.0
"""The same for the highest of several hundred frequencies."""
NEGLIGIBLE_SQUARES = 0.01
MAX_EVIDENCE_LOSS = 15.0
"""The log evidence that a period may lose to a fraction of itself, and still be chosen."""
MIN_EVIDENCE_GAIN = 3.0
"""A periodic component that gains less log evidence fits no cycle, and so no alias."""
EDGE_POWER_RATIO = 0.5
RESTART_COUNT = 6

type LocalOptimiser = Callable[[Floats, int | None], LocalMaximum | None]
"""Maximises from a position, with the coordinate at the given index held fixed."""


@dataclass(frozen=True)
class FoldedPower:
    """Sums of squares of a fitted cycle, in units of the residual variance.

    `first` is in the fundamental, `direct` in harmonics up to Nyquist, and `folded` in those that
    fold below the fundamental. `strongest_period` is the apparent period of the strongest of those.
    """

    first: float = 0.0
    direct: float = 0.0
    folded: float = 0.0
    strongest_period: float = math.inf


class AliasFilter:
    """Removes the aliases of one periodic component from a search and from its integral."""

    def __init__(
        self,
        objective: EvidenceObjective,
        component_index: int,
        component: Periodic,
        step: float,
    ) -> None:
        self.objective, self.member_index = objective, component_index
        self.component, self.step = component, step
        self.member: BoundComponent = objective.model.components[component_index]
        free_index = objective.model.free_indices.index(self.member.shapes.stop - 1)
        self.period_index = objective.shape_slice.start + free_index
        self.fundamental: float | None = None
        """A whole number of steps, such as 7, whose fractions (3.5, 2.33) are aliases."""
        self.min_alias_evidence = -math.inf
        self.is_out_of_range = False
        """Whether the only cycle in the data is longer than the longest period searched."""

    def filter_maxima(
        self, maxima: list[LocalMaximum], starts: Iterable[Floats], maximise: LocalOptimiser
    ) -> list[LocalMaximum]:
        """Replace the aliases among `maxima` (highest first) by maxima at the longer periods."""
        retained = [maximum for maximum in maxima if not self._is_alias_at(maximum.position)]
        self.objective.exclusions.append(self.is_alias)
        if not retained or retained[0] is not maxima[0]:
            period = self._measure_power_at(maxima[0]).strongest_period
            apparent_start = self._create_period_start(maxima[0], period)
            restarts = [apparent_start, *self._choose_restarts(starts)]
            results = (maximise(start, None) for start in restarts)
            retained += (
                maximum for maximum in results if maximum and not self._is_spurious(maximum)
            )
            is_too_long = math.log(period) >= self.component.shapes[1].high
            if not retained or (
                is_too_long and not any(map(self._has_cycle, (*maxima, *retained)))
            ):
                return self._maximise_at_longest_period(maxima[0], maximise) or retained
        best = max(retained, key=lambda maximum: maximum.value)
        if fundamental := self._find_fundamental(best, maximise):
            self.fundamental = math.exp(fundamental.position[self.period_index])
            retained = [
                maximum
                for maximum in (*retained, fundamental)
                if not self._is_alias_at(maximum.position)
            ]
        return retained

    def exempt_noise_draws(self, best: LocalMaximum) -> None:
        """Retain the draws that fit no cycle, so that the evidence on pure noise is unbiased."""
        objective, position = self.objective, best.position.copy()
        if objective.free_components[self.member_index]:
            signal_index = int(objective.free_components[: self.member_index].sum())
            position[signal_index] = objective.low[signal_index]
            if without_component := objective.evaluate_unrestricted(position):
                self.min_alias_evidence = without_component.value + MIN_EVIDENCE_GAIN

    def is_alias(self, evaluation: Evaluation) -> bool:
        if evaluation.value < self.min_alias_evidence:
            return False
        values = evaluation.point.shapes[self.member.shapes]
        period = math.exp(values[1])
        if self.fundamental:
            multiple = round(self.fundamental / period)
            if (
                multiple > 1
                and abs(1 / period - multiple / self.fundamental) < 1 / self.component.span
            ):
                return True
        variances = self.component.compute_harmonic_variances(values)
        folded_variance = variances[self._fold_harmonics(evaluation)[2]].sum()
        if (
            folded_variance * math.exp(evaluation.log_ratio) * self.component.design.row_count
            < NEGLIGIBLE_SQUARES
        ):
            return False  # the prior rules it out, which saves a posterior for most draws
        power = self._measure_power(evaluation)
        return power.folded > power.direct

    def accepts_maximum(self, maximum: LocalMaximum) -> bool:
        """Return whether `maximum`, found after the search, may replace the search's result."""
        return self._has_cycle(maximum) if self.is_out_of_range else not self._is_spurious(maximum)

    def _is_spurious(self, maximum: LocalMaximum) -> bool:
        """Return whether `maximum` is an exempted alias, or on the boundary of the exclusion."""
        power = self._measure_power_at(maximum)
        return power.folded > EDGE_POWER_RATIO * power.direct and not self._has_cycle(maximum)

    def _has_cycle(self, maximum: LocalMaximum) -> bool:
        return (
            self.component.score_sinusoid(math.exp(maximum.position[self.period_index]))
            > CYCLE_SQUARES
        )

    def _is_alias_at(self, position: Floats) -> bool:
        evaluation = self.objective.evaluate_unrestricted(position)
        return evaluation is None or self.is_alias(evaluation)

    def _measure_power_at(self, maximum: LocalMaximum) -> FoldedPower:
        evaluation = self.objective.evaluate_unrestricted(maximum.position)
        return FoldedPower() if evaluation is None else self._measure_power(evaluation)

    def _fold_harmonics(self, evaluation: Evaluation) -> tuple[Floats, Floats, Flags]:
        """Return the harmonics' true and apparent frequencies, and which fold below the first."""
        values = evaluation.point.shapes[self.member.shapes]
        period, harmonic_count = (
            math.exp(values[1]),
            len(self.component.compute_harmonic_variances(values)),
        )
        frequencies = np.arange(1, harmonic_count + 1) / period
        apparent = fold_frequencies(frequencies, self.step)
        return frequencies, apparent, apparent < 1 / period - 0.5 / self.component.span

    def _measure_power(self, evaluation: Evaluation) -> FoldedPower:
        frequencies, apparent, is_folded = self._fold_harmonics(evaluation)
        period = 1 / frequencies[0]
        objective, point_count = self.objective, 2 * len(frequencies) + 2
        z = np.zeros((point_count, objective.design.z.shape[1]))
        z[:, self.member.columns] = np.arange(point_count)[:, None] * period / point_count
        cycle = objective.predict_component_means(evaluation, z, self.member_index)
        power = np.abs(np.fft.rfft(cycle)[1:-1] / point_count) ** 2
        power *= 2 * objective.design.row_count / objective.get_residual_variance(evaluation)
        strongest = float(apparent[(power * is_folded).argmax()])
        return FoldedPower(
            first=float(power[0]),
            direct=float(power[frequencies < 0.5 / self.step + 0.5 / self.component.span].sum()),
            folded=float(power[is_folded].sum()),
            strongest_period=1 / strongest if strongest else math.inf,
        )

    def _maximise_at_longest_period(
        self, maximum: LocalMaximum, maximise: LocalOptimiser
    ) -> list[LocalMaximum]:
        longest = maximise(self._create_period_start(maximum, math.inf), self.period_index)
        self.is_out_of_range = longest is not None
        return [longest] if longest else []

    def _choose_restarts(self, starts: Iterable[Floats]) -> list[Floats]:
        """The best of `starts` that are not aliases."""
        scored_starts = [
            (evaluation.value, start)
            for start in starts
            if (evaluation := self.objective.evaluate(start))
        ]
        scored_starts.sort(key=lambda pair: -pair[0])
        return [start for _, start in scored_starts[:RESTART_COUNT]]

    def _find_fundamental(
        self, maximum: LocalMaximum, maximise: LocalOptimiser
    ) -> LocalMaximum | None:
        """Find the maximum at a period of N grid steps, if `maximum` is at N/k and N is needed."""
        period = math.exp(maximum.position[self.period_index])
        multiple = self._find_whole_multiple(period)
        if multiple is None:
            return None
        power = self._measure_power_at(maximum)
        if multiple < 1.5 * period:
            return maximum if power.first > SIGNIFICANT_SQUARES else None
        if power.folded < SIGNIFICANT_SQUARES:
            return None
        fraction = maximum.position.copy()
        fraction[self.period_index] = math.log(multiple / round(multiple / period))
        exact = self.objective.evaluate_unrestricted(fraction)
        if exact is None or exact.value < maximum.value - SIGNIFICANT_SQUARES / 2:
            return None  # the data distinguish `period` from N/k steps
        result = maximise(self._create_period_start(maximum, multiple), None)
        if result is None or result.value < maximum.value - MAX_EVIDENCE_LOSS:
            return None
        drift = abs(math.exp(-result.position[self.period_index]) - 1 / multiple)
        return result if drift < 1 / self.component.span else None

    def _find_whole_multiple(self, period: float) -> float | None:
        """The first multiple of `period` that stays within half a step of the grid."""
        longest = math.exp(self.objective.high[self.period_index])
        multiples = np.arange(1, int(longest / period) + 1) * period
        rounded = np.rint(multiples / self.step) * self.step
        drifts = np.abs(multiples - rounded) * self.component.span / multiples
        return next(iter(rounded[drifts < self.step / 2].tolist()), None)

    def _create_period_start(self, maximum: LocalMaximum, period: float) -> Floats:
        shapes = np.array(self.objective.to_point(maximum.position).shapes)
        shapes[self.member.shapes] = 0.0, min(math.log(period), self.component.shapes[1].high)
        return self.objective.create_start(shapes)


def make_alias_filters(objective: EvidenceObjective) -> list[AliasFilter]:
    """Create a filter for each periodic component with a free period and a gridded input."""
    return [
        AliasFilter(objective, index, component, component.grid_step)
        for index, component in enumerate(
            bound_component.component for bound_component in objective.model.components
        )
        if isinstance(component, Periodic)
        and component.grid_step
        and component.shapes[1].fixed_value is None
    ]
