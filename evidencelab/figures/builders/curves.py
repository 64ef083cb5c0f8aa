"""Figures of a curve's parameters, and of values read off a model by inversion."""

from copy import replace

import numpy as np

from evidencelab.figures.builders.fit import Layers, build_fit_figure, prepare_subject
from evidencelab.figures.elements import Axis, Figure, Panel, Points, build_message_figure
from evidencelab.figures.registry_entry import Topic, create_model_entry
from evidencelab.study.analyses.curves.parameters import (
    has_curve,
    has_curve_model,
    select_curve_model,
    summarise_curve,
)
from evidencelab.study.exploration.curve_levels import choose_curve_axis
from evidencelab.study.prediction.inversion import Inversion
from evidencelab.study.run import Run

MAX_STACKED_PANELS = 4
ESTIMATE_OFFSET = 0.2


def build_curve_figure(run: Run, model: str | None = None) -> Figure:
    """Plot the fit of `model`, by default the best that has a curve."""
    return replace(build_fit_figure(run, select_curve_model(run, model).spec), name="curve")


def build_parameters_figure(run: Run, model: str | None = None) -> Figure:
    """Plot each parameter of the curve `model` in its own panel, since their units differ."""
    fit, summary = run.result.get_model(model), summarise_curve(run, model)
    title, colour = f"Parameters: {fit.title}", run.result.get_colour_index(fit.spec)
    if not summary.rows:
        return build_message_figure("coefficients", summary.notes[0], title)
    is_least_squares = run.get_engine(model).model.has_closed_form
    estimator = "Least squares" if is_least_squares else "Maximum likelihood"
    panels = []
    for name in dict.fromkeys(summary.names):
        rows = [row for row, item in zip(summary.rows, summary.names, strict=True) if item == name]
        values = [(row.mean, row.low, row.high, row.least_squares) for row in rows]
        mean, low, high, estimates = np.array(values, dtype=float).T
        positions = np.arange(float(len(rows)))
        marks = [
            Points(mean, positions, x_interval=(low, high), colour=colour, label="Posterior, 95%")
        ]
        if np.isfinite(estimates).any():
            is_near = not (np.abs(estimates - mean) > 2 * (high - low)).any()
            y = positions + ESTIMATE_OFFSET
            marks.append(Points(estimates, y, shape="ring", label=estimator, sets_view=is_near))
        y_axis = Axis(categories=tuple(row.term for row in rows))
        panels.append(Panel(tuple(marks), Axis(), y_axis, height=1 + 0.3 * len(rows)))
    column_count = 1 if len(panels) <= MAX_STACKED_PANELS else 2
    caption = f"{fit.title}: each parameter's posterior mean and 95% credible interval."
    return Figure("coefficients", tuple(panels), title, caption, column_count)


def build_inversion_figure(run: Run, inversion: Inversion) -> Figure:
    """Plot the solutions over the fit; an open interval is drawn to the end of the data."""
    subject = prepare_subject(run, inversion.model, None)[0]
    if not (axis := choose_curve_axis(subject)) and inversion.categories:
        return build_message_figure("inversion", "This model has no single curve to plot.")
    layers = Layers(observation_band=inversion.band == "observation", posterior_draws=False)
    figure = build_fit_figure(run, inversion.model, layers=layers)
    rows = [(item.value, item.estimate, item.lower, item.upper) for item in inversion.solutions]
    values, estimates, *bounds = np.array(rows).reshape(-1, 4).T
    lower, upper = np.clip(bounds, *inversion.input_range)
    lower = axis.position_doses(lower) if axis else lower
    label = f"Estimate, {100 * inversion.level:g}%"
    points = Points(
        estimates, values, x_interval=(lower, upper), shape="diamond", colour="bad", label=label
    )
    points = replace(points, size=1.3, sets_view=False)
    panel = replace(figure.panels[0], marks=(*figure.panels[0].marks, points))
    return replace(figure, name="inversion", panels=(panel,))


CURVE_FIGURE = create_model_entry(
    "curve",
    build_curve_figure,
    "Fit of the best curve",
    Topic.FIT,
    has_curve_model,
    is_reported=lambda run: not has_curve(run.result.best),
)
