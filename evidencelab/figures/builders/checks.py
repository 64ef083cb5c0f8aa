"""Figures of a model's residuals and coefficients."""

from copy import replace

import numpy as np
from scipy.special import betaincinv, ndtri

from evidencelab.arrays import Floats, Integers
from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders.curves import build_parameters_figure
from evidencelab.figures.builders.panels.axes import (
    build_input_axis,
    build_target_axis,
    format_target_label,
)
from evidencelab.figures.elements import (
    Axis,
    Band,
    Figure,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    Span,
    build_message_figure,
)
from evidencelab.models.model import Model
from evidencelab.study.analyses.checks import compute_residuals, run_model_checks
from evidencelab.study.analyses.coefficients import compute_model_coefficients, describe_response
from evidencelab.study.analyses.curves.parameters import has_curve
from evidencelab.study.exploration.curves import compute_axis_coordinates
from evidencelab.study.run import Run

MAX_POINTS = 20_000
MAX_QUANTILES = 2_000
MAX_TERMS = 20
MIN_TREND_ROWS = 30
MIN_MEDIAN_POSITION = 0.05


def build_residuals_figure(
    run: Run, model: str | None = None, input_name: str | None = None
) -> Figure:
    """Plot standardised leave-one-out residuals against the input `input_name`.

    The default is the study's only input, or the fitted value if there are several.
    """
    fit = run.result.get_model(model)
    residuals = compute_residuals(run, model)
    design = run.study.design
    if residuals.is_interpolating:
        return build_message_figure("residuals", residuals.skip_reason, fit.title)
    scores, colour = residuals.scores, run.result.get_colour_index(fit.spec)
    inputs = {column.name: column for column in design.inputs}
    if input_name is None and inputs and (len(inputs) == 1 or not fit.inputs):
        input_name = design.names[0]
    if input_name in inputs:
        x_axis = build_input_axis(inputs[input_name])
        x = compute_axis_coordinates(design, inputs[input_name], design.x)
    else:
        x, x_axis = residuals.fitted_values, _build_fitted_axis(run, residuals.model)
    is_logged = input_name in residuals.model.spec.logged_inputs
    if x_axis.scale == "linear" and x.min() > 0 and (is_logged or _is_skewed(x)):
        x_axis = replace(x_axis, scale="log")
    jittered_x = x + 0.5 * ((run.study.rows * 0.618034) % 1 - 0.5) if x_axis.categories else x
    is_sampled = design.row_count > MAX_POINTS
    indices = np.sort(design.sample_rows(MAX_POINTS)) if is_sampled else np.arange(design.row_count)
    label = f"{MAX_POINTS:,} of {design.row_count:,} rows, drawn at random" if is_sampled else ""
    marks = [
        Span(y=(-1.96, 1.96), label="95% expected"),
        Rule(y=0),
        Points(jittered_x[indices], scores[indices], rows=run.study.rows[indices], label=label),
        *_build_outlier_marks(run, fit.spec, jittered_x, scores),
    ]
    if design.row_count >= MIN_TREND_ROWS and not x_axis.categories and np.ptp(x) > 0:
        marks.append(
            Line(*_smooth_by_rank(x[indices], scores[indices]), colour=colour, label="Local mean")
        )
    x_label = x_axis.label if input_name in inputs else "the fitted value"
    caption = f"{fit.title}: residuals against {x_label}. {residuals.definition}"
    panel = Panel(tuple(marks), x_axis, Axis(residuals.label))
    return Figure("residuals", (panel,), f"Residuals: {fit.title}", caption)


def build_qq_figure(run: Run, model: str | None = None) -> Figure:
    """Plot standardised leave-one-out residuals against Gaussian quantiles."""
    fit, residuals = run.result.get_model(model), compute_residuals(run, model)
    if residuals.is_interpolating:
        return build_message_figure("qq", residuals.skip_reason, fit.title)
    scores, colour = residuals.scores, run.result.get_colour_index(fit.spec)
    row_count, order = len(scores), np.argsort(scores)
    expected = np.empty(row_count)
    expected[order] = ndtri((np.arange(row_count) + 0.625) / (row_count + 0.25))
    ranks, band_ranks = _thin_ranks(row_count, MAX_QUANTILES), _thin_ranks(row_count, 100)
    low, high = (
        ndtri(betaincinv(band_ranks + 1, row_count - band_ranks, level)) for level in (0.025, 0.975)
    )
    indices, endpoints = order[ranks], expected[order[[0, -1]]]
    marks = (
        Band(expected[order[band_ranks]], low, high, colour=colour, label="95% pointwise band"),
        Line(
            endpoints,
            endpoints,
            colour=colour,
            label="Gaussian noise" if residuals.model.has_closed_form else "Expected",
        ),
        Points(expected[indices], scores[indices], rows=run.study.rows[indices]),
        *_build_outlier_marks(run, fit.spec, expected, scores),
    )
    reference = (
        "those of Gaussian noise" if residuals.model.has_closed_form else "their expectation"
    )
    caption = f"{fit.title}: the sorted residuals against {reference}. {residuals.definition}"
    panel = Panel(marks, Axis("Gaussian quantile"), Axis(residuals.label))
    return Figure("qq", (panel,), f"Q-Q plot: {fit.title}", caption)


def build_coefficients_figure(run: Run, model: str | None = None) -> Figure:
    """Plot the `MAX_TERMS` largest coefficients, each multiplied by its term's scale."""
    if has_curve(fit := run.result.get_model(model)):
        return build_parameters_figure(run, model)
    coefficients = compute_model_coefficients(run, model)
    title = f"Coefficients: {fit.title}"
    if not (rows := [row for row in coefficients.rows if row.term_scale]):
        reason = "This model has only an intercept." if coefficients.rows else coefficients.notes[0]
        return build_message_figure("coefficients", reason, title)
    numbers = [(row.mean, row.low, row.high, row.least_squares, row.term_scale) for row in rows]
    table = np.array(numbers, dtype=float)
    table = table[:, :-1] * table[:, -1:]
    top_indices = np.sort(np.argsort(-np.abs(table[:, 0]), kind="stable")[:MAX_TERMS])
    mean, low, high, least_squares = table[top_indices].T
    positions = np.arange(len(top_indices), dtype=float)
    colour = run.result.get_colour_index(fit.spec)
    offset = min(0.25, 0.04 * len(top_indices))
    # Least-squares estimates of collinear terms can be large enough to dominate the axis range.
    is_in_range = bool((np.abs(least_squares) <= 4 * np.abs([low, high]).max()).all())
    bound_model = run.get_engine(model).model
    is_plain = (
        bound_model.design.target_type is TargetType.CONTINUOUS and not bound_model.spec.log_target
    )
    target = format_target_label(run.result.setup) if is_plain else describe_response(bound_model)
    quantity, x_label = f"the change in {target}", f"Change in {target}"
    if ratio_name := coefficients.ratio_name:
        quantity, x_label = f"the factor on {target}", ratio_name
        mean, low, high, least_squares = np.exp(np.clip(table[top_indices].T, -200, 200))
    elif bound_model.design.target_type is not TargetType.CONTINUOUS:
        quantity, x_label = f"the change in the log of {target}", "Height on the log scale"
    marks: tuple[Mark, ...] = (
        Rule(x=1 if ratio_name else 0),
        Points(
            mean,
            positions,
            x_interval=(low, high),
            colour=colour,
            label=f"Posterior {'estimate' if ratio_name else 'mean'}, 95%",
        ),
        Points(
            least_squares,
            positions + offset,
            shape="ring",
            label="Least squares" if bound_model.has_closed_form else "Maximum likelihood",
            sets_view=is_in_range,
        ),
    )
    marks = marks if np.isfinite(least_squares).any() else marks[:2]
    caption = f"{fit.title}: {quantity} for "
    caption += (
        "each basis at its centre."
        if bound_model.shapes
        else "one standard deviation of each term, "
    )
    caption += "" if bound_model.shapes else "or for a category's level against the first."
    if len(top_indices) < len(rows):
        title += f" (top {len(top_indices)} of {len(rows):,})"
    x_axis = Axis(
        x_label + ("" if bound_model.shapes else " per sd or level"),
        "log" if ratio_name else "linear",
    )
    y_axis = Axis(categories=tuple(rows[index].label for index in top_indices))
    return Figure("coefficients", (Panel(marks, x_axis, y_axis),), title, caption)


def _is_skewed(values: Floats) -> bool:
    """Whether half of the positive `values` would fall at the very start of a linear axis."""
    return bool(np.median(values) - values.min() < MIN_MEDIAN_POSITION * np.ptp(values))


def _build_fitted_axis(run: Run, model: Model) -> Axis:
    match model.design.target_type:
        case TargetType.BINARY:
            return Axis(f"Fitted log odds of {run.result.setup.target_label}")
        case TargetType.CATEGORY:
            return Axis("Fitted log odds of the most probable level")
        case _:
            label = f"Fitted {format_target_label(run.result.setup)}"
            return build_target_axis(label, run.study.design.y, model.spec.log_target)


def _build_outlier_marks(run: Run, spec: str, x: Floats, y: Floats) -> list[Mark]:
    outlier_check = next(
        check for check in run_model_checks(run, spec).checks if check.name == "outliers"
    )
    rows = np.array(outlier_check.rows, dtype=int)
    indices = run.study.rows.searchsorted(rows)
    outliers = Points(
        x[indices], y[indices], rows=rows, shape="diamond", colour="bad", size=1.4, label="Outlier"
    )
    return [outliers] if len(rows) else []


def _smooth_by_rank(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Smooth `y` with a Gaussian kernel on the ranks of `x`, so that the variance is uniform."""
    values, index, sizes = np.unique(x, return_inverse=True, return_counts=True)
    ranks = np.cumsum(sizes) - sizes / 2
    indices = np.unique(np.linspace(0, len(values) - 1, 120).round().astype(int))
    weights = np.exp(-0.5 * ((ranks[indices, None] - ranks) / (0.5 * len(x) ** 0.6)) ** 2)
    return values[indices], weights @ np.bincount(index, y) / (weights @ sizes)


def _thin_ranks(row_count: int, max_count: int) -> Integers:
    """Select at most `max_count` ranks, dense in the tails and sparse in the centre."""
    if row_count <= max_count:
        return np.arange(row_count)
    lower = np.unique(np.geomspace(1, row_count / 2, max_count // 2).astype(int)) - 1
    return np.union1d(lower, row_count - 1 - lower)
