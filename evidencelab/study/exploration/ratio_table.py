"""A fit tabulated over ρ = σ_w²/σ_y², from which any σ_w and σ_y follow without a solver.

The mean depends on ρ alone, the function's variance is σ_y² v(ρ), and the evidence needs only
Q(ρ) and D(ρ). All are smooth in log ρ, so a short table gives them to about six digits.
"""

import math
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.protocols import Progress
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import HyperparameterPoint
from evidencelab.study.exploration.coordinates import Coordinates, Position, Score, Values
from evidencelab.study.exploration.curves import PlotData, PlotModel, build_varied_rows
from evidencelab.study.exploration.plot_target import Curve
from evidencelab.study.run import Run

INTERPOLATION_POINTS = 8
LOG_RATIO_STEP, STEPS_PER_SIDE = 0.5, 44
MAX_ROWS = 3_000

type Columns = tuple[Floats, Floats, Floats, Floats, Floats]
"""For each ρ: its log, Q, D, the means and the variances."""

_NODES = np.arange(INTERPOLATION_POINTS)
_OTHER_NODES = np.array([np.delete(_NODES, node) for node in _NODES])
_DENOMINATORS = (_NODES[:, None] - _OTHER_NODES).prod(axis=1)


def interpolate_table(grid: Floats, table: Floats, points: Floats | float) -> Floats:
    """Interpolate `table` at `points` by local Lagrange polynomials, clamped outside `grid`.

    `grid` is evenly spaced along the last axis of `table`, which the axes of `points` replace.
    """
    if len(grid) < INTERPOLATION_POINTS:
        return table[..., np.abs(np.subtract.outer(points, grid)).argmin(axis=-1)]
    fractional_index = np.clip((points - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1)
    first_index = np.clip(
        fractional_index.astype(int) - INTERPOLATION_POINTS // 2 + 1,
        0,
        len(grid) - INTERPOLATION_POINTS,
    )
    weights = (
        np.subtract.outer(fractional_index - first_index, _OTHER_NODES).prod(axis=-1)
        / _DENOMINATORS
    )
    return (table[..., np.add.outer(first_index, _NODES)] * weights).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class PlugInFit:
    """The curves on the grid of a `PlotData`, the prediction for its rows, and the evidence."""

    curve: Curve | None
    fitted: Floats
    score: Score
    noise: Curve | None = None


@dataclass(frozen=True, eq=False)
class RatioTable:
    """Columns follow `log_ratios`. The rows of `means` are the plot's grid, then its data rows."""

    plot_data: PlotData
    coordinates: Coordinates
    noise: GaussianNoise
    log_target: bool
    point: HyperparameterPoint
    log_ratios: Floats
    means: Floats
    log_variances: Floats
    log_quadratic_forms: Floats
    log_determinants: Floats

    def covers_values(self, values: Values) -> bool:
        position = self.coordinates.to_position(values)
        low, high = self.log_ratios[[0, -1]]
        return position.point == self.point and low - 1e-9 <= position.log_ratio <= high + 1e-9

    def evaluate_at(self, values: Values) -> PlugInFit:
        position, unit = self.coordinates.to_position(values), self.coordinates.unit
        means, log_variances, log_quadratic_form, log_determinant = (
            interpolate_table(self.log_ratios, table, position.log_ratio)
            for table in (
                self.means,
                self.log_variances,
                self.log_quadratic_forms,
                self.log_determinants,
            )
        )
        noise, grid_size = position.variance / unit**2, len(self.plot_data.grid)
        components = MixtureComponents(
            weights=np.ones(1),
            centres=means[None, :grid_size] / unit,
            function_scales=noise * np.exp(log_variances)[None],
            noise_scales=np.array([noise]),
            degrees_of_freedom=math.inf,
            log=self.log_target,
        )
        score = Score.from_terms(
            self.noise, math.exp(log_quadratic_form), float(log_determinant), position.variance
        )
        fitted_values = components.to_target(means[grid_size:] / unit)
        return PlugInFit(Curve.from_prediction(Prediction([components])), fitted_values, score)


def build_ratio_table(
    run: Run, model: str | None, values: Values, wide: bool, progress: Progress | None = None
) -> RatioTable:
    """Tabulate the fit at `values`, or if `wide` over the sliders' range of σ_w and σ_y."""
    plot_model, engine = PlotModel(run, model, values), run.get_engine(model)
    assert isinstance(engine, GaussianEngine)  # `build_plug_in_table` serves every engine
    solver = engine.solver
    plot_data, coordinates = (
        plot_model.build_plot_data(MAX_ROWS, plot_model.input),
        Coordinates.from_model(solver.model),
    )
    position = coordinates.to_position(values)
    steps_per_side = STEPS_PER_SIDE if wide and coordinates.component_count else 0
    log_ratios = position.log_ratio + LOG_RATIO_STEP * np.arange(
        -steps_per_side, steps_per_side + 1
    )
    grid = (
        build_varied_rows(plot_model.design, {plot_data.input: plot_data.grid})
        if plot_data.input
        else plot_data.x[:0]
    )
    grid_z, row_z = [
        solver.design.standardise_inputs(plot_model.select_model_columns(x))
        for x in (grid, plot_data.x)
    ]
    columns = (
        None
        if steps_per_side
        else _tabulate_by_cholesky(solver, position, plot_data, grid_z, row_z)
    )
    log_ratios, quadratic_forms, log_determinants, means, variances = (
        columns
        or _tabulate_by_decomposition(solver, position.point, log_ratios, grid_z, row_z, progress)
    )
    return RatioTable(
        plot_data=plot_data,
        coordinates=coordinates,
        noise=GaussianNoise.from_solver(solver),
        log_target=solver.model.spec.log_target,
        point=position.point,
        log_ratios=log_ratios,
        means=means.T + solver.design.offset,
        log_variances=np.log(np.maximum(variances.T, 1e-300)),
        log_quadratic_forms=np.log(np.maximum(quadratic_forms, 1e-300)),
        log_determinants=log_determinants,
    )


def _tabulate_by_cholesky(
    solver: Solver, position: Position, plot_data: PlotData, grid: Floats, rows: Floats
) -> Columns | None:
    """Tabulate one ρ of a dense kernel from a Cholesky factor; None for other backends.

    Along an input, the fitted values are interpolated from the curve to avoid a second kernel.
    """
    if not solver.create_plan(position.point).backend.is_dense:
        return None
    log_ratios = np.array([position.log_ratio])
    posterior = solver.build_posterior(position.point, log_ratios)
    if (log_determinant := posterior.compute_log_determinants()) is None:
        return None
    mean, variance = posterior.predict_moments(grid, return_variance=bool(len(grid)))
    if plot_data.input:
        fitted_values = np.interp(plot_data.axis_coordinates, plot_data.grid, mean[0])[None]
    else:
        fitted_values = posterior.predict_moments(rows, return_variance=False)[0]
    return (
        log_ratios,
        posterior.quadratic_form,
        log_determinant,
        np.hstack((mean, fitted_values)),
        variance,
    )


def _tabulate_by_decomposition(
    solver: Solver,
    point: HyperparameterPoint,
    log_ratios: Floats,
    grid: Floats,
    rows: Floats,
    progress: Progress | None,
) -> Columns:
    quadratic_forms, log_determinants = solver.decompose_covariance(point).compute_terms(log_ratios)
    # Keep the ratios below the first numerical failure, or else only the middle one.
    valid_count = int(np.cumprod(np.isfinite(log_determinants) & (quadratic_forms > 0)).sum())
    middle = len(log_ratios) // 2
    valid_slice = (
        slice(valid_count)
        if valid_count > max(middle, INTERPOLATION_POINTS)
        else slice(middle, middle + 1)
    )
    log_ratios = log_ratios[valid_slice]
    batch_size = solver.create_plan(point).backend.max_batch_size or len(log_ratios)
    means, variances = [], []
    for start in range(0, len(log_ratios), batch_size):
        if progress:
            progress(start / len(log_ratios))
        posterior = solver.build_posterior(point, log_ratios[start : start + batch_size])
        mean, variance = posterior.predict_moments(grid, return_variance=bool(len(grid)))
        means.append(np.hstack((mean, posterior.predict_moments(rows, return_variance=False)[0])))
        variances.append(variance)
    return (
        log_ratios,
        quadratic_forms[valid_slice],
        log_determinants[valid_slice],
        np.vstack(means),
        np.vstack(variances),
    )
