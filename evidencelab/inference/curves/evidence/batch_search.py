"""The `Search` of a lone curve with Gaussian noise, which evaluates shapes in batches."""

import itertools
from functools import partial

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.data.formulas.expression import list_nodes
from evidencelab.errors import InputError
from evidencelab.inference.curves.evidence.batch_evidence import BatchEvidence
from evidencelab.inference.curves.evidence.integration import create_scan_points, integrate_shapes
from evidencelab.inference.curves.evidence.mode_search import (
    BatchFunction,
    Mode,
    find_modes,
    merge_modes,
)
from evidencelab.inference.curves.evidence.nodes import select_nodes
from evidencelab.inference.curves.evidence.offset_solver import OffsetSolver
from evidencelab.inference.curves.evidence.symmetry import Symmetry
from evidencelab.inference.curves.least_squares import find_least_squares
from evidencelab.inference.gaussian.ratio_profile import RatioProfile
from evidencelab.inference.results import Integral, Optimum, PosteriorSamples
from evidencelab.models.model import HyperparameterPoint
from evidencelab.models.terms.curve_component import COORDINATE_RADIUS

SCAN_ROWS = 2_000
BATCH_BUDGET_CELLS, SCAN_BUDGET_CELLS = 5e6, 5e7
MIN_BATCH_DRAWS, BATCH_DRAWS = 100, 500
NODE_BUDGET_CELLS = 1e7
PERIODIC_OPERATORS = ("sin", "cos", "tan")
AXIS_SCAN_POINTS, MAX_SCANNED_SHAPES, MAX_AXIS_PEAKS, MAX_PEAK_GAP = 600, 6, 12, 20.0
MAX_SECONDARY_OPTIMA = 4
PLATEAU_TOLERANCE = 1e-5


def count_batch_draws(evidence: BatchEvidence) -> int:
    """Count the draws in one batch: more with more shape parameters, and fewer on many rows."""
    draw_count = BATCH_DRAWS * max(len(evidence.component.shapes) / 3, 1)
    return int(np.clip(BATCH_BUDGET_CELLS / evidence.cells_per_draw, MIN_BATCH_DRAWS, draw_count))


def count_scan_points(evidence: BatchEvidence) -> int:
    """A step or a frequency has about one peak for each row, which a scan must resolve."""
    point_count = np.clip(6 * evidence.design.row_count, 256, 8_000)
    return int(min(point_count, max(SCAN_BUDGET_CELLS / evidence.cells_per_draw, 64)))


def find_curve_modes(evidence: BatchEvidence) -> tuple[list[Mode], Symmetry]:
    """Find the maxima in the canonical region, from least squares and from scans of the prior.

    Raises InputError if the curve is undefined at every point tried.
    """
    curve, design, size = evidence.component, evidence.design, len(evidence.component.shapes)
    start_count = max(min(6, 80 // size**2), 1)
    optima = find_least_squares(curve.mean, curve.design.replace_target(design.y))
    shapes = np.array([optimum.values[curve.mean.amplitude_count :] for optimum in optima])
    starts = curve.to_positions(shapes[:start_count])
    scanned = evidence
    if design.row_count > 2 * SCAN_ROWS:
        sample = design.take_rows(design.sample_rows(SCAN_ROWS))
        scanned = BatchEvidence(curve, sample, evidence.noise.sigma_y)
    starts = np.vstack((starts, _scan_prior(scanned, start_count)))
    if scanned is not evidence:
        positions = [mode.position for mode in find_modes(scanned.compute_log_maxima, starts)]
        starts = np.vstack((starts[:1], *positions[:2]))
    if not (modes := find_modes(evidence.compute_log_maxima, starts)):
        raise InputError(
            "The curve is undefined on some row for every value that its priors allow; "
            "give its parameters ranges, as in k=0..10."
        )
    symmetry = Symmetry(evidence, modes[0].position)
    modes = merge_modes(list(map(symmetry.fold_mode, modes)))
    nodes = list_nodes([curve.mean.definition.expression])
    if 1 < size <= MAX_SCANNED_SHAPES and any(n.operator in PERIODIC_OPERATORS for n in nodes):
        starts = _scan_axes(symmetry.restrict_function(scanned.compute_log_maxima), modes[0])
        modes += map(symmetry.fold_mode, find_modes(evidence.compute_log_maxima, starts))
    # Of equal maxima, such as phases 2π apart, the one with the highest prior density is reported.
    modes.sort(
        key=lambda mode: -round(curve.mean.compute_log_prior(curve.to_shapes(mode.position)).item())
    )
    return merge_modes(modes), symmetry


def _scan_axes(function: BatchFunction, mode: Mode) -> Floats:
    """Return the best peaks along each coordinate through `mode`, where a phase repeats."""
    points, starts = create_scan_points(AXIS_SCAN_POINTS), []
    for is_varied in np.eye(len(mode.position), dtype=bool):
        positions = np.where(is_varied, points[:, None], mode.position)
        values = _keep_peaks(function(positions))
        indices = np.flatnonzero(values > values.max() - MAX_PEAK_GAP)
        # Where the peaks are closer than the scan's points, each has a negligible prior mass.
        indices = indices[np.argsort(np.abs(points[indices]), kind="stable")]
        starts.append(positions[indices[:MAX_AXIS_PEAKS]])
    return np.vstack(starts)


def _keep_peaks(values: Floats) -> Floats:
    """Replace the values that are not local maxima by −inf."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    return np.where((values > padded[:-2]) & (values >= padded[2:]), values, -np.inf)


def _scan_prior(evidence: BatchEvidence, start_count: int) -> Floats:
    """Return the best `start_count` points of a scan that are not close to a better one."""
    size = len(evidence.component.shapes)
    if size == 1:
        points = create_scan_points(count_scan_points(evidence))[:, None]
    else:
        points = create_rng().standard_normal((count_batch_draws(evidence), size)).clip(-4, 4)
    values = evidence.compute_log_maxima(points)
    if size == 1:
        values = _keep_peaks(values)
    starts: list[Floats] = []
    while len(starts) < start_count and np.isfinite(values.max()):
        starts.append(points[values.argmax()])
        values[np.linalg.norm(points - starts[-1], axis=1) <= 0.4 * (size - 1)] = -np.inf
    return np.reshape(starts, (-1, size))


class BatchSearch:
    """Raises InputError if the curve is undefined on some row for all shapes tried."""

    def __init__(self, solver: OffsetSolver) -> None:
        self.solver, self.curve = solver, solver.model.curves[0][0]
        self.evidence = BatchEvidence(self.curve, solver.design, solver.model.sigma_y)
        self.evidence.on_step = solver.on_step
        self.modes, self.symmetry = find_curve_modes(self.evidence)
        self.search_ranges = dict.fromkeys(
            range(len(self.curve.shapes)), (-COORDINATE_RADIUS, COORDINATE_RADIUS)
        )
        self.optimum = self._build_optimum(self.modes[0])

    def is_strict(self) -> bool:
        """A step's evidence is constant between two rows, which is not a ridge."""
        optimum = self.optimum
        is_exempt = (
            optimum.limits or optimum.inactive_components or not self.curve.mean.is_continuous
        )
        return bool(is_exempt) or self._is_strict(self.modes[0])

    def find_secondary_optima(self) -> list[Optimum]:
        """A maximum as high as the first is the same curve, with a phase shifted by a period."""
        modes = (
            mode for mode in self.modes if mode.value < self.modes[0].value - PLATEAU_TOLERANCE
        )
        strict_modes = itertools.islice(filter(self._is_strict, modes), MAX_SECONDARY_OPTIMA)
        return list(map(self._build_optimum, strict_modes))

    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        evidence = self.evidence
        function = partial(evidence.compute_log_integrals, prior_scale=prior_scale)
        draw_count = count_batch_draws(evidence)
        integral = integrate_shapes(
            self.symmetry.restrict_function(function),
            self.modes,
            draw_count,
            prior_scale,
            count_scan_points(evidence) if evidence.design.row_count <= SCAN_ROWS else 0,
        )
        stride = max(len(integral.positions) // (4 * draw_count), 1)
        positions = self.symmetry.fold_positions(integral.positions[stride // 2 :: stride])
        log_g, log_ratios, quadratic_forms, _ = evidence.sample_conditionals(
            positions, create_rng(), prior_scale
        )
        self._improve_optimum(positions)
        samples = PosteriorSamples(positions, log_ratios[:, None], log_g[:, None], quadratic_forms)
        nodes = select_nodes(samples, NODE_BUDGET_CELLS / evidence.cells_per_draw)
        return Integral(integral.log_total, integral.standard_error, nodes, samples)

    def _improve_optimum(self, positions: Floats) -> None:
        """Restart from the best posterior draw, if that is above the maximum found so far."""
        positions = positions[:: len(positions) // 100]
        values = self.evidence.compute_log_maxima(positions)
        if values.max() > self.modes[0].value + PLATEAU_TOLERANCE:
            modes = find_modes(self.evidence.compute_log_maxima, positions[[values.argmax()]])
            self.modes = merge_modes([*self.modes, self.symmetry.fold_mode(modes[0])])
            self.optimum = self._build_optimum(self.modes[0])

    def _is_strict(self, mode: Mode) -> bool:
        """Test whether the evidence falls along each principal axis of the posterior."""
        axes, lengths, _ = np.linalg.svd(mode.frame)
        steps = 0.3 * (axes * lengths).T
        values = self.evidence.compute_log_maxima(mode.position + np.vstack((steps, -steps)))
        return bool(values.max() < mode.value - PLATEAU_TOLERANCE)

    def _build_optimum(self, mode: Mode) -> Optimum:
        point = HyperparameterPoint(tuple(mode.position.tolist()))
        profile = RatioProfile(self.solver.decompose_covariance(point), self.evidence.noise)
        # The coordinates stretch without limit towards a bound, so a maximum there is a plateau.
        bounds = np.copysign(COORDINATE_RADIUS, mode.position)
        moved = np.where(np.eye(len(bounds), dtype=bool), bounds, mode.position)
        is_at_bound = self.evidence.compute_log_maxima(moved) > mode.value - PLATEAU_TOLERANCE
        is_at_bound &= np.abs(mode.position) > 3
        return Optimum(
            value=profile.value,
            point=point,
            log_ratio=profile.log_ratio,
            variance=profile.variance,
            limits={
                index: "low" if bounds[index] < 0 else "high"
                for index in np.flatnonzero(is_at_bound).tolist()
            },
            inactive_components=(0,) * profile.at_zero,
            at_cap=profile.at_cap,
            is_cap_binding=profile.at_cap,
        )
