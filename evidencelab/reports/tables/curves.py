"""Tables of a curve's equations, correlations and sharing, and of an inversion."""

import math
from copy import replace
from itertools import combinations

from evidencelab.errors import InputError
from evidencelab.figures.registry_entry import Topic, create_model_entry
from evidencelab.formatting import MISSING, format_list
from evidencelab.reports.tables.base import (
    Cell,
    Heading,
    ReportTable,
    Row,
    build_fixed_cell,
    build_percent_cell,
)
from evidencelab.reports.tables.checks import build_coefficients_table, choose_digits
from evidencelab.study.analyses.curves.findings import find_sharing
from evidencelab.study.analyses.curves.parameters import (
    has_curve_model,
    select_curve_model,
    summarise_curve,
)
from evidencelab.study.analyses.curves.sharing import compare_sharing, has_levels
from evidencelab.study.prediction.inversion import Inversion, Solution, format_input_value
from evidencelab.study.run import Run

MAX_PAIRS = 20
BAND_NOTES = {
    "observation": "Each value is taken as one new measurement, so its noise is in the interval.",
    "function": "Each value is taken as exact, so the interval has only the curve's uncertainty.",
}


def has_level_model(run: Run) -> bool:
    return any(has_levels(run, fit.spec) for fit in run.result.models)


def select_level_model(run: Run, spec: str | None = None) -> str:
    """Return `spec`, or else the best model with by=. Raises InputError if it has no levels."""
    for fit in [run.result.get_model(spec)] if spec else run.result.models:
        if has_levels(run, fit.spec):
            return fit.spec
    raise InputError(f"{spec or 'This run'} has no curve with by=; add it, as in by=state.")


def build_parameters_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate the coefficients of the curve `model`, without the equations in the footnotes."""
    fit = select_curve_model(run, model)
    summary = summarise_curve(run, fit.spec)
    notes = tuple(filter(None, (summary.warning, *summary.notes[bool(summary.rows) :])))
    return replace(build_coefficients_table(run, fit.spec), name="parameters", footnotes=notes)


def build_equations_table(run: Run, model: str | None = None) -> ReportTable:
    fit = select_curve_model(run, model)
    summary = summarise_curve(run, fit.spec)
    heading = Heading("Equation", "The fitted curve, in the data's units.", "left", wraps=True)
    rows = tuple(Row((Cell(text),)) for text in summary.equations)
    title = f"Fitted equation: {fit.title}"
    return ReportTable("equations", title, (heading,), rows, summary.notes[:1])


def build_correlations_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate the `MAX_PAIRS` most strongly correlated pairs of parameters."""
    fit = select_curve_model(run, model)
    summary = summarise_curve(run, fit.spec)
    pairs = sorted(
        combinations(range(len(summary.parameters)), 2),
        key=lambda pair: -abs(summary.correlations[pair[0]][pair[1]] or 0.0),
    )
    matrices = summary.correlations, summary.least_squares_correlations
    rows = tuple(
        Row(
            (
                *(Cell(summary.parameters[index]) for index in (first, second)),
                *(build_fixed_cell(matrix[first][second], 2) for matrix in matrices),
            )
        )
        for first, second in pairs[:MAX_PAIRS]
    )
    is_least_squares = run.get_engine(fit.spec).model.has_closed_form
    headings = (
        Heading("Parameter", "The first of the pair.", "left"),
        Heading("With", "The second of the pair.", "left"),
        Heading("Posterior", "The correlation of the posterior draws."),
        Heading(
            "Least squares" if is_least_squares else "Maximum likelihood",
            "The correlation of the estimates, from the curvature at the best fit.",
        ),
    )
    notes = ["Near 1 or −1, the data fix a combination of the two much better than either one."]
    if len(pairs) > MAX_PAIRS:
        notes.append(f"These are the strongest {MAX_PAIRS} of {len(pairs):,} pairs.")
    if not rows:
        notes = ["A correlation needs two parameters with a posterior."]
    return ReportTable("correlations", f"Correlations: {fit.title}", headings, rows, tuple(notes))


def build_sharing_table(run: Run, model: str | None = None) -> ReportTable:
    """Rank the choices of which parameters are separate across the levels of by=."""
    sharing = compare_sharing(run, select_level_model(run, model))
    headings = (
        Heading("Separate parameters", "The others are shared by all levels.", "left", True),
        Heading("Probability", "Among these choices, which are equally probable beforehand."),
        Heading("Log evidence", "With the parameters integrated out; higher is better."),
    )
    rows = tuple(
        Row(
            (
                Cell(format_list(choice.separate, 16) or "None", tooltip=choice.spec),
                build_percent_cell(choice.probability),
                build_fixed_cell(choice.log_evidence),
            ),
            choice.spec,
        )
        for choice in sharing.choices
    )
    return ReportTable(
        "sharing", f"What differs by {sharing.by}", headings, rows, (sharing.sentence,)
    )


def build_inversion_table(inversion: Inversion) -> ReportTable:
    name, interval = inversion.input.name, f"{100 * inversion.level:g}%"
    headings = (
        Heading(inversion.target, "The value that was given."),
        *(Heading(item, "Each level has its own curve.", "left") for item in inversion.categories),
        Heading(name, "The input at which the prediction equals the value."),
        Heading(f"{interval} from", "Where the model's band begins to contain the value."),
        Heading("to", "Where the model's band ceases to contain the value."),
        Heading("Note", "Why there is no estimate, or no bound.", "left", wraps=True),
    )
    rows = tuple(_build_solution_row(inversion, item) for item in inversion.solutions)
    title = f"{name} from {inversion.target}: {inversion.model}"
    return ReportTable("inversion", title, headings, rows, (BAND_NOTES[inversion.band],))


def _build_solution_row(inversion: Inversion, solution: Solution) -> Row:
    low, high = inversion.input_range
    width = min(solution.upper, high) - max(solution.lower, low)
    digits = choose_digits(solution.estimate, width)

    def build_cell(value: float) -> Cell:
        if math.isnan(value):
            return Cell(MISSING)
        text = format_input_value(inversion.input, min(max(value, low), high), digits)
        if math.isinf(value):
            return Cell(f"{'<' if value < 0 else '>'} {text}")
        return Cell(text, text if inversion.input.kind == "date" else value)

    value = solution.value
    return Row(
        (
            Cell(f"{value:.12g}", value) if math.isfinite(value) else Cell(MISSING),
            *map(Cell, solution.levels),
            *map(build_cell, (solution.estimate, solution.lower, solution.upper)),
            Cell(solution.reason, emphasis="warning"),
        )
    )


def _has_correlations(run: Run) -> bool:
    if not has_curve_model(run):
        return False
    return len(summarise_curve(run, select_curve_model(run).spec).parameters) > 1


def _has_quick_sharing(run: Run) -> bool:
    return find_sharing(run, run.result.best.spec) is not None


CURVE_TABLES = (
    create_model_entry(
        "parameters", build_parameters_table, "Parameters of a curve", Topic.FIT, has_curve_model
    ),
    create_model_entry(
        "equations", build_equations_table, "Fitted equation", Topic.FIT, has_curve_model
    ),
    create_model_entry(
        "correlations",
        build_correlations_table,
        "Correlations of the parameters",
        Topic.FIT,
        has_curve_model,
        is_reported=_has_correlations,
    ),
    create_model_entry(
        "sharing",
        build_sharing_table,
        "What differs between levels",
        Topic.FIT,
        has_level_model,
        is_reported=_has_quick_sharing,
    ),
)
