"""Multistart BFGS search over several hyperparameters, for any `EvidenceObjective`."""

import itertools
import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from evidencelab.arrays import Flags, Floats, create_rng
from evidencelab.errors import InputError
from evidencelab.inference.numerics.bfgs import (
    LocalMaximum,
    Objective,
    SearchBounds,
    clip_eigenvalues,
    deduplicate_maxima,
    estimate_negative_hessian,
    maximise_bfgs,
)
from evidencelab.inference.numerics.scalar_maximisation import find_peak_indices
from evidencelab.inference.protocols import EvidenceObjective, ObjectiveFactory
from evidencelab.inference.results import Integral, Optimum
from evidencelab.inference.search.aliasing import make_alias_filters
from evidencelab.inference.search.base_objective import find_active_bounds
from evidencelab.inference.search.importance_sampling import (
    ProposalComponent,
    integrate_by_sampling,
)
from evidencelab.models.model import HyperparameterPoint

FAST_EVALUATION_SECONDS = 4e-3
"""Estimated seconds for one evaluation, below which every start runs on all the rows."""
CURVATURE_EXPONENT = 0.7
"""The Hessian grows approximately as this power of the row count."""
MAX_STARTS = 64
MAX_MULTIMODAL_ROWS = 120
"""With more rows a Gaussian process has few local maxima, and half of the starts suffice."""
MANY_COMPONENTS, MAX_STARTS_FOR_MANY = 4, 10
"""No sample covers the combinations of this many components; the scans of each bandwidth do."""
SCAN_OFFSETS = np.arange(1.5, -7.6, -0.75)
MAX_SCAN_LOSS = 10.0
MAX_SECONDARY_OPTIMA = 4
MODE_MIN_GAIN = 2e-3
"""The posterior's mode only centres a proposal, so it need not be exact."""
MAX_SNAP_LOSS = 1e-5
"""The log evidence that moving a coordinate to its bound may lose."""


class MultistartSearch:
    """A `Search` of `objective`. If that is slow, `create_objective` supplies one on fewer rows.

    Raises InputError if the evidence cannot be computed at any start.
    """

    start_count = 12
    min_gain = 0.0
    """A predicted gain below this ends a run of BFGS, whatever the tolerance."""

    def __init__(self, objective: EvidenceObjective, create_objective: ObjectiveFactory) -> None:
        self.objective, self.model = objective, objective.model
        self.alias_filters = make_alias_filters(objective)
        self.search_ranges = {
            index: (shape.low, shape.high)
            for index, shape in zip(self.model.free_indices, objective.free_shapes, strict=True)
        }
        self.is_fast = objective.estimate_seconds(self._typical_point) < FAST_EVALUATION_SECONDS
        self.tolerance = 1e-5 if self.is_fast else 3e-3
        if not (maxima := self._find_maxima(create_objective)):
            raise InputError(
                "The evidence could not be computed from any start; try a simpler model."
            )
        self.maxima = maxima
        self._snapped_maxima: dict[LocalMaximum, LocalMaximum] = {}
        self._optima: dict[LocalMaximum, Optimum] = {}

    @property
    def optimum(self) -> Optimum:
        return self._get_optimum(self._snap_to_bounds(self.maxima[0]))

    def is_strict(self) -> bool:
        return self._is_strict(self._snap_to_bounds(self.maxima[0]))

    def find_secondary_optima(self) -> list[Optimum]:
        maxima = list(map(self._snap_to_bounds, self.maxima[1 : MAX_SECONDARY_OPTIMA + 1]))
        return list(map(self._get_optimum, filter(self._is_strict, maxima)))

    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        objective = self.objective
        log_posterior = create_function(objective, prior_scale)
        modes = self._find_posterior_modes(log_posterior)
        proposals = []
        for mode in (mode for mode in modes if mode.value > modes[0].value - 10):
            bounds, indices = create_bounds(objective, mode.position), range(len(mode.position))
            negative_hessian = estimate_negative_hessian(log_posterior, mode, bounds, list(indices))
            proposals.append(ProposalComponent.from_maximum(mode, negative_hessian, bounds.steps))
        seconds = objective.estimate_draw_seconds(objective.to_point(modes[0].position))
        integral, best_position = integrate_by_sampling(objective, proposals, prior_scale, seconds)
        evaluation = objective.evaluate(best_position)
        if evaluation and evaluation.value > self.maxima[0].value:
            maximum = self._maximise_from(objective, best_position)
            if maximum and all(alias.accepts_maximum(maximum) for alias in self.alias_filters):
                self.maxima = merge_maxima(objective, [*self.maxima, maximum])
        return integral

    def _find_maxima(self, create_objective: ObjectiveFactory) -> list[LocalMaximum]:
        if self.is_fast:
            maxima = self._search_from_starts(self.objective, self.start_count, with_prior=False)
            maxima = self._restart_inactive_inputs(maxima)
        else:
            maxima = self._search_on_subsample(create_objective)
        return self._remove_aliases(self._restart_along_bandwidths(maxima))

    def _find_posterior_modes(self, log_posterior: Objective) -> list[LocalMaximum]:
        objective, tolerance = self.objective, 10 * self.tolerance
        mode_count = 3 if self.is_fast or self._has_many_components else 1
        starts = [maximum.position for maximum in self.maxima[:mode_count]]
        starts += [objective.create_start(self._generate_starts(1)[0])] if self.is_fast else []
        # A component with g ≈ 0 at the evidence maximum is far from the posterior mode.
        min_start = objective.low.copy()
        min_start[objective.signal_slice] = -math.log(objective.design.row_count) - 3
        modes, min_gain = [], MODE_MIN_GAIN * (objective.design.revision > 1)
        for start in starts:
            position, bounds = np.maximum(start, min_start), create_bounds(objective, start)
            modes.append(
                maximise_bfgs(log_posterior, position, bounds, tolerance, min_gain=min_gain)
            )
        if not any(modes) and objective.exclusions:  # `min_start` can lie in an excluded region
            bounds = create_bounds(objective, starts[0])
            modes = [maximise_bfgs(log_posterior, starts[0], bounds, tolerance)]
        return merge_maxima(objective, modes)

    def _search_from_starts(
        self, objective: EvidenceObjective, start_count: int, with_prior: bool
    ) -> list[LocalMaximum]:
        starts = [objective.create_start(shapes) for shapes in self._generate_starts(start_count)]
        is_sum = len(self.model.components) > 1
        if is_sum and not self.model.free_indices and objective.signal_slice.stop:
            starts += self._perturb_signals(starts[0], start_count // 2)
        if len(starts) > start_count:  # a few iterations from each start select the best ones
            results = [self._maximise_from(objective, start, with_prior, 7) for start in starts]
            candidates = merge_maxima(objective, results)[: start_count // 2]
            starts = [candidate.position for candidate in candidates]
        results = [self._maximise_from(objective, start, with_prior) for start in starts]
        return merge_maxima(objective, results)

    def _remove_aliases(self, maxima: list[LocalMaximum]) -> list[LocalMaximum]:
        objective = self.objective

        def maximise_from(start: Floats, fixed_index: int | None) -> LocalMaximum | None:
            bounds = create_bounds(objective, start)
            if fixed_index is not None:
                bounds = SearchBounds(bounds.low.copy(), bounds.high.copy(), bounds.steps)
                bounds.low[fixed_index] = bounds.high[fixed_index] = start[fixed_index]
            return maximise_bfgs(create_function(objective, None), start, bounds, self.tolerance)

        for alias_filter in self.alias_filters:
            if not maxima:
                break
            starts = (objective.create_start(shapes) for shapes in self._generate_starts(12))
            retained = alias_filter.filter_maxima(maxima, starts, maximise_from)
            previous_best, maxima = maxima[0], merge_maxima(objective, retained)
            if maxima and maxima[0] is not previous_best and not alias_filter.is_out_of_range:
                maxima = self._restart_along_bandwidths(maxima)
        for alias_filter in self.alias_filters if maxima else ():
            alias_filter.exempt_noise_draws(maxima[0])
        return maxima

    def _restart_inactive_inputs(self, maxima: list[LocalMaximum]) -> list[LocalMaximum]:
        for _ in range(3 if maxima else 0):
            best = maxima[0]
            maxima = self._add_restarts(maxima, self._propose_restarts(best))
            if maxima[0].value < best.value + 0.01:
                break
        return maxima

    def _propose_restarts(self, best: LocalMaximum) -> Floats:
        """Reset each very large bandwidth of `best` to mid-range.

        The gradient vanishes at such a bandwidth, so BFGS cannot reactivate its input.
        """
        objective = self.objective
        midpoint = (objective.low + objective.high) / 2
        indices = np.flatnonzero(self._find_inactive_inputs(best)) + objective.shape_slice.start
        starts = np.tile(best.position, (len(indices), 1))
        starts[np.arange(len(indices)), indices] = midpoint[indices]
        rank_order = np.argsort(np.array(objective.compute_coordinate_ranks())[indices])[::-1]
        return starts[rank_order][:12]

    def _find_inactive_inputs(self, maximum: LocalMaximum) -> Flags:
        objective = self.objective
        midpoint = (objective.low + objective.high) / 2
        return (maximum.position > midpoint + 2.5)[objective.shape_slice]

    def _restart_along_bandwidths(self, maxima: list[LocalMaximum]) -> list[LocalMaximum]:
        """Restart from the other peaks of a scan along each bandwidth through the best maximum.

        Data on one input often have structure at several scales, each with a narrow maximum.
        """
        objective = self.objective
        scanned_shapes = [
            shape
            for bound in self.model.components
            for shape in bound.component.shapes
            if shape.prior_sd and (bound.component.design.is_curve or shape.input is None)
        ]
        indices = [
            index
            for index, shape in enumerate(objective.free_shapes, objective.shape_slice.start)
            if any(shape is scanned for scanned in scanned_shapes)
        ]
        for _ in range(3 if indices and maxima else 0):
            best = maxima[0]
            starts = [start for index in indices for start in self._find_peaks_along(best, index)]
            maxima = self._add_restarts(maxima, starts)
            if maxima[0].value < best.value + 0.01:
                break
        return maxima

    def _add_restarts(
        self, maxima: list[LocalMaximum], starts: Iterable[Floats]
    ) -> list[LocalMaximum]:
        results = [self._maximise_from(self.objective, start) for start in starts]
        return merge_maxima(self.objective, [*maxima, *results])

    def _find_peaks_along(self, maximum: LocalMaximum, index: int) -> list[Floats]:
        if self._has_many_components:
            return self._find_distant_peaks(maximum, index)
        objective, scan = self.objective, {0: (maximum.value, maximum.position)}
        for direction in (-1, 1):
            for step in range(direction, 13 * direction, direction):
                position = maximum.position.copy()
                position[index] += step / 4
                evaluation = None
                if objective.low[index] <= position[index] <= objective.high[index]:
                    with suppress(InputError):  # a narrow bandwidth can exceed the memory limit
                        evaluation = objective.evaluate(position)
                if evaluation is None:
                    break
                scan[step] = evaluation.value, position
                if evaluation.value < maximum.value - 30 - 0.1 * objective.design.row_count:
                    break
        steps = sorted(scan)
        peak_indices = find_peak_indices([scan[step][0] for step in steps])
        return [scan[steps[peak]][1] for peak in peak_indices if steps[peak]][:2]

    def _find_distant_peaks(self, maximum: LocalMaximum, index: int) -> list[Floats]:
        """Scan the whole range of a bandwidth, with a moderate g for its component."""
        objective, start = self.objective, maximum.position.copy()
        shape = objective.free_shapes[index - objective.shape_slice.start]
        free_components = (bound for bound in self.model.components if not bound.sigma_w)
        for signal_index, bound in enumerate(free_components):
            if any(shape is other for other in bound.component.shapes):
                start[signal_index] = np.clip(start[signal_index], -1, 1)
        positions = np.tile(start, (len(SCAN_OFFSETS), 1))
        positions[:, index] = shape.midpoint + SCAN_OFFSETS
        values = np.full(len(positions), -np.inf)
        for step, position in enumerate(positions):
            with suppress(InputError):
                if evaluation := objective.evaluate(position):
                    values[step] = evaluation.value
            if values[step] < values.max() - 30:
                break
        return [
            positions[peak]
            for peak in find_peak_indices(values.tolist())
            if abs(positions[peak, index] - maximum.position[index]) > 1
            and values[peak] > maximum.value - MAX_SCAN_LOSS
        ]

    def _search_on_subsample(self, create_objective: ObjectiveFactory) -> list[LocalMaximum]:
        """Find local maxima on a subsample, then refine the best of them on all the rows.

        Without the prior, the subsample would deactivate inputs that the full data support.
        """
        design = self.objective.design
        for sample_size in (4000, 2000, 1000, 500, 300, 200):
            subsample = create_objective(design.take_rows(design.sample_rows(sample_size)))
            if (
                sample_size < design.row_count
                and subsample.estimate_seconds(self._typical_point) < FAST_EVALUATION_SECONDS / 2
            ):
                break
        scored_candidates = [
            (evaluation.value, candidate)
            for candidate in self._search_from_starts(subsample, start_count=6, with_prior=True)[:4]
            if (evaluation := self.objective.evaluate(candidate.position))
        ]
        hessian_scale = (design.row_count / subsample.design.row_count) ** CURVATURE_EXPONENT
        maxima: list[LocalMaximum | None] = []
        min_value = -math.inf
        for value, candidate in sorted(scored_candidates, key=lambda pair: -pair[0])[:3]:
            if value < min_value:
                break
            start, bounds = candidate.position, create_bounds(subsample, candidate.position)
            negative_hessian = estimate_negative_hessian(
                create_function(subsample, 1.0), candidate, bounds, list(range(len(start)))
            )
            maximum = maximise_bfgs(
                create_function(self.objective, None),
                start,
                bounds,
                self.tolerance,
                negative_hessian=clip_eigenvalues(negative_hessian, 0.1) * hessian_scale,
                min_gain=self.min_gain,
            )
            maxima.append(maximum)
            if maximum and min_value == -math.inf:
                # Refine another candidate only if a slightly larger gain would make it the best.
                min_value = value - 0.25 * (maximum.value - value) - 3
        return merge_maxima(self.objective, maxima)

    def _generate_starts(self, start_count: int) -> list[Floats]:
        """Combine the components' initial shapes, with a seeded selection above `MAX_STARTS`."""
        rng = create_rng()
        components = [bound.component for bound in self.model.components if bound.component.shapes]
        component_starts = [
            component.generate_start_points(rng, start_count if len(components) == 1 else 3)
            for component in components
        ]
        combinations = list(itertools.islice(itertools.product(*component_starts), 100_000))
        max_starts = MAX_STARTS_FOR_MANY if self._has_many_components else MAX_STARTS
        if len(combinations) > max_starts:
            selected_indices = rng.choice(len(combinations) - 1, max_starts - 1, replace=False) + 1
            combinations = [combinations[index] for index in (0, *selected_indices)]
        starts = (np.concatenate([np.empty(0), *values]) for values in combinations)
        return list({start[self.model.free_indices].tobytes(): start for start in starts}.values())

    def _perturb_signals(self, position: Floats, start_count: int) -> list[Floats]:
        signals = self.objective.signal_slice
        shifts = np.zeros((start_count, len(position)))
        draws = create_rng().standard_normal((start_count, signals.stop))
        shifts[:, signals] = 2 * draws[:, self.objective.compute_coordinate_ranks()[signals]]
        return list(np.clip(position + shifts, self.objective.low, self.objective.high))

    def _maximise_from(
        self,
        objective: EvidenceObjective,
        start: Floats,
        with_prior: bool = False,
        max_iterations: int = 200,
    ) -> LocalMaximum | None:
        function = create_function(objective, 1.0 if with_prior else None)
        bounds, tolerance = create_bounds(objective, start), 0.02 if with_prior else self.tolerance
        return maximise_bfgs(
            function, start, bounds, tolerance, max_iterations, min_gain=self.min_gain
        )

    @property
    def _has_many_components(self) -> bool:
        components = (bound.component for bound in self.model.components)
        return sum(bool(component.shapes) for component in components) >= MANY_COMPONENTS

    @cached_property
    def _typical_point(self) -> HyperparameterPoint:
        shapes = self._generate_starts(1)[0]
        return self.model.create_point(shapes[self.model.free_indices].tolist())

    def _snap_to_bounds(self, maximum: LocalMaximum) -> LocalMaximum:
        """Move each coordinate to its bound if the evidence is flat from `maximum` to there."""
        if maximum in self._snapped_maxima:
            return self._snapped_maxima[maximum]
        objective, position, value = self.objective, maximum.position, maximum.value
        signals, targets = objective.signal_slice, objective.low.copy()
        is_candidate = np.zeros(len(position), dtype=bool)
        is_candidate[signals] = position[signals] < -math.log(objective.design.row_count)
        for index, parameter in enumerate(objective.free_parameters, signals.stop):
            deviation = position[index] - parameter.midpoint
            if (parameter.prior_sd or index >= objective.shape_slice.stop) and abs(deviation) > 3:
                is_candidate[index] = True
                targets[index] = parameter.high if deviation > 0 else parameter.low
        for index in np.flatnonzero(is_candidate & (position != targets)).tolist():
            trial_position = position.copy()
            trial_position[index] = targets[index]
            evaluation = objective.evaluate(trial_position)
            if evaluation and evaluation.value > value - MAX_SNAP_LOSS:
                position, value = trial_position, evaluation.value
        self._snapped_maxima[maximum] = LocalMaximum(position, value, maximum.gradient)
        return self._snapped_maxima[maximum]

    def _is_strict(self, maximum: LocalMaximum) -> bool:
        objective, model, position = self.objective, self.model, maximum.position
        at_low, at_high = find_active_bounds(position, objective.low, objective.high)
        is_interior = ~(at_low | at_high)
        # The evidence does not depend on the shape parameters of a component with σ_w = 0.
        for component_index in self._get_optimum(maximum).inactive_components:
            shape_indices = range(len(model.shapes))[model.components[component_index].shapes]
            is_interior[objective.shape_slice] &= ~np.isin(model.free_indices, shape_indices)
        indices = np.flatnonzero(is_interior).tolist()
        if not indices or (curvature := self._estimate_curvature(maximum, indices)) is None:
            return True
        return bool(np.linalg.eigvalsh(curvature)[0] > 1e-5)

    def _estimate_curvature(self, maximum: LocalMaximum, indices: list[int]) -> Floats | None:
        """Estimate the log evidence's negative Hessian over `indices`; None if it is undefined."""
        function, position = create_function(self.objective, None), maximum.position
        if (value_and_gradient := function(position)) is None:
            return None
        bounds = create_bounds(self.objective, position)
        centre = LocalMaximum(position, *value_and_gradient)
        return estimate_negative_hessian(function, centre, bounds, indices)

    def _get_optimum(self, maximum: LocalMaximum) -> Optimum:
        if maximum not in self._optima:
            self._optima[maximum] = self.objective.build_optimum(maximum)
        return self._optima[maximum]


def merge_maxima(
    objective: EvidenceObjective, results: Iterable[LocalMaximum | None]
) -> list[LocalMaximum]:
    """Drop the failed and the duplicate `results`, and sort the rest highest first."""
    if not (maxima := [maximum for maximum in results if maximum]):
        return []
    return deduplicate_maxima(maxima, objective.compute_step_sizes(maxima[0].position))


def create_bounds(objective: EvidenceObjective, position: Floats) -> SearchBounds:
    return SearchBounds(objective.low, objective.high, objective.compute_step_sizes(position))


def create_function(objective: EvidenceObjective, prior_scale: float | None) -> Objective:
    """Wrap the log evidence for BFGS, adding the log prior unless `prior_scale` is None."""

    def compute_value_and_gradient(position: Floats) -> tuple[float, Floats] | None:
        if (evaluation := objective.evaluate(position, with_gradient=True)) is None:
            return None
        if prior_scale is None:
            return evaluation.value, evaluation.gradient
        log_prior = float(objective.compute_log_prior(position[None], prior_scale).sum())
        prior_gradient = objective.compute_prior_gradient(position, prior_scale)
        return evaluation.value + log_prior, evaluation.gradient + prior_gradient

    return compute_value_and_gradient
