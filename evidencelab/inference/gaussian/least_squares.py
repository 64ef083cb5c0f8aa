"""Maximum-likelihood weights and bandwidths, for AIC and BIC."""

import math
from copy import replace

from evidencelab.arrays import Floats
from evidencelab.inference.results import LeastSquares
from evidencelab.inference.search.likelihood_search import (
    BandwidthMaximum,
    flag_ill_conditioning,
    list_bandwidth_starts,
    optimise_bandwidths,
    require_enough_rows,
    require_finite_weights,
    scan_bandwidth,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.gradients import compute_feature_gradient
from evidencelab.inference.solvers.least_squares import (
    MAX_CONDITION_NUMBER,
    LeastSquaresSolution,
    list_redundant_labels,
    solve_least_squares,
)
from evidencelab.models.model import Covariance, HyperparameterPoint


def maximise_likelihood(solver: Solver, start: HyperparameterPoint) -> LeastSquares:
    """Maximise the likelihood over the weights and the free bandwidths.

    `start`, the evidence optimum, initialises the search over several bandwidths. Raises
    NoMaximumLikelihoodError for a Gaussian process, too many parameters or collinear bases.
    """
    model = solver.model
    require_finite_weights(model, start, _count_other_parameters(solver))
    maximum = BandwidthMaximum(model.get_prior_centre())
    if len(model.free_indices) > 1:
        maximum = _optimise_bandwidths(solver, start)
    elif model.free_indices:
        maximum = _search_bandwidth_grid(solver)
    return replace(
        _summarise_fit(solver, maximum.point),
        at_limit=maximum.at_limit,
        secondary_deviance_gap=maximum.secondary_deviance_gap,
    )


def _count_other_parameters(solver: Solver) -> int:
    design = solver.design
    return (not design.raw) + (design.noise is None) + len(solver.model.free_indices)


def _compute_deviance(solver: Solver, residual_squares: float) -> float:
    row_count, noise = solver.design.row_count, solver.design.noise
    if noise is not None:
        return row_count * math.log(math.tau * noise**2) + residual_squares / noise**2
    return row_count * math.log(math.tau * max(residual_squares, 1e-300) / row_count) + row_count


def _summarise_fit(solver: Solver, point: HyperparameterPoint) -> LeastSquares:
    design, solution = solver.design, solve_least_squares(solver, point)
    rank = solution.whitener.shape[1]
    parameter_count = rank + _count_other_parameters(solver)
    require_enough_rows(parameter_count, design.row_count)
    residual_squares = solution.residual_squares
    is_exact = design.noise is None and residual_squares < 1e-28 * float(design.y @ design.y)
    return LeastSquares(
        point=point,
        residual_squares=residual_squares,
        rank=rank,
        parameters=parameter_count,
        deviance=None if is_exact else _compute_deviance(solver, residual_squares),
        residual_sd=math.sqrt(residual_squares / (design.row_count - rank - (not design.raw)))
        / solver.model.unit,
        redundant=list_redundant_labels(solver.model, solution),
    )


def _solve_if_well_conditioned(
    solver: Solver, point: HyperparameterPoint
) -> LeastSquaresSolution | None:
    solution = solve_least_squares(solver, point)
    return solution if solution.condition < MAX_CONDITION_NUMBER else None


def _search_bandwidth_grid(solver: Solver) -> BandwidthMaximum:
    model = solver.model

    def compute_log_likelihood(x: float) -> float:
        solution = _solve_if_well_conditioned(solver, model.create_point([x]))
        return (
            -0.5 * _compute_deviance(solver, solution.residual_squares) if solution else -math.inf
        )

    return scan_bandwidth(solver, compute_log_likelihood, 1e-11)


def _optimise_bandwidths(solver: Solver, start: HyperparameterPoint) -> BandwidthMaximum:
    model, design = solver.model, solver.design

    def compute_objective(position: Floats) -> tuple[float, Floats] | None:
        point = model.create_point(position.tolist())
        if (solution := _solve_if_well_conditioned(solver, point)) is None:
            return None
        covariance, residual_squares = Covariance(model, point), solution.residual_squares
        variance = (
            max(residual_squares, 1e-300) / design.row_count
            if design.noise is None
            else design.noise**2
        )
        rows = solver.get_rows(covariance)
        gradient = compute_feature_gradient(
            covariance, rows, solution.factor, solution.weights, variance
        )
        return -0.5 * _compute_deviance(solver, residual_squares), gradient[model.free_indices]

    maximum = optimise_bandwidths(model, compute_objective, list_bandwidth_starts(model, start))
    return flag_ill_conditioning(solver, maximum)
