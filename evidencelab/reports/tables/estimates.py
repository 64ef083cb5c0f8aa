"""The table of a model's estimates."""

from copy import replace

from evidencelab.reports.tables.base import ReportTable, drop_empty_columns
from evidencelab.reports.tables.checks import tabulate_coefficients
from evidencelab.study.findings.estimates import compute_estimates, describe_fit_quality
from evidencelab.study.run import Run

MAX_EQUATIONS = 4


def list_equations(run: Run, model: str | None = None) -> list[str]:
    """List the first equations of `model`, and then where the others are."""
    equations = list(compute_estimates(run, model).equations)
    if len(equations) > MAX_EQUATIONS:
        equations[MAX_EQUATIONS:] = [f"The table “equations” has all {len(equations)} equations."]
    return equations


def tabulate_parameters(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate the parameters of `model` alone, without the columns that have no value."""
    estimates = compute_estimates(run, model)
    table = tabulate_coefficients(run, model, estimates.rows, estimates.ratio_name)
    headings = [replace(table.headings[0], text="Parameter", wraps=True), *table.headings[1:]]
    if not estimates.ratio_name:
        tooltip = "The posterior mean; for a scale or a period, its value at the evidence maximum."
        headings[1] = replace(headings[1], text="Estimate", tooltip=tooltip)
    title = f"Estimates: {run.result.get_model(model).title}"
    table = ReportTable("estimates", title, tuple(headings), table.rows, estimates.notes)
    return drop_empty_columns(table)


def build_estimates_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate the parameters, with the equation, R² and the Bayes factor in the footnotes."""
    table = tabulate_parameters(run, model)
    summary = (*list_equations(run, model), " ".join(describe_fit_quality(run, model)))
    return replace(table, footnotes=(*filter(None, summary), *table.footnotes))
