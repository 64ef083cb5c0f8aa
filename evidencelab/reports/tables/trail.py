"""The table of the steps that the automatic search tried."""

from evidencelab.formatting import MISSING, format_fixed
from evidencelab.models.spec import parse_spec
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row, build_percent_cell
from evidencelab.study.run import Run
from evidencelab.study.search.trail import TrailStep, list_trail

MIN_NOTABLE_GAIN = 3.0
HEADINGS = (
    Heading("Round", "Each round builds on the ranking of the one before."),
    Heading("Change", "What the search tried.", "left"),
    Heading("Gain", "The change in integrated log evidence from the starting model."),
    Heading("Probability", "The probability of the resulting model alone."),
    Heading("Result", "The model that this step made. The best model is in bold.", "left", True),
    Heading("From", "The model that this step started from.", "left", True, is_optional=True),
)


def has_trail(run: Run) -> bool:
    return bool(list_trail(run.result))


def build_trail_table(run: Run, model: str | None = None) -> ReportTable:
    """Tabulate the search's steps in the order tried. Each row's key is the resulting spec."""
    result = run.result
    fits = {fit.spec: fit for fit in result.models}

    def get_title(spec: str) -> str:
        return fits[spec].title if spec in fits else parse_spec(spec).title

    def build_row(step: TrailStep) -> Row:
        fit = fits.get(step.spec)
        cells = (
            Cell(str(step.round_index), step.round_index, emphasis="muted"),
            Cell(step.change),
            _build_gain_cell(step.gain)
            if fit
            else Cell("Not fitted", None, result.failures[step.spec], "muted"),
            build_percent_cell(fit.probability if fit else None),
            Cell(
                get_title(step.spec),
                tooltip=step.spec,
                emphasis="strong" if fit is result.best else "",
                colour=result.get_colour_index(step.spec) if fit else None,
            ),
            Cell(step.parent and get_title(step.parent), None, step.parent, "muted"),
        )
        return Row(cells, step.spec)

    return ReportTable(
        "trail",
        f"Steps of the search for models of {result.setup.target_label}",
        HEADINGS,
        tuple(map(build_row, list_trail(result))),
        ("A gain is the change in integrated log evidence from the starting model.",),
    )


def format_gain(gain: float | None) -> str:
    """Format `gain` with its sign."""
    return MISSING if gain is None else "+" * (round(gain, 1) > 0) + format_fixed(gain)


def _build_gain_cell(gain: float | None) -> Cell:
    if gain is None or gain <= 0:
        return Cell(format_gain(gain), gain, emphasis="muted")
    return Cell(format_gain(gain), gain, emphasis="good" if gain >= MIN_NOTABLE_GAIN else "")
