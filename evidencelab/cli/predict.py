"""`evidencelab predict` and `evidencelab forecast`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evidencelab.cli import options
from evidencelab.cli.saving import open_saved_run
from evidencelab.errors import InputError
from evidencelab.formatting import format_count
from evidencelab.terminal import replace_control_characters

if TYPE_CHECKING:
    import pandas as pd

    from evidencelab.study.run import Run

app = typer.Typer()
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write here instead of printing.")]
Level = Annotated[float, typer.Option(metavar="P", help="The intervals' probability.")]


@app.command()
@options.expand_option_groups
def predict(
    number: options.RunNumber,
    file: options.File,
    *,
    out: Out = None,
    model: Annotated[
        str, typer.Option(metavar="SPEC", help="One of the run's models, average or bayes.")
    ] = "average",
    level: Level = 0.95,
    at_optimum: Annotated[
        bool, typer.Option("--at-optimum", help="Take the best hyperparameters as known.")
    ] = False,
    as_json: options.Json = False,
    reading: options.ReadingOptions,
) -> None:
    """Predict the rows of FILE from a saved run, as CSV."""
    from evidencelab.study.analyses.classifier_predictions import (
        create_predictions,
        get_input_model,
    )
    from evidencelab.study.prediction.new_rows import read_new_rows

    import_settings = options.build_import_settings(reading)
    with open_saved_run(number) as run:
        rows, notes = read_new_rows(run, file, get_input_model(run, model), import_settings)
        _validate_output(out, as_json)
        frame = create_predictions(run, rows, model, at_optimum).to_frame(level)
    _write_predictions(frame, _build_metadata(run, model, level), out, as_json)
    for note in (*notes, *_format_warnings(frame)):
        print(replace_control_characters(note), file=sys.stderr)


@app.command()
def forecast(
    number: options.RunNumber,
    horizon: Annotated[int, typer.Argument(metavar="HORIZON", help="The number of steps.")],
    *,
    out: Out = None,
    model: Annotated[
        str, typer.Option(metavar="SPEC", help="One of the run's models, or average.")
    ] = "average",
    level: Level = 0.95,
    as_json: options.Json = False,
) -> None:
    """Predict the next steps of a saved run's date or time input, as CSV."""
    from evidencelab.study.prediction.forecast import create_forecast

    _validate_output(out, as_json)
    with open_saved_run(number) as run:
        predictions = create_forecast(run, horizon, model, level)
        frame = predictions.to_frame(level)
    metadata = _build_metadata(run, model, level) | predictions.describe_steps()
    _write_predictions(frame, metadata, out, as_json)


def _validate_output(out: Path | None, as_json: bool) -> None:
    if out and not as_json and out.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(
            f"--out ends in “{out.suffix}”, but predictions are written as CSV; "
            "end it in .csv, or add --json."
        )


def _build_metadata(run: Run, model: str, level: float) -> dict[str, object]:
    setup = run.result.setup
    return {
        "run": run.number,
        "target": setup.target,
        "target_type": setup.target_type,
        "positive_class": setup.positive_class,
        "model": model,
        "level": level,
    }


def _write_predictions(
    frame: pd.DataFrame, metadata: dict[str, object], out: Path | None, as_json: bool
) -> None:
    from evidencelab.files import write_file
    from evidencelab.reports.documents import prediction_files

    chunks = (
        prediction_files.generate_json(frame, metadata)
        if as_json
        else prediction_files.generate_delimited(frame)
    )
    if out and as_json:
        write_file(out, "".join(chunks))
    elif out:
        prediction_files.save_predictions(frame, out)
    elif sys.stdout.isatty():
        sys.stdout.writelines(
            f"{replace_control_characters(line)}\n"
            for chunk in chunks
            for line in chunk.splitlines()
        )
    else:
        sys.stdout.writelines(chunks)


def _format_warnings(frame: pd.DataFrame) -> list[str]:
    row_counts = {
        "without a prediction": frame["prediction"].isna().sum(),
        "extrapolated": frame["extrapolated"].sum(),
    }
    return [
        f"{format_count(row_count, 'row')} {description}; see “reason”."
        for description, row_count in row_counts.items()
        if row_count
    ]
