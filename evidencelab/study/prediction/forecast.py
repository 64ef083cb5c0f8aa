"""Predictions for the next steps of a regular date or time input."""

import json
from numbers import Integral
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from evidencelab.arrays import Floats
from evidencelab.data.formulas.columns import list_required_columns
from evidencelab.data.input_encoding import Input, convert_to_numbers
from evidencelab.data.roles import get_input_kind
from evidencelab.data.row_formatting import format_cell_value
from evidencelab.data.table import Kind
from evidencelab.errors import InputError
from evidencelab.formatting import format_count, format_list
from evidencelab.inference.prediction import validate_level
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.figure_style import get_model_name
from evidencelab.study.prediction.new_rows import add_computed_inputs, get_required_inputs
from evidencelab.study.prediction.predictions import NEW_LEVEL, Predictions
from evidencelab.study.prediction.time_steps import SECONDS_PER_DAY, TimeSteps, find_time_steps
from evidencelab.study.revisions import add_revision, get_latest_revision
from evidencelab.study.run import Run, register_analysis

MAX_HORIZON = 10_000
MAX_DATE = 2_932_896
"""31 December 9999, in days since 1970."""


class ForecastSettings(msgspec.Struct, frozen=True):
    """The forecast that is kept with a run. `level` is the probability of its intervals."""

    horizon: int = msgspec.field(name="horizon")
    model: str = msgspec.field(name="model", default=AVERAGE)
    level: float = msgspec.field(name="level", default=0.95)


class Forecast(Predictions):
    """Predictions for the `horizon` steps of the input `time` after its last fitted value.

    A group is at a new level, and an exposure is 1. Raises InputError for an invalid `horizon`, or
    unless `model` depends only on one regularly spaced input.
    """

    def __init__(self, run: Run, horizon: int, model: str = AVERAGE) -> None:
        validate_horizon(horizon)
        self.time, self.steps = find_time_input(run, model)
        self.times = self.steps.compute_times(np.arange(1, horizon + 1))
        if self.time.kind is Kind.DATE and self.times[-1] > MAX_DATE:
            raise InputError(f"A horizon of {horizon:,} passes the year 9999; choose fewer steps.")
        super().__init__(run, build_time_rows(run, self.time, self.times, model), model)

    def describe_forecast(self) -> str:
        """Describe the horizon and the model, as a sentence without its full stop."""
        source = (
            "the model average" if self.model == AVERAGE else get_model_name(self.run, self.model)
        )
        steps = f"{format_count(len(self), 'step')} of {self.steps.description}"
        return f"Forecast of {self.run.result.setup.target_label} for {steps}, from {source}"

    def describe_steps(self) -> dict[str, object]:
        return {"input": self.time.name, "step": self.steps.description, "horizon": len(self)}

    def __repr__(self) -> str:
        return f"<Forecast of {self.run.result.setup.target} for {len(self):,} steps>"


def validate_horizon(horizon: object) -> None:
    is_integer = isinstance(horizon, Integral) and not isinstance(horizon, bool)
    if not (is_integer and 1 <= horizon <= MAX_HORIZON):  # type: ignore[operator]
        raise InputError(
            f"The horizon must be a whole number of steps from 1 to {MAX_HORIZON:,}, "
            f"not {horizon!r}."
        )


def get_fitted_times(run: Run, time: Input) -> Floats:
    """Return the value of `time` in each row of the run's design."""
    return convert_to_numbers(run.table.frame[time.name].iloc[run.study.rows], time.kind)


def find_time_input(run: Run, model: str = AVERAGE) -> tuple[Input, TimeSteps]:
    """Find the regular column that determines every input of `model`, or raise InputError."""
    table, formulas = run.table, run.table.settings.computed or {}
    input_names = [item.name for item in run.result.setup.inputs if not item.levels]
    required = [item.name for item in get_required_inputs(run.result, model) if not item.is_group]
    sources = list_required_columns(formulas, input_names)
    columns = map(table.get_column, dict.fromkeys([*sources, *input_names]))
    problems = []
    for column in sorted(columns, key=lambda column: column.kind is not Kind.DATE):
        time = Input(column.name, get_input_kind(table, column), column.unit)
        if time.kind is Kind.CATEGORY or time.name == run.result.setup.target:
            continue
        times = get_fitted_times(run, time)
        if not (steps := find_time_steps(column, times[np.isfinite(times)])):
            continue
        others = set(list_required_columns(formulas, required, [time.name])) - {time.name}
        if not others:
            return time, steps
        problems.append(
            f"A forecast along “{time.name}” needs the future values of "
            f"{format_list([f'“{name}”' for name in sorted(others)])}; predict rows that have "
            f"them, or make “{time.name}” the only input."
        )
    names = format_list([f"“{item.name}”" for item in run.result.setup.inputs]) or "none"
    problems.append(
        f"A forecast needs an input of regularly spaced dates or times, but this run has {names}; "
        "predict chosen values instead."
    )
    raise InputError(problems[0])


def build_time_rows(run: Run, time: Input, times: Floats, model: str) -> pd.DataFrame:
    """Build the rows to predict at `times`, which are days since 1970 for a date."""
    inputs, values = get_required_inputs(run.result, model), times
    if time.kind is Kind.DATE:
        milliseconds = np.rint(times * SECONDS_PER_DAY * 1000).astype(np.int64)
        values = milliseconds.astype("datetime64[ms]").astype("datetime64[us]")
    columns = {time.name: values} | {item.name: NEW_LEVEL for item in inputs if item.is_group}
    if exposure := run.result.settings.exposure:
        columns.setdefault(exposure, 1.0)
    return add_computed_inputs(run, pd.DataFrame(columns), [item.name for item in inputs])


@register_analysis(key="forecast")
def record_forecast(run: Run, revision: int, settings: ForecastSettings) -> ForecastSettings:
    return settings


def create_forecast(
    run: Run, horizon: int, model: str | None = None, level: float = 0.95
) -> Forecast:
    """Predict the next `horizon` steps of the run's date or time input.

    `model` is a spec, or None for the model average. The forecast is kept with the run, whose
    figures, tables and reports then show it with intervals of probability `level`. Raises
    InputError if no input is regularly spaced, or if the prediction needs other inputs.
    """
    model = AVERAGE if model in (None, AVERAGE) else run.result.get_model(model).spec
    validate_level(level)
    forecast = Forecast(run, horizon, model)
    settings = ForecastSettings(int(horizon), model, float(level))
    if settings != get_latest_revision(run, record_forecast):
        add_revision(run, record_forecast, settings)
    return forecast


def get_forecast_settings(run: Run) -> ForecastSettings | None:
    """Return the settings of the run's forecast, or None if it has none that its models allow."""
    if settings := get_latest_revision(run, record_forecast):
        try:
            validate_horizon(settings.horizon)
            find_time_input(run, settings.model)
        except InputError:
            return None
    return settings


def has_forecast(run: Run) -> bool:
    return get_forecast_settings(run) is not None


def restore_forecast(run: Run) -> tuple[Forecast, float]:
    """Return the forecast of a run that `has_forecast`, and the level of its intervals."""
    settings = get_forecast_settings(run)
    assert settings
    return Forecast(run, settings.horizon, settings.model), settings.level


def summarise_forecast(run: Run) -> dict[str, Any] | None:
    """Return the run's forecast in JSON types, or None if it has none."""
    if not has_forecast(run):
        return None
    forecast, level = restore_forecast(run)
    frame = forecast.to_frame(level).drop(columns=["extrapolated", "reason"])
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return {
        **forecast.describe_steps(),
        "model": forecast.model,
        "level": level,
        "predictions": json.loads(json.dumps(rows, default=format_cell_value)),
    }
