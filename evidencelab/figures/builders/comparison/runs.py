"""An overlay of the best fits of several runs."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.figures.builders.panels.axes import build_input_axis, build_target_axis
from evidencelab.figures.builders.panels.measurements import compute_jitter
from evidencelab.figures.builders.panels.style import ModelStyle
from evidencelab.figures.elements import Axis, Band, Figure, Line, Mark, Panel, Points, Stroke
from evidencelab.models.spec import parse_spec
from evidencelab.study.exploration.curve_levels import choose_curve_axis
from evidencelab.study.exploration.curves import PlotModel, build_varied_rows
from evidencelab.study.run import Run
from evidencelab.study.summaries.run_diff import create_run_labels

MAX_POINTS = 20_000
STROKES: tuple[Stroke, ...] = ("solid", "dashed", "dotted")
CURVES_CAPTION = "its posterior mean with the 95% credible band"
OBSERVED_CAPTION = "each row's observed value against its prediction"
CLASSES_CAPTION = "each row's predicted probability of its observed class"


def build_runs_figure(runs: Sequence[Run]) -> Figure:
    """Plot each run's best fit, with one panel per target and one colour per run."""
    labels, subjects = create_run_labels(runs), [PlotModel(run, None) for run in runs]
    groups: dict[tuple[str, tuple[str, ...]], list[int]] = {}
    for run_index, (run, subject) in enumerate(zip(runs, subjects, strict=True)):
        target = ModelStyle.from_result(run.result, subject.target, None).target
        groups.setdefault((target, subject.target.levels), []).append(run_index)
    panels, captions = [], []
    for (target, levels), run_indices in groups.items():
        group_subjects = {run_index: subjects[run_index] for run_index in run_indices}
        inputs = {
            subject.input and replace(subject.input, logged=False)
            for subject in group_subjects.values()
        }
        input_column = inputs.pop()
        plot_target = subjects[run_indices[0]].target
        build_panel, caption = _build_observed_panel, OBSERVED_CAPTION
        is_curve = input_column and not inputs and not input_column.levels
        if is_curve and not plot_target.has_level_curves:
            build_panel, caption = _build_curves_panel, CURVES_CAPTION
        elif levels and not plot_target.size_column:
            build_panel, caption = _build_classes_panel, CLASSES_CAPTION
        panels.append(build_panel(group_subjects, labels, target))
        captions.append(caption)
    caption = f"The best model of each run: {', or '.join(dict.fromkeys(captions))}."
    columns = 1 if len(panels) == 1 else 2
    return Figure("runs", tuple(panels), "The best model of each run", caption, columns)


def _build_curves_panel(
    subjects: dict[int, PlotModel], labels: Sequence[str], target: str
) -> Panel:
    bands: list[Mark] = []
    lines: list[Mark] = []
    points, axes = [], []
    for order, (run_index, subject) in enumerate(subjects.items()):
        input_column = subject.inputs[0]
        plot_data = subject.build_plot_data(MAX_POINTS, input_column)
        curve_axis = choose_curve_axis(subject)
        axes.append(build_input_axis(input_column))
        if curve_axis and curve_axis.is_logarithmic and not curve_axis.zero_position:
            plot_data, axes[-1] = curve_axis.adapt_grid(plot_data), replace(axes[-1], scale="log")
        curve = subject.predict_curve(
            build_varied_rows(subject.design, {input_column: plot_data.grid})
        )
        label, stroke = _format_label(labels[run_index], subject), STROKES[order % len(STROKES)]
        bands.append(Band(plot_data.grid, *curve.function, colour=run_index, sets_view=False))
        lines.append(Line(plot_data.grid, curve.mean, colour=run_index, label=label, stroke=stroke))
        points.append(
            np.column_stack((plot_data.axis_coordinates, plot_data.y))[~plot_data.excluded]
        )
    x, y = np.unique(np.vstack(points), axis=0).T
    x_axis = axes[0]
    if any(axis.scale == "log" for axis in axes):
        x_axis = replace(x_axis, scale="log" if x.min() > 0 else "linear")
    return Panel((*bands, Points(x, y), *lines), x_axis, _build_target_axis(target, y, subjects))


def _build_target_axis(label: str, y: Floats, subjects: dict[int, PlotModel]) -> Axis:
    """Build a log axis if any run's fit figure has one, and every run's `y` allows it."""
    specs = (parse_spec(subject.fits[0].spec) for subject in subjects.values())
    return build_target_axis(label, y, any(spec.log_target for spec in specs))


def _build_observed_panel(
    subjects: dict[int, PlotModel], labels: Sequence[str], target: str
) -> Panel:
    marks, extremes = [], []
    for run_index, subject in subjects.items():
        subject.use_optimum_if_slow()
        plot_data = subject.build_plot_data(min(MAX_POINTS, subject.estimate_max_rows()))
        x, y = plot_data.x[~plot_data.excluded], plot_data.y[~plot_data.excluded]
        fitted_values = subject.predict(x, return_variance=False).mean
        label = _format_label(labels[run_index], subject)
        marks.append(Points(fitted_values, y, colour=run_index, label=label, size=0.8))
        extremes += [y.min(), y.max()]
    span = np.array([min(extremes), max(extremes)])
    identity_line = Line(span, span, colour="muted", stroke="dashed", label="Perfect prediction")
    x_axis, y_axis = (
        _build_target_axis(f"{prefix} {target}", span, subjects)
        for prefix in ("Predicted", "Observed")
    )
    return Panel((*marks, identity_line), x_axis, y_axis)


def _build_classes_panel(
    subjects: dict[int, PlotModel], labels: Sequence[str], target: str
) -> Panel:
    """Plot one strip of rows for each observed class and run."""
    marks, height = [], 0.8 / len(subjects)
    for order, (run_index, subject) in enumerate(subjects.items()):
        subject.use_optimum_if_slow()
        plot_data = subject.build_plot_data(min(MAX_POINTS, subject.estimate_max_rows()))
        y = plot_data.used_y
        means = subject.predict_means(plot_data.x[: len(y)])
        probabilities = means if subject.target.has_level_curves else np.array([1 - means, means])
        offsets = height * (order + 0.5 + 0.7 * compute_jitter(plot_data)[: len(y)]) - 0.4
        x = probabilities[y.astype(int), np.arange(len(y))]
        label = _format_label(labels[run_index], subject)
        marks.append(Points(x, y + offsets, colour=run_index, label=label, size=0.6))
    x_axis = Axis("Predicted probability of the observed class", limits=(-0.02, 1.02))
    y_axis = Axis(f"Observed {subject.design.target}", categories=subject.target.levels)
    return Panel(tuple(marks), x_axis, y_axis)


def _format_label(label: str, subject: PlotModel) -> str:
    return f"{label}: {subject.fits[0].title}"
