"""Figures of partial dependence, response surfaces, noise and relevance.

`model` and `values` have the same meaning as in `build_fit_figure`.
"""

from collections.abc import Callable, Sequence
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input
from evidencelab.errors import InputError
from evidencelab.figures.builders.fit import (
    build_other_model_line,
    build_partial_panels,
    create_panel_builder,
    list_other_models,
    prepare_subject,
)
from evidencelab.figures.builders.panels.axes import build_input_axis, choose_column_count
from evidencelab.figures.builders.panels.effect_marks import (
    build_rug,
    build_series_marks,
    estimate_panel_width,
    fit_columns,
    scale_axis_to_curves,
    select_class,
)
from evidencelab.figures.builders.panels.measurements import SurfaceData
from evidencelab.figures.builders.panels.noise import NOISE_CAPTION, build_noise_panel
from evidencelab.figures.builders.panels.style import DEFAULT_LAYERS, Layers, ModelStyle
from evidencelab.figures.elements import (
    Axis,
    Bars,
    Colour,
    Figure,
    Mark,
    Panel,
    Rule,
    build_message_figure,
)
from evidencelab.formatting import format_exponents, format_number, format_percent
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.exploration.coordinates import Values
from evidencelab.study.exploration.curves import (
    PlotModel,
    build_varied_rows,
    compute_axis_coordinates,
)
from evidencelab.study.exploration.effect_curves import (
    EFFECT_STEPS,
    Effect,
    compute_effects,
    get_fitted_coordinates,
    rank_inputs,
)
from evidencelab.study.exploration.effects import (
    Background,
    Grid,
    choose_background,
    get_grid_slices,
    measure_effect_sizes,
    predict_effects,
)
from evidencelab.study.exploration.noise import has_varying_noise
from evidencelab.study.exploration.plot_target import Curve
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

MAX_EFFECTS, MAX_BARS = 12, 20
RESPONSE_STEPS = 45
MAX_ROWS = 1_500


def build_effects_figure(
    run: Run,
    model: str | None = None,
    values: Values | None = None,
    layers: Layers = DEFAULT_LAYERS,
    names: tuple[str, ...] = (),
    max_panels: int = MAX_EFFECTS,
) -> Figure:
    """Plot partial dependence on the inputs in `names`, or on the `max_panels` strongest.

    The y axis is scaled to the effects, unless `layers.residuals` adds the partial residuals.
    """
    subject, style = prepare_effect_subject(run, model, values)
    if not subject.inputs:
        return build_message_figure("effects", "This study has no inputs.")
    requested_inputs = [column for column in subject.inputs if column.name in names][:MAX_EFFECTS]
    inputs = requested_inputs or rank_inputs(subject)[:max_panels]
    figure = plot_effects(subject, style, inputs, layers)
    if len(inputs) == len(subject.inputs):
        return figure
    count_text = len(inputs) if requested_inputs else f"the {len(inputs)} largest"
    return replace(figure, title=f"{style.title}: {count_text} of {len(subject.inputs):,} effects")


def prepare_effect_subject(
    run: Run, model: str | None, values: Values | None = None
) -> tuple[PlotModel, ModelStyle]:
    """Like `prepare_subject`, but never replace an average over structures by its optimum.

    The optimum's curves would contradict the probabilities in the panel notes.
    """
    if model == AVERAGE or not run.result.get_model(model).structure:
        return prepare_subject(run, model, values)
    subject = PlotModel(run, model, values)
    return subject, ModelStyle.from_result(run.result, subject.target, model, values)


def plot_effects(
    subject: PlotModel, style: ModelStyle, inputs: Sequence[Input], layers: Layers = DEFAULT_LAYERS
) -> Figure:
    """Plot the effect of each of `inputs`, in that order."""
    effects, background = compute_effects(subject, inputs)
    other_marks = _build_other_model_marks(subject, effects, layers)
    if layers.residuals:
        panels, description = build_partial_panels(subject, style, layers, effects, other_marks)
    else:
        panels = _build_scaled_panels(subject, style, layers, effects, other_marks, background)
        description = _describe_scaled_panels(subject, style, layers, inputs)
    if notes := _format_shape_probabilities(subject):
        description += " Above each panel are the probabilities of no effect (none), a linear "
        description += "and a nonlinear one; for a category, that of any effect."
    panels = [
        replace(panel, notes=notes.get(column.name, ()), width=estimate_panel_width(column))
        for column, panel in zip(inputs, panels, strict=True)
    ]
    caption = f"{style.title}: {style.target} along each input. "
    caption += f"{describe_averaging(subject, background)} "
    caption += f"{description} {style.hyperparameter_note}"
    title = f"{style.title}: effect of each input" + ", with its probability" * bool(notes)
    return fit_columns(Figure("effects", tuple(panels), title, caption, share_y=True))


def _build_other_model_marks(
    subject: PlotModel, effects: Sequence[Effect], layers: Layers
) -> list[list[Mark]]:
    """Build the other models' lines for each of `effects`."""
    grids = [{effect.input: effect.grid} for effect in effects]
    marks: list[list[Mark]] = [[] for _ in effects]
    for other in list_other_models(subject) if layers.other_models else ():
        prediction = predict_effects(other, grids, choose_background(other, grids), False)
        means = other.target.get_means(prediction)
        for panel_marks, effect, points in zip(marks, effects, get_grid_slices(grids), strict=True):
            panel_marks.append(build_other_model_line(other, effect.grid, means[..., points]))
    return marks


def _build_scaled_panels(
    subject: PlotModel,
    style: ModelStyle,
    layers: Layers,
    effects: Sequence[Effect],
    other_marks: Sequence[Sequence[Mark]],
    background: Background,
) -> list[Panel]:
    y_axis = build_effect_axis(subject, style, [effect.curve for effect in effects])
    has_classes, reference = subject.target.has_level_curves, list[Mark]()
    if not has_classes:
        average = float(subject.predict_means(background.x) @ background.weights)
        reference = [Rule(y=average, label="Average prediction")]
    panels = []
    for effect, extra_marks in zip(effects, other_marks, strict=True):
        column, marks = effect.input, [*reference, *extra_marks]
        series: list[tuple[Curve, Colour, str]] = [(effect.curve, style.colour, "")]
        if has_classes:
            levels = enumerate(subject.target.levels)
            series = [(select_class(effect.curve, index), index, name) for index, name in levels]
        for index, (curve, colour, label) in enumerate(series):
            marks += build_series_marks(
                column, effect.grid, curve, colour, label, index, len(series), layers.function_band
            )
        coordinates = get_fitted_coordinates(subject, column)
        rug = [] if column.levels else build_rug(coordinates, y_axis)
        panels.append(Panel((*rug, *marks), build_input_axis(column, coordinates), y_axis))
    return panels


def build_effect_axis(subject: PlotModel, style: ModelStyle, curves: Sequence[Curve]) -> Axis:
    return scale_axis_to_curves(style.build_axis(subject.design.y), curves)


def _describe_scaled_panels(
    subject: PlotModel, style: ModelStyle, layers: Layers, inputs: Sequence[Input]
) -> str:
    intervals = ", with 95% intervals" * layers.function_band
    text = f"Lines and points are the posterior {style.centre_label.lower()}{intervals}."
    if not subject.target.has_level_curves:
        text += " The dashed line is the average prediction."
    if not all(column.levels for column in inputs):
        text += " Ticks along the bottom mark the input's values."
    return text


def _format_shape_probabilities(subject: PlotModel) -> dict[str, tuple[str, ...]]:
    """Map input names to panel notes; empty unless `subject` averages over structures."""
    if subject.is_average or subject.values or not (structure := subject.fits[0].structure):
        return {}
    category_names = {column.name for column in subject.design.inputs if column.levels}
    notes = {}
    for summary in structure.inputs:
        shapes = {
            "none": summary.no_effect,
            "linear": summary.straight,
            "nonlinear": summary.curved,
        }
        if summary.name in category_names:
            shapes = {"P(effect)": 1 - summary.no_effect}
        notes[summary.name] = tuple(f"{key} {format_percent(p)}" for key, p in shapes.items())
    return notes


def build_noise_figure(run: Run, model: str | None = None, values: Values | None = None) -> Figure:
    """Plot the noise of `model` along each input; by default, of the best model where it varies."""
    if model != AVERAGE:
        model = _select_model(run, model, has_varying_noise).spec
    subject, style = prepare_subject(run, model, values)
    if not subject.noise_indices:
        message = f"{style.title} has no noise curve; add likelihood=heteroscedastic to a model."
        return build_message_figure("noise", message)
    design, plot_data = subject.design, subject.build_plot_data(MAX_ROWS)
    grids = _build_grids(subject, subject.inputs)
    x = np.vstack([*(build_varied_rows(design, grid) for grid in grids), plot_data.x])
    noise = subject.predict_noise(x)
    assert noise is not None
    residuals = style.compute_residuals(plot_data.y, subject.predict_means(plot_data.x))
    standardised = residuals / noise.mean[-len(residuals) :]
    curves = [noise.select_points(points) for points in get_grid_slices(grids)]
    by_strength = np.argsort([-np.ptp(np.log(curve.mean)) for curve in curves])
    panels = []
    for index in np.sort(by_strength[:MAX_EFFECTS]):
        ((column, grid),) = grids[index].items()
        panel_data = plot_data.replace_input(design, column, grid)
        rescaled = standardised * panel_data.interpolate_curve(curves[index].mean)
        panels.append(build_noise_panel(panel_data, curves[index], rescaled, style))
    caption = f"{style.title}: {NOISE_CAPTION} "
    if len(curves) > 1:
        caption += "The other inputs are at their means, and the residuals are scaled to match. "
    title, columns = f"{style.title}: fitted noise", choose_column_count(len(panels))
    return Figure(
        "noise", tuple(panels), title, caption + style.hyperparameter_note, columns, share_y=True
    )


def build_response_figure(
    run: Run,
    model: str | None = None,
    values: Values | None = None,
    names: tuple[str | None, str | None] = (None, None),
) -> Figure:
    """Plot the prediction and its uncertainty over the two numeric inputs in `names`.

    None selects the remaining input with the largest effect. Raises InputError unless the names are
    two distinct numeric or date inputs.
    """
    subject, style = prepare_subject(run, model, values)
    numeric_inputs = {column.name: column for column in subject.inputs if not column.levels}
    if len(numeric_inputs) < 2:
        return build_message_figure(
            "response", "A surface needs a model of two numeric or date inputs."
        )
    default_names = (
        column.name
        for column in measure_effect_sizes(subject)
        if not column.levels and column.name not in names
    )
    selected_names = [name or next(default_names) for name in names]
    if selected_names[0] == selected_names[1] or not numeric_inputs.keys() >= set(selected_names):
        raise InputError(
            f"Cannot plot a surface over “{selected_names[0]}” and “{selected_names[1]}”; "
            f"choose two different inputs from {', '.join(numeric_inputs)}."
        )
    design, plot_data = subject.design, subject.build_plot_data(MAX_ROWS)
    pair = [numeric_inputs[name] for name in selected_names]
    x, y = (
        subject.build_grid(column, min_steps=RESPONSE_STEPS, max_steps=RESPONSE_STEPS)
        for column in pair
    )
    mesh = {column: grid.ravel() for column, grid in zip(pair, np.meshgrid(x, y), strict=True)}
    background = choose_background(subject, [mesh])
    prediction = predict_effects(subject, [mesh], background)
    x_values, y_values = (compute_axis_coordinates(design, column, plot_data.x) for column in pair)
    surface = SurfaceData(x, y, x_values, y_values, *map(build_input_axis, pair))
    builder = create_panel_builder(style, DEFAULT_LAYERS)
    panels = builder.build_surface_panels(plot_data, surface, prediction)
    caption = f"{style.title}: {builder.describe_surface_panels(*selected_names)} "
    if len(subject.inputs) > 2:
        caption += f"{describe_averaging(subject, background)} "
    title = f"{style.title}: {builder.surface_name}"
    return Figure(
        "response", tuple(panels), title, caption + style.hyperparameter_note, 2, share_y=True
    )


def build_relevance_figure(
    run: Run, model: str | None = None, values: Values | None = None
) -> Figure:
    """Plot each input's effect size and, if it has a separate ℓ or σ_w, its relevance."""
    if model != AVERAGE:
        model = _select_model(run, model, lambda fit: bool(fit.relevance)).spec
    subject, style = prepare_subject(run, model, values)
    if all(len(fit.inputs) < 2 for fit in subject.fits):
        return build_message_figure("relevance", "Relevance needs a model of several inputs.")
    sizes = dict(list(measure_effect_sizes(subject).items())[:MAX_BARS])
    y_axis = Axis(categories=tuple(column.name for column in sizes))
    positions = np.arange(float(len(sizes)))

    def build_panel(
        bar_values: Floats, format_value: Callable[[float], str], x_axis: Axis, title: str
    ) -> Panel:
        texts = tuple(format_exponents(format_value(value)) for value in bar_values.tolist())
        bars = Bars(positions, bar_values, horizontal=True, texts=texts, colour=style.colour)
        return Panel((bars,), x_axis, y_axis, title)

    x_axis = Axis(f"Range of {style.target}")
    panels = [build_panel(np.array(list(sizes.values())), format_number, x_axis, "Size of effect")]
    caption = f"{style.title}: how far the fit moves over the middle 90% of each input, "
    caption += "averaged over the fitted rows' values of the other inputs."
    if not subject.is_average and values is None and (relevance := subject.fits[0].relevance):
        shares = np.array([relevance.get(column.name, np.nan) for column in sizes])
        by_sigma = any(sigma.input for sigma in subject.fits[0].get_hyperparameters("sigma_w"))
        x_axis = Axis("Share of Σ σ_w²" if by_sigma else "Share of Σ 1/ℓ²", "percent")
        panels.append(build_panel(shares, format_percent, x_axis, "Relevance"))
        caption += " Relevance is each input's share of the prior's flexibility at the optimum."
    title = f"{style.title}: how far each input moves the fit"
    return Figure("relevance", tuple(panels), title, caption, len(panels), share_y=True)


def _build_grids(subject: PlotModel, inputs: Sequence[Input]) -> list[Grid]:
    return [
        {column: subject.build_grid(column, EFFECT_STEPS, 5 * EFFECT_STEPS)} for column in inputs
    ]


def describe_averaging(subject: PlotModel, background: Background) -> str:
    row_count = len(background.x)
    row_text = "the" if row_count == subject.design.row_count else f"a sample of {row_count:,}"
    return (
        f"The prediction is averaged over the other inputs' values in {row_text} fitted rows "
        + "(partial dependence)."
    )


def _select_model(
    run: Run, model: str | None, predicate: Callable[[ModelResult], bool]
) -> ModelResult:
    """Return `model`; by default, the best model that satisfies `predicate`, or else the best."""
    if model not in (None, AVERAGE):
        return run.result.get_model(model)
    return next(filter(predicate, run.result.models), run.result.best)
