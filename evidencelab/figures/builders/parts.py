"""The figure of each part of a sum, with its credible band."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.input_encoding import Input
from evidencelab.figures.builders.fit import prepare_subject
from evidencelab.figures.builders.panels.axes import build_input_axis, choose_column_count
from evidencelab.figures.elements import (
    Axis,
    Band,
    Colour,
    Figure,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    build_message_figure,
)
from evidencelab.inference.prediction import Prediction
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.selection.functionals import PartContrasts, predict_functionals
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.exploration.coordinates import Values
from evidencelab.study.exploration.curves import PlotModel, build_varied_rows
from evidencelab.study.findings.contrasts import MIN_NODES, thin_nodes
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

MAX_ROWS, MAX_REFERENCE_ROWS, MAX_STEPS, MAX_LEVELS = 250, 300, 1_000, 40
MAX_SEPARATE_PARTS, MAX_KERNEL_CELLS = 16, 40_000_000


@dataclass(frozen=True, eq=False)
class Part:
    """The components in `indices`, evaluated at the design rows `x` and drawn at `positions`."""

    title: str
    indices: list[int]
    x: Floats
    positions: Floats
    axis: Axis
    is_curve: bool = False
    table_rows: Integers | None = None


def is_sum(fit: ModelResult) -> bool:
    return len(parse_spec(fit.spec).terms) > 1


def build_parts_figure(run: Run, model: str | None = None, values: Values | None = None) -> Figure:
    """Plot each centred term of an additive `model`; by default, of the best additive model."""
    if model in (None, AVERAGE):
        model = next(filter(is_sum, run.result.models), run.result.best).spec
    fit = run.result.get_model(model)
    subject, style = prepare_subject(run, fit.spec, values)
    if not is_sum(fit) or not (parts := _list_parts(subject, style.target)):
        return build_message_figure(
            "parts", f"{fit.title} is not a sum; add one, such as linear+gp."
        )
    predictor: Any = subject.predictors[0]
    design = predictor.design
    cell_count = design.row_count * sum(len(part.x) for part in parts)
    node_count = max(MAX_KERNEL_CELLS // cell_count, MIN_NODES)
    if not predictor.model.has_weights and len(predictor.nodes) > node_count:
        nodes = thin_nodes(predictor.nodes, node_count)
        predictor = run.get_engine(fit.spec).restore_predictor(fit.optimum, nodes)
    reference = design.z[design.sample_rows(MAX_REFERENCE_ROWS)]
    contrasts = [
        PartContrasts(
            part.indices, design.standardise_inputs(subject.select_model_columns(part.x)), reference
        )
        for part in parts
    ]
    series: Sequence[tuple[Colour, str, Floats | None]] = [(style.colour, "", None)]
    if subject.target.has_level_curves:
        pairs = zip(subject.target.levels, predictor.likelihood.contrasts, strict=True)
        series = [(index, *pair) for index, pair in enumerate(pairs)]
    marks: list[list[Mark]] = [[Rule(y=0)] for _ in parts]
    for colour, label, contrast in series:
        predictions = predict_functionals(predictor, contrasts, contrast)
        for part, prediction, part_marks in zip(parts, predictions, marks, strict=True):
            part_marks += _build_marks(part, prediction, colour, label)
    panels = tuple(
        Panel(tuple(part_marks), part.axis, Axis(style.latent_label), part.title)
        for part, part_marks in zip(parts, marks, strict=True)
    )
    caption = f"{style.title}: the posterior mean of each part, about its average over the rows, "
    caption += "with its 95% credible interval. Together with a constant they add up to the fit"
    caption += "." if style.latent_label == style.target else " on the scale of the axis."
    share_x = len({panel.x for panel in panels}) == 1
    columns = 1 if share_x and len(panels) <= 3 else choose_column_count(len(panels))
    return Figure("parts", panels, f"{style.title}: parts", caption, columns, share_x)


def _list_parts(subject: PlotModel, target: str) -> list[Part]:
    """List one part per term, or one per input if the term has components for each."""
    model, parts = subject.predictors[0].model, []
    inputs = {item.name: item for item in (*subject.design.inputs, *subject.inputs)}
    keys = [(bound.term_index, bound.component.input) for bound in model.components]
    if len(set(keys)) > MAX_SEPARATE_PARTS:
        keys = [(term_index, None) for term_index, _ in keys]
    for (term_index, own_input), group in groupby(range(len(keys)), keys.__getitem__):
        term, indices = model.spec.terms[term_index], list(group)
        names = list({name for i in indices for name in model.components[i].component.design.names})
        if not names:  # raw mode's constant
            continue
        if own_input:
            term = replace(term, inputs=(own_input,), ard=False, sigma_w=())
        title = Spec((term,)).title
        if len(names) == 1 and len(inputs[names[0]].levels) <= MAX_LEVELS:
            parts.append(_create_grid_part(subject, title, indices, inputs[names[0]]))
        else:
            data = subject.build_plot_data(MAX_ROWS)
            positions, axis = subject.predict_means(data.x), Axis(f"Predicted {target}")
            parts.append(Part(title, indices, data.x, positions, axis, table_rows=data.rows))
    return parts


def _create_grid_part(subject: PlotModel, title: str, indices: list[int], item: Input) -> Part:
    grid = subject.build_grid(item, max_steps=MAX_STEPS)
    x = build_varied_rows(subject.design, {item: grid})
    return Part(title, indices, x, grid, build_input_axis(item), is_curve=not item.levels)


def _build_marks(part: Part, prediction: Prediction, colour: Colour, label: str) -> list[Mark]:
    means, (low, high) = prediction.expectation, prediction.interval(0.95, "function")
    if part.is_curve:
        return [
            Band(part.positions, low, high, colour=colour, strong=not label),
            Line(part.positions, means, colour=colour, label=label),
        ]
    # For a category target, each level is drawn against its own predicted probability.
    x = part.positions if np.ndim(part.positions) == 1 else part.positions[int(colour)]
    return [
        Points(x, means, rows=part.table_rows, y_interval=(low, high), colour=colour, label=label)
    ]
