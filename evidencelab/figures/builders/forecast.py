"""The forecast figure: the latest data, and a band that continues them."""

from copy import replace

import numpy as np

from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders.panels.axes import build_input_axis, build_target_axis
from evidencelab.figures.builders.predictions import format_value_label
from evidencelab.figures.elements import (
    Band,
    Colour,
    Figure,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    build_message_figure,
)
from evidencelab.figures.registry_entry import Topic, create_run_entry
from evidencelab.models.spec import parse_spec
from evidencelab.study.averaging import AVERAGE, get_model_weights
from evidencelab.study.prediction.forecast import (
    build_time_rows,
    get_fitted_times,
    has_forecast,
    restore_forecast,
)
from evidencelab.study.prediction.predictions import Predictions
from evidencelab.study.run import Run

SHOWN_HORIZONS, MIN_SHOWN_STEPS = 6, 150
"""Earlier rows are left out, so that the forecast is wide enough to read."""
MAX_JOINED_POINTS = 1_000


def build_forecast_figure(run: Run) -> Figure:
    setup, design = run.result.setup, run.study.design
    if setup.target_type is TargetType.CATEGORY:
        return build_message_figure("forecast", "A forecast of several classes has no band.")
    forecast, level = restore_forecast(run)
    model, time = forecast.model or AVERAGE, forecast.time
    times = get_fitted_times(run, time)
    y = design.y if design.sizes is None else design.y / design.sizes
    distinct = np.unique(times[np.isfinite(times)])
    start = distinct[-max(SHOWN_HORIZONS * len(forecast), MIN_SHOWN_STEPS) :][0]
    shown = np.flatnonzero(times >= start)
    shown = shown[times[shown].argsort(kind="stable")]

    # The band starts at the last fitted time, so that it joins the data.
    x = np.append(distinct[-1], forecast.times)
    frame = Predictions(run, build_time_rows(run, time, x, model), model).to_frame(level)
    mean, low, high = frame[["prediction", "lower", "upper"]].to_numpy().T
    colour: Colour = "accent" if model == AVERAGE else run.result.get_colour_index(model)
    band_label = f"{100 * level:g}% " + ("credible" if forecast.levels else "prediction")
    marks: list[Mark] = [
        Band(x, low, high, colour=colour, strong=True, label=f"{band_label} band"),
        Rule(x=float(x[0]), stroke="dotted"),
    ]
    if len(distinct) == len(times) and len(shown) <= MAX_JOINED_POINTS and not forecast.levels:
        marks.append(Line(times[shown], y[shown], stroke="thin", colour="muted"))
    marks += [
        Points(times[shown], y[shown], rows=run.study.rows[shown], size=0.7, label="Data"),
        Line(x, mean, colour=colour, label="Forecast"),
    ]
    is_log = parse_spec(next(iter(get_model_weights(run.result, model)))).log_target
    y_axis = build_target_axis(format_value_label(forecast), np.append(y[shown], low), is_log)
    if setup.settings.exposure:
        y_axis = replace(y_axis, label=setup.target_label)
    caption = f"{forecast.describe_forecast()}, with its {band_label} band."
    caption += " Only the latest data are shown." * bool(start > distinct[0])
    panel = Panel(tuple(marks), build_input_axis(time, np.append(times[shown], x)), y_axis)
    return Figure("forecast", (panel,), f"Forecast of {setup.target}", caption)


FORECAST_FIGURE = create_run_entry(
    "forecast", build_forecast_figure, "Forecast", Topic.FIT, has_forecast
)
