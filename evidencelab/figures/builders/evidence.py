"""Figures of the log evidence: profiles, surfaces, its decomposition and size sweeps."""

import math
from copy import replace
from functools import partial

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.figures.builders.panels.axes import build_hyperparameter_axis, choose_column_count
from evidencelab.figures.elements import (
    Axis,
    Band,
    Colour,
    Figure,
    HeatMap,
    Line,
    Mark,
    Marker,
    Panel,
    Points,
    Rule,
    Shape,
    Span,
    build_message_figure,
)
from evidencelab.formatting import format_exponents, format_fixed, format_list, format_number
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.study.exploration.coordinates import get_exploration_refusal
from evidencelab.study.exploration.evidence_grids import (
    choose_default_axes,
    choose_default_index,
    compute_evidence_profile,
    compute_evidence_surface,
    describe_free_parameters,
    get_near_range,
    needs_decomposition,
)
from evidencelab.study.exploration.scales import Scale, count_significant_digits
from evidencelab.study.exploration.size_sweep import (
    SIZE_OPTIONS,
    choose_default_family,
    compute_size_sweep,
)
from evidencelab.study.progress import run_stages
from evidencelab.study.result import ModelResult, SecondaryOptimum
from evidencelab.study.run import Run

MAX_PROFILES = 12
MIN_SPLIT_POINTS = 3
CONTOURS = (1, 3, 10, 30, 100, 300, 1e3, 1e4, 1e5, 1e6)
DEFAULT_EVIDENCE_RANGE = 20.0
LOG_EVIDENCE = "Log evidence"


def select_profile_indices(fit: ModelResult) -> list[int]:
    """Return up to `MAX_PROFILES` hyperparameter indices, dropping the least relevant inputs'."""
    hyperparameters = fit.hyperparameters
    order = sorted(
        range(len(hyperparameters)),
        key=lambda i: -fit.relevance.get(hyperparameters[i].input or "", 2.0),
    )
    return sorted(order[:MAX_PROFILES])


def build_profiles_figure(run: Run, model: str | None = None, index: int | None = None) -> Figure:
    """Plot the log evidence along the hyperparameter at `index`; by default, one panel for each."""
    fit = run.result.get_model(model)
    if reason := get_exploration_refusal(fit):
        return build_message_figure("profiles", reason)
    indices = select_profile_indices(fit) if index is None else [index]
    if not indices:
        return build_message_figure("profiles", f"{fit.title} has no hyperparameters.")
    panels = tuple(run_stages(partial(_build_profile_panel, run, fit), indices))
    caption = f"{fit.title}: the log evidence along each hyperparameter. Each panel says what is "
    caption += "re-optimised and what is held at the optimum. A credible interval integrates all "
    caption += "the others out, so it can be wider than the peak."
    title = f"{fit.title}: evidence profiles"
    if index is None and len(indices) < len(fit.hyperparameters):
        title += f" ({len(indices)} of {len(fit.hyperparameters)})"
    return Figure("profiles", panels, title, caption, columns=choose_column_count(len(panels)))


def build_surface_figure(
    run: Run,
    model: str | None = None,
    axes: tuple[int, int] | None = None,
    full_range: bool = False,
) -> Figure:
    """Plot the log evidence over the two hyperparameters whose indices are `axes`.

    The grid is local to the optimum unless `full_range` is true.
    """
    result, fit = run.result, run.result.get_model(model)
    if reason := get_exploration_refusal(fit):
        return build_message_figure("surface", reason)
    if (axes := axes or choose_default_axes(fit)) is None:
        count_text = next(
            (f"only {only.label}" for only in fit.hyperparameters), "no hyperparameters"
        )
        return build_message_figure(
            "surface", f"{fit.title} has {count_text}, and a map needs two."
        )
    surface = compute_evidence_surface(run, fit.spec, *axes, full_range)
    loss = np.array(surface.log_evidence, dtype=float) - fit.max_log_evidence
    evidence_range = _choose_colour_range(loss, full_range)
    levels = tuple(
        -float(level)
        for level in reversed(CONTOURS)
        if evidence_range / 400 < level < evidence_range
    )
    x, y = np.array(surface.x), np.array(surface.y)
    heat_map = HeatMap(
        x, y, loss, limits=(-evidence_range, 0), contours=levels, label="Δ log evidence"
    )
    marks: list[Mark] = [heat_map]
    for optimum in _find_distinct_optima(fit, dict(zip(axes, (x, y), strict=True))):
        position = [optimum.hyperparameters[index].setting for index in axes]
        if x[0] <= position[0] <= x[-1] and y[0] <= position[1] <= y[-1]:
            # Label only the first, since secondary optima are often close together.
            gap = (
                format_fixed(optimum.max_log_evidence - fit.max_log_evidence)
                if len(marks) == 1
                else ""
            )
            marks.append(Marker(position[0], position[1], gap, shape="ring", label="Local optimum"))
    x_parameter, y_parameter = (fit.hyperparameters[index] for index in axes)
    position = [
        np.clip(hyperparameter.setting, grid[0], grid[-1])
        for hyperparameter, grid in ((x_parameter, x), (y_parameter, y))
    ]
    label = "Optimum, at a limit" if x_parameter.limit or y_parameter.limit else "Optimum"
    marks.append(Marker(position[0], position[1], shape="star", label=label))
    x_axis, y_axis = (
        build_hyperparameter_axis(result.setup, hyperparameter)
        for hyperparameter in (x_parameter, y_parameter)
    )
    description = describe_free_parameters(fit, axes)
    caption = (
        f"{fit.title}: the log evidence over {x_parameter.label} and {y_parameter.label}, less its "
    )
    caption += f"maximum{description and f' ({description})'}. "
    if levels:
        caption += (
            f"Contours at {format_list([format_fixed(level, 0) for level in levels[::-1]], 10)}."
        )
    panel = Panel(tuple(marks), x_axis, y_axis, description)
    return Figure("surface", (panel,), f"{fit.title}: evidence map", caption.strip())


def build_split_figure(run: Run, model: str | None = None, index: int | None = None) -> Figure:
    """Plot the data fit, complexity penalty and log evidence along the hyperparameter `index`."""
    result, fit = run.result, run.result.get_model(model)
    if reason := get_exploration_refusal(fit):
        return build_message_figure("split", reason)
    index = choose_default_index(fit) if index is None else index
    if index is None or not fit.get_hyperparameters("sigma_w"):
        return build_message_figure(
            "split", f"{fit.title} has no weights, and so no penalty for them."
        )
    profile = compute_evidence_profile(run, fit.spec, index, True)
    hyperparameter = fit.hyperparameters[index]
    x, evidence, penalty = (
        np.array(values, dtype=float)
        for values in (profile.settings, profile.log_evidence, profile.penalty)
    )
    colour = result.get_colour_index(fit.spec)
    x_axis = build_hyperparameter_axis(result.setup, hyperparameter)
    best_index = int(np.abs(x - hyperparameter.setting).argmin())
    if np.isnan(evidence[best_index]):
        return build_message_figure(
            "split", "At these values the signal-to-noise ratio is past its cap."
        )
    is_finite = np.isfinite(evidence)
    if is_finite.sum() < MIN_SPLIT_POINTS:
        message = f"Any change in {hyperparameter.label} alone takes the signal-to-noise ratio "
        return build_message_figure("split", message + "past its cap; choose σ_w instead.")
    best_index = int(is_finite[:best_index].sum())
    x, evidence, penalty = x[is_finite], evidence[is_finite], penalty[is_finite]
    # Far from the optimum the fit falls too steeply to share a scale with the penalty.
    floor = evidence[best_index] - max(3 * penalty[best_index], DEFAULT_EVIDENCE_RANGE)
    above_floor = np.flatnonzero(evidence >= floor)
    visible = slice(
        max(above_floor.min(initial=best_index) - 1, 0), above_floor.max(initial=best_index) + 2
    )
    x = x[visible]
    evidence = evidence[visible]
    penalty = penalty[visible]
    best_index = best_index - visible.start
    low, high = max(floor, np.nanmin(evidence) - 1), np.nanmax(evidence + penalty)
    y_axis = Axis(LOG_EVIDENCE, limits=(low, high + 0.08 * (high - low)))
    top_marks = (
        Band(x, evidence, evidence + penalty, colour="warning", label="Penalty"),
        Line(x, evidence + penalty, colour="ink", stroke="dashed", label="Fit to the data"),
        Line(x, evidence, colour=colour, label="Evidence = fit − penalty"),
        Marker(
            x[best_index],
            evidence[best_index],
            label="Optimum, at a limit" if hyperparameter.limit else "Optimum",
        ),
    )
    bottom_marks = (
        Band(x, np.zeros(len(x)), penalty, colour="warning"),
        Line(x, penalty, colour="warning"),
        Marker(x[best_index], penalty[best_index], format_fixed(penalty[best_index])),
    )
    panels = (
        Panel(top_marks, x_axis, y_axis, "All else fixed at the optimum", height=2.2),
        Panel(bottom_marks, x_axis, Axis("Penalty")),
    )
    caption = f"{fit.title}: the log evidence along {hyperparameter.label}, "
    caption += "all else fixed, is the fit to the data "
    caption += "less a complexity penalty, half the log determinant of the prior covariance "
    caption += "in units of the noise."
    return Figure("split", panels, f"{fit.title}: fit and complexity", caption, share_x=True)


def build_sweep_figure(run: Run, model: str | None = None, family: str | None = None) -> Figure:
    """Plot scores against the size of `family` ("poly" or "rbf"), on the inputs of `model`."""
    fit = run.result.get_model(model)
    sweep = compute_size_sweep(run, fit.spec, family or choose_default_family(fit))
    sizes = np.array([entry.size for entry in sweep.sizes], float)
    name = SIZE_OPTIONS[sweep.family].label
    series: tuple[tuple[str, Colour, Shape, list[float | None]], ...] = (
        ("Log evidence", 0, "circle", [entry.log_evidence for entry in sweep.sizes]),
        ("−BIC/2", 1, "square", [entry.bic for entry in sweep.sizes]),
        ("Leave-one-out", 2, "triangle", [entry.leave_one_out for entry in sweep.sizes]),
    )
    marks: list[Mark] = [Rule(y=0, sets_view=False)]
    for label, colour, shape, scores in series:
        y = np.array(scores, dtype=float)
        if np.isfinite(y).any():
            best_index = int(np.nanargmax(y))
            label += f", best at {sizes[best_index]:,.0f}"
            marks += [
                Line(sizes, y, colour=colour),
                Points(sizes, y, colour=colour, shape=shape, label=label),
                Points(sizes[[best_index]], y[[best_index]], colour=colour, shape="ring", size=2.4),
            ]
    note = "Larger sizes would take too long" if sweep.is_truncated else ""
    x_axis = Axis(name, "log" if sizes[-1] > 20 else "count")
    panel = Panel(tuple(marks), x_axis, Axis("Gain over Constant"), note)
    title = f"{FAMILIES[sweep.family].label}: evidence by size"
    caption = (
        f"{title}. The integrated log evidence, −BIC/2 and the leave-one-out log density, each "
        "less the constant model's, and ringed at its best. The first two ask how probable these "
        "data are, and the last how well new rows are predicted. BIC is left out where invalid."
    )
    return Figure("sweep", (panel,), title, caption)


def _build_profile_panel(run: Run, fit: ModelResult, index: int) -> Panel:
    profile = compute_evidence_profile(run, fit.spec, index)
    hyperparameter = fit.hyperparameters[index]
    x, y = np.array(profile.settings), np.array(profile.log_evidence, dtype=float)
    colour, max_evidence = run.result.get_colour_index(fit.spec), fit.max_log_evidence
    x_axis, y_axis = build_hyperparameter_axis(run.result.setup, hyperparameter), Axis(LOG_EVIDENCE)
    marks: list[Mark] = []
    if hyperparameter.interval:
        label = "95% credible interval"
        marks.append(Span(x=hyperparameter.interval, colour=colour, label=label, sets_view=False))
    marks += [
        Rule(x=end, stroke="dotted", label="Range searched")
        for end in hyperparameter.searched or ()
    ]
    if not hyperparameter.searched:
        low, high = get_near_range(fit, index)
        in_range = (low <= x) & (x <= high)
        x_axis = replace(x_axis, limits=(low, high))
        evidence_range = min(
            max(max_evidence - np.nanmin(y[in_range], initial=max_evidence), 2.0),
            3 * DEFAULT_EVIDENCE_RANGE,
        )
        y_axis = replace(
            y_axis,
            limits=(
                max_evidence - evidence_range,
                np.nanmax(y[in_range], initial=max_evidence) + 0.18 * evidence_range,
            ),
        )
    else:
        evidence_range = max(max_evidence - np.nanmin(y, initial=max_evidence), 2.0)
        y_axis = replace(
            y_axis,
            limits=(
                max_evidence - 1.04 * evidence_range,
                np.nanmax(y, initial=max_evidence) + 0.18 * evidence_range,
            ),
        )
    marks.append(Line(x, y, colour=colour))
    for optimum in (
        _find_distinct_optima(fit, {index: x}) if needs_decomposition(fit, index) else ()
    ):
        position = optimum.hyperparameters[index].setting, optimum.max_log_evidence
        marks.append(Marker(*position, shape="ring", label="Local optimum", sets_view=False))
    marker_x = float(np.clip(hyperparameter.setting, *(x_axis.limits or (x[0], x[-1]))))
    marker = Marker(marker_x, max_evidence, label="Optimum")
    marker = replace(marker, label="Pinned", shape="square") if hyperparameter.pinned else marker
    digits = count_significant_digits(hyperparameter)
    text = (
        str(hyperparameter)
        if hyperparameter.limit
        else format_exponents(format_number(hyperparameter.setting, digits))
    )
    marks.append(replace(marker, text=text))
    return Panel(tuple(marks), x_axis, y_axis, describe_free_parameters(fit, [index]))


def _find_distinct_optima(fit: ModelResult, grids: dict[int, Floats]) -> list[SecondaryOptimum]:
    """Return the secondary optima that differ from the optimum along the axes in `grids`."""

    def compute_distance(optimum: SecondaryOptimum, index: int) -> float:
        scale = Scale.from_parameter(fit.hyperparameters[index])
        first, second = (
            scale.compute_fraction(item.hyperparameters[index].setting, *grids[index][[0, -1]])
            for item in (optimum, fit)
        )
        return abs(first - second)

    return [
        optimum
        for optimum in fit.rivals
        if max(compute_distance(optimum, index) for index in grids) > 0.02
    ]


def _choose_colour_range(loss: Floats, full_range: bool) -> float:
    """Choose the range of log evidence that the colour bar spans below the maximum."""
    finite_loss = loss[np.isfinite(loss)]
    if not finite_loss.size:
        return DEFAULT_EVIDENCE_RANGE
    typical = -float(np.quantile(finite_loss, 0.4 if full_range else 0.15))
    return max(math.ceil(typical if full_range else min(typical, 2 * DEFAULT_EVIDENCE_RANGE)), 2.0)
