"""The data for plotting a fit: rows, a grid along an input, and predictions at both."""

import math
from collections.abc import Collection, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers, create_rng
from evidencelab.data.design import Design
from evidencelab.data.input_encoding import POPULATION_CODE, Input, encode_inputs
from evidencelab.inference.prediction import Prediction
from evidencelab.inference.protocols import Predictor
from evidencelab.models.grids.sampling_grid import find_seasonal_grid
from evidencelab.models.model import Covariance
from evidencelab.study.averaging import AVERAGE, get_model_weights, predict_average
from evidencelab.study.exploration.coordinates import Coordinates, Values
from evidencelab.study.exploration.noise import predict_noise, select_noise_models
from evidencelab.study.exploration.plot_target import Curve, PlotTarget
from evidencelab.study.run import Run

if TYPE_CHECKING:
    from evidencelab.inference.laplace.predictor import LaplacePredictor

GRID_MARGIN = 0.02
MIN_STEPS, MAX_STEPS, STEPS_PER_RESOLUTION = 300, 3_000, 5
MAX_DENSE_DRAW_STEPS = 600
MAX_BASES = 200
MAX_PREDICTION_CELLS = 6e7
CUBATURE_CELLS = 100
MAX_MIXTURE_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class PlotData:
    """The rows to plot: their table indices, inputs, targets and exclusion flags.

    Along `input`, `axis_coordinates` and `grid` are in plot units: unlogged, or the level index of
    a category. `y` is divided by any `sizes`. `censoring` covers the fitted rows, which come first.
    """

    rows: Integers
    x: Floats
    y: Floats
    excluded: Flags
    is_sampled: bool
    input: Input | None
    axis_coordinates: Floats
    grid: Floats
    target: PlotTarget
    sizes: Floats | None
    censoring: Integers | None

    @cached_property
    def used_y(self) -> Floats:
        return self.y[: len(self.y) - np.count_nonzero(self.excluded)]

    def replace_input(self, design: Design, axis_input: Input, grid: Floats) -> PlotData:
        coordinates = compute_axis_coordinates(design, axis_input, self.x)
        return replace(self, input=axis_input, axis_coordinates=coordinates, grid=grid)

    def interpolate_curve(self, values: Floats) -> Floats:
        """Interpolate `values`, whose last axis follows `grid`, at each row."""
        return np.apply_along_axis(partial(np.interp, self.axis_coordinates, self.grid), -1, values)


class PlotModel:
    """One model, the model average, or one model's plug-in fit at `values`.

    Every `x` has the columns of the study's design.
    """

    def __init__(self, run: Run, model: str | None, values: Values | None = None) -> None:
        self.run, self.design, self.values = run, run.study.design, values
        self.model_weights = get_model_weights(run.result, model)
        self.fits = [run.result.get_model(spec) for spec in self.model_weights]
        self.is_average = model == AVERAGE
        self.predictors = [self._create_predictor(spec) for spec in self.model_weights]
        used_names = {name for fit in self.fits for name in fit.inputs}
        self.groups = [i for i in self.design.inputs if i.is_group and i.name in used_names]
        logged = {name for p in self.predictors for name in p.model.spec.logged_inputs}
        self._logged_names = [
            i.name for i in self.design.inputs if i.name in logged and not i.logged
        ]
        self.inputs = [
            replace(item, logged=True) if item.name in logged else item
            for item in select_axis_inputs(self.design.inputs, used_names)
        ]
        """The inputs of the axes. One is also marked `logged` if a model takes its logarithm."""
        self.target = PlotTarget.from_design(self.design, run.result.settings.size_column)
        self.noise_indices = select_noise_models(self.fits, list(self.model_weights.values()))
        """The indices in `fits` of the models that `predict_noise` averages."""

    @property
    def input(self) -> Input | None:
        """The only input, if the fit is a curve."""
        return self.inputs[0] if len(self.inputs) == 1 else None

    @property
    def is_plug_in(self) -> bool:
        return self.values is not None or all(fit.log_evidence is None for fit in self.fits)

    def use_optimum_if_slow(self) -> bool:
        """Switch to plug-in predictors if the mixtures are slow, and return whether it did."""
        if self.is_plug_in or sum(map(_estimate_seconds, self.predictors)) < MAX_MIXTURE_SECONDS:
            return False
        self.predictors = [
            self.run.get_predictor(spec, at_optimum=True) for spec in self.model_weights
        ]
        return True

    def predict(self, x: Floats, return_variance: bool = True) -> Prediction:
        weights = list(self.model_weights.values())
        return predict_average(
            self.design, self.predictors, weights, x, return_variance, self.is_average
        )

    def predict_means(self, x: Floats) -> Floats:
        return self.target.get_means(self.predict(x, return_variance=False))

    def predict_curve(self, x: Floats) -> Curve:
        return self.target.build_curve(self.predict(x))

    def predict_noise(self, x: Floats) -> Curve | None:
        """Predict the noise's standard deviation, or return None if it does not vary."""
        if not self.noise_indices:
            return None
        all_weights = list(self.model_weights.values())
        weights = [all_weights[index] for index in self.noise_indices]
        predictors = [self.predictors[index] for index in self.noise_indices]
        return predict_noise(self.design, predictors, weights, x)

    def select_model_columns(self, x: Floats) -> Floats:
        names = self.predictors[0].design.names
        return x if names == self.design.names else x[:, self.design.get_column_indices(names)]

    def estimate_max_rows(self) -> int:
        """Estimate how many rows can be predicted within `MAX_PREDICTION_CELLS`."""
        cell_count = 0.0
        for predictor in self.predictors:
            for node in predictor.nodes:
                feature_count = predictor.create_plan(node).prediction_width
                cell_count += feature_count + len(node.weights) * (
                    30 if predictor.model.spec.log_target else 1
                )
                if not predictor.model.has_closed_form:  # its mean needs each latent variance
                    level_count = max(len(self.target.levels) - 1, 1)
                    cell_count += level_count**2 * (CUBATURE_CELLS + feature_count**2 / 30)
        return max(2_000, int(MAX_PREDICTION_CELLS / cell_count))

    def build_plot_data(
        self, max_rows: float = math.inf, axis_input: Input | None = None
    ) -> PlotData:
        """Sample up to `max_rows` fitted rows, then append the complete excluded rows."""
        study, design, table = self.run.study, self.design, self.run.table
        selection: Integers | slice = slice(None)
        if is_sampled := design.row_count > max_rows:
            selection = np.sort(create_rng().choice(design.row_count, int(max_rows), replace=False))
        rows, x, y = study.rows[selection], design.x[selection], design.y[selection]
        sizes, censoring = (
            None if values is None else values[selection]
            for values in (design.sizes, design.censoring)
        )
        used_count = len(rows)
        if (excluded_rows := study.dropped.get("excluded")) is not None:
            excluded_rows = excluded_rows[: int(min(max_rows, len(excluded_rows)))]
            frame = table.frame.iloc[excluded_rows]
            excluded_x = encode_inputs(design.inputs, frame)[0]
            excluded_y, excluded_sizes = self.target.encode_rows(frame, design.target)
            is_complete = np.isfinite(excluded_x).all(axis=1) & np.isfinite(excluded_y)
            logged_columns = design.get_column_indices(self._logged_names)
            is_complete &= (excluded_x[:, logged_columns] > 0).all(axis=1)
            rows, y = (
                np.append(rows, excluded_rows[is_complete]),
                np.append(y, excluded_y[is_complete]),
            )
            x = np.vstack((x, excluded_x[is_complete]))
            sizes = None if sizes is None else np.append(sizes, excluded_sizes[is_complete])
        axis_coordinates = (
            np.empty(0) if axis_input is None else compute_axis_coordinates(design, axis_input, x)
        )
        grid = np.empty(0) if axis_input is None else self.build_grid(axis_input)
        return PlotData(
            rows,
            x,
            y if sizes is None else y / sizes,
            np.arange(len(rows)) >= used_count,
            is_sampled,
            axis_input,
            axis_coordinates,
            grid,
            self.target,
            sizes,
            censoring,
        )

    def build_grid(
        self, axis_input: Input, min_steps: int = MIN_STEPS, max_steps: int = MAX_STEPS
    ) -> Floats:
        """Build axis coordinates along `axis_input` that resolve the narrowest feature."""
        if axis_input.levels:
            return np.arange(float(len(axis_input.levels)))
        column = self.design.get_column_indices([axis_input.name])[0]
        values, scale = self.design.x[:, column], float(self.design.scale[column])
        if is_logged := axis_input.name in self._logged_names:
            values = np.log(values)
            scale = float(values.std()) or 1.0
        low, high = float(values.min()), float(values.max())
        resolution = self._compute_resolution(axis_input, scale) * scale
        periods = (item for fit in self.fits for item in fit.get_hyperparameters("period"))
        for period in () if is_logged or axis_input.logged else periods:
            times = None if period.limit else find_seasonal_grid(values, period.setting)
            # Between the sampled phases of a sharp season, the band would widen to the prior's.
            if times is not None and len(times) <= max_steps and resolution < 2 * np.diff(times)[0]:
                return times
        # More than half a bandwidth outside the data, the intervals widen towards the prior's.
        margin = min(GRID_MARGIN * (high - low), resolution / 2) or 1.0
        required_steps = max(min_steps, STEPS_PER_RESOLUTION * (high - low) / resolution)
        grid = np.linspace(low - margin, high + margin, int(min(required_steps, max_steps)))
        if min_steps < max_steps < required_steps and len(values) <= max_steps:
            grid = np.union1d(grid, values)  # the curve may have a narrow peak at each row
        return np.exp(grid) if is_logged or axis_input.logged else grid

    def sample_functions(
        self, axis_input: Input, grid: Floats, draw_count: int, prior: bool
    ) -> tuple[Floats, Floats]:
        """Return a grid and `draw_count` functions on it; a dense covariance thins `grid`."""
        predictor = self.predictors[0]
        if prior or predictor.create_plan(predictor.nodes[0]).backend.is_dense:
            grid = grid[:: math.ceil(len(grid) / MAX_DENSE_DRAW_STEPS)]
        x = self.select_model_columns(build_varied_rows(self.design, {axis_input: grid}))
        return grid, predictor.sample_functions(x, draw_count, prior)

    def compute_weighted_bases(self, x: Floats) -> Floats:
        """Compute bases × rows of `x`: each basis times its plug-in weight, plus the offset."""
        predictor = self.predictors[0]
        if not self.is_plug_in:
            predictor = self.run.get_predictor(self.fits[0].spec, at_optimum=True)
        model, node = predictor.model, predictor.nodes[0]
        if not (model.has_weights and 0 < Covariance(model, node.point).feature_count <= MAX_BASES):
            return np.empty((0, len(x)))
        posterior: Any = predictor.build_weight_posterior(node)
        z = model.design.standardise_inputs(self.select_model_columns(x))
        if model.has_closed_form:
            bases = (posterior.covariance.compute_features(z) * posterior.weights[0]).T
            bases += model.design.offset
        else:
            latent = posterior.compute_features(z)[0][0][1:] * posterior.weights.T
            bases = posterior.likelihood.to_response(latent[None] + posterior.mean[0])[-1]
        bases /= model.unit
        return np.exp(np.minimum(bases, 700)) if model.spec.log_target else bases

    def _create_predictor(self, spec: str) -> Predictor:
        if self.values is None:
            return self.run.get_predictor(spec)
        engine = self.run.get_engine(spec)
        position = Coordinates.from_model(engine.model).to_position(self.values)
        optimum = self.run.result.get_model(spec).optimum
        return engine.restore_predictor(replace(optimum, **vars(position)))

    def _compute_resolution(self, axis_input: Input, scale: float) -> float:
        """Compute the fit's shortest length scale along `axis_input`, in standard deviations."""
        resolutions = [math.inf]
        for fit, predictor in zip(self.fits, self.predictors, strict=True):
            point = predictor.nodes[0].point if self.values else fit.optimum.point
            for member, shapes, _ in Covariance(predictor.model, point):
                if length := member.component.compute_bandwidths(shapes).get(axis_input.name):
                    resolutions.append(
                        min(
                            length[1] / scale,
                            member.component.compute_resolution(shapes) or math.inf,
                        )
                    )
        return min(resolutions)


def select_axis_inputs(inputs: Sequence[Input], used_names: Collection[str]) -> list[Input]:
    """Select the `inputs` in `used_names`, or else all; groups only if there are no others."""
    ungrouped = [model_input for model_input in inputs if not model_input.is_group] or list(inputs)
    return [model_input for model_input in ungrouped if model_input.name in used_names] or ungrouped


def _estimate_seconds(predictor: Predictor) -> float:
    """Estimate the time to build the posterior at every node."""
    if predictor.model.has_closed_form:
        return sum(predictor.create_plan(node).seconds for node in predictor.nodes)
    objective = cast("LaplacePredictor", predictor).objective
    return sum(objective.estimate_draw_seconds(node.point) for node in predictor.nodes)


def compute_axis_coordinates(design: Design, axis_input: Input, x: Floats) -> Floats:
    index = design.names.index(axis_input.name)
    columns = x[:, design.slices[index]]
    if axis_input.levels and not axis_input.is_group:
        return columns.argmax(axis=1).astype(float)
    return np.exp(columns[:, 0]) if design.inputs[index].logged else columns[:, 0]


def build_varied_rows(design: Design, axis_coordinates: dict[Input, Floats]) -> Floats:
    """Build design rows with some inputs at `axis_coordinates` and the rest at their means.

    A group that is not varied is set to the population.
    """
    row_count = len(next(iter(axis_coordinates.values())))
    x = np.tile(design.centre, (row_count, 1))
    x[:, design.get_column_indices([i.name for i in design.inputs if i.is_group])] = POPULATION_CODE
    for model_input, coordinates in axis_coordinates.items():
        index = design.names.index(model_input.name)
        columns, is_logged = design.slices[index], design.inputs[index].logged
        if model_input.levels and not model_input.is_group:
            x[:, columns] = coordinates[:, None] == np.arange(model_input.column_count)
        else:
            x[:, columns.start] = np.log(coordinates) if is_logged else coordinates
    return x
