"""Inverse prediction: the values of a model's one numeric input that give a target value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.data.input_encoding import POPULATION_CODE, Input
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_list, format_number
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.prediction import Band
from evidencelab.study.exploration.curve_levels import get_by_names
from evidencelab.study.exploration.curves import PlotModel, build_varied_rows
from evidencelab.study.run import Run

if TYPE_CHECKING:
    import pandas as pd

GRID_STEPS, REFINEMENT_STEPS = 200, 16
MAX_LEVEL_COMBINATIONS = 100
RESULT_COLUMNS = ("estimate", "lower", "upper", "reason")


@dataclass(frozen=True)
class Solution:
    """The input at which the curve of `levels` equals `value`; NaN unless there is exactly one.

    `lower` and `upper` are infinite where the interval extends beyond the data.
    """

    value: float
    levels: tuple[str, ...]
    estimate: float
    lower: float
    upper: float
    reason: str


@dataclass(frozen=True, eq=False)
class Inversion:
    """`solutions` are ordered by value, then by the levels of `categories`.

    `input_range` is that of the fitted rows. A date is in days since 1970.
    """

    target: str
    input: Input
    input_range: tuple[float, float]
    categories: tuple[str, ...]
    solutions: tuple[Solution, ...]
    model: str
    level: float
    band: Band

    def to_frame(self) -> pd.DataFrame:
        """Return the target's value, each category's level, then `RESULT_COLUMNS`."""
        import pandas as pd

        names = [
            f"{name} (given)" if name in RESULT_COLUMNS else name
            for name in (self.target, *self.categories)
        ]
        rows = [
            (item.value, *item.levels, item.estimate, item.lower, item.upper, item.reason)
            for item in self.solutions
        ]
        frame = pd.DataFrame(rows, columns=[*names, *RESULT_COLUMNS])
        for name in RESULT_COLUMNS[:-1] if self.input.kind is Kind.DATE else ():
            days = frame[name].replace([-math.inf, math.inf], math.nan)
            frame[name] = pd.to_datetime(days, unit="D").dt.round("s")
        return frame


def invert_model(
    run: Run,
    values: Sequence[float] | Floats,
    model: str | None = None,
    level: float = 0.95,
    band: Band | None = None,
) -> Inversion:
    """Solve prediction = value for each of `values`, within the input's fitted range.

    The interval is the range around the solution in which `band`, of probability `level`, contains
    the value. `band` defaults to "observation", or to "function" for a probability or a rate.
    `model` is a spec, "average", or None for the best. Raises InputError unless it has exactly one
    numeric input.
    """
    subject, targets = PlotModel(run, model), _validate_values(values)
    band = _resolve_band(subject, band)
    axis_input, categories, pooled_groups = _resolve_inputs(subject)
    solver = _CurveSolver(subject, axis_input, level, band)
    # A new level adds the variance between levels to a measurement's band.
    group_codes = {
        item: len(item.levels) if band == "observation" else POPULATION_CODE
        for item in pooled_groups
    }
    columns = []
    with limit_blas_threads():
        for codes in product(*(range(len(item.levels)) for item in categories)):
            selected = dict(zip(categories, codes, strict=True))
            labels = tuple(item.levels[code] for item, code in selected.items())
            columns.append(solver.solve_values(targets, selected | group_codes, labels))
    return Inversion(
        subject.design.target,
        axis_input,
        solver.input_range,
        tuple(item.name for item in categories),
        tuple(solution for row in zip(*columns, strict=True) for solution in row),
        model if model and subject.is_average else subject.fits[0].spec,
        level,
        band,
    )


def format_input_value(model_input: Input, value: float, digits: int = 3) -> str:
    if model_input.kind is Kind.DATE and math.isfinite(value):
        return str(np.datetime64(round(value * 1440), "m")).replace("T", " ").removesuffix(" 00:00")
    return format_number(value, digits)


class _CurveSolver:
    """Finds crossings on a grid, subdivides the cells that have one, and interpolates in those."""

    def __init__(self, subject: PlotModel, axis_input: Input, level: float, band: Band) -> None:
        self.subject, self.input, self.level, self.band = subject, axis_input, level, band
        design = subject.design
        x = design.get_input_values(axis_input.name)
        x = np.exp(x) if axis_input.logged else x
        low, high = self.input_range = float(x.min()), float(x.max())
        grids = [subject.build_grid(axis_input, GRID_STEPS), np.array(self.input_range)]
        if low >= 0:  # a dilution series needs equal resolution in each decade
            grids.append(np.geomspace(x[x > 0].min() / (1 if low else 1e3), high, GRID_STEPS))
        self.grid = np.unique(np.clip(np.concatenate(grids), low, high))
        self.digits = 3 + max(0, int(math.log10(max(abs(low), abs(high)) / (high - low))))

    def solve_values(
        self, values: Floats, codes: dict[Input, int], labels: tuple[str, ...]
    ) -> list[Solution]:
        grid, curves = self.grid, self._predict_curves(self.grid, codes)
        crossings = [_find_crossings(curve, values)[1] for curve in curves]
        if len(cells := np.unique(np.concatenate(crossings))):
            points = np.linspace(grid[cells], grid[cells + 1], REFINEMENT_STEPS + 1)[1:-1].ravel()
            grid, order = np.unique(np.append(grid, points), return_index=True)
            curves = np.hstack((curves, self._predict_curves(points, codes)))[:, order]
        roots = [_interpolate_roots(grid, curve, values) for curve in curves]
        return [
            Solution(value, labels, *self._summarise_roots(value, curves, centres, lows + highs))
            for value, centres, lows, highs in zip(values.tolist(), *roots, strict=True)
        ]

    def _predict_curves(self, grid: Floats, codes: dict[Input, int]) -> Floats:
        """Predict the point prediction and the band's two bounds (3 × points)."""
        fixed = {item: np.full(len(grid), float(code)) for item, code in codes.items()}
        x = build_varied_rows(self.subject.design, {self.input: grid} | fixed)
        prediction = self.subject.predict(x)
        return np.array([prediction.mean, *prediction.interval(self.level, self.band)])

    def _summarise_roots(
        self, value: float, curves: Floats, roots: list[float], bounds: list[float]
    ) -> tuple[float, float, float, str]:
        if len(roots) != 1:
            return math.nan, math.nan, math.nan, self._explain_failure(value, curves[0], roots)
        (root,), (low, high) = roots, self.input_range
        ends = [
            limit
            for limit, index in ((-math.inf, 0), (math.inf, -1))
            if curves[1, index] <= value <= curves[2, index]
        ]
        bounds = bounds + ends
        lower = max((bound for bound in bounds if bound <= root), default=root)
        upper = min((bound for bound in bounds if bound >= root), default=root)
        sentences = []
        if sides := [
            f"{side} {self._format_value(limit)}"
            for side, limit, bound in (("below", low, lower), ("above", high, upper))
            if math.isinf(bound)
        ]:
            sentences.append(f"The interval extends beyond the data, {format_list(sides)}.")
        if others := [min(max(item, low), high) for item in bounds if not lower <= item <= upper]:
            text = self._format_value(max(others, key=lambda item: abs(item - root)))
            sentences.append(f"The band also contains the value elsewhere, as far as {text}.")
        return root, lower, upper, " ".join(sentences)

    def _explain_failure(self, value: float, means: Floats, roots: list[float]) -> str:
        if math.isnan(value):
            return "The value is missing."
        if roots:
            texts = format_list([self._format_value(root) for root in roots])
            return f"Several solutions: {self.input.name} = {texts}."
        low, high = np.fmin.reduce(means), np.fmax.reduce(means)
        if low <= value <= high:
            return "No solution: the curve is flat or undefined there."
        side, limit = ("above", high) if value > high else ("below", low)
        extreme = "highest" if value > high else "lowest"
        text = format_number(limit, 4)
        return f"Out of range: {side} the curve's {extreme} value within the data, {text}."

    def _format_value(self, value: float) -> str:
        return format_input_value(self.input, value, self.digits)


def _find_crossings(curve: Floats, values: Floats) -> tuple[Integers, Integers]:
    """Return the index of the value and that of the grid cell, for every crossing."""
    is_defined = np.isfinite(curve[:-1] + curve[1:])
    pairs = [np.empty((2, 0), np.intp)]
    for rows in split_rows(len(values), len(curve)):
        block = values[rows, None]
        # The maximum is crossed from below, so that both ends of the range have a solution.
        is_above = (curve > block) | ((curve == block) & (block == np.fmax.reduce(curve)))
        indices, cells = np.nonzero((is_above[:, :-1] != is_above[:, 1:]) & is_defined)
        pairs.append(np.array([indices + rows.start, cells]))
    value_indices, cell_indices = np.hstack(pairs)
    return value_indices, cell_indices


def _interpolate_roots(grid: Floats, curve: Floats, values: Floats) -> list[list[float]]:
    """List the increasing roots of `curve` = value, for each of `values`."""
    indices, cells = _find_crossings(curve, values)
    fractions = (values[indices] - curve[cells]) / (curve[cells + 1] - curve[cells])
    points = grid[cells] + fractions * (grid[cells + 1] - grid[cells])
    roots: list[list[float]] = [[] for _ in values]
    for index, point in dict.fromkeys(zip(indices.tolist(), points.tolist(), strict=True)):
        roots[index].append(point)
    return roots


def _validate_values(values: Sequence[float] | Floats) -> Floats:
    try:
        targets = np.atleast_1d(np.asarray(values, dtype=float))
    except TypeError, ValueError:
        targets = np.empty((0, 0))
    if targets.ndim != 1:
        raise InputError(f"values must be a number or a list of numbers, not {values!r:.60}.")
    return targets


def _resolve_band(subject: PlotModel, band: Band | None) -> Band:
    target = subject.target
    if target.target_type is TargetType.CATEGORY:
        raise InputError(
            f"“{subject.design.target}” has several classes, so no one curve can be inverted; "
            "use a binary or a numeric target."
        )
    is_measured = target.target_type is not TargetType.BINARY and not target.size_column
    if band == "observation" and not is_measured:
        raise InputError("A probability or a rate is not one observation; use band=function.")
    return band or ("observation" if is_measured else "function")


def _resolve_inputs(subject: PlotModel) -> tuple[Input, list[Input], list[Input]]:
    """Return the numeric input, the categories with a curve per level, and the other groups."""
    names = {name for fit in subject.fits for name in fit.inputs}
    inputs = [item for item in subject.design.inputs if item.name in names]
    numeric_inputs = [item for item in inputs if not item.levels]
    title = "The model average" if subject.is_average else subject.fits[0].spec
    if len(numeric_inputs) != 1:
        listed = format_list([item.name for item in numeric_inputs]) or "none"
        raise InputError(
            f"Inversion needs a model of one numeric input, and {title} has {listed}; "
            "choose another model."
        )
    by_names = {name for fit in subject.fits for name in get_by_names(fit)}
    groups = [item for item in inputs if item.is_group and item.name not in by_names]
    categories = [item for item in inputs if item.levels and item not in groups]
    if (count := math.prod(len(item.levels) for item in categories)) > MAX_LEVEL_COMBINATIONS:
        raise InputError(
            f"{title} has {count:,} combinations of levels, and at most {MAX_LEVEL_COMBINATIONS} "
            "can be inverted; choose a model with fewer categories."
        )
    return numeric_inputs[0], categories, groups
