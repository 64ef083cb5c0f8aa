"""Integration over shape coordinates, whose prior is a truncated N(0, `prior_scale`² I)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.curves.evidence.mode_search import BatchFunction, Mode
from evidencelab.inference.curves.evidence.proposal import (
    StudentMixture,
    count_effective_draws,
    fit_mixture,
    resample_unnormalised,
    sum_logs,
)
from evidencelab.inference.results import compute_midpoints
from evidencelab.models.terms.curve_component import COORDINATE_RADIUS

SAMPLE_COUNT = 2_000
QUADRATURE_TOLERANCE = 1e-3
SAMPLING_TOLERANCE = 0.05
MAX_REFINEMENTS = 40
MAX_ADAPTATIONS = 14
MAX_ESTIMATES = 3
MODE_OFFSETS = np.sinh(np.linspace(-4, 4, 25))
"""In standard deviations; the outer ones reach the heavy tails of a small sample."""


@dataclass(frozen=True, eq=False)
class ShapeIntegral:
    """`positions` holds `SAMPLE_COUNT` equally weighted posterior draws."""

    log_total: float
    standard_error: float
    positions: Floats


def integrate_shapes(
    function: BatchFunction,
    modes: list[Mode],
    draw_count: int,
    prior_scale: float = 1.0,
    scan_count: int = 0,
) -> ShapeIntegral:
    """Integrate exp(`function`) times the prior, given the known `modes`.

    `draw_count` is the size of one batch of evaluations. One coordinate is integrated by
    quadrature, starting from `scan_count` points if that is more.
    """

    def compute_log_joint(positions: Floats) -> Floats:
        is_inside = np.abs(positions).max(axis=1) <= COORDINATE_RADIUS
        mass = math.erf(COORDINATE_RADIUS / prior_scale / math.sqrt(2))
        log_priors = -0.5 * (positions / prior_scale) ** 2
        log_priors -= math.log(prior_scale * math.sqrt(math.tau) * mass)
        values = np.full(len(positions), -np.inf)
        values[is_inside] = function(positions[is_inside])
        return values + log_priors.sum(axis=1)

    if len(modes[0].position) == 1:
        return _integrate_by_quadrature(compute_log_joint, modes, max(draw_count // 2, scan_count))
    return _integrate_by_sampling(compute_log_joint, modes, draw_count, prior_scale)


def create_scan_points(point_count: int) -> Floats:
    """Create ascending coordinates with equal prior mass between them, and some in each tail."""
    tails = np.linspace(-COORDINATE_RADIUS, COORDINATE_RADIUS, max(point_count // 16, 6) * 2)
    return np.union1d(ndtri(compute_midpoints(point_count // 2 * 2)), tails)


def _integrate_by_quadrature(
    function: BatchFunction, modes: list[Mode], point_count: int
) -> ShapeIntegral:
    """Apply the trapezoid rule adaptively, allowing for a jump anywhere in an interval."""
    seeds = [mode.position + mode.frame[0] * MODE_OFFSETS for mode in modes]
    points = np.concatenate([create_scan_points(point_count), *seeds])
    points = np.unique(np.clip(points, -COORDINATE_RADIUS, COORDINATE_RADIUS))
    values, max_count = function(points[:, None]), len(points) + 4 * point_count + 150
    for remaining in range(MAX_REFINEMENTS, -1, -1):
        densities, widths = np.exp(values - values.max()), np.diff(points)
        masses = widths * (densities[1:] + densities[:-1]) / 2
        errors = widths * np.abs(np.diff(densities)) / math.sqrt(12) / masses.sum()
        error = float(np.linalg.norm(errors))
        if error < QUADRATURE_TOLERANCE or not remaining or len(points) > max_count:
            break
        indices = np.flatnonzero(errors > 0.11 * errors.max())
        added = (points[indices, None] + widths[indices, None] * [1 / 3, 2 / 3]).ravel()
        values = np.insert(values, indices.repeat(2) + 1, function(added[:, None]))
        points = np.insert(points, indices.repeat(2) + 1, added)
    levels = compute_midpoints(SAMPLE_COUNT) * masses.sum()
    positions = np.interp(levels, np.append(0, np.cumsum(masses)), points)
    # An interval with one end outside the domain is represented by its other end.
    upper = np.searchsorted(points, positions).clip(1, len(points) - 1)
    positions = np.where(np.isinf(values[upper]), points[upper - 1], positions)
    positions = np.where(np.isinf(values[upper - 1]), points[upper], positions)
    return ShapeIntegral(float(values.max() + np.log(masses.sum())), error, positions[:, None])


class _DrawPool:
    """All the draws so far, weighted as draws from the mixture of all the proposals."""

    def __init__(self, function: BatchFunction, size: int) -> None:
        self.function, self.rng = function, create_rng()
        self.positions, self._values = np.empty((0, size)), np.empty(0)
        self._log_proposals = np.empty(0)
        self._batches: list[tuple[StudentMixture, float]] = []

    def add_draws(self, proposal: StudentMixture, draw_count: int) -> tuple[Floats, Floats]:
        """Draw from `proposal`; return the positions and their weights' logs under it alone."""
        positions, log_count = proposal.sample_positions(draw_count, self.rng), math.log(draw_count)
        values = self.function(positions)
        log_proposals = np.full(draw_count, -np.inf)
        for earlier, earlier_log_count in self._batches:
            log_density = earlier.compute_log_density(positions) + earlier_log_count
            log_proposals = np.logaddexp(log_proposals, log_density)
        self._batches.append((proposal, log_count))
        self.positions = np.vstack((self.positions, positions))
        self._values = np.append(self._values, values)
        log_densities = proposal.compute_log_density(self.positions)
        self._log_proposals = np.logaddexp(
            np.append(self._log_proposals, log_proposals), log_densities + log_count
        )
        return positions, values - log_densities[-draw_count:]

    def compute_weights(self, truncated_count: int = 1) -> Floats:
        """Compute the weights, with the largest `truncated_count` of them made equal."""
        log_weights = np.maximum(self._values - self._log_proposals, -1e300)
        finite_count = max(int(np.isfinite(self._values).sum()), 1)
        cap = np.sort(log_weights)[-min(truncated_count, finite_count)]
        return np.exp(np.minimum(log_weights - cap, 0))


def _integrate_by_sampling(
    function: BatchFunction, modes: list[Mode], draw_count: int, prior_scale: float
) -> ShapeIntegral:
    """Adapt a mixture to pooled draws, then estimate the integral from fresh draws alone."""
    size = len(modes[0].position)
    prior = StudentMixture(np.ones(1), np.zeros((1, size)), prior_scale * np.eye(size)[None])
    laplace, pool = _create_mode_mixture(modes), _DrawPool(function, size)
    pool.add_draws(StudentMixture.combine([prior, laplace], [0.55, 0.45]), 3 * draw_count // 2)

    def adapt_proposal() -> StudentMixture:
        fitted = fit_mixture(pool.positions, pool.compute_weights(10 + 5 * size), pool.rng)
        return StudentMixture.combine([prior, laplace, fitted], [0.07, 0.13, 0.8])

    for _ in range(MAX_ADAPTATIONS):
        pool.add_draws(adapt_proposal(), draw_count)
        if count_effective_draws(pool.compute_weights()) > draw_count / 4:
            break
    for attempt in range(MAX_ESTIMATES):
        log_weights = pool.add_draws(adapt_proposal(), draw_count * 2 * (attempt + 1))[1]
        if not np.isfinite(log_weights).any():
            continue
        log_total = float(sum_logs(log_weights)) - math.log(len(log_weights))
        error = float(np.exp(log_weights - log_total).std() / math.sqrt(len(log_weights)))
        if error < SAMPLING_TOLERANCE * max(1, (500 / draw_count) ** 0.5):
            break
    indices = resample_unnormalised(pool.compute_weights(), SAMPLE_COUNT)
    return ShapeIntegral(log_total, error, pool.positions[indices])


def _create_mode_mixture(modes: list[Mode]) -> StudentMixture:
    """Approximate the posterior near each maximum of the evidence by Laplace's method."""
    frames = np.array([mode.frame for mode in modes])
    positions = np.array([mode.position for mode in modes])
    centres = positions - np.matvec(frames @ frames.mT, positions)
    log_masses = np.linalg.slogdet(frames)[1] - np.vecdot(centres, positions) / 2
    log_masses += [mode.value for mode in modes]
    weights = np.exp(np.maximum(log_masses - log_masses.max(), -10) / 2)
    return StudentMixture(weights / weights.sum(), centres, 1.2 * frames)
