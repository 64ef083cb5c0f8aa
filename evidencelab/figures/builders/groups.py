"""Figures of a model with group terms: a panel for each level, and the levels' effects."""

import math

import numpy as np

from evidencelab.errors import InputError
from evidencelab.figures.builders.fit import prepare_subject
from evidencelab.figures.builders.panels.curves import apply_dose_axis
from evidencelab.figures.builders.panels.groups import build_level_panel, describe_levels
from evidencelab.figures.builders.panels.style import ModelStyle
from evidencelab.figures.elements import Axis, Figure, Panel, Points, Rule, build_message_figure
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.group import GROUP
from evidencelab.selection.group_effects import GroupEffects, estimate_group_effects
from evidencelab.study.exploration.coordinates import Values
from evidencelab.study.exploration.curve_levels import choose_curve_axis
from evidencelab.study.exploration.groups import choose_group_axes, predict_group_fits
from evidencelab.study.exploration.plot_target import INTERVAL_LEVEL
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

MAX_PANELS, MAX_PANEL_COLUMNS = 24, 6
MAX_LABELLED_LEVELS, MAX_DRAWN_LEVELS = 30, 200
MAX_EFFECT_PANELS, MAX_EFFECT_COLUMNS = 6, 3


def has_group_term(fit: ModelResult) -> bool:
    return any(leaf.family == GROUP.name for leaf in parse_spec(fit.spec).leaves)


def has_group_model(run: Run) -> bool:
    return any(map(has_group_term, run.result.models))


def build_levels_figure(run: Run, model: str | None = None, values: Values | None = None) -> Figure:
    """Plot each level's rows and fit in its own panel, for the spec `model` at `values`."""
    subject, style = prepare_subject(run, model, values)
    if (axes := choose_group_axes(subject)) is None:
        message = (
            "A panel for each level needs a model with a group, a numeric input, "
            "and a target that is not a category."
        )
        return build_message_figure("levels", message, style.title)
    fits = predict_group_fits(subject, *axes, MAX_PANELS, axis := choose_curve_axis(subject))
    panels = tuple(build_level_panel(fits, level, style) for level in fits.levels)
    title = f"{style.title}: {style.target} for each {fits.group.name}"
    caption = (
        f"{title}, in order of their means. The band is the 95% credible interval of the level's "
        f"curve, and the dashed curve is the population's. {describe_levels(fits)}"
        + style.hyperparameter_note
    )
    column_count = min(math.ceil(math.sqrt(1.6 * len(panels))), MAX_PANEL_COLUMNS, len(panels))
    figure = Figure("levels", panels, title, caption, column_count, share_x=True, share_y=True)
    return apply_dose_axis(figure, axis)


def build_group_effects_figure(
    run: Run, model: str | None = None, values: Values | None = None
) -> Figure:
    """Plot each level's random intercept and slopes with 95% intervals, in decreasing order."""
    subject, style = prepare_subject(run, model, values)
    try:
        all_effects = estimate_group_effects(subject.predictors[0], INTERVAL_LEVEL)
    except InputError as error:
        return build_message_figure("group_effects", str(error), style.title)
    if not all_effects or subject.is_average:
        message = "Choose one model with random intercepts or slopes."
        return build_message_figure("group_effects", message, style.title)
    panels = tuple(_build_effects_panel(item, style) for item in all_effects[:MAX_EFFECT_PANELS])
    title = f"{style.title}: the effect of each level"
    caption = f"{title}, as a deviation from the population, with its 95% credible interval. "
    if any(item.term != "Intercept" for item in all_effects) and not run.result.settings.raw:
        caption += "Intercepts are at the mean of the input. "
    if any(len(item.levels) > MAX_DRAWN_LEVELS for item in all_effects):
        caption += f"At most {MAX_DRAWN_LEVELS} levels are drawn, at evenly spaced ranks. "
    column_count = min(len(panels), MAX_EFFECT_COLUMNS)
    return Figure("group_effects", panels, title, caption + style.hyperparameter_note, column_count)


def _build_effects_panel(effects: GroupEffects, style: ModelStyle) -> Panel:
    level_count = len(effects.levels)
    ranks = np.linspace(0, level_count - 1, min(level_count, MAX_DRAWN_LEVELS)).round()
    order = np.argsort(-effects.mean, kind="stable")[ranks.astype(int)]
    if is_labelled := level_count <= MAX_LABELLED_LEVELS:
        y_axis = Axis(effects.group, categories=tuple(effects.levels[index] for index in order))
    else:
        y_axis, ranks = Axis(f"{effects.group}, by rank", "count"), level_count - ranks
    points = Points(
        effects.mean[order],
        ranks,
        x_interval=(effects.low[order], effects.high[order]),
        colour=style.colour,
        size=1.0 if is_labelled else 0.5,
    )
    is_intercept = effects.term == "Intercept"
    x_axis = Axis(style.latent_label + ("" if is_intercept else f" per unit of {effects.term}"))
    title = "Intercept" if is_intercept else f"Slope in {effects.term}"
    return Panel((Rule(x=0), points), x_axis, y_axis, title)
