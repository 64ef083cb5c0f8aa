"""The conditions and the bandwidth search of maximum likelihood, shared by both engines."""

import math
from collections.abc import Callable, Iterable
from copy import replace
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.numerics.bfgs import (
    Objective,
    SearchBounds,
    deduplicate_maxima,
    maximise_bfgs,
)
from evidencelab.inference.search.bandwidth_grid import BandwidthGrid
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.least_squares import (
    MAX_CONDITION_NUMBER,
    solve_least_squares,
)
from evidencelab.models.composition import ComponentProduct
from evidencelab.models.logged_inputs import Unlogged
from evidencelab.models.model import Covariance, HyperparameterPoint, Model

COLLINEAR_BASES_REASON = "its bases cannot be told apart on these rows at any bandwidth"


class NoMaximumLikelihoodError(Exception):
    """There is no maximum-likelihood fit; the message says why."""


@dataclass(frozen=True)
class BandwidthMaximum:
    """`at_limit` and `secondary_deviance_gap` are as in `LeastSquares`."""

    point: HyperparameterPoint
    at_limit: bool = False
    secondary_deviance_gap: float | None = None


def require_finite_weights(
    model: Model, point: HyperparameterPoint, other_parameter_count: int, copy_count: int = 1
) -> None:
    """Raise NoMaximumLikelihoodError if the weights are infinite or clearly outnumber the rows.

    Each feature has `copy_count` weights.
    """
    if not model.has_weights:
        raise NoMaximumLikelihoodError("a Gaussian process has infinitely many weights")
    if model.has_random_effects:
        raise NoMaximumLikelihoodError("random effects are integrated out, not counted")
    if any(
        shape.fixed_value is None
        for bound_component in model.components
        if isinstance(bound_component.component, ComponentProduct | Unlogged)
        for shape in bound_component.component.shapes
    ):
        raise NoMaximumLikelihoodError(
            "its bandwidth must be pinned in a product, or on an input that another term logs"
        )
    row_count, feature_count = model.design.row_count, Covariance(model, point).feature_count
    redundant_count = sum(
        len(bound_component.component.find_redundant_features())
        for bound_component in model.components
    )
    if model.shapes or feature_count > 2 * row_count:  # otherwise the rank may be small enough
        weight_count = int(feature_count - redundant_count) * copy_count
        require_enough_rows(weight_count + other_parameter_count, row_count)


def require_enough_rows(parameter_count: int, row_count: int) -> None:
    if parameter_count >= row_count:
        raise NoMaximumLikelihoodError(
            f"it has {parameter_count:,} parameters and only {row_count:,} rows"
        )


def scan_bandwidth(
    solver: Solver, compute_log_likelihood: Callable[[float], float], tolerance: float
) -> BandwidthMaximum:
    """Maximise over the one free log ℓ. The function is −inf where the bases are collinear."""
    grid = BandwidthGrid(solver, compute_log_likelihood, tolerance)
    x, value = grid.best
    if value == -math.inf:
        raise NoMaximumLikelihoodError(COLLINEAR_BASES_REASON)
    close_peaks = [i for i in grid.peaks if grid.values[i] > value - 10]
    other_maxima = [
        maximum
        for maximum in (grid.refine_peak(i, 1e-3) for i in close_peaks)
        if abs(maximum[0] - x) > 0.1
    ]
    evaluations = sorted(grid.evaluations.items())
    best_index = evaluations.index((x, value))
    at_edge = any(
        grid_value == -math.inf
        for _, grid_value in evaluations[max(best_index - 1, 0) : best_index + 2]
    )
    return BandwidthMaximum(
        solver.model.create_point([x]),
        at_edge or grid.find_limit(x) is not None,
        min((2 * (value - other_value) for _, other_value in other_maxima), default=None),
    )


def list_bandwidth_starts(model: Model, start: HyperparameterPoint) -> list[Floats]:
    """List starting values of the free log ℓ, beginning with those of the evidence optimum."""
    bounds = _create_bounds(model)
    middle = (bounds.low + bounds.high) / 2
    position = np.minimum(np.array(start.shapes)[model.free_indices], middle + 3)
    return [
        np.maximum(candidate, bounds.low)
        for candidate in (position, middle - 1, position - 1, middle - 2.5)
    ]


def optimise_bandwidths(
    model: Model, objective: Objective, starts: Iterable[Floats], tolerance: float = 1e-4
) -> BandwidthMaximum:
    """Run BFGS from the first two of `starts` at which `objective` is defined."""
    bounds = _create_bounds(model)
    results = filter(None, (maximise_bfgs(objective, start, bounds, tolerance) for start in starts))
    maxima = deduplicate_maxima(list(islice(results, 2)), bounds.steps)
    if not maxima:
        raise NoMaximumLikelihoodError(COLLINEAR_BASES_REASON)
    best = maxima[0]
    return BandwidthMaximum(
        model.create_point(best.position.tolist()),
        bool((np.abs(best.position - (bounds.low + bounds.high) / 2) > 4.5).any()),
        2 * (best.value - maxima[1].value) if len(maxima) > 1 else None,
    )


def flag_ill_conditioning(solver: Solver, maximum: BandwidthMaximum) -> BandwidthMaximum:
    """Set `at_limit` if BFGS stopped where the bases become collinear."""
    condition = solve_least_squares(solver, maximum.point).condition
    return replace(maximum, at_limit=maximum.at_limit or condition > MAX_CONDITION_NUMBER / 2)


def _create_bounds(model: Model) -> SearchBounds:
    shapes = [model.shapes[index] for index in model.free_indices]
    low, high = np.array([(shape.low, shape.high) for shape in shapes]).T
    return SearchBounds(low, high, np.ones(len(low)))
