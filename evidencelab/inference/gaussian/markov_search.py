"""The global search for one Matérn process on one input, with few passes over the rows."""

import math
from typing import override

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.numerics.bfgs import (
    LocalMaximum,
    clip_eigenvalues,
    estimate_negative_hessian,
    maximise_bfgs,
)
from evidencelab.inference.protocols import EvidenceObjective, ObjectiveFactory
from evidencelab.inference.results import Integral
from evidencelab.inference.search.lattice_quadrature import STEP_DEVIATIONS, integrate_on_lattice
from evidencelab.inference.search.multistart import (
    MultistartSearch,
    create_bounds,
    create_function,
    merge_maxima,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.markov.binning import bin_rows, merge_rows_within
from evidencelab.inference.solvers.markov.dynamics import compute_trace
from evidencelab.inference.solvers.markov.system import compute_process_terms
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.models.terms.stationary import MaternProcess

MIN_BINNED_GAIN = 30.0
"""Structure that gains less log evidence could lose to a chance fit within the bins."""
MAX_UNMERGED_ROWS = 400
MAX_DIRECT_ROWS, SEGMENT_COUNT, SEGMENT_FRACTION = 20_000, 10, 0.1
MIN_SEGMENT_INFORMATION = 100.0
WEAK_SEED_BANDWIDTHS = (-4.0, -2.0, 0.0, 2.0, 4.0)
MAX_STARTS = 4
START_GAP, START_GAP_FRACTION = 10.0, 0.1
"""A peak is refined if it is within this gap of the highest, plus this fraction of its gain."""
REFINEMENT_GAP = 15.0
TOLERANCE, MIN_GAIN = 1e-3, 1e-4


class MarkovSearch(MultistartSearch):
    """A `Search` over (log g, log ℓ) that scans binned rows, and refines the peaks on all rows."""

    objective: GaussianEvidenceObjective

    @staticmethod
    def is_applicable(solver: Solver) -> bool:
        model = solver.model
        return (
            len(model.components) == len(model.free_indices) == 1
            and not model.has_fixed_sigma
            and solver.create_plan(model.get_prior_centre()).backend.is_state_space
        )

    @staticmethod
    def estimate_seconds(solver: Solver) -> float:
        """Estimate the time of the search and the integral."""
        return 0.04 + 80 * solver.create_plan(solver.model.get_prior_centre()).seconds

    @override
    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        objective = self.objective
        log_posterior = create_function(objective, prior_scale)
        min_start = np.array([-math.log(objective.design.row_count), objective.low[1]])
        starts = (np.maximum(maximum.position, min_start) for maximum in self.maxima)
        modes = merge_maxima(
            objective, (self._run_bfgs(objective, start, prior_scale) for start in starts)
        )
        bounds = create_bounds(objective, modes[0].position)
        negative_hessian = estimate_negative_hessian(log_posterior, modes[0], bounds, [0, 1])
        seeds = [mode.position.copy() for mode in modes]
        # A bound that cuts off the mode needs short steps, and lies halfway between two of them.
        precisions = 1 / np.linalg.inv(clip_eigenvalues(negative_hessian, 1.0)).diagonal()
        margins = np.minimum(seeds[0] - objective.low, objective.high - seeds[0])
        added = (margins**2 * precisions < 4) * (8 * precisions + 9 * modes[0].gradient ** 2)
        negative_hessian += np.diag(added)
        half_steps = STEP_DEVIATIONS / 2 / np.sqrt(precisions + added)
        seeds[0] = np.clip(seeds[0], objective.low + half_steps, objective.high - half_steps)
        # Weak evidence leaves mass at every bandwidth, in a shape that no expansion predicts.
        if is_weak := self._gain < MIN_BINNED_GAIN:
            seeds += [np.array([min_start[0], value]) for value in WEAK_SEED_BANDWIDTHS]
        return integrate_on_lattice(
            objective, seeds, negative_hessian, prior_scale, objective.low, is_exhaustive=is_weak
        )

    @override
    def _find_maxima(self, create_objective: ObjectiveFactory) -> list[LocalMaximum]:
        objective, rows = self.objective, self.objective.solver.source.distinct
        process = self.model.components[0].component
        assert isinstance(process, MaternProcess)
        self._process, self._span = process, float(np.ptp(rows.z))
        # With a known σ_y, a narrow process can substitute for noise.
        is_binnable = objective.noise.sigma_y is None
        binned = bin_rows(rows, objective.design.row_count) if is_binnable else rows
        starts, self._gain = self._scan_rows(binned)
        if binned is not rows and self._gain < MIN_BINNED_GAIN:
            binned, (starts, self._gain) = rows, self._scan_rows(rows)
        if 2 * len(binned) < len(rows):
            solver = Solver(self.model, objective.design)
            solver.source.distinct = binned
            surrogate = GaussianEvidenceObjective(solver)
            maxima = merge_maxima(objective, (self._run_bfgs(surrogate, x) for x in starts))
            starts = [m.position for m in maxima if m.value > maxima[0].value - REFINEMENT_GAP]
        elif len(rows) > MAX_DIRECT_ROWS:
            starts = self._refine_on_segments(starts, create_objective)
        return merge_maxima(objective, (self._run_bfgs(objective, start) for start in starts))

    def _refine_on_segments(
        self, starts: list[Floats], create_objective: ObjectiveFactory
    ) -> list[Floats]:
        """Maximise on runs of adjacent rows, which keep the structure that bins would lose."""
        design = self.objective.design
        segments = np.array_split(np.argsort(design.z[:, 0], kind="stable"), SEGMENT_COUNT)
        indices = np.concatenate([item[: int(SEGMENT_FRACTION * len(item))] for item in segments])
        objective = create_objective(design.take_rows(indices))
        maxima = merge_maxima(objective, (self._run_bfgs(objective, start) for start in starts))
        # A start at a long smoothing length describes what the segments omit, so it is kept.
        long_starts = [
            start
            for start in starts
            if self._estimate_information(start)[0, 0] < MIN_SEGMENT_INFORMATION
        ]
        return [*(maximum.position for maximum in maxima), *long_starts] or starts

    def _scan_rows(self, rows: Rows) -> tuple[list[Floats], float]:
        """Return the positions of the peaks of a grid, and the gain of the highest over g = 0.

        One axis is the length h over which the fit smooths, which the data determine sharply. The
        other is the ratio of the signal's spectrum to the noise's at frequency 0, (ℓ/h)²ᵖ.
        """
        objective, process, noise = self.objective, self._process, self.objective.noise
        objective.solver.on_step()
        gaps, exponent = np.diff(rows.z[:, 0]), 2 * process.state_size
        shortest = max(math.log(np.quantile(gaps, 0.1) / 2), objective.low[1] - 2)
        log_lengths = np.arange(math.log(self._span) - 0.5, shortest - 1, -1.0)[:, None]
        log_signals = np.array([-2.0, 1.0, 1.5 * exponent + 1, 4.0 * exponent])
        unclipped = log_lengths + np.maximum(log_signals, 0) / exponent
        log_bandwidths = np.clip(unclipped, objective.low[1], objective.high[1])
        log_ratios = log_signals + exponent * (log_bandwidths - unclipped) - log_bandwidths
        log_ratios += math.log(self._span / (2 * rows.total_weight))
        rates = process.compute_decay_rate([0.0]) * np.exp(-log_bandwidths)
        values, merged, stop = np.empty(rates.shape), rows, len(log_lengths)
        while stop:  # a long smoothing length needs few rows, whatever the data
            if len(merged) > MAX_UNMERGED_ROWS:
                merged = merge_rows_within(merged, math.exp(log_lengths[stop - 1, 0]) / 2)
            part = slice(stop - 1 if len(merged) > MAX_UNMERGED_ROWS else 0, stop)
            terms = compute_process_terms(
                merged, process.state_size, rates[part].ravel(), np.exp(log_ratios[part]).ravel()
            )
            values[part] = noise.compute_max_log_evidence(*terms).reshape(-1, len(log_signals))
            stop = part.start
        null_terms = np.array([rows.residual_offset + rows.sum_of_squares, 0.0])
        gain = float(values.max() - noise.compute_max_log_evidence(*null_terms))
        threshold = values.max() - START_GAP - START_GAP_FRACTION * max(gain, 0)
        starts = []
        for cell in _find_grid_peaks(values, threshold)[:MAX_STARTS]:
            distances = gaps * rates[cell]
            trace = compute_trace(distances, rows.precisions, process.state_size, rows.centred)[0]
            log_g = log_ratios[cell] + math.log(max(trace, 1e-100) / noise.row_count)
            # At a fixed ℓ, dividing h by e multiplies g by e²ᵖ.
            log_g += exponent * _interpolate_peak(values[:, cell[1]], cell[0]) * (cell[1] > 1)
            starts.append(np.clip([log_g, log_bandwidths[cell]], objective.low, objective.high))
        return starts, gain

    def _run_bfgs(
        self, objective: EvidenceObjective, start: Floats, prior_scale: float | None = None
    ) -> LocalMaximum | None:
        row_fraction = objective.design.row_count / self.objective.design.row_count
        information = row_fraction * self._estimate_information(start)
        return maximise_bfgs(
            create_function(objective, prior_scale),
            start,
            create_bounds(objective, start),
            TOLERANCE,
            negative_hessian=clip_eigenvalues(information, 0.05 if prior_scale is None else 0.3),
            min_gain=MIN_GAIN if prior_scale is None else 0.02,
        )

    def _estimate_information(self, position: Floats) -> Floats:
        """Estimate the Fisher information by Whittle's approximation, as if the rows were even."""
        row_count, size = self.objective.design.row_count, self._process.state_size
        edges = np.unique(np.geomspace(1, row_count, 60).astype(int))
        counts, frequencies = np.diff(edges), (edges[1:] + edges[:-1] - 1) * (math.pi / 2)

        def compute_log_spectrum(log_g: float, log_bandwidth: float) -> Floats:
            rate = self._process.compute_decay_rate([log_bandwidth]) * self._span
            shape = (1 + (frequencies / rate) ** 2) ** -size
            return np.log1p(math.exp(log_g) * row_count * shape / (counts @ shape))

        steps = 1e-3 * np.eye(2)
        scores = np.array([compute_log_spectrum(*position + step) for step in steps])
        scores = (scores - compute_log_spectrum(*position)) / 1e-3
        if self.objective.noise.sigma_y is None:
            scores -= (scores @ counts / counts.sum())[:, None]
        return np.asarray(0.5 * (scores * counts) @ scores.T)


def _interpolate_peak(values: Floats, index: int) -> float:
    """Return the offset from `index` of the vertex of the parabola through its neighbours."""
    if not 0 < index < len(values) - 1:
        return 0.0
    before, peak, after = values[index - 1 : index + 2].tolist()
    curvature = 2 * peak - before - after
    return (after - before) / (2 * curvature) if 0 < curvature < math.inf else 0.0


def _find_grid_peaks(values: Floats, threshold: float) -> list[tuple[int, int]]:
    """List the cells above `threshold` with no higher neighbour, highest first."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, 1, "edge"), (3, 3))
    cells = np.argwhere((values >= windows.max(axis=(2, 3))) & (values > threshold)).tolist()
    return sorted(((row, column) for row, column in cells), key=lambda cell: -values[cell])
