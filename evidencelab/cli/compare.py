"""`evidencelab compare`."""

import sys
from typing import Annotated

import typer

from evidencelab.cli import options, output
from evidencelab.cli.costs import FalseNegativeCost, FalsePositiveCost
from evidencelab.cli.saving import save_run
from evidencelab.errors import InputError
from evidencelab.terminal import show_progress

app = typer.Typer()


@app.command()
@options.expand_option_groups
def compare(
    file: options.File,
    *,
    columns: options.ColumnOptions,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="SPEC", help="Such as linear, poly:3, rbf:20 or gp:ard."),
    ] = None,
    search: Annotated[
        bool,
        typer.Option(
            "--search/--no-search",
            help="Search for better models after the defaults; Ctrl+C keeps the ranking so far.",
        ),
    ] = True,
    rank_by: Annotated[
        str, typer.Option(metavar="SCORE", help="integrated, maximised or bic.")
    ] = "integrated",
    priors: Annotated[
        list[str] | None,
        typer.Option("--prior", metavar="SPEC=P", help="A model's relative prior [default: 1]."),
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="No intercept and no scaling.")] = False,
    preprocessing: options.PreprocessingOptions,
    keep_copies: Annotated[
        bool, typer.Option("--keep-copies", help="Never merge duplicate rows.")
    ] = False,
    weighting: options.WeightOptions,
    known_errors: Annotated[
        bool, typer.Option("--known-errors", help="Take the standard errors as exact.")
    ] = False,
    noise: Annotated[float | None, typer.Option(metavar="SD", help="A known σ_y.")] = None,
    false_positive_cost: FalsePositiveCost = None,
    false_negative_cost: FalseNegativeCost = None,
    forecast: Annotated[
        int | None, typer.Option(metavar="N", help="Forecast N steps of a date or time input.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes [default: all on long jobs].")
    ] = None,
    listing: options.ListingOptions,
    as_json: options.Json = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="JSON with the costly analyses as well.")
    ] = False,
    no_save: options.NoSave = False,
    reading: options.ReadingOptions,
) -> None:
    """Rank models of a file by their evidence, beside BIC."""
    from functools import partial

    from evidencelab.study.interruption import STOPPED_MESSAGE, compare_until_interrupted
    from evidencelab.study.prediction.error_costs import set_error_costs, validate_error_costs
    from evidencelab.study.prediction.forecast import create_forecast, validate_horizon
    from evidencelab.workers.pool import create_worker_pool

    validate_error_costs(false_positive_cost, false_negative_cost)
    if forecast is not None:
        validate_horizon(forecast)
    settings = options.build_settings(
        columns,
        preprocessing,
        weighting,
        models=models,
        search=None if search else False,
        priors=_parse_priors(priors),
        rank_by=rank_by,
        raw=raw,
        keep_copies=keep_copies,
        known_errors=known_errors,
        noise=noise,
    )
    table = options.read_table(file, reading)
    with show_progress() as display:
        run, was_interrupted = compare_until_interrupted(
            table, settings, partial(create_worker_pool, jobs=jobs), display
        )
    if was_interrupted:
        print(STOPPED_MESSAGE, file=sys.stderr)
    if false_positive_cost or false_negative_cost:
        set_error_costs(
            run, false_positive_cost=false_positive_cost, false_negative_cost=false_negative_cost
        )
    with save_run(run, enabled=not no_save):
        try:
            if forecast is not None:
                create_forecast(run, forecast)
        finally:  # A refused forecast must not discard the comparison.
            output.print_run(run, as_json or thorough, thorough, listing)
    if was_interrupted:
        raise KeyboardInterrupt  # for the exit status, now that the run is saved and printed


def _parse_priors(items: list[str] | None) -> dict[str, float]:
    priors = {}
    for spec, value in options.parse_assignments(items, "--prior", "gp=0.5").items():
        try:
            priors[spec] = float(value)
        except ValueError:
            raise InputError(
                f"--prior for {spec} must be a number, not “{value}”; write it like gp=0.5."
            ) from None
    return priors
