"""Each input's partial dependence over its fitted range, and the inputs ordered by strength."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input, convert_to_timestamp
from evidencelab.data.table import Kind
from evidencelab.errors import InputError
from evidencelab.formatting import format_list, format_number
from evidencelab.inference.results import compute_midpoints
from evidencelab.study.exploration.curves import PlotModel, compute_axis_coordinates
from evidencelab.study.exploration.effects import (
    RANKING_ROWS,
    RANKING_STEPS,
    Background,
    choose_background,
    get_grid_slices,
    predict_effects,
)
from evidencelab.study.exploration.plot_target import Curve

EFFECT_STEPS = 80


@dataclass(frozen=True, eq=False)
class Effect:
    """The partial dependence `curve` at each value of `grid`, in the plot units of `input`."""

    input: Input
    grid: Floats
    curve: Curve


def get_input(plot_model: PlotModel, name: str) -> Input:
    """Return the study's input called `name`; raise InputError if there is none."""
    design = plot_model.design
    if name not in design.names:
        choices = format_list(design.names, 20) or "none"
        raise InputError(f"“{name}” is not an input of this run; its inputs are {choices}.")
    return design.inputs[design.names.index(name)]


def format_input_value(model_input: Input, coordinate: float) -> str:
    """Format a value in plot units as a level's name, an ISO date or a number."""
    if model_input.levels:
        return model_input.levels[int(coordinate)]
    if model_input.kind is Kind.DATE:
        return str(np.datetime_as_string(convert_to_timestamp(coordinate), "auto"))
    text = format_number(coordinate, 4).replace(",", "")
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def get_fitted_coordinates(plot_model: PlotModel, model_input: Input) -> Floats:
    return compute_axis_coordinates(plot_model.design, model_input, plot_model.design.x)


def build_effect_grid(plot_model: PlotModel, model_input: Input) -> Floats:
    """Build a grid of every level, or from the lowest to the highest fitted value."""
    grid = plot_model.build_grid(model_input, EFFECT_STEPS, 5 * EFFECT_STEPS)
    if model_input.levels:
        return grid
    values = get_fitted_coordinates(plot_model, model_input)
    return np.unique(np.clip(grid, values.min(), values.max()))


def compute_effects(
    plot_model: PlotModel, inputs: Sequence[Input]
) -> tuple[list[Effect], Background]:
    """Compute the effect of each of `inputs`, and return the rows that were averaged over."""
    grids = [{column: build_effect_grid(plot_model, column)} for column in inputs]
    background = choose_background(plot_model, grids)
    curve = plot_model.target.build_curve(predict_effects(plot_model, grids, background))
    triples = zip(inputs, grids, get_grid_slices(grids), strict=True)
    effects = [
        Effect(column, grid[column], curve.select_points(points))
        for column, grid, points in triples
    ]
    return effects, background


def rank_inputs(plot_model: PlotModel) -> list[Input]:
    """Sort the inputs by the variance of their effects over the fitted rows, largest first."""
    inputs = plot_model.inputs
    if len(inputs) < 2:
        return inputs
    if not plot_model.is_average and (structure := plot_model.fits[0].structure):
        shares = {summary.name: summary.variance_share for summary in structure.inputs}
        return sorted(inputs, key=lambda column: -shares.get(column.name, 0.0))
    plot_data = plot_model.build_plot_data(RANKING_ROWS)
    fitted_x, grids, row_counts = plot_data.x[~plot_data.excluded], [], []
    for column in inputs:
        values = compute_axis_coordinates(plot_model.design, column, fitted_x)
        if not column.levels:
            values = np.quantile(values, compute_midpoints(RANKING_STEPS))
        grid, counts = np.unique(values, return_counts=True)
        grids.append({column: grid})
        row_counts.append(counts)
    background = choose_background(plot_model, grids)
    prediction = predict_effects(plot_model, grids, background, False)
    means = np.atleast_2d(plot_model.target.get_means(prediction))
    variances = [
        np.atleast_2d(np.cov(means[:, points], aweights=counts, bias=True)).trace()
        for points, counts in zip(get_grid_slices(grids), row_counts, strict=True)
    ]
    return [inputs[index] for index in np.argsort(np.negative(variances), kind="stable")]
