"""`evidencelab invert`."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from evidencelab.cli import options, output
from evidencelab.cli.saving import open_saved_run

if TYPE_CHECKING:
    from evidencelab.study.prediction.inversion import Inversion

app = typer.Typer()


# Unknown options are passed on as values, so that a value may be negative.
@app.command(context_settings={"ignore_unknown_options": True})
def invert(
    number: options.RunNumber,
    values: Annotated[
        list[float],
        typer.Argument(metavar="VALUE...", help="Values of the target, or probabilities."),
    ],
    *,
    model: Annotated[
        str | None, typer.Option(metavar="SPEC", help="A model or average [default: the best].")
    ] = None,
    level: Annotated[float, typer.Option(metavar="P", help="The intervals' probability.")] = 0.95,
    band: Annotated[
        Literal["observation", "function"] | None,
        typer.Option(help="Whether each value has the noise of one measurement, or is exact."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the input that gives each VALUE, as from a standard curve."""
    from evidencelab.reports.tables.curves import build_inversion_table
    from evidencelab.study.prediction.inversion import invert_model

    with open_saved_run(number) as run:
        inversion = invert_model(run, values, model, level, band)
    if as_json:
        output.print_json({"run": number} | _summarise_inversion(inversion))
    else:
        output.print_report_table(build_inversion_table(inversion))


def _summarise_inversion(inversion: Inversion) -> dict[str, Any]:
    """JSON has no NaN or infinity, so those become null; a date becomes text."""
    from evidencelab.data.table import Kind
    from evidencelab.study.prediction.inversion import format_input_value

    def encode_input(value: float) -> float | str | None:
        if not math.isfinite(value):
            return None
        is_date = inversion.input.kind is Kind.DATE
        return format_input_value(inversion.input, value) if is_date else value

    return {
        "target": inversion.target,
        "input": inversion.input.name,
        "model": inversion.model,
        "level": inversion.level,
        "band": inversion.band,
        "rows": [
            {
                "value": item.value if math.isfinite(item.value) else None,
                "levels": dict(zip(inversion.categories, item.levels, strict=True)),
                "estimate": encode_input(item.estimate),
                "lower": encode_input(item.lower),
                "upper": encode_input(item.upper),
                "reason": item.reason,
            }
            for item in inversion.solutions
        ],
    }
