"""Tables of the inputs' effects, and of their probabilities under the `additive` model."""

import numpy as np

from evidencelab.data.table import Kind
from evidencelab.formatting import format_percent
from evidencelab.reports.tables.base import (
    Cell,
    Heading,
    ReportTable,
    Row,
    build_number_cell,
    build_percent_cell,
)
from evidencelab.study.analyses.additive_fit import (
    describe_structure,
    get_additive_structure,
    list_interactions,
)
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.exploration.curves import PlotModel
from evidencelab.study.exploration.effect_curves import (
    compute_effects,
    format_input_value,
    rank_inputs,
)
from evidencelab.study.run import Run

MAX_EFFECT_INPUTS, MAX_REPORTED_PAIRS = 100, 10
LEVELS_HEADING = Heading("Levels", "The probability that a category's levels differ.")
SHARE_HEADING = Heading("Variance share", "The term's share of the variance.")


def build_effects_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate every input's partial dependence under `model` (default: the model average)."""
    plot_model = PlotModel(run, model or AVERAGE)
    target, inputs = plot_model.target, rank_inputs(plot_model)
    has_classes = target.has_level_curves
    headings = (
        Heading("Input", "The input that is varied.", "left"),
        Heading("Value", "The value to which it is set in every row."),
        *[Heading("Class", "The class whose probability is given.", "left")] * has_classes,
        Heading("Mean", "The prediction, averaged over the rows."),
        Heading("Lower", "The lower end of the average's 95% interval."),
        Heading("Upper", "The upper end of the average's 95% interval."),
    )
    rows = []
    for effect in compute_effects(plot_model, inputs[:MAX_EFFECT_INPUTS])[0] if inputs else ():
        column, curve = effect.input, effect.curve
        is_number = not column.levels and column.kind is not Kind.DATE
        estimates = np.stack([np.atleast_2d(values) for values in (curve.mean, *curve.function)], 2)
        for class_index, class_estimates in enumerate(estimates.tolist()):
            class_cells = [Cell(target.levels[class_index])] if has_classes else []
            for value, numbers in zip(effect.grid.tolist(), class_estimates, strict=True):
                value_cell = Cell(format_input_value(column, value), value if is_number else None)
                number_cells = (build_number_cell(number, 4) for number in numbers)
                rows.append(Row((Cell(column.name), value_cell, *class_cells, *number_cells)))
    footnotes = [f"These are the {MAX_EFFECT_INPUTS} strongest of {len(inputs):,} inputs."]
    name = "Model average" if plot_model.is_average else plot_model.fits[0].title
    return ReportTable(
        "effects",
        f"{name}: effect of each input",
        headings,
        tuple(rows),
        tuple(footnotes * (len(inputs) > MAX_EFFECT_INPUTS)),
    )


def build_input_effects_table(run: Run) -> ReportTable:
    """Tabulate each input's probabilities of no, a linear and a nonlinear effect."""
    category_names = {column.name for column in run.result.setup.inputs if column.levels}
    headings = (
        Heading("Input", "The inputs, strongest first.", "left"),
        Heading("None", "The probability that the input has no effect of its own."),
        Heading("Linear", "The probability of a straight line."),
        Heading("Nonlinear", "The probability of a curve."),
        *[LEVELS_HEADING] * bool(category_names),
        SHARE_HEADING,
    )
    rows = []
    for summary in get_additive_structure(run).inputs:
        shapes = [summary.straight, summary.curved, *[None] * bool(category_names)]
        if summary.name in category_names:
            shapes = [None, None, summary.straight]
        cells = map(_build_probability_cell, (summary.no_effect, *shapes))
        share = _build_share_cell(summary.variance_share)
        rows.append(Row((Cell(summary.name), *cells, share), summary.name))
    title = "Probability of each input's effect"
    return ReportTable("input_effects", title, headings, tuple(rows), (describe_structure(run),))


def _build_probability_cell(probability: float | None) -> Cell:
    is_probable = probability is not None and probability > 0.5
    return Cell(format_percent(probability), probability, emphasis="strong" if is_probable else "")


def _build_share_cell(share: float) -> Cell:
    return Cell(f"{share:.1%}", share)


def build_input_interactions_table(
    run: Run, min_row_count: int | None = MAX_REPORTED_PAIRS
) -> ReportTable:
    """Tabulate every pair, or those at 50% or more and the next up to `min_row_count` rows."""
    structure = get_additive_structure(run)
    all_pairs = list_interactions(structure)
    pairs = [
        term
        for index, term in enumerate(all_pairs)
        if min_row_count is None or index < min_row_count or term.probability >= 0.5
    ]
    headings = (
        Heading("Pair", "The pairs of inputs, most probable first.", "left"),
        Heading("Probability", "The probability that one input's effect depends on the other."),
        SHARE_HEADING,
    )
    rows = (
        Row(
            (
                Cell(" × ".join(term.inputs)),
                build_percent_cell(term.probability, 0, bar=True),
                _build_share_cell(term.variance_share),
            ),
            term.inputs,
        )
        for term in pairs
    )
    footnotes = []
    if len(pairs) < len(all_pairs):
        footnotes.append(f"These are the {len(pairs)} most probable of {len(all_pairs):,} pairs.")
    if structure.omitted_pair_count:
        footnotes.append(f"{structure.omitted_pair_count:,} further pairs were not considered.")
    title = "Probability of each interaction"
    return ReportTable("input_interactions", title, headings, tuple(rows), tuple(footnotes))
