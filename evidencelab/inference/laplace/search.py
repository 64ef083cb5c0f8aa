"""The hyperparameter search of the Laplace engine, with its correction by sampling."""

import math
from copy import replace
from typing import NamedTuple, override

import numpy as np
from scipy.special import logsumexp

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.laplace.approximation import approximate_posterior
from evidencelab.inference.laplace.correction import (
    NO_TREND,
    CorrectionTrend,
    integrate_weights,
    measure_flexibility,
)
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.numerics.bfgs import (
    LocalMaximum,
    Objective,
    SearchBounds,
    clip_eigenvalues,
    estimate_negative_hessian,
    maximise_bfgs,
)
from evidencelab.inference.numerics.scalar_maximisation import find_peak_indices
from evidencelab.inference.protocols import ObjectiveFactory
from evidencelab.inference.results import (
    Integral,
    Node,
    Optimum,
    resample_indices,
)
from evidencelab.inference.search.lattice_quadrature import NODE_COUNT, integrate_on_lattice
from evidencelab.inference.search.multistart import (
    FAST_EVALUATION_SECONDS,
    MAX_MULTIMODAL_ROWS,
    MultistartSearch,
    create_bounds,
    create_function,
    merge_maxima,
)
from evidencelab.models.model import HyperparameterPoint, Model

LOG_BANDWIDTH_OFFSETS = (4.0, 2.0, *np.arange(1.0, -8.1, -1.0))
SCAN_ROWS, MIN_PROCESS_SCAN_ROWS = 4_000, 300
CONTENDING_GAP = 8.0
CHEAP_EVALUATION_SECONDS = 6e-3
COSTLY_TOLERANCE, COSTLY_MIN_GAIN = 0.05, 0.01
MAX_LATTICE_SIZE = 4
MULTISTART_MIN_GAIN = 2e-4
MAX_MODE_SHIFT = 0.75
"""Within this distance of the maximum, one Newton step locates the posterior's mode."""
CORRECTED_NODE_COUNT = 4
COSTLY_NODE_SECONDS, COSTLY_NODE_COUNT, COSTLY_CORRECTED_NODE_COUNT = 0.02, 6, 2
NEGLIGIBLE_CORRECTION, MIN_TREND_CORRECTION = 0.02, 0.2


class _Correction(NamedTuple):
    value: float = 0.0
    error: float = 0.0
    flexibility: float = 1.0


def uses_bandwidth_scan(model: Model) -> bool:
    """Whether there is at most one σ_w and one shape, besides the likelihood's parameters."""
    return len(model.components) <= 1 and len(model.shapes) <= 1


def supports_lattice_quadrature(objective: LaplaceObjective) -> bool:
    """A lattice needs fewer evaluations than sampling, and about five bases for one bandwidth."""
    model = objective.model
    if model.spec.engine or len(model.shapes) > 1 or len(objective.low) > MAX_LATTICE_SIZE:
        return False
    seconds = objective.estimate_seconds(model.get_prior_centre())
    return not model.shapes or seconds >= FAST_EVALUATION_SECONDS


class LaplaceSearch(MultistartSearch):
    """Simple models are scanned along their bandwidth and integrated on a lattice.

    Both evidences are then corrected for the error of Laplace's method.
    """

    objective: LaplaceObjective

    def __init__(self, objective: LaplaceObjective, create_objective: ObjectiveFactory) -> None:
        self._seeds: list[Floats] = []
        self._corrections: dict[tuple[HyperparameterPoint, float], _Correction] = {}
        self._min_position = objective.low.copy()
        self._curvatures: dict[bytes, Floats] = {}
        super().__init__(objective, create_objective)

    @property
    @override
    def optimum(self) -> Optimum:
        optimum = super().optimum
        return replace(optimum, value=optimum.value + self.get_correction(optimum)[0])

    def get_correction(self, optimum: Optimum) -> tuple[float, float]:
        """Return the exact log evidence less Laplace's at `optimum`, and its standard error."""
        return self._compute_correction(optimum.point, optimum.log_ratio)[:2]

    @override
    def find_secondary_optima(self) -> list[Optimum]:
        """Their values keep their distance from the maximum under Laplace's method."""
        correction = self.get_correction(super().optimum)[0]
        return [
            replace(other, value=other.value + correction)
            for other in super().find_secondary_optima()
        ]

    @override
    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        _ = self.optimum  # cached now, because the trend would alter its value
        try:
            integral = self._integrate_uncorrected(prior_scale)
        finally:
            trend, self.objective.trend = self.objective.trend, NO_TREND
        return self._correct_integral(integral, trend)

    def _integrate_uncorrected(self, prior_scale: float) -> Integral:
        if self._uses_lattice:
            return self._integrate_on_lattice(prior_scale)
        with self.objective.relax_mode_search():
            return super().integrate_evidence(prior_scale)

    @property
    def _uses_scan(self) -> bool:
        return uses_bandwidth_scan(self.model)

    @property
    def _uses_lattice(self) -> bool:
        return self._uses_scan or supports_lattice_quadrature(self.objective)

    @override
    def _find_posterior_modes(self, log_posterior: Objective) -> list[LocalMaximum]:
        if modes := super()._find_posterior_modes(log_posterior):
            self._prepare_integration(modes[0].position)
        return modes

    def _prepare_integration(self, position: Floats | None) -> None:
        """Set the objective's anchor and trend at `position`, or at the maximum if that is None."""
        objective = self.objective
        centre = (position is not None and objective.evaluate(position)) or super().optimum
        sample = self._compute_correction(centre.point, centre.log_ratio)
        if not objective.likelihood.is_log_concave:
            objective.anchor = objective.find_mode(
                objective.builder.build_at_point(centre.point, centre.log_ratio)
            )
        if abs(sample.value) > max(MIN_TREND_CORRECTION, 2 * sample.error):
            self.objective.trend = CorrectionTrend(sample.value, sample.flexibility)

    @override
    def _find_maxima(self, create_objective: ObjectiveFactory) -> list[LocalMaximum]:
        objective, design = self.objective, self.objective.design
        if not self._uses_scan:
            self.min_gain = MULTISTART_MIN_GAIN if self.is_fast else COSTLY_MIN_GAIN
            if not self.model.has_weights and design.row_count > MAX_MULTIMODAL_ROWS:
                self.start_count //= 2
            return super()._find_maxima(create_objective)
        scanned = objective
        scan_row_count = SCAN_ROWS
        if not (self.model.has_weights or design.is_curve):  # a narrow kernel has full rank
            scan_row_count = int(np.clip(design.row_count / 3, MIN_PROCESS_SCAN_ROWS, 1_000))
        if design.row_count > 1.6 * scan_row_count:
            scanned = LaplaceObjective(
                self.model, design.take_rows(design.sample_rows(scan_row_count))
            )
            scanned.on_step = objective.on_step
        with scanned.relax_mode_search():
            scan = self._scan_bandwidths(scanned)
        best = max((step.value for step in scan), default=0.0)
        self._seeds = [
            step.position
            for step in scan
            if scanned is objective and step.value > best - CONTENDING_GAP
        ]
        peaks = (
            [scan[index] for index in find_peak_indices([step.value for step in scan])]
            if len(scan) > 1
            else scan
        )
        peaks = sorted(
            (peak for peak in peaks if peak.value > best - CONTENDING_GAP),
            key=lambda peak: -peak.value,
        )
        return merge_maxima(
            objective,
            [self._refine_peak(scanned, peak) for peak in peaks[: 3 if self.is_fast else 2]],
        )

    def _scan_bandwidths(self, objective: LaplaceObjective) -> list[LocalMaximum]:
        """Maximise the posterior over the other coordinates, from broad bandwidths to narrow."""
        model, shape_slice = self.model, objective.shape_slice
        position = objective.create_start(np.array(model.get_prior_centre().shapes))
        log_posterior, midpoint = create_function(objective, 1.0), position[shape_slice].copy()
        self._min_position[shape_slice] = min_value = _compute_min_log_bandwidth(model)
        offsets = np.array(LOG_BANDWIDTH_OFFSETS if model.free_indices else [0.0])
        if (
            model.free_indices and model.has_weights and self.is_fast
        ):  # fixed centres make many peaks
            offsets = np.union1d(offsets, offsets[2:] + 0.5)[::-1]
        scan: list[LocalMaximum] = []
        for offset in offsets:
            position[shape_slice] = np.maximum(midpoint + offset, min_value)
            bounds = SearchBounds(
                objective.low.copy(), objective.high.copy(), np.ones(len(position))
            )
            bounds.low[shape_slice] = bounds.high[shape_slice] = position[shape_slice]
            objective.skips_shape_gradient = True
            step = maximise_bfgs(log_posterior, position.copy(), bounds, 20.0, 12 if scan else 50)
            objective.skips_shape_gradient = False
            if step is not None:
                scan.append(step)
                position = step.position.copy()
            if (position[shape_slice] <= min_value).any() or self._is_hopeless(objective, scan):
                break
        return scan

    def _is_hopeless(self, objective: LaplaceObjective, scan: list[LocalMaximum]) -> bool:
        """Whether the scan is far below its best and falling, and further steps are costly."""
        if len(scan) < 2 or scan[-1].value > scan[-2].value:
            return False
        narrower = scan[-1].position.copy()
        narrower[objective.shape_slice] -= 1
        is_cheap = (
            objective.estimate_draw_seconds(objective.to_point(narrower)) < CHEAP_EVALUATION_SECONDS
        )
        gap = max(step.value for step in scan) - scan[-1].value
        return gap > CONTENDING_GAP and not (is_cheap and objective.design.is_curve)

    def _refine_peak(self, scanned: LaplaceObjective, peak: LocalMaximum) -> LocalMaximum | None:
        objective, start, negative_hessian = self.objective, peak.position, None
        if scanned is not objective:
            mode = self._maximise_from(scanned, start, with_prior=True) or peak
            hessian = _estimate_smoothed_curvature(scanned, mode, 1.0)
            # Only the likelihood's parameters sharpen in proportion to the number of rows.
            exponents = np.full(len(start), 0.0 if self.model.has_weights else 0.35)
            exponents[objective.shape_slice], exponents[objective.likelihood_slice] = 0.35, 0.5
            growth = (objective.design.row_count / scanned.design.row_count) ** exponents
            start, negative_hessian = (
                mode.position,
                clip_eigenvalues(hessian, 0.1) * np.outer(growth, growth),
            )
        function, bounds = create_function(objective, None), create_bounds(objective, start)
        # A narrow peak has a high rank, and rank changes make the evidence discontinuous.
        seconds = objective.estimate_seconds(objective.to_point(start))
        is_fast = self.is_fast and seconds < FAST_EVALUATION_SECONDS
        tolerance, min_gain = (
            (self.tolerance, 0.0) if is_fast else (COSTLY_TOLERANCE, COSTLY_MIN_GAIN)
        )
        return maximise_bfgs(
            function, start, bounds, tolerance, negative_hessian=negative_hessian, min_gain=min_gain
        )

    @override
    def _estimate_curvature(self, maximum: LocalMaximum, indices: list[int]) -> Floats | None:
        is_snapped = all(maximum.position is not other.position for other in self.maxima)
        if is_snapped or not self._uses_lattice:
            return super()._estimate_curvature(maximum, indices)
        if (key := maximum.position.tobytes()) not in self._curvatures:
            self._curvatures[key] = _estimate_smoothed_curvature(self.objective, maximum, None)
        return self._curvatures[key][np.ix_(indices, indices)]

    def _shift_to_mode(self, prior_scale: float) -> tuple[Floats, Floats] | None:
        """Find the posterior's mode and negative Hessian from the maximum's, if they are close."""
        objective, maximum = self.objective, self.maxima[0]
        position, indices = maximum.position, list(range(len(maximum.position)))
        prior_gradient = objective.compute_prior_gradient(position, prior_scale)
        if len(self.maxima) > 1 or not indices or np.abs(prior_gradient).max() > 0.995:
            return None
        prior_curvature = prior_gradient - objective.compute_prior_gradient(
            position + 0.01, prior_scale
        )
        curvature = self._estimate_curvature(maximum, indices) + np.diag(prior_curvature / 0.01)
        step = np.linalg.solve(clip_eigenvalues(curvature, 1e-3), maximum.gradient + prior_gradient)
        mode = np.clip(position + step, objective.low, objective.high)
        return (mode, curvature) if np.abs(step).max() < MAX_MODE_SHIFT else None

    def _integrate_on_lattice(self, prior_scale: float) -> Integral:
        objective = self.objective
        starts = [maximum.position.copy() for maximum in self.maxima]
        for start in starts:  # where g ≈ 0 at the maximum, that is far from the posterior's mode
            start[objective.signal_slice] = np.maximum(
                start[objective.signal_slice], -math.log(objective.design.row_count)
            )
        if shifted := self._shift_to_mode(prior_scale):
            seeds, negative_hessian = [shifted[0], *self._seeds], shifted[1]
            self._prepare_integration(None)
        else:
            function = create_function(objective, prior_scale)
            results = [
                maximise_bfgs(function, start, create_bounds(objective, start), 1.0, min_gain=0.01)
                for start in starts
            ]
            modes = merge_maxima(objective, results) or self.maxima[:1]
            negative_hessian = _estimate_smoothed_curvature(objective, modes[0], prior_scale)
            seeds = [*(mode.position for mode in modes), *starts, *self._seeds]
            self._prepare_integration(seeds[0])
        with objective.relax_mode_search():
            return integrate_on_lattice(
                objective, seeds, negative_hessian, prior_scale, self._min_position
            )

    def _correct_integral(self, integral: Integral, trend: CorrectionTrend) -> Integral:
        """Sample what `trend` left uncorrected at a few nodes, and interpolate it by their rank."""
        optimum = super().optimum
        is_costly = self.objective.estimate_draw_seconds(optimum.point) > COSTLY_NODE_SECONDS
        corrected_count = COSTLY_CORRECTED_NODE_COUNT if is_costly else CORRECTED_NODE_COUNT
        nodes = _resample_nodes(integral.nodes, COSTLY_NODE_COUNT if is_costly else NODE_COUNT)
        if trend.correction and not is_costly:
            nodes.sort(key=self._measure_node_flexibility)
        weights = np.array([node.weights[0] for node in nodes])
        corrections, errors = np.full(
            (2, len(nodes)), np.array(self.get_correction(optimum))[:, None]
        )
        if (
            abs(corrections[0]) + errors[0] > NEGLIGIBLE_CORRECTION
            or self.is_fast
            or trend.correction
        ):
            sampled = np.unique(resample_indices(weights, corrected_count))
            values, errors, flexibilities = np.array(
                [
                    self._compute_correction(nodes[index].point, nodes[index].log_ratios[0])
                    for index in sampled
                ]
            ).T
            values -= [trend.predict_correction(flexibility) for flexibility in flexibilities]
            corrections = np.interp(np.arange(len(nodes)), sampled, values)
            errors = np.hypot(errors, values.std())
        correction = float(logsumexp(corrections, b=weights))
        weights *= np.exp(corrections - correction)
        return replace(
            integral,
            log_evidence=integral.log_evidence + correction,
            standard_error=math.hypot(
                integral.standard_error,
                float(np.linalg.norm(errors)) / len(errors),
                self.objective.builder.build_at_point(
                    optimum.point, optimum.log_ratio
                ).truncation_error,
            ),
            nodes=tuple(
                replace(node, weights=(weight,))
                for node, weight in zip(nodes, weights.tolist(), strict=True)
            ),
        )

    def _measure_node_flexibility(self, node: Node) -> float:
        system = self.objective.builder.build_at_point(node.point, node.log_ratios[0])
        return measure_flexibility(mode) if (mode := self.objective.find_mode(system)) else 0.0

    def _compute_correction(self, point: HyperparameterPoint, log_ratio: float) -> _Correction:
        if (key := (point, log_ratio)) not in self._corrections:
            self._corrections[key] = _Correction()
            self.objective.on_step()
            if mode := self.objective.find_mode(self.objective.builder.build_at_point(*key)):
                rng = np.random.default_rng(create_rng().integers(2**32) + len(self._corrections))
                with np.errstate(over="ignore", invalid="ignore"):
                    value, error = integrate_weights(approximate_posterior(mode), rng)
                self._corrections[key] = _Correction(
                    value - mode.log_evidence, error, measure_flexibility(mode)
                )
        return self._corrections[key]


def _estimate_smoothed_curvature(
    objective: LaplaceObjective, mode: LocalMaximum, prior_scale: float | None
) -> Floats:
    """Differences ten times the usual size step over the small jumps where a rank changes."""
    size = len(mode.position)
    bounds = SearchBounds(objective.low, objective.high, np.full(size, 10.0))
    return (
        estimate_negative_hessian(
            create_function(objective, prior_scale), mode, bounds, list(range(size))
        )
        / 100
    )


def _compute_min_log_bandwidth(model: Model) -> float:
    """Below this, bases hardly overlap or a process relates no two rows, so little changes."""
    if not model.free_indices:
        return -math.inf
    component = model.components[0].component
    if (spacing := component.compute_min_bandwidth()) is None:
        spacing = float(np.median(np.diff(np.unique(component.design.z[:, 0]))))
    return float(np.clip(math.log(spacing / 2), model.shapes[0].low, model.shapes[0].midpoint - 1))


def _resample_nodes(nodes: tuple[Node, ...], node_count: int) -> list[Node]:
    """Keep at most `node_count` nodes, in increasing order of σ_w."""
    ordered = sorted(nodes, key=lambda node: node.log_ratios[0])
    weights = np.array([node.weights[0] for node in ordered])
    indices, counts = np.unique(resample_indices(weights, node_count), return_counts=True)
    return [
        replace(ordered[index], weights=(repeat_count / node_count,))
        for index, repeat_count in zip(indices.tolist(), counts.tolist(), strict=True)
    ]
