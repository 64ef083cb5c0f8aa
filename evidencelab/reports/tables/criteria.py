"""Tables of the criteria, of BIC's validity, and of the decision."""

from collections.abc import Sequence

from evidencelab.formatting import MISSING, format_fixed, format_list
from evidencelab.reports.tables.base import (
    Cell,
    Emphasis,
    Heading,
    ReportTable,
    Row,
    build_fixed_cell,
    build_number_cell,
    build_percent_cell,
)
from evidencelab.selection.bic.scores import (
    INVALID_OPTIMUM_REASONS,
    ROWS_PER_PARAMETER,
    OptimumKind,
    Validity,
)
from evidencelab.selection.bic.verdict import HIGH_LEVERAGE
from evidencelab.selection.criteria import Criterion, Question, get_criterion, list_criteria
from evidencelab.selection.decisions import COST_PER_INPUT, LOSSES, TOO_CLOSE
from evidencelab.study.analyses import decisions
from evidencelab.study.analyses.bic_validity import BicValidity, assess_bic_validity
from evidencelab.study.analyses.criteria import (
    format_alternatives,
    get_missing_reason,
    get_score,
    is_ranked,
    sort_by_criterion,
)
from evidencelab.study.ranking.verdict import format_model_name
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

MODEL_HEADING = Heading("Model", "The model that was fitted.", "left", wraps=True)
EMPHASES: dict[Validity, Emphasis] = {
    Validity.VALID: "good",
    Validity.DOUBTFUL: "warning",
    Validity.INVALID: "bad",
    Validity.NONE: "muted",
}


def build_criteria_table(
    run: Run, model: str | None = None, rank_by: str = "log_evidence"
) -> ReportTable:
    """Tabulate the criteria with the same `Question` as `rank_by`, sorted by `rank_by`."""
    question = get_criterion(rank_by).question
    criteria, models = list_criteria(question), sort_by_criterion(run, rank_by)
    best_models = {
        criterion.name: sort_by_criterion(run, criterion.name)[0] for criterion in criteria
    }
    rows = tuple(
        _build_model_row(
            run,
            fit,
            [
                _build_score_cell(run, fit, criterion, best_models[criterion.name] is fit)
                for criterion in criteria
            ],
        )
        for fit in models
    )
    headings = (
        MODEL_HEADING,
        *(Heading(criterion.label, criterion.explanation) for criterion in criteria),
    )
    name = "criteria" if question is Question.PROBABILITY else "prediction_error"
    return ReportTable(
        name, question.value, headings, rows, _build_criteria_notes(run, models, criteria)
    )


def build_prediction_error_table(run: Run, model: str | None = None) -> ReportTable:
    return build_criteria_table(run, model, "loo_log_density")


def build_validity_table(run: Run, model: str | None = None) -> ReportTable:
    headings = (
        MODEL_HEADING,
        Heading(
            "BIC is", "Valid, doubtful, or invalid and left out of BIC's probabilities.", "left"
        ),
        Heading("Rows per parameter", f"BIC is doubtful below {ROWS_PER_PARAMETER}."),
        Heading("Optimum", "BIC needs a strict maximum, not a ridge, saddle or bound.", "left"),
        Heading("Max leverage", "The largest hat value. Near 1, one row alone sets a weight."),
        Heading("Eigenvalues", "Those of the information matrices must converge.", "left"),
        Heading(
            "Misspecification p",
            "White's information matrix test, by simulation. A small p-value rejects the model.",
        ),
    )
    validities = [(fit, assess_bic_validity(run, fit.spec)) for fit in run.result.best_variants]
    rows = tuple(
        _build_model_row(run, fit, _build_validity_cells(validity)) for fit, validity in validities
    )
    notes = [
        validity.summary for _, validity in validities if validity.verdict is not Validity.VALID
    ]
    tested_row_count = min(
        (validity.test.rows for _, validity in validities if validity.test), default=None
    )
    if tested_row_count and tested_row_count < run.result.setup.rows_used:
        notes.append(f"Misspecification is tested on {tested_row_count:,} rows chosen at random.")
    return ReportTable("validity", "Is BIC valid?", headings, rows, tuple(notes))


def build_decision_table(
    run: Run, model: str | None = None, cost_per_input: float = COST_PER_INPUT
) -> ReportTable:
    if reason := decisions.get_incomparability_reason(run.result):
        return ReportTable("decision", "Choosing a model", (), (), (reason,))
    decision = decisions.choose_model(run, cost_per_input)
    best = decisions.find_best_by_evidence(run.result)
    headings = (
        MODEL_HEADING,
        Heading("Probability", "Its prior times its evidence, as a share of the total."),
        Heading(
            "Bayes factor against it",
            f"How many times more probable the data are under {format_model_name(best)}, which has "
            "the highest integrated evidence, than under this model.",
        ),
        Heading("Strength", "Moderate from 3, strong from 20, very strong from 150.", "left"),
        *(
            Heading(loss.label, f"{loss.description} The least is in bold.")
            for loss in LOSSES.values()
        ),
    )
    rows = []
    for fit in decisions.get_comparable_models(run.result):
        factor = decisions.compute_bayes_factor(best, fit)
        losses = [
            _build_loss_cell(
                decision.expected[name].get(fit.spec), decision.choices[name] == fit.spec
            )
            for name in LOSSES
        ]
        cells = (
            build_percent_cell(fit.probability, run.result.get_colour_index(fit.spec), bar=True),
            Cell(MISSING)
            if fit.spec == best.spec
            else Cell(
                factor.text, tooltip=f"Its logarithm is {format_fixed(factor.log_factor, 2)}."
            ),
            Cell("highest evidence", emphasis="muted")
            if fit.spec == best.spec
            else Cell(factor.strength + " evidence against" * (factor.strength != TOO_CLOSE)),
        )
        rows.append(_build_model_row(run, fit, [*cells, *losses]))
    cost = f"Each input costs {cost_per_input:g} of the target's variance."
    return ReportTable(
        "decision", "Choosing a model", headings, tuple(rows), (decision.summary, cost)
    )


def build_sensitivity_table(run: Run, model: str | None = None) -> ReportTable:
    title = "Log evidence under narrower and wider priors"
    if reason := decisions.get_incomparability_reason(run.result):
        return ReportTable("sensitivity", title, (), (), (reason,))
    tooltip = "The integrated log evidence with the hyperparameter priors {:g} times as wide."
    headings = (
        Heading("As used" if prior_scale == 1 else f"×{prior_scale:g}", tooltip.format(prior_scale))
        for prior_scale in decisions.PRIOR_SCALES
    )
    models = decisions.get_comparable_models(run.result)
    scores = [decisions.compute_prior_sensitivity(run, fit.spec).log_evidence for fit in models]
    best_scores = [max(column) for column in zip(*scores, strict=True)]
    rows = []
    for fit, model_scores in zip(models, scores, strict=True):
        pairs = zip(model_scores, best_scores, strict=True)
        cells = [
            build_fixed_cell(score, emphasis="strong" if score == best_score else "")
            for score, best_score in pairs
        ]
        rows.append(_build_model_row(run, fit, cells))
    notes = (decisions.describe_sensitivity(run),)
    return ReportTable("sensitivity", title, (MODEL_HEADING, *headings), tuple(rows), notes)


def _build_model_row(run: Run, fit: ModelResult, cells: Sequence[Cell]) -> Row:
    name = Cell(fit.title, tooltip=fit.spec, colour=run.result.get_colour_index(fit.spec))
    return Row((name, *cells), fit.spec)


def _build_score_cell(run: Run, fit: ModelResult, criterion: Criterion, is_best: bool) -> Cell:
    value = get_score(run, fit, criterion.name)
    if value is None:
        return Cell(MISSING, tooltip=f"None: {get_missing_reason(run, fit, criterion.name)}.")
    if not is_ranked(run, fit, criterion.name):
        return Cell(
            criterion.format_value(value), value, f"Invalid: {fit.bic_reasons[0]}.", "muted"
        )
    return Cell(criterion.format_value(value), value, emphasis="strong" if is_best else "")


def _build_criteria_notes(
    run: Run, models: Sequence[ModelResult], criteria: Sequence[Criterion]
) -> tuple[str, ...]:
    """Build one footnote per reason for missing or invalid scores."""
    unranked_by_reason: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for fit in models:
        for criterion in criteria:
            if not is_ranked(run, fit, criterion.name):
                is_invalid = get_score(run, fit, criterion.name) is not None
                reason = (
                    fit.bic_reasons[0]
                    if is_invalid
                    else get_missing_reason(run, fit, criterion.name)
                )
                names, labels = unranked_by_reason.setdefault(reason, ({}, {}))
                names[format_model_name(fit)] = labels[criterion.label] = None
    notes = (
        f"{format_list(list(names), 4)} cannot be ranked by "
        f"{format_alternatives(list(labels))}: {reason}."
        for reason, (names, labels) in unranked_by_reason.items()
    )
    return ("The best in each column is in bold.", *notes)


def _build_validity_cells(validity: BicValidity) -> list[Cell]:
    verdict_text = "undefined" if validity.verdict is Validity.NONE else validity.verdict.value
    verdict = Cell(verdict_text, tooltip=validity.summary, emphasis=EMPHASES[validity.verdict])
    if validity.trend is None or validity.optimum is None:
        return [verdict, *[Cell(MISSING)] * 5]
    rows_per_parameter = validity.rows_per_parameter or 0
    leverage = validity.leverage or 0
    test = validity.test
    trend = {True: "keep falling", False: "settle", None: "too few rows"}[validity.trend.falling]
    rejects = test is not None and test.rejects
    return [
        verdict,
        build_number_cell(
            rows_per_parameter,
            2,
            emphasis=_get_warning_emphasis(rows_per_parameter < ROWS_PER_PARAMETER),
        ),
        Cell(
            validity.optimum.value,
            emphasis="bad"
            if validity.optimum in INVALID_OPTIMUM_REASONS
            else _get_warning_emphasis(validity.optimum is OptimumKind.BOUNDARY),
        ),
        build_number_cell(leverage, 2, emphasis=_get_warning_emphasis(leverage > HIGH_LEVERAGE)),
        Cell(trend, emphasis=_get_warning_emphasis(bool(validity.trend.falling))),
        build_fixed_cell(
            test.p_value if test else None,
            3,
            f"Misspecified: {test.symptom}." if test and rejects else "",
            _get_warning_emphasis(rejects),
        ),
    ]


def _get_warning_emphasis(has_warning: bool) -> Emphasis:
    return "warning" if has_warning else ""


def _build_loss_cell(loss: float | None, is_minimum: bool) -> Cell:
    emphasis: Emphasis = "strong" if is_minimum else ""
    if loss is not None and loss >= 1e3:
        return build_number_cell(loss, emphasis=emphasis)
    return build_fixed_cell(loss, 4, emphasis=emphasis)
