"""Figures of the ranking's sensitivity to BIC's assumptions, the row count and the priors."""

from collections.abc import Mapping

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.figures.builders.comparison.ranking import to_float_array
from evidencelab.figures.elements import (
    Axis,
    Figure,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    build_message_figure,
)
from evidencelab.study.analyses.accumulation import compute_paths, describe_accumulation
from evidencelab.study.analyses.bic_validity import assess_bic_validity, get_best_model_with_bic
from evidencelab.study.analyses.decisions import (
    PRIOR_SCALES,
    compute_probabilities_by_scale,
    describe_sensitivity,
    get_incomparability_reason,
)
from evidencelab.study.analyses.sequential.orders import ORDERS
from evidencelab.study.analyses.sequential.switch import get_long_title_alias
from evidencelab.study.run import Run

MAX_CURVES = 8
MAX_EVIDENCE_RANGE = 30.0
ROWS_AXIS = Axis("Rows", "log")
PROBABILITY_AXIS = Axis("Probability", "percent", (-0.03, 1.03))


def build_eigenvalues_figure(run: Run, model: str | None = None) -> Figure:
    """Plot the eigenvalues of A and B by row count; `model` defaults to the best with a BIC."""
    fit = run.result.get_model(model) if model else get_best_model_with_bic(run.result)
    validity, title = assess_bic_validity(run, fit.spec), f"Eigenvalues for {fit.title}"
    if validity.trend is None:
        return build_message_figure("eigenvalues", validity.summary, title)
    sizes, colour = to_float_array(validity.trend.sizes), run.result.get_colour_index(fit.spec)
    panels = []
    for name, by_size in (
        ("Hessian (A)", validity.trend.a),
        ("Score variance (B)", validity.trend.b),
    ):
        values = np.array(by_size).T
        marks: list[Mark] = [Line(sizes, values, colour=colour, stroke="thin")]
        marks.append(Points(np.tile(sizes, len(values)), values.ravel(), colour=colour, size=0.6))
        panels.append(Panel(tuple(marks), ROWS_AXIS, Axis("Eigenvalue", "log"), name))
    caption = (
        "Eigenvalues of A, the mean Hessian, and B, the mean outer product of the gradients, on "
        f"nested random subsamples. BIC needs them to level off above zero. {validity.summary}"
    )
    return Figure("eigenvalues", tuple(panels), title, caption, columns=2, share_y=True)


def build_bic_error_figure(run: Run, model: str | None = None, order: str = "random") -> Figure:
    """Plot −BIC/2 minus the log evidence as rows are added in `order`, a key of `ORDERS`."""
    title = "How far is BIC from the evidence?"
    if reason := get_incomparability_reason(run.result):
        return build_message_figure("bic_error", reason, title)
    sizes, model_paths = compute_paths(run, order)
    errors = {
        spec: to_float_array(path.bic_error)
        for spec, path in model_paths.items()
        if run.result.get_model(spec).inputs and any(path.bic_error)
    }
    if not errors:
        return build_message_figure("bic_error", "No model but the constant one has a BIC.", title)
    row_counts, zero_rule = to_float_array(sizes), Rule(y=0)
    errors_per_row = {spec: np.abs(error) / row_counts for spec, error in errors.items()}
    panels = (
        Panel(
            (zero_rule, *build_model_curves(run, row_counts, errors)),
            ROWS_AXIS,
            Axis("BIC's error"),
        ),
        Panel(
            build_model_curves(run, row_counts, errors_per_row),
            ROWS_AXIS,
            Axis("Error per row", "log"),
        ),
    )
    caption = (
        "−BIC/2 less the integrated log evidence, both as differences from the constant model, as "
        f"rows are added in {ORDERS[order].lower()}. Above zero BIC flatters a model. Where BIC "
        "is valid the error levels off, and only the error per row goes to zero."
    )
    return Figure("bic_error", panels, title, caption, share_x=True)


def build_accumulation_figure(run: Run, model: str | None = None, order: str = "random") -> Figure:
    """Plot log evidence and probability as rows are added in `order`, a key of `ORDERS`."""
    title = "The evidence as rows accumulate"
    if reason := get_incomparability_reason(run.result):
        return build_message_figure("accumulation", reason, title)
    sizes, model_paths = compute_paths(run, order)
    gains = {spec: to_float_array(path.gain) for spec, path in model_paths.items()}
    best_gain = np.fmax.reduce(list(gains.values()))
    deficits = {spec: gain - best_gain for spec, gain in gains.items()}
    evidence_range = min(-np.nanmin(list(deficits.values())), MAX_EVIDENCE_RANGE) or 1.0
    probabilities = {spec: to_float_array(path.probability) for spec, path in model_paths.items()}
    row_counts = to_float_array(sizes)
    y_axis = Axis("Δ log evidence", limits=(-1.05 * evidence_range, evidence_range / 12))
    panels = (
        Panel(build_model_curves(run, row_counts, deficits), ROWS_AXIS, y_axis, height=1.2),
        Panel(build_model_curves(run, row_counts, probabilities), ROWS_AXIS, PROBABILITY_AXIS),
    )
    caption = (
        f"Every model fitted afresh as rows are added in {ORDERS[order].lower()}. "
        f"Above, its log evidence less the best model's. {describe_accumulation(run, order)}"
    )
    return Figure("accumulation", panels, title, caption, share_x=True)


def build_sensitivity_figure(run: Run, model: str | None = None) -> Figure:
    title = "Does the ranking depend on the priors?"
    if reason := get_incomparability_reason(run.result):
        return build_message_figure("sensitivity", reason, title)
    probabilities = {
        spec: to_float_array(row) for spec, row in compute_probabilities_by_scale(run).items()
    }
    names = tuple(
        "as used" if prior_scale == 1 else f"×{prior_scale:g}" for prior_scale in PRIOR_SCALES
    )
    marks = (
        Rule(x=PRIOR_SCALES.index(1)),
        *build_model_curves(run, np.arange(len(PRIOR_SCALES), dtype=float), probabilities),
    )
    panel = Panel(
        marks, Axis("Width of the hyperparameter priors", categories=names), PROBABILITY_AXIS
    )
    caption = (
        "Model probabilities when the priors on the signal-to-noise ratio and the bandwidths are "
        f"made narrower or wider. {describe_sensitivity(run)}"
    )
    return Figure("sensitivity", (panel,), title, caption)


def build_model_curves(
    run: Run, x: Floats, by_model: Mapping[str, Floats], show_points: bool = True
) -> tuple[Mark, ...]:
    """Build one curve per model; those after the first `MAX_CURVES` are muted."""
    marks: list[Mark] = []
    for index, (spec, y) in enumerate(by_model.items()):
        if index >= MAX_CURVES:
            marks.append(Line(x, y, colour="muted", stroke="thin", label="Other models"))
            continue
        colour = run.result.get_colour_index(spec)
        label = get_long_title_alias(run, spec) or run.result.get_model(spec).title
        marks.append(Line(x, y, colour=colour, label=label))
        if show_points:
            marks.append(Points(x, y, colour=colour, size=0.7))
    return tuple(marks)
