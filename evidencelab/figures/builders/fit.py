"""Fit figures: the data with the fit through them, and observed against predicted."""

import math
from collections.abc import Sequence
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input
from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders.panels.classes import BinaryPanels, CategoryPanels
from evidencelab.figures.builders.panels.curves import apply_dose_axis, build_level_curves_figure
from evidencelab.figures.builders.panels.effect_marks import estimate_panel_width, fit_columns
from evidencelab.figures.builders.panels.groups import MAX_CURVES, assemble_grouped_figure
from evidencelab.figures.builders.panels.measurements import MeasurementPanels, compute_jittered_x
from evidencelab.figures.builders.panels.noise import NOISE_CAPTION, build_noise_panel
from evidencelab.figures.builders.panels.style import DEFAULT_LAYERS as DEFAULT_LAYERS
from evidencelab.figures.builders.panels.style import Layers as Layers
from evidencelab.figures.builders.panels.style import ModelStyle
from evidencelab.figures.builders.panels.true_curve import build_true_curve
from evidencelab.figures.elements import Figure, Line, Mark, Panel
from evidencelab.formatting import format_list
from evidencelab.study.exploration.coordinates import Values
from evidencelab.study.exploration.curve_levels import choose_curve_axis
from evidencelab.study.exploration.curves import PlotData, PlotModel, build_varied_rows
from evidencelab.study.exploration.effect_curves import Effect, compute_effects, rank_inputs
from evidencelab.study.exploration.groups import choose_group_axes, predict_group_fits
from evidencelab.study.exploration.plot_target import Curve
from evidencelab.study.result import ModelResult, StudySetup
from evidencelab.study.run import Run

DRAW_COUNT = 5
MAX_OTHER_MODELS = 7
MAX_PARTIAL_PANELS, MAX_PARTIAL_ROWS = 4, 1_500
MIN_REFINED_RATIO = 100
POSTERIOR_DRAWS = "Posterior draws"
PANEL_BUILDERS = {
    TargetType.CONTINUOUS: MeasurementPanels,
    TargetType.COUNT: MeasurementPanels,
    TargetType.BINARY: BinaryPanels,
    TargetType.CATEGORY: CategoryPanels,
}


def create_panel_builder(style: ModelStyle, layers: Layers) -> MeasurementPanels:
    return PANEL_BUILDERS[style.plot_target.target_type](style, layers)


def prepare_subject(
    run: Run, model: str | None, values: Values | None
) -> tuple[PlotModel, ModelStyle]:
    """Create the model to plot and its style; if the mixture is too slow, use the optimum."""
    subject = PlotModel(run, model, values)
    style = ModelStyle.from_result(run.result, subject.target, model, values)
    if subject.use_optimum_if_slow():
        style = replace(style, title=f"{style.title} (at the optimum)", plug_in=True)
    return subject, style


def build_fit_figure(
    run: Run,
    model: str | None = None,
    values: Values | None = None,
    layers: Layers = DEFAULT_LAYERS,
) -> Figure:
    """Plot the fit of `model`: a spec, "average", or None for the best model.

    Hyperparameter `values` select the plug-in fit at those values. A model with a group or one
    category has a curve for each level, and any other of several inputs has a panel for each of the
    strongest.
    """
    subject, style = prepare_subject(run, model, values)
    axis, group_axes = choose_curve_axis(subject), choose_group_axes(subject)
    if group_axes and not (axis and axis.by):
        fits = predict_group_fits(subject, *group_axes, MAX_CURVES, axis)
        return apply_dose_axis(assemble_grouped_figure(fits, style, layers), axis)
    if axis:
        plot_data = axis.adapt_grid(_build_plot_data(subject, axis.input, layers))
        figure = (
            build_level_curves_figure(subject, plot_data, axis, style, layers)
            if axis.by
            else _build_univariate_figure(subject, plot_data, style, layers)
        )
        return apply_dose_axis(figure, axis)
    if (input_column := subject.input) is None:
        if any(has_partial_fit(run.result.setup, fit) for fit in subject.fits):
            return _build_partial_figure(subject, style, layers)
        return replace(build_observed_figure(run, model, values, layers), name="fit")
    plot_data = _build_plot_data(subject, input_column, layers)
    return _build_univariate_figure(subject, plot_data, style, layers)


def _build_plot_data(subject: PlotModel, axis_input: Input, layers: Layers) -> PlotData:
    max_rows = subject.estimate_max_rows() if layers.residuals else math.inf
    plot_data = subject.build_plot_data(max_rows, axis_input)
    low, high = np.quantile(plot_data.axis_coordinates[: len(plot_data.used_y)], [0, 1])
    if axis_input.logged or not 0 < MIN_REFINED_RATIO * low < high:
        return plot_data
    # The extra points keep the curve smooth if the user chooses a log axis.
    return replace(plot_data, grid=np.union1d(plot_data.grid, np.geomspace(low, high, 100)))


def has_partial_fit(setup: StudySetup, fit: ModelResult) -> bool:
    """Whether the rows of `fit` can be plotted as partial residuals along several inputs."""
    return count_axis_inputs(setup, fit) > 1


def count_axis_inputs(setup: StudySetup, fit: ModelResult) -> int:
    return sum(item.name in fit.inputs and not item.is_group for item in setup.inputs)


def _build_partial_figure(subject: PlotModel, style: ModelStyle, layers: Layers) -> Figure:
    inputs = rank_inputs(subject)
    inputs = inputs if len(inputs) <= MAX_PARTIAL_PANELS else inputs[: MAX_PARTIAL_PANELS - 1]
    effects, _ = compute_effects(subject, inputs)
    layers = replace(layers, observation_band=False)  # the points already show their spread
    panels, description = build_partial_panels(subject, style, layers, effects, [()] * len(inputs))
    subject_text = format_list([column.name for column in inputs])
    if len(inputs) < len(subject.inputs):
        subject_text = f"the {len(inputs)} strongest of {len(subject.inputs):,} inputs"
    title = f"{style.title}: {style.target} against {subject_text}"
    caption = f"{title}, each averaged over the other inputs (partial dependence). "
    caption += f"{description} {style.hyperparameter_note}"
    panels = [
        replace(panel, width=estimate_panel_width(column))
        for column, panel in zip(inputs, panels, strict=True)
    ]
    return fit_columns(Figure("fit", tuple(panels), title, caption, share_y=True))


def build_partial_panels(
    subject: PlotModel,
    style: ModelStyle,
    layers: Layers,
    effects: Sequence[Effect],
    other_marks: Sequence[Sequence[Mark]],
) -> tuple[list[Panel], str]:
    """Build a panel for each of `effects` with the partial residuals, and their caption."""
    if subject.noise_indices and not subject.input:  # the average has no single noise level
        layers = replace(layers, observation_band=False)
    is_log = all(predictor.model.spec.log_target for predictor in subject.predictors)
    builder = create_panel_builder(replace(style, is_log_average=is_log), layers)
    plot_data = subject.build_plot_data(MAX_PARTIAL_ROWS)
    fitted_values, panels = subject.predict_means(plot_data.x), []
    for effect, marks in zip(effects, other_marks, strict=True):
        panel_data = plot_data.replace_input(subject.design, effect.input, effect.grid)
        panels.append(builder.build_effect_panel(panel_data, effect.curve, fitted_values, marks))
    return panels, builder.describe_effect_panels()


def _build_univariate_figure(
    subject: PlotModel, plot_data: PlotData, style: ModelStyle, layers: Layers
) -> Figure:
    input_column = plot_data.input
    assert input_column is not None
    x = build_varied_rows(subject.design, {input_column: plot_data.grid})
    fitted_values = subject.predict_means(plot_data.x) if layers.residuals else np.empty(0)
    extra_marks = (
        []
        if subject.is_average or input_column.levels or subject.target.has_level_curves
        else _build_detail_lines(subject, plot_data, style, layers)
    )
    if layers.true_curve:
        extra_marks += build_true_curve(subject.run, plot_data.grid)
    for other_subject in list_other_models(subject) if layers.other_models else ():
        extra_marks.append(
            build_other_model_line(other_subject, plot_data.grid, other_subject.predict_means(x))
        )
    curve, noise = subject.predict_curve(x), subject.predict_noise(x)
    return assemble_curve_figure(plot_data, curve, fitted_values, style, layers, extra_marks, noise)


def build_observed_figure(
    run: Run,
    model: str | None = None,
    values: Values | None = None,
    layers: Layers = DEFAULT_LAYERS,
) -> Figure:
    """Plot observed against predicted values; the parameters are those of `build_fit_figure`."""
    subject, style = prepare_subject(run, model, values)
    plot_data = subject.build_plot_data(subject.estimate_max_rows())
    return assemble_observed_figure(plot_data, subject.predict_means(plot_data.x), style, layers)


def assemble_curve_figure(
    plot_data: PlotData,
    curve: Curve,
    fitted_values: Floats,
    style: ModelStyle,
    layers: Layers,
    extra_marks: Sequence[Mark] = (),
    noise: Curve | None = None,
) -> Figure:
    """Assemble a one-input fit figure from precomputed predictions.

    `curve` and `noise` are evaluated at `plot_data.grid`. `fitted` has one value per row of
    `plot_data`, and is read only if `layers.residuals` is true.
    """
    assert plot_data.input is not None
    builder = create_panel_builder(style, layers)
    panels = [builder.build_curve_panel(plot_data, curve, extra_marks)]
    x_axis = panels[0].x
    caption = f"{style.title}: {style.target} against {x_axis.label}. "
    caption += f"{builder.describe_curve_panel()} "
    if noise:
        residuals = style.compute_residuals(plot_data.y, plot_data.interpolate_curve(curve.mean))
        panels.append(replace(build_noise_panel(plot_data, noise, residuals, style), height=1.4))
        caption += f"Below: {NOISE_CAPTION} "
    if layers.residuals:
        x = compute_jittered_x(plot_data)
        panels += builder.build_residual_panels(plot_data, x, fitted_values, x_axis)
    title = f"{style.title}: {style.target} against {plot_data.input.name}"
    return Figure("fit", tuple(panels), title, caption + style.hyperparameter_note, share_x=True)


def assemble_observed_figure(
    plot_data: PlotData, fitted_values: Floats, style: ModelStyle, layers: Layers
) -> Figure:
    """Assemble an observed-against-predicted figure; `fitted` has one value per plotted row."""
    builder = create_panel_builder(style, layers)
    panels = [builder.build_observed_panel(plot_data, fitted_values)]
    if layers.residuals:
        panels += builder.build_residual_panels(
            plot_data, fitted_values, fitted_values, panels[0].x
        )
    caption = f"{style.title}: {builder.describe_observed_panel()}, from a fit that "
    caption += f"includes that row. {style.hyperparameter_note}"
    title = f"{style.title}: observed against predicted"
    return Figure("observed", tuple(panels), title, caption, share_x=True)


def list_other_models(subject: PlotModel) -> list[PlotModel]:
    """List the best other models whose inputs are a subset of `subject.inputs`."""
    if subject.target.has_level_curves:  # colours there stand for classes, not for models
        return []
    result, names = subject.run.result, {column.name for column in subject.inputs}
    current_spec = None if subject.is_average else subject.fits[0].spec
    other_fits = [
        fit
        for fit in result.best_variants
        if fit.spec != current_spec and names.issuperset(fit.inputs)
    ]
    return [
        prepare_subject(subject.run, fit.spec, None)[0] for fit in other_fits[:MAX_OTHER_MODELS]
    ]


def build_other_model_line(other_subject: PlotModel, grid: Floats, mean: Floats) -> Mark:
    fit = other_subject.fits[0]
    colour = other_subject.run.result.get_colour_index(fit.spec)
    return Line(grid, mean, stroke="dashed", colour=colour, label=fit.title, sets_view=False)


def get_persistent_lines(figure: Figure) -> list[Mark]:
    """Return the lines retained during a drag: other models and the draws' legend entry."""
    lines = [mark for mark in figure.panels[0].marks if isinstance(mark, Line)]
    draws = [
        replace(line, y=line.y[:1] * np.nan) for line in lines if line.label == POSTERIOR_DRAWS
    ]
    return [*draws, *(line for line in lines if line.stroke == "dashed")]


def _build_detail_lines(
    subject: PlotModel, plot_data: PlotData, style: ModelStyle, layers: Layers
) -> list[Mark]:
    assert plot_data.input is not None
    lines = []
    if layers.bases:
        bases = subject.compute_weighted_bases(
            build_varied_rows(subject.design, {plot_data.input: plot_data.grid})
        )
        line = Line(plot_data.grid, bases, stroke="thin", colour="muted", label="Weighted bases")
        lines.append(line if len(bases) else replace(line, label="No weighted bases to draw"))
    if layers.prior_draws:
        samples = subject.sample_functions(plot_data.input, plot_data.grid, DRAW_COUNT, prior=True)
        lines.append(Line(*samples, stroke="faint", colour="warning", label="Prior draws"))
    if layers.posterior_draws:
        samples = subject.sample_functions(plot_data.input, plot_data.grid, DRAW_COUNT, prior=False)
        lines.append(Line(*samples, stroke="faint", colour=style.colour, label=POSTERIOR_DRAWS))
    return [replace(line, sets_view=False) for line in lines]
