"""Figures of Bayesian variable selection.

`options=None` selects the most recent analysis. `max_inputs` limits the inputs that are listed.
"""

import numpy as np

from evidencelab.figures.builders.panels.axes import append_unit
from evidencelab.figures.elements import (
    Axis,
    Bars,
    Figure,
    Matrix,
    Panel,
    Points,
    Rule,
    build_message_figure,
)
from evidencelab.formatting import format_percent
from evidencelab.selection.subsets.result import InputEvidence
from evidencelab.study.analyses.subsets import (
    PRIOR_NAMES,
    SubsetAnalysis,
    SubsetOptions,
    get_subset_analysis,
)
from evidencelab.study.run import Run

MAX_INPUTS = 30
MAX_RANKS = 15
DOMINANT_PROBABILITY = 0.9


def build_inclusion_figure(
    run: Run,
    model: str | None = None,
    options: SubsetOptions | None = None,
    max_inputs: int = MAX_INPUTS,
) -> Figure:
    analysis = get_subset_analysis(run, options)
    top_inputs, truncation_note = _select_top_inputs(analysis, max_inputs)
    positions = np.arange(len(top_inputs), dtype=float)
    bars = Bars(
        positions,
        np.array([entry.inclusion for entry in top_inputs]),
        horizontal=True,
        width=min(0.7, 0.12 * len(top_inputs) + 0.1),
        pale=True,
        label=f"{PRIOR_NAMES[analysis.options.prior]} prior",
    )
    bic = np.array([entry.bic_inclusion for entry in top_inputs])
    marks = (bars, Rule(x=0.5), Points(bic, positions, shape="diamond", colour="ink", label="BIC"))
    return Figure(
        "inclusion",
        (
            Panel(
                marks,
                Axis("Inclusion probability", "percent", (0, 1.03)),
                _build_input_axis(analysis, top_inputs),
            ),
        ),
        f"Which inputs matter for {analysis.target}?",
        f"The probability that each input belongs in a linear model of {analysis.target}, beside "
        f"BIC's. Inputs past the dashed line form the median probability model. "
        f"{analysis.assumptions}{truncation_note}",
    )


def build_subsets_figure(
    run: Run,
    model: str | None = None,
    options: SubsetOptions | None = None,
    max_inputs: int = MAX_INPUTS,
) -> Figure:
    analysis = get_subset_analysis(run, options)
    top_inputs, truncation_note = _select_top_inputs(analysis, max_inputs)
    top_models = analysis.subsets.top_models
    probabilities = [subset.probability for subset in top_models if subset.probability is not None]
    # Proportional widths are uninformative if all probabilities are negligible or one dominates.
    if (
        len(probabilities) == len(top_models)
        and sum(probabilities) >= 0.01
        and probabilities[0] < DOMINANT_PROBABILITY
    ):
        edges = np.append(0.0, np.cumsum(probabilities))
        x_axis = Axis("Cumulative probability", "percent", (0, edges[-1]))
        width_note = f"as wide as its probability; together they hold {format_percent(edges[-1])}"
    else:
        top_models = top_models[:MAX_RANKS]
        edges = np.arange(len(top_models) + 1) + 0.5
        rank_note = f" (the first has {format_percent(probabilities[0])})" if probabilities else ""
        x_axis = Axis(f"Rank{rank_note}", "count", (0.5, edges[-1]))
        width_note = "in order of probability"
    cells = np.array(
        [[entry.name in subset.inputs for subset in top_models] for entry in top_inputs], float
    )
    return Figure(
        "subsets",
        (Panel((Matrix(cells, edges=edges),), x_axis, _build_input_axis(analysis, top_inputs)),),
        f"The {len(top_models)} most probable subsets"
        if len(top_models) > 1
        else "The only subset",
        f"Each column is a subset of the inputs for {analysis.target}, filled where it holds the "
        f"input, and {width_note}. {analysis.assumptions}{truncation_note}",
    )


def build_subset_size_figure(
    run: Run, model: str | None = None, options: SubsetOptions | None = None
) -> Figure:
    analysis = get_subset_analysis(run, options)
    posterior = np.array(analysis.subsets.size_posterior)
    prior = np.array(analysis.subsets.size_prior)
    sizes = np.arange(len(posterior), dtype=float)
    marks = (
        Bars(sizes, posterior, label="Posterior", pale=True),
        Points(sizes, prior, shape="ring", colour="ink", label="Prior"),
    )
    return Figure(
        "subset-size",
        (Panel(marks, Axis("Number of inputs", "count"), Axis("Probability", "percent")),),
        "How many inputs are needed?",
        f"The probability of each number of inputs for {analysis.target}, "
        f"before and after seeing the data. {analysis.assumptions}",
    )


def build_averaged_effects_figure(
    run: Run,
    model: str | None = None,
    options: SubsetOptions | None = None,
    max_inputs: int = MAX_INPUTS,
) -> Figure:
    """Plot model-averaged coefficients, scaled by each input's sd so that they share an axis."""
    analysis = get_subset_analysis(run, options)
    title = "Effects averaged over the subsets"
    effects = [
        (entry.label, np.array([entry.mean, entry.low, entry.high]) * step)
        for entry, step in zip(analysis.subsets.coefficients, analysis.steps, strict=True)
        if entry.mean is not None
    ]
    if not effects:
        return build_message_figure(
            "averaged-effects", "No input's effect can be told apart.", title
        )
    largest = sorted(effects, key=lambda entry: -abs(entry[1][0]))[:max_inputs]
    largest.sort(key=lambda entry: -entry[1][0])
    mean, low, high = np.transpose([values for _, values in largest])
    truncation_note = f" Only the {max_inputs} largest of {len(effects)} are shown." * (
        len(effects) > max_inputs
    )
    points = Points(
        mean, np.arange(len(mean), dtype=float), x_interval=(low, high), colour="accent"
    )
    x_axis = Axis(f"Change in {append_unit(analysis.target, analysis.target_unit)} per sd or level")
    y_axis = Axis(categories=tuple(label for label, _ in largest))
    return Figure(
        "averaged-effects",
        (Panel((Rule(x=0), points), x_axis, y_axis),),
        f"The {max_inputs} largest averaged effects" if truncation_note else title,
        f"The change in {analysis.target} for one standard deviation of a numeric input, or for a "
        "level against its category's average, with 95% intervals. Subsets without the input "
        f"count as zero. {analysis.assumptions}{truncation_note}",
    )


def _select_top_inputs(
    analysis: SubsetAnalysis, max_inputs: int
) -> tuple[list[InputEvidence], str]:
    """Return the `max_inputs` most probable inputs, and a caption note if any were omitted."""
    ranked = analysis.ranked
    truncation_note = f" Only the {max_inputs} most probable of {len(ranked)} inputs are shown."
    return ranked[:max_inputs], truncation_note * (len(ranked) > max_inputs)


def _build_input_axis(analysis: SubsetAnalysis, top_inputs: list[InputEvidence]) -> Axis:
    label = f"Top {len(top_inputs)} of {len(analysis.labels)}" * (
        len(top_inputs) < len(analysis.labels)
    )
    return Axis(label, categories=tuple(analysis.labels[entry.name] for entry in top_inputs))
