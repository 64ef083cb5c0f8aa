"""Prediction from one model of a run, or from the model average."""

from collections.abc import Sequence

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.inference.envelope import predict_within_envelope
from evidencelab.inference.prediction import Prediction
from evidencelab.inference.protocols import Predictor
from evidencelab.study.result import Result
from evidencelab.study.run import Run

AVERAGE = "average"
MIN_MODEL_WEIGHT = 1e-5


def get_model_weights(result: Result, spec: str | None = AVERAGE) -> dict[str, float]:
    """Return the weight of each contributing spec. `spec` is a spec, `AVERAGE`, or None (best)."""
    if spec != AVERAGE:
        return {result.get_model(spec).spec: 1.0}
    weights = {model.spec: model.probability or 0.0 for model in result.models}
    retained = {spec: weight for spec, weight in weights.items() if weight > MIN_MODEL_WEIGHT}
    return retained or {result.best.spec: 1.0}


def predict_run(
    run: Run,
    x: Floats,
    spec: str | None = AVERAGE,
    *,
    at_optimum: bool = False,
    return_variance: bool = True,
) -> Prediction:
    """Predict at `x`, of shape (rows, design columns) in original units.

    `spec` is as in `get_model_weights`. `at_optimum` uses the optimal hyperparameters instead of
    integrating over them.
    """
    weights = get_model_weights(run.result, spec)
    predictors = [run.get_predictor(model_spec, at_optimum) for model_spec in weights]
    return predict_average(
        run.study.design, predictors, list(weights.values()), x, return_variance, spec == AVERAGE
    )


def predict_average(
    design: Design,
    predictors: Sequence[Predictor],
    weights: Sequence[float],
    x: Floats,
    return_variance: bool,
    is_bounded: bool = False,
) -> Prediction:
    """Return the weighted average of `predictors` at `x`, of shape (rows, design columns).

    Variances are always computed if a model has a log target, because the median needs them.
    With `is_bounded`, each model's function is kept within its `Envelope`, except in raw mode.
    """
    return_variance = return_variance or any(
        predictor.model.spec.log_target for predictor in predictors
    )
    predictions = []
    for predictor in predictors:
        names = predictor.design.names
        model_x = x if names == design.names else x[:, design.get_column_indices(names)]
        predictions.append(
            predict_within_envelope(predictor, model_x, return_variance)
            if is_bounded and not design.raw
            else predictor.predict(model_x, return_variance)
        )
    return Prediction.average_predictions(predictions, weights)
