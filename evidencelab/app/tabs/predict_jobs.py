"""Worker jobs of the Predict tab. This module does not import Qt."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evidencelab.data.input_encoding import Input, convert_to_levels
from evidencelab.data.row_formatting import format_cell_value
from evidencelab.data.table import ImportSettings, Kind
from evidencelab.figures.elements import Figure
from evidencelab.reports.tables.base import ReportTable
from evidencelab.study.run import Run

if TYPE_CHECKING:
    import pandas as pd

    from evidencelab.study.prediction.forecast import ForecastSettings


@dataclass(frozen=True)
class PredictionRequest:
    """Parameters of a prediction job.

    `source` is a file path, a mapping of input names to values, or None for the table's rows with a
    blank target. `settings` applies only to a file.
    """

    source: Path | dict[str, Any] | None
    model: str
    level: float
    at_optimum: bool
    settings: ImportSettings | None = None


@dataclass(frozen=True, eq=False)
class PredictionResponse:
    frame: pd.DataFrame
    table: ReportTable
    figure: Figure
    notes: tuple[str, ...]


@dataclass(frozen=True)
class FormContents:
    """The arguments of `PredictForm.show_inputs`, and the run's stored `forecast`."""

    inputs: tuple[Input, ...]
    texts: dict[str, tuple[str, str]]
    forecast: ForecastSettings | None


def compute_predictions(run: Run, request: PredictionRequest) -> PredictionResponse:
    import pandas as pd

    from evidencelab.figures.builders.predictions import build_predictions_figure
    from evidencelab.reports.tables.predictions import tabulate_predictions
    from evidencelab.study.analyses.classifier_predictions import (
        create_predictions,
        get_input_model,
    )
    from evidencelab.study.prediction.new_rows import read_new_rows, select_rows_without_target

    source = request.source
    notes: tuple[str, ...] = ()
    if source is None:
        rows = select_rows_without_target(run)
    else:
        new_data = pd.DataFrame([source]) if isinstance(source, dict) else source
        input_model = get_input_model(run, request.model)
        rows, notes = read_new_rows(run, new_data, input_model, request.settings)
    predictions = create_predictions(run, rows, request.model, request.at_optimum)
    frame = predictions.to_frame(request.level)
    # The form already shows typed values.
    displayed_inputs = [] if isinstance(source, dict) else predictions.inputs
    # Look up by position: `frame` renames an input whose name collides with a result column.
    input_columns = [
        frame.columns[rows.columns.get_loc(model_input.name)] for model_input in displayed_inputs
    ]
    identifier_names = (
        column.name
        for column in run.table.columns
        if column.kind is Kind.IDENTIFIER and column.name in frame
    )
    identifier = (
        next((name for name in identifier_names if name not in input_columns), None)
        if displayed_inputs
        else None
    )
    table = tabulate_predictions(run.result.setup, frame, input_columns, request.level, identifier)
    return PredictionResponse(
        frame, table, build_predictions_figure(predictions, frame, request.level), notes
    )


def compute_forecast(run: Run, horizon: int, model: str, level: float) -> PredictionResponse:
    """Forecast `horizon` steps, and keep that with the run. The note describes one step."""
    from evidencelab.figures.builders.forecast import build_forecast_figure
    from evidencelab.reports.tables.predictions import build_forecast_table
    from evidencelab.study.prediction.forecast import create_forecast

    forecast = create_forecast(run, horizon, model, level)
    note = f"steps of {forecast.steps.description}"
    return PredictionResponse(
        forecast.to_frame(level), build_forecast_table(run), build_forecast_figure(run), (note,)
    )


def build_form_contents(run: Run) -> FormContents:
    from evidencelab.study.prediction.forecast import get_forecast_settings

    inputs = _list_form_inputs(run)
    return FormContents(inputs, _get_default_texts(run, inputs), get_forecast_settings(run))


def _get_default_texts(run: Run, inputs: tuple[Input, ...]) -> dict[str, tuple[str, str]]:
    """Map each input name to its text in the most central row and a tooltip with its range."""
    z = run.study.design.clear_group_codes(run.study.design.z)
    central_index, texts = int(np.einsum("ij,ij->i", z, z).argmin()), {}
    for model_input in inputs:
        cells = run.table.frame[model_input.name].iloc[run.study.rows]
        if model_input.levels:
            level = convert_to_levels(cells.iloc[[central_index]])[0]
            texts[model_input.name] = (
                level if level in model_input.levels else model_input.levels[0],
                "",
            )
            continue
        central_text, low, high = map(
            format_cell_value, (cells.iat[central_index], cells.min(), cells.max())
        )
        tooltip = f"The data run from {low} to {high}."
        if model_input.name == run.result.settings.exposure:
            tooltip = "The exposure; 1 gives the rate."
        texts[model_input.name] = central_text, tooltip
    return texts


def _list_form_inputs(run: Run) -> tuple[Input, ...]:
    """List the run's inputs and exposure, with the sources of each computed one but a lag."""
    from evidencelab.data.formulas.columns import has_lag, list_required_columns
    from evidencelab.study.prediction.new_rows import describe_column, list_read_columns

    formulas = run.table.settings.computed or {}
    names = list_read_columns(run, run.result.setup.inputs)
    lags = [name for name, formula in formulas.items() if has_lag(formula)]
    return tuple(
        describe_column(run, name) for name in list_required_columns(formulas, names, lags)
    )
