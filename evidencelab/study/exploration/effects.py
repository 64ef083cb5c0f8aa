"""Partial dependence: the prediction averaged over the fitted values of the other inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.data.design import Design
from evidencelab.data.input_encoding import POPULATION_CODE, Input
from evidencelab.inference.prediction import Prediction
from evidencelab.inference.protocols import Predictor
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.models.model import Covariance
from evidencelab.models.separation import is_separable
from evidencelab.study.exploration.curves import (
    PlotModel,
    build_varied_rows,
    compute_axis_coordinates,
)

MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS = 16, 1_000
MAX_BACKGROUND_CELLS = 4e6
"""For one array of background rows × features."""
MAX_TOTAL_CELLS = 2e8
"""For all the feature or kernel values of one figure."""
DENSE_CELL_COST, LINK_CELL_COST = 4, 10
MIN_ROWS_PER_CONSTRAINT = 4
RANKING_STEPS, RANKING_ROWS = 16, 20_000

type Grid = dict[Input, Floats]
"""The values of the varied inputs at each grid point."""


@dataclass(frozen=True, eq=False)
class Background:
    """The rows that are averaged over, in the study's columns, and weights that sum to 1."""

    x: Floats
    weights: Floats


def choose_background(plot_model: PlotModel, grids: Sequence[Grid]) -> Background:
    """Return all the fitted rows, or a seeded sample if evaluating `grids` on all is slow."""
    design, point_count = plot_model.design, sum(len(next(iter(grid.values()))) for grid in grids)
    cell_count, max_feature_count = 0.0, 1.0
    for predictor in plot_model.predictors:
        all_separable = all(
            is_separable(bound_component.component)
            for bound_component in predictor.model.components
        )
        for node in predictor.nodes:
            feature_counts = Covariance(predictor.model, node.point).feature_counts
            member_counts = zip(predictor.model.components, feature_counts, strict=True)
            feature_count = sum(
                size if bound_component.component.has_weights else min(size, design.row_count)
                for bound_component, size in member_counts
            )
            feature_count = min(feature_count, 100) if predictor.design.is_curve else feature_count
            feature_count += predictor.design.x.shape[1]
            cell_count += feature_count * (
                len(grids) if all_separable else DENSE_CELL_COST * point_count
            )
            max_feature_count = max(max_feature_count, feature_count)
            if not predictor.model.has_closed_form:  # the link is applied to every pair
                pair_count = point_count * max(len(design.target_levels) - 1, 1) ** 2
                cell_count += LINK_CELL_COST * pair_count
                max_feature_count = max(max_feature_count, pair_count)
    max_rows = min(MAX_TOTAL_CELLS / max(cell_count, 1), MAX_BACKGROUND_CELLS / max_feature_count)
    row_count = int(np.clip(max_rows, MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS))
    return sample_background(design, row_count)


def sample_background(design: Design, row_count: int) -> Background:
    """Return a seeded sample of at most `row_count` rows, with every group at the population."""
    if row_count >= design.row_count:
        weights = np.full(design.row_count, 1 / design.row_count)
        return Background(_set_groups_to_population(design, design.x), weights)
    rows = np.sort(create_rng().choice(design.row_count, row_count, replace=False))
    x = _set_groups_to_population(design, design.x[rows])
    return Background(x, _calibrate_weights(design, rows))


def _set_groups_to_population(design: Design, x: Floats) -> Floats:
    """Averaging over the fitted levels would omit the error of having sampled those levels."""
    x = x.copy()
    x[:, design.get_column_indices([i.name for i in design.inputs if i.is_group])] = POPULATION_CODE
    return x


def predict_effects(
    plot_model: PlotModel,
    grids: Sequence[Grid],
    background: Background,
    return_variance: bool = True,
) -> Prediction:
    """Predict the partial dependence at the points of all `grids`, concatenated."""
    return_variance = return_variance or any(
        predictor.model.spec.log_target for predictor in plot_model.predictors
    )
    predictions = [
        _predict_model_effects(plot_model.design, predictor, grids, background, return_variance)
        for predictor in plot_model.predictors
    ]
    return Prediction.average_predictions(predictions, list(plot_model.model_weights.values()))


def get_grid_slices(grids: Sequence[Grid]) -> list[slice]:
    """Return the slice of each of `grids` in their concatenated points."""
    sizes = [len(next(iter(grid.values()))) for grid in grids]
    return [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]


def measure_effect_sizes(plot_model: PlotModel) -> dict[Input, float]:
    """Measure the range of each input's effect over its central 90% of values, largest first."""
    plot_data, levels = (
        plot_model.build_plot_data(RANKING_ROWS),
        np.linspace(0.05, 0.95, RANKING_STEPS),
    )
    fitted_x, grids = plot_data.x[~plot_data.excluded], []
    for model_input in plot_model.inputs:
        values = compute_axis_coordinates(plot_model.design, model_input, fitted_x)
        values = values if model_input.levels else np.quantile(values, levels, method="nearest")
        grids.append({model_input: np.unique(values)})
    background = choose_background(plot_model, grids)
    means = plot_model.target.get_means(predict_effects(plot_model, grids, background, False))
    ranges = (float(np.ptp(means[..., points], axis=-1).max()) for points in get_grid_slices(grids))
    return dict(sorted(zip(plot_model.inputs, ranges, strict=True), key=lambda pair: -pair[1]))


def _predict_model_effects(
    design: Design,
    predictor: Predictor,
    grids: Sequence[Grid],
    background: Background,
    return_variance: bool,
) -> Prediction:
    model_design, columns = predictor.design, design.get_column_indices(predictor.design.names)
    z = model_design.standardise_inputs(background.x[:, columns])

    def build_averaging(grid: Grid) -> Averaging:
        varied = np.isin(
            columns, design.get_column_indices([model_input.name for model_input in grid])
        )
        points = model_design.standardise_inputs(build_varied_rows(design, grid)[:, columns])
        return Averaging(points * varied, z * ~varied, background.weights, varied)

    return predictor.predict_averages(lambda: map(build_averaging, grids), return_variance)


def _calibrate_weights(design: Design, rows: Floats) -> Floats:
    """Near-equal weights that give the sampled `rows` the table's column means.

    This removes the sampling error of an additive linear fit, and most of any other's.
    """
    target = (design.y[rows] - design.y.mean()) / (design.y[rows].std() or 1.0)
    deviations = target[:, None]
    if MIN_ROWS_PER_CONSTRAINT * design.x.shape[1] < len(rows):
        deviations = np.column_stack((design.standardise_inputs(design.x[rows]), target))
    error = deviations.mean(axis=0)
    correction = np.linalg.lstsq((deviations - error).T, error, rcond=1e-6)[0]
    weights = np.maximum(1 / len(rows) - correction, 0)
    return weights / weights.sum()
