"""Scores of the leave-one-out predictions of a Laplace fit."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.discrete_prediction import (
    ClassPrediction,
    CountPrediction,
    LatentMixture,
)
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.laplace.predictor import LaplacePredictor
from evidencelab.inference.results import Node, Optimum
from evidencelab.models.model import Model


def score_held_out_rows(model: Model, optimum: Optimum) -> tuple[float, float]:
    """Compute the summed log predictive probability and the RMSE, at `optimum`."""
    design, node = model.design, Node(optimum.point, (optimum.log_ratio,), (1.0,))
    predictor = LaplacePredictor(LaplaceObjective(model, design), [node])
    mixture = predictor.leave_one_out
    squares = compute_squared_errors(predictor, mixture)
    return (
        float(predictor.compute_log_densities(mixture).sum()),
        math.sqrt(np.average(squares, weights=design.weights)),
    )


def compute_squared_errors(
    predictor: LaplacePredictor, mixture: LatentMixture, on_model_scale: bool = False
) -> Floats:
    """For classes this is the Brier score, halved so that two levels match a binary target.

    With `on_model_scale`, the errors of a model of the log target stay in the units of its `y`.
    """
    design, model = predictor.design, predictor.model
    match predictor.to_prediction(mixture):
        case ClassPrediction() as classes if len(classes.levels) > 2:
            is_observed = np.arange(len(classes.levels))[:, None] == design.y
            return np.square(classes.level_probabilities - is_observed).sum(axis=0) / 2
        case ClassPrediction() | CountPrediction() as rates:
            return np.square(design.y - rates.mean * (1 if design.sizes is None else design.sizes))
    errors = design.y - mixture.means[0, 0]
    if design.censoring is not None:  # a prediction beyond the row's limit has no known error
        errors[errors * design.censoring < 0] = 0.0
    if model.spec.log_target and not on_model_scale:
        errors = np.exp(design.y / model.unit) * np.expm1(np.minimum(-errors / model.unit, 100))
    return np.square(errors)
