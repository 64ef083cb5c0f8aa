"""Tables of Bayesian variable selection. `options=None` selects the most recent analysis."""

import math
from copy import replace
from itertools import accumulate

from evidencelab.formatting import MISSING
from evidencelab.reports.tables.base import (
    Cell,
    Heading,
    ReportTable,
    Row,
    build_fixed_cell,
    build_number_cell,
    build_percent_cell,
)
from evidencelab.selection.decisions import describe_strength, format_bayes_factor
from evidencelab.selection.subsets.result import InputEvidence
from evidencelab.study.analyses.subsets import SubsetAnalysis, SubsetOptions, get_subset_analysis
from evidencelab.study.run import Run

MAX_LOG_FACTOR = 700.0
NO_INPUTS = "None (the constant model)"
_UNSAMPLED = "The probability is spread too thinly for sampling to give that of one subset."
_NO_COEFFICIENT = "This column is constant or a combination of others, or its slope is infinite."


def build_inclusion_table(
    run: Run, model: str | None = None, options: SubsetOptions | None = None
) -> ReportTable:
    return describe_inclusion(get_subset_analysis(run, options))


def describe_inclusion(analysis: SubsetAnalysis) -> ReportTable:
    headings = (
        Heading(
            "Input", "Those in bold, at 50% or more, form the median probability model.", "left"
        ),
        Heading("Prior", "The probability that the input is in the model, before the data."),
        Heading("Inclusion", "The probability that the input is in the model, given the data."),
        Heading("Bayes factor", "How many times the data multiply the odds of including it."),
        Heading("BIC inclusion", "The inclusion probability when BIC scores the subsets."),
        Heading("BIC factor", "The Bayes factor when BIC scores the subsets."),
    )
    median = analysis.subsets.median_model
    rows = (
        Row(
            (
                Cell(
                    analysis.labels[entry.name], emphasis="strong" if entry.name in median else ""
                ),
                _build_inclusion_cell(entry, entry.prior_inclusion),
                _build_inclusion_cell(entry, entry.inclusion, bar=True),
                _build_factor_cell(entry.log_bayes_factor, _explain_missing_factor(entry)),
                _build_inclusion_cell(entry, entry.bic_inclusion),
                _build_factor_cell(entry.bic_log_bayes_factor, _explain_missing_factor(entry)),
            ),
            entry.name,
        )
        for entry in analysis.ranked
    )
    notes = (analysis.assumptions, *analysis.subsets.notes)
    return ReportTable(
        "inclusion", f"Which inputs matter for {analysis.target}", headings, tuple(rows), notes
    )


def build_subsets_table(
    run: Run, model: str | None = None, options: SubsetOptions | None = None
) -> ReportTable:
    """Tabulate the most probable subsets; each row's key is the subset's model spec."""
    analysis = get_subset_analysis(run, options)
    headings = (
        Heading("Inputs", "The subset. Every subset also has an intercept.", "left", wraps=True),
        Heading("Probability", "Among all the subsets, given the data."),
        Heading("Log Bayes factor", "Against the constant model, as a natural logarithm."),
        Heading(
            "R²",
            "The share of the target's variance that least squares explains; "
            "Cox and Snell's R² for a binary or count target.",
        ),
        Heading("BIC probability", "The probability when BIC scores the subsets."),
    )
    rows = (
        Row(
            (
                Cell(", ".join(analysis.labels[name] for name in subset.inputs) or NO_INPUTS),
                _build_probability_cell(subset.probability),
                build_fixed_cell(subset.log_bayes_factor),
                build_fixed_cell(subset.r_squared, 3),
                _build_probability_cell(subset.bic_probability),
            ),
            analysis.build_spec(subset.inputs),
        )
        for subset in analysis.subsets.top_models
    )
    title = f"The most probable subsets for {analysis.target}"
    return ReportTable("subsets", title, headings, tuple(rows), (analysis.assumptions,))


def build_subset_size_table(
    run: Run, model: str | None = None, options: SubsetOptions | None = None
) -> ReportTable:
    analysis = get_subset_analysis(run, options)
    headings = (
        Heading("Inputs", "The number of inputs, with those that are always in.", "left"),
        Heading("Prior", "The probability of this many inputs, before the data."),
        Heading("Posterior", "The probability of this many inputs, given the data."),
        Heading("At most", "The probability of this many inputs or fewer, given the data."),
    )
    size_prior, size_posterior = analysis.subsets.size_prior, analysis.subsets.size_posterior
    rows = (
        Row(
            (
                build_fixed_cell(size, 0),
                _build_probability_cell(prior),
                _build_probability_cell(posterior, bar=True),
                _build_probability_cell(total),
            ),
            size,
        )
        for size, (prior, posterior, total) in enumerate(
            zip(size_prior, size_posterior, accumulate(size_posterior), strict=True)
        )
        if prior > 0
    )
    title = f"The number of inputs for {analysis.target}"
    return ReportTable("subset-size", title, headings, tuple(rows), (analysis.assumptions,))


def build_averaged_effects_table(
    run: Run, model: str | None = None, options: SubsetOptions | None = None
) -> ReportTable:
    analysis = get_subset_analysis(run, options)
    description = (
        f"The change in {analysis.target} for one unit of a numeric input, or for a level against "
        "its category's average. Subsets without the input count as zero."
    )
    has_units = any(analysis.input_units)
    headings = (
        Heading("Input", "A numeric input, or one level of a category.", "left"),
        Heading("Mean", description),
        Heading("SD", "The posterior standard deviation."),
        Heading("2.5%", "The lower end of the 95% credible interval."),
        Heading("97.5%", "The upper end of the 95% credible interval."),
        *[Heading("Per", "The unit of the input.", "left")] * has_units,
    )
    rows = []
    for coefficient, input_unit in zip(
        analysis.subsets.coefficients, analysis.input_units, strict=True
    ):
        tooltip = _NO_COEFFICIENT if coefficient.mean is None else ""
        numbers = (
            build_number_cell(value, tooltip=tooltip)
            for value in (coefficient.mean, coefficient.sd, coefficient.low, coefficient.high)
        )
        unit = Cell({"days": "day", "log units": "log unit"}.get(input_unit, input_unit))
        rows.append(
            Row((Cell(coefficient.label), *numbers, *[unit] * has_units), coefficient.label)
        )
    title = f"Coefficients for {analysis.target}, averaged over the subsets"
    return ReportTable(
        "averaged-effects", title, headings, tuple(rows), (description, analysis.assumptions)
    )


def _explain_missing_factor(entry: InputEvidence) -> str:
    if entry.forced:
        return "This input is in every subset."
    return "This input is constant, or has more levels than the rows allow."


def _build_inclusion_cell(entry: InputEvidence, probability: float, bar: bool = False) -> Cell:
    if entry.forced or entry.prior_inclusion == 0:
        return Cell(
            "always" if entry.forced else "never",
            probability,
            _explain_missing_factor(entry),
            "muted",
        )
    return build_percent_cell(probability, bar=bar)


def _build_factor_cell(log_factor: float | None, missing_reason: str) -> Cell:
    if log_factor is None:
        return Cell(MISSING, tooltip=missing_reason)
    direction = "for" if log_factor > 0 else "against"
    tooltip = f"Evidence {direction} including it: {describe_strength(log_factor)}."
    value = math.exp(log_factor) if abs(log_factor) < MAX_LOG_FACTOR else None
    return Cell(format_bayes_factor(log_factor), value, tooltip)


def _build_probability_cell(probability: float | None, bar: bool = False) -> Cell:
    """Build a percentage cell with one decimal, to distinguish small probabilities."""
    if probability is None:
        return Cell(MISSING, tooltip=_UNSAMPLED)
    cell = build_percent_cell(probability, bar=bar)
    if probability > 0.99:
        return cell
    return replace(cell, text="<0.1%" if probability < 0.001 else f"{round(probability, 9):.1%}")
