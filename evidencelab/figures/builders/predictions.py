"""A figure of predictions for new rows."""

from copy import replace

import numpy as np
import pandas as pd

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import encode_inputs
from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders.panels.axes import build_input_axis, format_target_label
from evidencelab.figures.elements import (
    Axis,
    Colour,
    Figure,
    Mark,
    Panel,
    Points,
    build_message_figure,
)
from evidencelab.formatting import format_percent
from evidencelab.study.analyses.classifier_predictions import ClassifierPredictions
from evidencelab.study.averaging import AVERAGE, get_model_weights
from evidencelab.study.exploration.curves import compute_axis_coordinates
from evidencelab.study.prediction.predictions import Predictions

MAX_PREDICTIONS = 200
MAX_FITTED_ROWS = 3_000
MAX_MODELS = 6
MAX_VIEW_WIDTHS = 3


def build_predictions_figure(predictions: Predictions, frame: pd.DataFrame, level: float) -> Figure:
    """Plot `predictions` with `level` intervals; `frame` must be `predictions.to_frame(level)`."""
    predicted_rows = np.flatnonzero(frame["prediction"].notna())
    if not len(predicted_rows):
        return build_message_figure("predictions", "No row has a prediction.")
    label = f"{100 * level:g}% {'credible' if predictions.levels else 'prediction'} interval"
    is_single_model = len(get_model_weights(predictions.run.result, predictions.model)) == 1
    is_classifier = isinstance(predictions, ClassifierPredictions)
    is_category = predictions.run.result.setup.target_type is TargetType.CATEGORY
    if len(frame) == 1 and (is_category or is_classifier):
        return _build_class_figure(predictions, level, label)
    if is_classifier:
        return build_message_figure("predictions", "A Bayes classifier has no intervals to plot.")
    if len(frame) == 1 and not (is_single_model and len(predictions.inputs) == 1):
        panel, title = _build_model_panel(predictions, level, label), "Prediction"
    else:
        panel = _build_row_panel(predictions, frame, predicted_rows[:MAX_PREDICTIONS], label)
        title = "Predictions"
    if len(predicted_rows) > MAX_PREDICTIONS:
        title = f"The first {MAX_PREDICTIONS} of {len(predicted_rows):,} predictions"
    caption = f"Predicted {format_value_label(predictions)}, with {label}."
    return Figure("predictions", (panel,), title, caption)


def format_value_label(predictions: Predictions) -> str:
    setup = predictions.run.result.setup
    if not predictions.levels:
        return format_target_label(setup)
    if setup.positive_class is None:
        return f"P(most probable {setup.target})"
    return f"P({setup.target if setup.settings.trials else setup.target_label})"


def _build_class_figure(predictions: Predictions, level: float, label: str) -> Figure:
    """Plot the probability of each class for a single row."""
    probabilities = predictions.probabilities.to_numpy()[0]
    points = Points(probabilities, np.arange(len(probabilities)), size=1.3, colour="accent")
    if not isinstance(predictions, ClassifierPredictions):
        low, high = predictions.compute_class_intervals(level)
        points = replace(points, x_interval=(low[:, 0], high[:, 0]), label=label)
    panel = Panel(
        (points,), Axis("Probability", limits=(-0.02, 1.02)), Axis(categories=predictions.levels)
    )
    caption = f"The predicted probability of each {predictions.run.result.setup.target}."
    return Figure("predictions", (panel,), "Prediction", caption)


def _build_model_panel(predictions: Predictions, level: float, label: str) -> Panel:
    """Plot each model's prediction for a single row, to show the disagreement between models."""
    run, result = predictions.run, predictions.run.result
    weights = get_model_weights(result, predictions.model)
    # Beyond the data, the average is bounded, and so can differ from its only model.
    is_bounded = predictions.model == AVERAGE and bool(predictions.extrapolated[0])
    is_average = len(weights) > 1 or is_bounded
    if predictions.model == AVERAGE:
        weights |= {
            spec: probability
            for spec, probability in _select_other_models(predictions).items()
            if spec not in weights
        }
    names: list[str] = []
    marks: list[Mark] = []
    for position, spec in enumerate([AVERAGE] * is_average + list(weights)[:MAX_MODELS]):
        model_predictions = Predictions(run, predictions.rows, spec, predictions.at_optimum)
        colour: Colour = "ink" if spec == AVERAGE else result.get_colour_index(spec)
        observation_marks = Points(
            model_predictions.mean,
            np.array([position]),
            x_interval=model_predictions.interval(level),
            size=1.3,
            colour=colour,
        )
        function_bounds = np.concatenate(model_predictions.interval(level, "function"))
        function_marks = Points(
            function_bounds, np.full(2, position), shape="diamond", size=0.8, colour=colour
        )
        if not position:
            observation_marks = replace(observation_marks, label=label)
            function_marks = replace(function_marks, label="Credible interval bounds")
        sets_view = not (is_bounded and position) or _is_near_average(
            predictions.interval(level), model_predictions.interval(level)
        )
        model_marks = [observation_marks, *[function_marks] * (not predictions.levels)]
        marks += [replace(mark, sets_view=sets_view) for mark in model_marks]
        weight_text = (
            f" ({format_percent(weights[spec])})" if spec != AVERAGE and len(weights) > 1 else ""
        )
        names.append(
            "Model average" if spec == AVERAGE else result.get_model(spec).title + weight_text
        )
    return Panel(tuple(marks), Axis(format_value_label(predictions)), Axis(categories=tuple(names)))


def _is_near_average(average: tuple[Floats, Floats], interval: tuple[Floats, Floats]) -> bool:
    """Whether one row's `interval` can share an axis with that of the `average`."""
    (low,), (high,) = average
    distances = np.abs(np.concatenate(interval) - (low + high) / 2)
    return bool((distances <= MAX_VIEW_WIDTHS * (high - low)).all())


def _select_other_models(predictions: Predictions) -> dict[str, float]:
    """Map specs to probabilities, including improbable models but not slow Gaussian processes."""
    run, input_names = predictions.run, {column.name for column in predictions.inputs}
    return {
        fit.spec: fit.probability
        for fit in (candidate.summary for candidate in run.result.candidates[:MAX_MODELS])
        if fit.probability is not None
        and not fit.equivalent_to
        and fit.inputs
        and input_names.issuperset(fit.inputs)
        and run.get_engine(fit.spec).model.has_weights
    }


def _build_row_panel(
    predictions: Predictions, frame: pd.DataFrame, rows: np.ndarray, label: str
) -> Panel:
    run, selected_rows = predictions.run, frame.iloc[rows]
    marks: list[Mark] = []
    x, x_axis = selected_rows.index.to_numpy(float) + 1, Axis("Row", "count")
    if len(predictions.inputs) == 1:
        column, design = predictions.inputs[0], run.study.design
        fitted_values = design.take_rows(design.sample_rows(MAX_FITTED_ROWS)).select_inputs(
            [column.name]
        )
        x = compute_axis_coordinates(
            fitted_values, column, encode_inputs([column], predictions.rows.iloc[rows])[0]
        )
        x_axis = build_input_axis(column)
        setup = run.result.setup
        # Class indices, and counts at other exposures, are not on the scale of the predictions.
        if setup.target_type is not TargetType.CATEGORY and not setup.settings.exposure:
            marks.append(
                Points(
                    compute_axis_coordinates(fitted_values, column, fitted_values.x),
                    fitted_values.y
                    if fitted_values.sizes is None
                    else fitted_values.y / fitted_values.sizes,
                    colour="muted",
                    size=0.7,
                    label="Data",
                )
            )
    mean, low, high = selected_rows[["prediction", "lower", "upper"]].to_numpy().T
    extrapolated = selected_rows["extrapolated"].to_numpy()
    if (interpolated := ~extrapolated).any():
        bounds = low[interpolated], high[interpolated]
        marks.append(
            Points(
                x[interpolated], mean[interpolated], y_interval=bounds, colour="accent", label=label
            )
        )
    if extrapolated.any():
        bounds, name = (low[extrapolated], high[extrapolated]), "Extrapolated"
        marks.append(
            Points(
                x[extrapolated],
                mean[extrapolated],
                y_interval=bounds,
                shape="ring",
                colour="warning",
                label=name,
            )
        )
    return Panel(tuple(marks), x_axis, Axis(format_value_label(predictions)))
