"""The fit of a model within each level of a group, along one input."""

from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.input_encoding import POPULATION_CODE, Input
from evidencelab.models.spec import parse_spec
from evidencelab.study.exploration.curve_levels import CurveAxis
from evidencelab.study.exploration.curves import PlotData, PlotModel, build_varied_rows
from evidencelab.study.exploration.plot_target import Curve

MAX_ROWS = 200_000
CURVE_STEPS = 60


@dataclass(frozen=True, eq=False)
class LevelFit:
    """One level's `curve` on `grid`, which spans its rows; `indices` index the `PlotData`."""

    label: str
    indices: Integers
    grid: Floats
    curve: Curve


@dataclass(frozen=True, eq=False)
class GroupFits:
    """The fits of some levels of `group`, by increasing mean, and the population's curve."""

    group: Input
    plot_data: PlotData
    levels: list[LevelFit]
    population: Curve


def choose_group_axes(subject: PlotModel) -> tuple[Input, Input] | None:
    """Choose the group and the numeric input to plot, or return None if either is missing.

    An input with a random slope comes first, and then the one that follows the target most closely
    within the levels.
    """
    numeric_inputs = [item for item in subject.inputs if not item.levels]
    if not (subject.groups and numeric_inputs) or subject.target.has_level_curves:
        return None
    products = [term for fit in subject.fits for term in parse_spec(fit.spec).terms if term.factors]
    multiplied = {name for term in products for leaf in term.leaves for name in leaf.inputs or ()}
    group = max(subject.groups, key=lambda item: (item.name in multiplied, len(item.levels)))
    design = subject.design
    codes = design.get_input_values(group.name).astype(np.intp)
    deviations = design.y - (np.bincount(codes, design.y) / np.bincount(codes))[codes]

    def rate_input(item: Input) -> tuple[bool, float]:
        z = design.z[:, design.get_column_indices([item.name])[0]]
        return item.name in multiplied, abs(float(z @ deviations))

    return group, max(numeric_inputs, key=rate_input)


def predict_group_fits(
    subject: PlotModel,
    group: Input,
    axis_input: Input,
    max_levels: int,
    axis: CurveAxis | None = None,
) -> GroupFits:
    """Predict up to `max_levels` levels, spread evenly over the order of their mean targets.

    The other inputs are at their means within each level, and at their overall means for the
    population. Another group counts only in a level that lies within one of its own. `axis`
    sets the spacing of the curves' grids.
    """
    design, plot_data = subject.design, subject.build_plot_data(MAX_ROWS, axis_input)
    plot_data = axis.adapt_grid(plot_data) if axis else plot_data
    used_count = len(plot_data.used_y)
    codes = plot_data.x[:used_count, design.get_column_indices([group.name])[0]].astype(np.intp)
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    order = present[np.argsort(np.bincount(codes, plot_data.used_y)[present] / counts[present])]
    shown = order[np.linspace(0, len(order) - 1, min(len(order), max_levels)).round().astype(int)]
    axis_column = design.get_column_indices([axis_input.name])[0]
    code_columns = design.get_column_indices([item.name for item in design.inputs if item.is_group])
    all_indices, blocks = [np.flatnonzero(codes == code) for code in shown], []
    grids = [_slice_grid(plot_data.grid, plot_data.axis_coordinates[i]) for i in all_indices]
    for indices, grid in zip(all_indices, grids, strict=True):
        x = plot_data.x[indices]
        centre, is_constant = x.mean(axis=0), np.ptp(x[:, code_columns], axis=0) == 0
        centre[code_columns] = np.where(is_constant, x[0, code_columns], POPULATION_CODE)
        block = np.tile(centre, (CURVE_STEPS, 1))
        block[:, axis_column] = build_varied_rows(design, {axis_input: grid})[:, axis_column]
        blocks.append(block)
    population_x = build_varied_rows(design, {axis_input: plot_data.grid})
    curves = subject.predict_curve(np.vstack([*blocks, population_x]))
    levels = [
        LevelFit(
            group.levels[code],
            indices,
            grid,
            curves.select_points(slice(index * CURVE_STEPS, (index + 1) * CURVE_STEPS)),
        )
        for index, (code, indices, grid) in enumerate(zip(shown, all_indices, grids, strict=True))
    ]
    population = curves.select_points(slice(len(shown) * CURVE_STEPS, None))
    return GroupFits(group, plot_data, levels, population)


def _slice_grid(grid: Floats, values: Floats) -> Floats:
    """Return `CURVE_STEPS` points that span `values` and are spaced as `grid` is."""
    indices = np.arange(len(grid))
    first, last = np.interp([values.min(), values.max()], grid, indices)
    return np.interp(np.linspace(first, last, CURVE_STEPS), indices, grid)
