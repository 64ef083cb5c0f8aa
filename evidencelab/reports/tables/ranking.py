"""Tables of a run's ranking and of one model's hyperparameters."""

from collections.abc import Callable, Collection, Sequence
from copy import replace

from evidencelab.formatting import MISSING, format_fixed, format_list, format_number, format_percent
from evidencelab.inference.results import Hyperparameter
from evidencelab.reports.tables.base import (
    Cell,
    Emphasis,
    Heading,
    ReportTable,
    Row,
    build_fixed_cell,
    build_percent_cell,
)
from evidencelab.selection.bic.scores import Validity
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.editing.candidates import list_reported_failures
from evidencelab.study.result import Candidate, ModelResult
from evidencelab.study.run import Run
from evidencelab.study.settings import RANKINGS

RANKING_TOOLTIPS = {
    "integrated": "The log marginal likelihood with the hyperparameters integrated out: how "
    "probable the model made these data. Higher is better, and only differences matter.",
    "maximised": "The log marginal likelihood at the best σ_w, σ_y and bandwidths. It flatters "
    "models that have more hyperparameters.",
    "bic": "The Bayesian information criterion, from maximum likelihood. Lower is better; −BIC/2 "
    "approximates the log evidence when there are many rows for each weight.",
}
HYPERPARAMETERS = {
    "sigma_w": ("σ_w", "The prior standard deviation of the weights, at the optimum."),
    "sigma_y": ("σ_y", "The standard deviation of the noise, at the optimum."),
    "theta": ("θ", "The variance of a count with mean μ is μ + μ²/θ; a large θ means Poisson."),
    "noise_variation": ("Var h", "How much the log of the noise varies; 0 means constant noise."),
    "bandwidth": ("ℓ", "The bandwidth at the optimum: how far an input moves before f changes."),
    "period": ("Period", "The length of one cycle, at the optimum."),
}
IN_TARGET_UNITS = ("sigma_w", "sigma_y")
VARIANTS = Heading(
    "Variants",
    "How many forms of this model were fitted. The row has their summed probability, and the "
    "name and scores of the best.",
)
BIC_MARKS_NOTE = "A doubtful BIC is marked ?, and an invalid one ×."
CHECKS = Heading("Checks", "Whether the model's own assumptions hold on these data.", "left")
_BIC_MARKS: dict[Validity, tuple[str, Emphasis]] = {
    Validity.DOUBTFUL: ("? ", "warning"),
    Validity.INVALID: ("× ", "bad"),
}
_MIN_DISPLAYED_ERROR = 0.005

type Column = tuple[Heading, Callable[[ModelResult], Cell]]


def build_ranking_table(
    run: Run,
    model: str | None = None,
    extra_columns: Sequence[Column] = (),
    expanded_names: Collection[str] = (),
) -> ReportTable:
    """Tabulate the candidates, best first, and the other variants of those in `expanded_names`.

    `extra_columns` replaces the column of cached checks.
    """
    candidates = run.result.candidates
    fits = [
        fit
        for candidate in candidates
        for fit in (candidate.summary, *candidate.models[1:] * (candidate.name in expanded_names))
    ]
    table = _tabulate_models(run, fits, extra_columns)
    if len(candidates) == len(run.result.models):
        return table
    by_best_spec = {candidate.best.spec: candidate for candidate in candidates}
    rows = (
        _add_variant_count(row, by_best_spec.get(fit.spec), expanded_names)
        for row, fit in zip(table.rows, fits, strict=True)
    )
    note = "A row has the summed probability of a candidate's variants, and its best one's scores."
    return replace(
        table,
        headings=(*table.headings[:2], VARIANTS, *table.headings[2:]),
        rows=tuple(rows),
        footnotes=(note, *table.footnotes),
    )


def build_variants_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate every fitted model with its own probability, best first."""
    return replace(_tabulate_models(run, run.result.models), name="variants")


def _add_variant_count(
    row: Row, candidate: Candidate | None, expanded_names: Collection[str]
) -> Row:
    """`candidate` is None for the row of a variant other than the best."""
    title, probability, *other_cells = row.cells
    count = Cell("")
    title = replace(title, depth=1 if candidate else 2)
    if candidate:
        variant_count = len(candidate.models)
        tooltip = f"{candidate.name}: its best variant alone has probability "
        tooltip += f"{format_percent(candidate.best.probability)}."
        count = Cell(str(variant_count), variant_count, tooltip * (variant_count > 1), "muted")
        if variant_count > 1:
            title = replace(title, is_expanded=candidate.name in expanded_names)
    return replace(row, cells=(title, probability, count, *other_cells))


def _tabulate_models(
    run: Run, fits: Sequence[ModelResult], extra_columns: Sequence[Column] = ()
) -> ReportTable:
    result = run.result
    columns = [*build_ranking_columns(run, fits), *extra_columns]
    if not extra_columns and any(run_model_checks.get_cached(run, fit.spec) for fit in fits):
        columns.append((CHECKS, lambda fit: build_checks_cell(run, fit)))
    marks = {fit.bic_validity for fit in fits}.intersection(_BIC_MARKS)
    basis = RANKINGS[result.settings.rank_by]
    basis = basis if basis.isupper() else basis.lower()
    return ReportTable(
        "ranking",
        f"Models of {result.setup.target_label}, ranked by {basis}",
        tuple(heading for heading, _ in columns),
        tuple(Row(tuple(build_cell(fit) for _, build_cell in columns), fit.spec) for fit in fits),
        (
            "Integrated and maximised are log marginal likelihoods.",
            *([BIC_MARKS_NOTE] if marks else []),
            *(f"{fit.title}: {' '.join(fit.specific_notes)}" for fit in fits if fit.specific_notes),
            *(
                f"{spec} was not fitted. {reason}"
                for spec, reason in list_reported_failures(result).items()
            ),
        ),
    )


def build_ranking_columns(run: Run, fits: Sequence[ModelResult]) -> list[Column]:
    """Build (heading, cell builder) pairs, omitting columns that are empty for all `fits`."""
    result = run.result
    rank_by, unit = result.settings.rank_by, result.setup.latent_unit

    def build_title_cell(fit: ModelResult) -> Cell:
        is_leader = fit.spec in result.verdict.leaders
        tooltip = "\n".join([fit.spec, *fit.specific_notes])
        return Cell(
            fit.title,
            None,
            tooltip,
            "strong" if is_leader else "",
            result.get_colour_index(fit.spec),
        )

    def build_probability_cell(fit: ModelResult) -> Cell:
        if fit.equivalent_to:
            text = f"same as {result.get_model(fit.equivalent_to).title}"
            return Cell(text, None, " ".join(fit.specific_notes), "muted")
        probability = fit.bic_probability if rank_by == "bic" else fit.probability
        tooltip = (
            " ".join(fit.specific_notes) if probability is None else format_number(probability, 4)
        )
        return build_percent_cell(
            probability, result.get_colour_index(fit.spec), bar=True, tooltip=tooltip
        )

    def build_hyperparameter_column(name: str) -> Column:
        symbol, tooltip = HYPERPARAMETERS[name]
        text = f"{symbol} ({unit})" if unit and name in IN_TARGET_UNITS else symbol
        heading = Heading(text, tooltip, is_optional=True)
        return heading, lambda fit: _build_hyperparameter_cell(fit, name)

    probability_tooltip = (
        f"The probability of each model among those listed. Basis: {RANKINGS[rank_by]}."
    )
    error = Heading(
        "±",
        "The standard error of an integrated evidence that was found by sampling.",
        is_optional=True,
    )
    has_sampling_error = any(_get_sampling_error(fit) for fit in fits)
    return [
        (
            Heading("Model", "What was fitted. The leaders are in bold.", "left", wraps=True),
            build_title_cell,
        ),
        (
            Heading("BIC probability" if rank_by == "bic" else "Probability", probability_tooltip),
            build_probability_cell,
        ),
        (
            Heading("Maximised", RANKING_TOOLTIPS["maximised"], is_optional=rank_by != "maximised"),
            lambda fit: build_fixed_cell(fit.max_log_evidence),
        ),
        (
            Heading("Integrated", RANKING_TOOLTIPS["integrated"]),
            lambda fit: build_fixed_cell(fit.log_evidence),
        ),
        *([(error, _build_error_cell)] if has_sampling_error else []),
        (Heading("BIC", RANKING_TOOLTIPS["bic"]), _build_bic_cell),
        *(
            build_hyperparameter_column(name)
            for name in HYPERPARAMETERS
            if any(fit.get_hyperparameters(name) for fit in fits)
        ),
    ]


def build_checks_cell(run: Run, fit: ModelResult) -> Cell:
    checks = run_model_checks.get_cached(run, fit.spec)
    if checks is None:
        return Cell(MISSING, tooltip="Not checked.", emphasis="muted")
    if not (failed := checks.failed):
        if not any(check.passed for check in checks.checks):
            return Cell("None applies", emphasis="muted")
        return Cell("Passed", tooltip="No check failed.", emphasis="good")
    tooltip = "\n".join(check.message for check in failed)
    return Cell(f"{len(failed)} failed", None, tooltip, "warning")


def build_hyperparameters_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate the optimum, intervals and secondary optima of `model` (by default, the best)."""
    fit, unit = run.result.get_model(model), run.result.setup.latent_unit
    secondary_optima = [
        {parameter.key: parameter for parameter in optimum.hyperparameters}
        for optimum in fit.rivals
    ]
    has_search_range = any(parameter.searched for parameter in fit.hyperparameters)
    headings = (
        Heading("Hyperparameter", "A setting of the model's prior or its noise.", "left"),
        Heading("Optimum", "The value that maximises the evidence, or the limit it goes to."),
        Heading("Unit", "sd means standard deviations of the inputs.", "centre"),
        Heading("95% interval", "The central credible interval, with the others integrated out."),
        *[Heading("Search range", "The bounds of the optimiser.")] * has_search_range,
        *[Heading("Relevance", "The input's share of the model's variation.")]
        * bool(fit.relevance),
        *(
            Heading(f"Local optimum {rank}", "The value at another peak of the evidence.")
            for rank in range(1, len(secondary_optima) + 1)
        ),
    )

    def build_row(parameter: Hyperparameter) -> Row:
        relevance = fit.relevance.get(parameter.input or "")
        _, tooltip = HYPERPARAMETERS.get(parameter.name, ("", "A parameter of the curve."))
        cells = (
            Cell(parameter.label, tooltip=tooltip),
            _build_value_cell(parameter),
            Cell(parameter.unit or (unit if parameter.name in IN_TARGET_UNITS else "")),
            Cell("pinned", emphasis="muted")
            if parameter.pinned
            else _build_range_cell(parameter.interval),
            *[_build_range_cell(parameter.searched)] * has_search_range,
            *[build_percent_cell(relevance, bar=True)] * bool(fit.relevance),
            *(_build_value_cell(optimum[parameter.key]) for optimum in secondary_optima),
        )
        return Row(cells, parameter.key)

    optimum_notes = (
        f"Local optimum {rank} is {format_fixed(fit.max_log_evidence - optimum.max_log_evidence)} "
        "lower in log evidence."
        for rank, optimum in enumerate(fit.rivals, 1)
    )
    return ReportTable(
        "hyperparameters",
        f"Hyperparameters of {fit.title}",
        headings,
        tuple(map(build_row, fit.hyperparameters)),
        (*optimum_notes, *fit.specific_notes),
    )


def _get_sampling_error(fit: ModelResult) -> float | None:
    error = fit.log_evidence_error
    return error if error and error >= _MIN_DISPLAYED_ERROR else None


def _build_error_cell(fit: ModelResult) -> Cell:
    return (
        build_fixed_cell(_get_sampling_error(fit), 2, emphasis="muted")
        if _get_sampling_error(fit)
        else Cell("")
    )


def _build_bic_cell(fit: ModelResult) -> Cell:
    if fit.bic is None:
        return Cell(MISSING, tooltip=f"No BIC: {format_list(fit.bic_reasons)}.")
    mark, emphasis = _BIC_MARKS.get(fit.bic_validity, ("", ""))
    tooltips = [f"BIC is {fit.bic_validity}: {format_list(fit.bic_reasons)}."] * bool(mark)
    if fit.bic_probability is not None:
        tooltips.append(f"Probability by BIC: {format_percent(fit.bic_probability)}.")
    if fit.bic_bandwidths:
        bandwidths = [format_number(bandwidth) for bandwidth in fit.bic_bandwidths]
        tooltips.append(f"BIC's own ℓ: {format_list(bandwidths)}.")
    return Cell(mark + format_fixed(fit.bic), fit.bic, "\n".join(tooltips), emphasis)


def _build_hyperparameter_cell(fit: ModelResult, name: str) -> Cell:
    parameters = fit.get_hyperparameters(name)
    lines = [
        f"{parameter.label}: {parameter}{_describe_uncertainty(parameter)}"
        for parameter in parameters
    ]
    is_at_limit = any(parameter.limit for parameter in parameters)
    return Cell(
        fit.format_hyperparameters(name),
        parameters[0].value if len(parameters) == 1 else None,
        "\n".join([*lines, *(fit.specific_notes if is_at_limit else ())]),
        "muted" if is_at_limit and len(parameters) == 1 else "",
    )


def _describe_uncertainty(parameter: Hyperparameter) -> str:
    if parameter.pinned:
        return " (pinned)"
    return (
        f" (95% interval {_build_range_cell(parameter.interval).text})"
        if parameter.interval
        else ""
    )


def _build_value_cell(parameter: Hyperparameter) -> Cell:
    return Cell(
        str(parameter) if parameter.limit else format_number(parameter.setting), parameter.value
    )


def _build_range_cell(bounds: tuple[float, float] | None) -> Cell:
    return Cell(" to ".join(map(format_number, bounds)) if bounds else MISSING)
