"""Global least squares for a curve, with no starting values."""

from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Flags, Floats, create_rng
from evidencelab.data.design import Design
from evidencelab.data.formulas.expression import list_symbols
from evidencelab.inference.curves.problem import CurveProblem, create_problem
from evidencelab.inference.curves.projection import (
    ShapeBounds,
    compute_squares,
    minimise_squares,
    project_target,
)
from evidencelab.inference.curves.start_points import StartSampler
from evidencelab.inference.numerics.float_errors import ignore_float_errors
from evidencelab.models.curves.domain import create_domain_error
from evidencelab.models.curves.mean_function import MeanFunction
from evidencelab.models.curves.priors import MagnitudePrior

SAMPLE_ROWS = 1_000
"""Starts are found on a sample of this many rows, and refined on all."""
MAX_DRAW_CELLS = 20_000_000
MAX_SCAN_CELLS = 4_000_000
MAX_ROUNDS, MAX_IDLE_ROUNDS = 8, 2
MAX_OPTIMA = 4
MAX_DEVIANCE_GAP = 30.0
SAME_FIT_DISTANCE = 0.25
"""Two fits whose squared distance is below this many residual variances are one optimum."""


@dataclass(frozen=True, eq=False)
class CurveOptimum:
    """A local minimum of the weighted residual sum of `squares`."""

    values: Floats
    squares: float
    deviance: float


def find_least_squares(mean: MeanFunction, design: Design) -> list[CurveOptimum]:
    """Find the distinct local optima of `mean` on `design`, best first.

    Raises InputError if the curve is undefined on some row for all parameter values tried.
    """
    return solve_problem(create_problem(mean, design))


def solve_problem(problem: CurveProblem) -> list[CurveOptimum]:
    """Like `find_least_squares`, for any target, weights and fixed features."""
    mean, shapes = problem.mean, np.empty((1, 0))
    if mean.shape_count:
        shapes = _GlobalSearch(problem).find_minima()
    optima = [_finish_optimum(problem, item, not index) for index, item in enumerate(shapes)]
    if not np.isfinite(optima[0].squares):
        raise create_domain_error(mean, problem.x, shapes[0])
    return [item for item in optima if item.deviance < optima[0].deviance + MAX_DEVIANCE_GAP]


def sample_problem(problem: CurveProblem) -> CurveProblem:
    """Return about `SAMPLE_ROWS` rows, whatever their order, with each input's extremes."""
    if len(problem.y) <= SAMPLE_ROWS:
        return problem
    columns = list(problem.mean.inputs.read_columns(problem.x).values())
    order = np.argsort(
        problem.y + np.ptp(problem.y) * 1e-6 * columns[0] / (np.ptp(columns[0]) or 1)
    )
    rows = order[create_rng().choice(len(order), SAMPLE_ROWS, replace=False)]
    extremes = [index for values in columns for index in (values.argmin(), values.argmax())]
    return problem.take_rows(np.union1d(rows, extremes))


class _GlobalSearch:
    """Screens many draws, descends from the best, then redraws parts of the best minima."""

    def __init__(self, problem: CurveProblem) -> None:
        self.problem, self.mean = problem, problem.mean
        self.sample, self.sampler = sample_problem(problem), StartSampler(problem)
        name_count = len(self.sampler.columns)
        # A named curve's priors already place the draws well, and its minima are few.
        self.is_thorough = self.sampler.has_open_priors or not self.mean.options.curve
        draw_count = 500 * name_count if self.is_thorough else min(40 * 8 ** (name_count - 1), 400)
        draw_count = max(draw_count, self.sampler.frequency_count)
        self.draw_count = min(draw_count, MAX_DRAW_CELLS // len(self.sample.y))
        self.start_count = (12 if self.is_thorough else 4) * name_count

    def find_minima(self) -> Floats:
        shapes, squares = self._descend(self.sample, self.sampler.draw_shapes(self.draw_count))
        if not np.isfinite(squares[0]):
            return shapes[:1]
        if len(self.sampler.columns) < self.mean.shape_count:
            shapes, squares = self._merge(shapes, squares, self._search_levels(shapes[0]))
        idle_count = 0
        for _ in range(MAX_ROUNDS if self.is_thorough and len(self.sampler.columns) > 1 else 0):
            previous = squares[0]
            shapes, squares = self._merge(shapes, squares, self._redraw_parts(shapes))
            idle_count = idle_count + 1 if squares[0] > previous * (1 - 1e-4) else 0
            if idle_count == MAX_IDLE_ROUNDS or squares[0] < self.sample.rounding_squares:
                break
        deviances = self.sample.compute_deviance(squares)
        shapes = shapes[deviances <= deviances[0] + 2 * MAX_DEVIANCE_GAP]
        if self.sample is not self.problem:
            spectral_starts = self.sampler.list_spectral_starts(self.problem, shapes[0])
            shapes = np.vstack((shapes[: 2 * MAX_OPTIMA], spectral_starts))
            full_squares = compute_squares(self.problem, shapes)
            shapes = shapes[np.argsort(full_squares, kind="stable")]
        shapes = shapes[:MAX_OPTIMA]
        if not self.mean.is_continuous:
            shapes = np.array([self._scan_jumps(item) for item in shapes[:2]])
        shapes, squares = self._minimise(self.problem, shapes, 200, 1e-13)
        shapes = _select_distinct(self.problem, shapes, squares)[0]
        return np.array([self._prefer_positive_signs(item) for item in shapes])

    def _minimise(
        self,
        problem: CurveProblem,
        shapes: Floats,
        step_count: int,
        tolerance: float,
        is_free: Flags | bool = True,
    ) -> tuple[Floats, Floats]:
        return minimise_squares(
            problem, shapes, step_count, tolerance, is_free, self.sampler.find_aliased
        )

    def _screen_draws(self, problem: CurveProblem, draws: Floats, count: int) -> Floats:
        squares = compute_squares(problem, draws)
        squares[self.sampler.find_aliased(draws)] = np.inf
        order = np.argsort(squares, kind="stable")
        return draws[order[: max(1, min(count, np.isfinite(squares).sum()))]]

    def _descend(
        self, problem: CurveProblem, draws: Floats, is_free: Flags | bool = True
    ) -> tuple[Floats, Floats]:
        """Return the distinct minima reached from the best `draws`, best first."""
        shapes = self._screen_draws(problem, draws, self.start_count)
        shapes, squares = self._minimise(problem, shapes, 15, 1e-4, is_free)
        shapes, squares = _select_distinct(problem, shapes, squares)
        if self.is_thorough:
            shapes = shapes[: self.start_count // 3]
            shapes, squares = _select_distinct(
                problem, *self._minimise(problem, shapes, 30, 1e-6, is_free)
            )
        return shapes, squares

    def _merge(self, shapes: Floats, squares: Floats, starts: Floats) -> tuple[Floats, Floats]:
        new_shapes, new_squares = self._descend(self.sample, starts)
        return _select_distinct(
            self.sample, np.vstack((shapes, new_shapes)), np.append(squares, new_squares)
        )

    def _search_levels(self, best: Floats) -> Floats:
        """Search each level's own shapes on its rows alone, and combine the results."""
        parameters = self.mean.parameters[self.mean.amplitude_count :]
        combined = best.copy()
        for level, indicator in enumerate(self.mean.inputs.get_indicators(self.problem.x).T):
            if len(rows := np.flatnonzero(indicator)):
                is_free = np.array([parameter.level == level for parameter in parameters])
                draws = np.where(is_free, self.sampler.draw_shapes(self.draw_count), best)
                problem = sample_problem(self.problem.take_rows(rows))
                shapes = self._descend(problem, np.vstack((best, draws)), is_free)[0]
                combined[is_free] = shapes[0, is_free]
        return combined[None]

    def _redraw_parts(self, shapes: Floats) -> Floats:
        """Redraw one term, or a few parameters, of the best minima, and keep the rest.

        That separates overlapping peaks, which one broad term had covered together.
        """
        rng, columns, starts = self.sampler.rng, self.sampler.columns, []
        parts = [
            *self._list_terms(),
            *(rng.choice(list(columns), size, replace=False).tolist() for size in (1, 2)),
        ]
        draw_count = max(
            self.draw_count // len(parts), min(self.sampler.frequency_count, self.draw_count)
        )
        for part in parts:
            redrawn = np.concatenate([columns[name] for name in part])
            for parents in (shapes[:1], shapes[:MAX_OPTIMA]):
                draws = parents[rng.integers(len(parents), size=draw_count // 2 + 1)]
                draws[:, redrawn] = self.sampler.draw_shapes(len(draws))[:, redrawn]
                start_count = max(1, self.start_count // (2 * len(parts)))
                starts.append(self._screen_draws(self.sample, draws, start_count))
        return np.vstack(starts)

    def _list_terms(self) -> list[list[str]]:
        """List the shape names in each feature, or all of them if there is no feature."""
        parts = [
            [name for name in list_symbols(feature) if name in self.sampler.columns]
            for feature in self.mean.features
        ]
        distinct = {frozenset(part): part for part in parts if part}
        return list(distinct.values()) or [list(self.sampler.columns)]

    def _scan_jumps(self, shapes: Floats) -> Floats:
        """Move each jump, which has no gradient, to the middle of the best gap between inputs."""
        shapes, grid_size = shapes.copy(), max(16, MAX_SCAN_CELLS // len(self.problem.y))
        inputs = self.mean.inputs
        x, indicators = (
            inputs.read_columns(self.problem.x)["x"],
            inputs.get_indicators(self.problem.x),
        )
        for index, parameter in enumerate(self.mean.parameters[self.mean.amplitude_count :]):
            if parameter.name not in self.mean.jump_names:
                continue
            values = np.unique(
                x if parameter.level is None else x[indicators[:, parameter.level] > 0]
            )
            prior, gaps = self.mean.priors[index], (values[1:] + values[:-1]) / 2
            gaps = gaps[(gaps >= prior.low) & (gaps <= prior.high)]
            while len(gaps):
                stride = -(-len(gaps) // grid_size)
                draws = np.tile(shapes, (len(gaps[::stride]), 1))
                draws[:, index] = gaps[::stride]
                best = int(compute_squares(self.problem, draws).argmin())
                shapes = draws[best]
                gaps = (
                    gaps[max(best - 2, 0) * stride : (best + 2) * stride]
                    if stride > 1
                    else gaps[:0]
                )
        return shapes

    def _prefer_positive_signs(self, shapes: Floats) -> Floats:
        """Flip each negative shape whose sign does not matter, such as a width that is squared."""
        for index in np.flatnonzero(shapes < 0):
            if isinstance(self.mean.priors[index], MagnitudePrior):
                flipped = shapes.copy()
                flipped[index] *= -1
                before, after = project_target(self.sample, np.array([shapes, flipped])).residuals
                if (
                    np.abs(after - before).max()
                    <= 1e-12 * np.abs(self.sample.y * self.sample.sqrt_weights).max()
                ):
                    shapes = flipped
        return shapes


@ignore_float_errors
def _select_distinct(
    problem: CurveProblem, shapes: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """Sort the minima, and keep one of each set that gives the same curve."""
    order = np.argsort(squares, kind="stable")
    if len(order) > 1:
        residuals = project_target(problem, shapes).residuals
        threshold = (
            SAME_FIT_DISTANCE * (squares[order[0]] + problem.rounding_squares) / len(problem.y)
        )
        retained_indices = [order[0]]
        for index in order[1 : np.isfinite(squares).sum()]:
            if (
                np.square(residuals[retained_indices] - residuals[index]).sum(axis=1).min()
                > threshold
            ):
                retained_indices.append(index)
        order = np.array(retained_indices)
    return shapes[order], squares[order]


def _finish_optimum(problem: CurveProblem, shapes: Floats, is_best: bool) -> CurveOptimum:
    projection = project_target(problem, shapes[None])
    values, squares = projection.values[0], float(projection.squares[0])
    for _ in range(2 if is_best and len(shapes) and np.isfinite(squares) else 0):
        # Sums of squares resolve only half of the digits, so Newton's method supplies the rest.
        step = _compute_newton_step(problem, values, projection.residuals[0])
        shapes = ShapeBounds(problem.mean).apply_steps(values[problem.linear_count :], step)
        projection = project_target(problem, shapes[None])
        if not projection.squares[0] <= squares * (1 + 1e-11):
            break
        values, squares = projection.values[0], float(projection.squares[0])
    values[problem.fixed_count :] = problem.mean.sort_terms(values[problem.fixed_count :])
    return CurveOptimum(values, squares, float(problem.compute_deviance(squares)))


@ignore_float_errors
def _compute_newton_step(problem: CurveProblem, values: Floats, residuals: Floats) -> Floats:
    """Compute the shapes' part of the exact Newton step, or 0 where it is not finite."""
    jacobian = problem.compute_jacobian(values) * problem.sqrt_weights
    hessian = jacobian @ jacobian.T - problem.compute_hessian(
        values, residuals * problem.sqrt_weights
    )
    norms = np.maximum(np.linalg.norm(jacobian, axis=1), 1e-150)
    hessian, gradient = hessian / norms / norms[:, None], jacobian @ residuals / norms
    if not (np.isfinite(hessian).all() and np.isfinite(gradient).all()):
        return np.zeros(problem.mean.shape_count)
    return (np.linalg.lstsq(hessian, gradient, rcond=1e-13)[0] / norms)[problem.linear_count :]
