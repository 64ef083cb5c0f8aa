"""The closed-form log evidence, with one decomposition for every σ_w and σ_y."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence, Set

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.search.base_objective import MAX_LOG_SIGNAL
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import HyperparameterPoint
from evidencelab.study.exploration.coordinates import Position, Score
from evidencelab.study.exploration.ratio_table import (
    INTERPOLATION_POINTS,
    LOG_RATIO_STEP,
    interpolate_table,
)
from evidencelab.study.progress import report_progress
from evidencelab.study.result import ModelResult

NOISE_RANGE = 32.0


class GaussianEvaluator:
    """The `EvidenceEvaluator` of the Gaussian engine."""

    shares_decompositions = True

    def __init__(self, solver: Solver, fit: ModelResult) -> None:
        self.solver, self.fit, self.noise = solver, fit, GaussianNoise.from_solver(solver)

    def estimate_seconds(self, point: HyperparameterPoint, free: Set[str] = frozenset()) -> float:
        return self.solver.create_plan(point).seconds

    def compute_score(self, position: Position) -> Score:
        decomposition = self.solver.decompose_covariance(position.point)
        quadratic_form, log_determinant = decomposition.compute_terms(
            np.array([position.log_ratio])
        )
        return Score.from_terms(
            self.noise, float(quadratic_form[0]), float(log_determinant[0]), position.variance
        )

    def evaluate_positions(self, positions: Sequence[Position], free: Set[str]) -> Floats:
        groups: dict[HyperparameterPoint, list[int]] = defaultdict(list)
        for index, position in enumerate(positions):
            groups[position.point].append(index)
        log_ratios = np.array([position.log_ratio for position in positions])
        log_variances = np.log([position.variance for position in positions])
        results = np.empty((4, len(positions)))
        for group_index, (point, cell_indices) in enumerate(groups.items()):
            report_progress(group_index / len(groups))
            results[:, cell_indices] = self._evaluate_point(
                point, log_ratios[cell_indices, None], log_variances[cell_indices, None], free
            )
        return results

    def _evaluate_point(
        self, point: HyperparameterPoint, log_ratios: Floats, log_variances: Floats, free: Set[str]
    ) -> Floats:
        grid, table = self._tabulate_terms(point)
        log_signals, degrees_of_freedom = log_ratios + log_variances, self.noise.degrees_of_freedom
        signal_is_free, noise_is_free = "sigma_w" in free, "sigma_y" in free

        def evaluate_trial(trial: Floats) -> tuple[Floats, Floats, Floats, Floats]:
            """`trial` is log ρ if σ_w is free, and otherwise log σ_y²."""
            ratios = trial if signal_is_free else log_signals - trial
            log_quadratic_form, log_determinant = interpolate_table(grid, table, ratios)
            variances = trial
            if signal_is_free:
                best = log_quadratic_form - math.log(degrees_of_freedom)
                variances = best if noise_is_free else log_variances + 0 * trial
            value = self.noise.compute_log_evidence(
                np.exp(log_quadratic_form), log_determinant, np.exp(variances)
            )
            is_capped = (ratios > grid[-1] + 1e-6) & (len(grid) > 1)
            return np.where(is_capped, -np.inf, value), log_determinant / 2, ratios, variances

        best = log_variances
        if signal_is_free or noise_is_free:
            max_log_variance = table[0, 0] - math.log(degrees_of_freedom) + 0.5
            bounds = (
                (grid[0], grid[-1])
                if signal_is_free
                else (max_log_variance - NOISE_RANGE, max_log_variance)
            )
            best = _maximise_on_grid(
                lambda trial: evaluate_trial(trial)[0], bounds, len(log_ratios)
            )
        value, penalty, ratios, variances = evaluate_trial(best)
        signal, noise = (ratios + variances - log_signals) / 2, (variances - log_variances) / 2
        return np.hstack((value, np.where(np.isfinite(value), penalty, np.inf), signal, noise)).T

    def _tabulate_terms(self, point: HyperparameterPoint) -> tuple[Floats, Floats]:
        """Tabulate log Q and D on a grid of log ρ, from a negligible g up to its cap."""
        spectrum, row_count = self.solver.decompose_covariance(point), self.noise.row_count
        anchor = self.fit.optimum.log_ratio
        grid = np.array([anchor])
        if spectrum.trace > 1e-250:
            step, offset = (
                min(spectrum.scan_step / 3, LOG_RATIO_STEP),
                math.log(row_count / spectrum.trace),
            )
            low, high = offset - math.log(row_count) - 12, offset + MAX_LOG_SIGNAL
            steps = np.arange(math.floor((low - anchor) / step), (high - anchor) / step + 1e-3)
            grid = anchor + step * steps
        quadratic_forms, log_determinants = spectrum.compute_terms(grid)
        is_valid = np.cumprod(np.isfinite(log_determinants) & (quadratic_forms > 0)).astype(bool)
        is_valid[:INTERPOLATION_POINTS] = True
        return grid[is_valid], np.array(
            [np.log(quadratic_forms[is_valid]), log_determinants[is_valid]]
        )


def _maximise_on_grid(
    function: Callable[[Floats], Floats], bounds: tuple[float, float], function_count: int
) -> Floats:
    """Maximise `function_count` scalar functions at once, on successively finer grids."""
    trials = np.tile(np.linspace(*bounds, 81), (function_count, 1))
    for refinement in range(5):
        best = np.take_along_axis(trials, function(trials).argmax(axis=1)[:, None], axis=1)
        step = (bounds[1] - bounds[0]) / 80 / 5**refinement
        trials = np.clip(best + step * np.linspace(-1, 1, 11), *bounds)
    return best
