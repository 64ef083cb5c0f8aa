"""Tables of a model's checks, its coefficients and its predictions."""

import math
from collections.abc import Sequence
from copy import replace
from typing import TYPE_CHECKING

from msgspec import UNSET, UnsetType

from evidencelab.data.row_formatting import format_cell_value
from evidencelab.formatting import MISSING, format_count, format_number
from evidencelab.reports.tables.base import (
    Cell,
    Emphasis,
    Heading,
    ReportTable,
    Row,
    build_number_cell,
)
from evidencelab.selection.coefficients import Coefficient
from evidencelab.study.analyses.checks import Check, run_model_checks
from evidencelab.study.analyses.coefficients import compute_model_coefficients
from evidencelab.study.analyses.curves.findings import describe_curve
from evidencelab.study.analyses.curves.parameters import has_curve
from evidencelab.study.run import Run

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 500
MAX_INPUTS = 12
IN_RANGE_CELL = Cell("Within the range of the data", emphasis="muted")
_RESULTS: dict[bool | None, tuple[str, Emphasis]] = {
    False: ("Failed", "warning"),
    True: ("Passed", "good"),
    None: ("Not run", "muted"),
}


def build_checks_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate the checks of `model`, failures first. Each row's key is the check's name."""
    report, row_count = run_model_checks(run, model), run.result.setup.rows_used
    headings = (
        Heading("Check", "What could be wrong with the model or the data.", "left"),
        Heading("Result", "A correct model passes them all at least 9 times in 10.", "left"),
        Heading("Finding", "What was found, and what to do about it.", "left", wraps=True),
    )
    ordered = sorted(report.checks, key=lambda check: list(_RESULTS).index(check.passed))
    sample_note = (
        f"Patterns and noise were checked on {report.rows_simulated:,} rows drawn at random."
    )
    return ReportTable(
        "checks",
        f"Checks: {run.result.get_model(model).title}",
        headings,
        tuple(map(_build_check_row, ordered)),
        (sample_note,) if report.rows_simulated < row_count else (),
    )


def _build_check_row(check: Check) -> Row:
    result, emphasis = _RESULTS[check.passed]
    tooltip = ""
    if check.p_value is not None:
        p_value_text = "under 0.003" if check.p_value < 0.003 else format_number(check.p_value, 2)
        tooltip = f"The chance of a result this extreme from a correct model: {p_value_text}."
    cells = (
        Cell(check.title),
        Cell(result, tooltip=tooltip, emphasis=emphasis),
        Cell(check.message, emphasis="" if check.passed is False else "muted"),
    )
    return Row(cells, check.name)


def build_coefficients_table(
    run: Run, model: str | None = None, level: float = 0.95
) -> ReportTable:
    coefficients, fit = compute_model_coefficients(run, model, level), run.result.get_model(model)
    table = tabulate_coefficients(run, model, coefficients.rows, coefficients.ratio_name, level)
    curve_notes = describe_curve(run, fit.spec) if has_curve(fit) else ()
    return replace(table, footnotes=(*curve_notes, *coefficients.notes))


def tabulate_coefficients(
    run: Run,
    model: str | None,
    rows: Sequence[Coefficient],
    ratio_name: str | UnsetType,
    level: float = 0.95,
) -> ReportTable:
    """Tabulate `rows` of `model`, whose intervals have probability `level`."""
    interval, has_closed_form = f"{100 * level:g}%", run.get_engine(model).model.has_closed_form
    estimator = "Least squares" if has_closed_form else "Maximum likelihood"
    mean_tooltip = "The prior draws it towards zero, as far as the data allow."
    fit = run.result.get_model(model)
    title = f"Coefficients: {fit.title}"
    term = Heading(
        "Term", "What the coefficient multiplies, in the data's own units.", "left", True
    )
    if has_curve(fit):
        title = f"Parameters: {fit.title}"
        term = Heading("Parameter", "In the data's own units; a level is in brackets.", "left")
        mean_tooltip = "The median replaces a mean that a long tail dominates."
    headings = (
        term,
        Heading(ratio_name, "The exponential of the coefficient.")
        if ratio_name
        else Heading("Posterior mean", mean_tooltip),
        Heading(f"{interval} from", "The lower end of the central credible interval."),
        Heading("to", "The upper end of the central credible interval."),
        *([Heading("Coefficient", f"The posterior mean. {mean_tooltip}")] if ratio_name else []),
        Heading(estimator, "The maximum-likelihood estimate, which uses no prior."),
        Heading("Standard error", f"Of the {estimator.lower().replace(' ', '-')} estimate."),
    )
    table_rows = tuple(_build_coefficient_row(row, bool(ratio_name)) for row in rows)
    return ReportTable("coefficients", title, headings, table_rows)


def _build_coefficient_row(row: Coefficient, has_ratio_column: bool) -> Row:
    width = row.high - row.low
    digits = choose_digits(row.mean, width)
    cells = [build_number_cell(value, digits) for value in (row.mean, row.low, row.high)]
    if row.ratio is not UNSET:
        ratios = (row.ratio, row.ratio_low, row.ratio_high)
        ratio_digits = choose_digits(1.0, width)
        cells = [*(build_number_cell(value or None, ratio_digits) for value in ratios), cells[0]]
    elif has_ratio_column:
        cells.append(Cell(MISSING))
    estimates = build_number_cell(row.least_squares, digits), build_number_cell(row.standard_error)
    return Row((Cell(row.label), *cells, *estimates))


def build_predictions_table(
    frame: pd.DataFrame, inputs: list[str], level: float, identifier: str | None = None
) -> ReportTable:
    """Tabulate the first `MAX_ROWS` rows of `frame`, which is `Predictions.to_frame(level)`.

    `inputs` lists the input columns to show, and `identifier` is an optional column of row names.
    """
    names = [identifier] if identifier else []
    interval, inputs = f"{100 * level:g}%", inputs[:MAX_INPUTS]
    tooltips = (f"The {interval} interval for one new measurement, noise included.",
            f"The {interval} interval for the underlying curve, without the noise.")  # fmt: skip
    headings = (
        Heading("Row", "The row's number, counted from 1."),
        *(Heading(name, "The row's name.", "left") for name in names),
        Heading("Prediction", "The mean; the median with a log target or an outlying mean."),
        Heading(f"{interval} prediction interval", tooltips[0]),
        Heading(f"{interval} credible interval", tooltips[1]),
        Heading("Note", "Why there is none, or how it leaves the data.", "left", wraps=True),
        *(Heading(name, "An input.") for name in inputs),
    )
    first_rows, rows = frame.iloc[:MAX_ROWS], []
    for index, row in zip(first_rows.index, first_rows.to_dict("records"), strict=True):
        mean = row["prediction"]
        digits = choose_digits(mean, row["function_upper"] - row["function_lower"])
        ranges = (
            MISSING
            if math.isnan(mean)
            else f"{format_number(low, digits)} to {format_number(high, digits)}"
            for low, high in (
                (row[f"{prefix}lower"], row[f"{prefix}upper"]) for prefix in ("", "function_")
            )
        )
        note = ("Extrapolated: " if row["extrapolated"] else "") + row["reason"]
        cells = (
            Cell(f"{index + 1:,}", index + 1, emphasis="muted"),
            *(_build_input_cell(format_cell_value(row[name])) for name in names),
            build_number_cell(None if math.isnan(mean) else mean, digits, emphasis="strong"),
            *map(Cell, ranges),
            Cell(note, emphasis="warning") if note or len(frame) > 1 else IN_RANGE_CELL,
            *(_build_input_cell(format_cell_value(row[name])) for name in inputs),
        )
        rows.append(Row(cells))
    has_no_notes = (first_rows["reason"] == "").all()
    note_index = len(headings) - len(inputs) - 1
    is_hidden = {0: len(frame) == 1 and not inputs, note_index: len(frame) > 1 and has_no_notes}
    column_indices = [index for index in range(len(headings)) if not is_hidden.get(index)]
    return ReportTable(
        "predictions",
        "Predictions",
        tuple(headings[i] for i in column_indices),
        tuple(Row(tuple(row.cells[i] for i in column_indices)) for row in rows),
        (_summarise_predictions(frame),) if len(frame) > 1 else (),
    )


def _build_input_cell(text: str) -> Cell:
    return Cell(text or MISSING, text or None)


def _summarise_predictions(frame: pd.DataFrame) -> str:
    missing_count = int(frame["prediction"].isna().sum())
    extrapolated_count = int(frame["extrapolated"].sum())
    text_segments = [format_count(len(frame), "row")]
    text_segments += [f"{extrapolated_count:,} extrapolated"] * bool(extrapolated_count)
    text_segments += [f"{missing_count:,} without a prediction"] * bool(missing_count)
    truncation_note = f" The first {MAX_ROWS} are shown; saving or copying gives them all."
    return ", ".join(text_segments) + "." + truncation_note * (len(frame) > MAX_ROWS)


def choose_digits(value: float, width: float) -> int:
    """Choose enough significant digits to distinguish the bounds of an interval of `width`."""
    if not (0 < width < math.inf and 0 < abs(value) < math.inf):
        return 3
    return min(max(3, math.floor(math.log10(abs(value))) - math.floor(math.log10(width)) + 2), 8)
