"""`evidencelab switch`."""

from typing import Annotated, Literal

import typer

from evidencelab.cli import options, output
from evidencelab.cli.saving import open_saved_run

app = typer.Typer()


@app.command()
def switch(
    number: options.RunNumber,
    *,
    order: Annotated[
        Literal["time", "table", "random"] | None,
        typer.Option(help="The order of the rows [default: time if there is a date, else random]."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Predict each row from those before it, and show when the best model changes."""
    from evidencelab.reports.tables.sequential import build_switch_table
    from evidencelab.study.analyses.sequential.switch import compute_switch

    with open_saved_run(number) as run:
        if as_json:
            result = compute_switch(run, order)
            weights = result.to_frame().to_dict("list")
            output.print_json({"run": number, **result.to_dict(), "weights": weights})
        else:
            output.print_report_table(build_switch_table(run, None, order))
