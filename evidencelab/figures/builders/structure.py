"""Figures of interactions, and of the effects under the run's `additive` model."""

from collections.abc import Sequence
from copy import replace
from itertools import combinations

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input
from evidencelab.figures.builders.effects import (
    MAX_EFFECTS,
    build_effect_axis,
    describe_averaging,
    plot_effects,
    prepare_effect_subject,
)
from evidencelab.figures.builders.panels.axes import build_input_axis
from evidencelab.figures.builders.panels.effect_marks import (
    build_series_marks,
    estimate_panel_width,
    fit_columns,
    select_class,
)
from evidencelab.figures.elements import Figure, Mark, Panel, build_message_figure
from evidencelab.formatting import format_percent
from evidencelab.models.spec import parse_spec
from evidencelab.study.analyses.additive_fit import (
    create_additive_run,
    describe_structure,
    list_interactions,
)
from evidencelab.study.exploration.curves import PlotModel
from evidencelab.study.exploration.effect_curves import (
    build_effect_grid,
    format_input_value,
    get_fitted_coordinates,
    rank_inputs,
)
from evidencelab.study.exploration.effects import (
    Grid,
    choose_background,
    get_grid_slices,
    predict_effects,
)
from evidencelab.study.run import Run

MAX_PAIRS, MAX_CURVES, MAX_CLASS_PANELS = 2, 5, 6
"""`MAX_PAIRS` × `MAX_CURVES` is the size of the palette."""
MODERATOR_QUANTILES = (0.1, 0.5, 0.9)


def build_input_effects_figure(
    run: Run, first_name: str | None = None, grid_size: tuple[int, int] | None = None
) -> Figure:
    """Plot the additive model's effects, strongest first, starting at the input `first_name`.

    `grid_size` is the (columns, rows) of a view: the figure then has no title, and only the panels
    that fit.
    """
    subject, style = prepare_effect_subject(*create_additive_run(run))
    inputs = rank_inputs(subject)
    names = [column.name for column in inputs]
    inputs = inputs[names.index(first_name) if first_name in names else 0 :][:MAX_EFFECTS]
    if grid_size:
        column_count, row_count = grid_size
        panels = tuple(Panel(width=estimate_panel_width(column)) for column in inputs)
        while len(Figure("", panels, columns=column_count).arrange_rows()) > row_count:
            panels = panels[:-1]
        figure = plot_effects(subject, style, inputs[: len(panels)])
        return replace(figure, name="input_effects", title="", columns=column_count)
    figure = plot_effects(subject, style, inputs)
    caption = f"{describe_structure(run)} {figure.caption}"
    if len(inputs) < len(names):
        caption += f" These are the {len(inputs)} largest of {len(names):,} effects."
    return replace(figure, name="input_effects", caption=caption)


def build_input_interactions_figure(
    run: Run, pair: tuple[str, ...] | None = None, has_title: bool = True
) -> Figure:
    """Plot `pair`, or the probable interactions, under the additive model."""
    figure = build_interaction_figure(*create_additive_run(run), pair)
    return replace(figure, name="input_interactions", title=figure.title if has_title else "")


def build_interaction_figure(
    run: Run, model: str | None = None, pair: tuple[str, ...] | None = None
) -> Figure:
    """Plot the effect of one input of `pair` at several values of the other.

    The default is an additive model's probable pairs, the pairs of a sum's products, or else the
    two strongest inputs.
    """
    subject, style = prepare_effect_subject(run, model)
    inputs = {column.name: column for column in subject.inputs}
    pair_notes = _select_pairs(subject, pair)
    if not pair_notes:
        message = "An interaction plot needs two inputs that are not groups. For a group, see the "
        message += "Levels view of a model with group terms."
        return build_message_figure("interaction", message)
    target = subject.target
    pair_notes = dict(list(pair_notes.items())[: 1 if target.has_level_curves else MAX_PAIRS])
    pairs = [_order_pair(subject, [inputs[name] for name in names]) for names in pair_notes]
    pair_grids = [_build_pair_grids(subject, *ordered_pair) for ordered_pair in pairs]
    grids = [grid for curve_grids in pair_grids for grid in curve_grids]
    background = choose_background(subject, grids)
    all_curves = target.build_curve(predict_effects(subject, grids, background))
    y_axis = build_effect_axis(subject, style, [all_curves])
    variants = {"": all_curves}
    if target.has_level_curves:
        classes = enumerate(target.levels[:MAX_CLASS_PANELS])
        variants = {name: select_class(all_curves, index) for index, name in classes}
    panels, colours = [], dict[str, int]()
    for class_name, curves in variants.items():
        slices = iter(get_grid_slices(grids))
        for (column, moderator), curve_grids, notes in zip(
            pairs, pair_grids, pair_notes.values(), strict=True
        ):
            marks: list[Mark] = []
            for index, grid in enumerate(curve_grids):
                label = f"{moderator.name} = {format_input_value(moderator, grid[moderator][0])}"
                colour = colours.setdefault(label, len(colours))
                curve = curves.select_points(next(slices))
                marks += build_series_marks(
                    column, grid[column], curve, colour, label, index, len(curve_grids)
                )
            x_axis = build_input_axis(column, get_fitted_coordinates(subject, column))
            notes = (*filter(None, [class_name]), f"by {moderator.name}", *notes)
            width = max(estimate_panel_width(column), 1.0)
            panels.append(Panel(tuple(marks), x_axis, y_axis, width=width, notes=notes))
    caption = f"{style.title}: {style.target} along one input of a pair, with 95% intervals, at "
    caption += f"up to {MAX_CURVES} of the other's most frequent values, or at its 10th, 50th and "
    caption += "90th percentiles. Each curve spans the rows nearest to its value. "
    if style.latent_label != style.target:
        caption += "The model's terms add on another scale, so curves need not be parallel where "
        caption += "there is no interaction. "
    caption += f"{describe_averaging(subject, background)} {style.hyperparameter_note}"
    title = f"{style.title}: interactions"
    return fit_columns(Figure("interaction", tuple(panels), title, caption, share_y=True))


def _select_pairs(
    subject: PlotModel, pair: tuple[str, ...] | None
) -> dict[tuple[str, ...], tuple[str, ...]]:
    """Map the pairs to plot to their panel notes."""
    fit, names = subject.fits[0], {column.name for column in subject.inputs}
    if fit.structure:
        terms = [
            term
            for term in list_interactions(fit.structure)
            if names.issuperset(term.inputs) and pair in (None, term.inputs)
        ]
        return {
            term.inputs: (f"P(interaction) {format_percent(term.probability)}",)
            for term in [term for term in terms if term.probability >= 0.5] or terms[:1]
        }
    product_pairs = [
        (first, second)
        for term in parse_spec(fit.spec).terms
        for left, right in combinations(term.factors, 2)
        for first in left.inputs or ()
        for second in right.inputs or ()
    ]
    pairs: list[tuple[str, ...]] = [pair] if pair else [*product_pairs]
    pairs = [candidate for candidate in pairs if len(names.intersection(candidate)) == 2]
    if not pairs and len(names) > 1:
        pairs = [tuple(column.name for column in rank_inputs(subject)[:2])]
    return dict.fromkeys(pairs, ())


def _order_pair(subject: PlotModel, pair: Sequence[Input]) -> tuple[Input, Input]:
    """Return the input for the x axis, then the moderator: a category, or that of fewer values."""
    moderator, column = sorted(
        pair,
        key=lambda item: (not item.levels, len(np.unique(get_fitted_coordinates(subject, item)))),
    )
    return column, moderator


def _build_pair_grids(subject: PlotModel, column: Input, moderator: Input) -> list[Grid]:
    """Build a grid of `column` for each plotted value of `moderator`."""
    x, moderator_values = (get_fitted_coordinates(subject, item) for item in (column, moderator))
    values, counts = np.unique(moderator_values, return_counts=True)
    if moderator.levels or len(values) <= MAX_CURVES:
        values = np.sort(values[np.argsort(-counts, kind="stable")[:MAX_CURVES]])
        nearest = moderator_values
    else:
        values = np.unique(np.quantile(moderator_values, MODERATOR_QUANTILES, method="nearest"))
        nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, moderator_values)]
    full_grid, grids = build_effect_grid(subject, column), []
    for value in values:
        rows_x = x[nearest == value]
        grid: Floats = np.unique(
            rows_x if column.levels else np.clip(full_grid, rows_x.min(), rows_x.max())
        )
        grids.append({column: grid, moderator: np.full(len(grid), value)})
    return grids
