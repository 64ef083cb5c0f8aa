"""The standard deviation of the noise, for the models in which it varies with the inputs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.inference.protocols import Predictor
from evidencelab.inference.quantiles import Distribution, find_quantiles
from evidencelab.models.spec import parse_spec
from evidencelab.study.exploration.plot_target import INTERVAL_LEVEL, Curve
from evidencelab.study.result import ModelResult

if TYPE_CHECKING:
    from evidencelab.inference.laplace.predictor import LaplacePredictor

MIN_TOTAL_WEIGHT = 0.5


def has_varying_noise(fit: ModelResult) -> bool:
    likelihood = parse_spec(fit.spec).likelihood
    return likelihood is not None and likelihood.uses_inputs


def select_noise_models(fits: Sequence[ModelResult], weights: Sequence[float]) -> list[int]:
    """Return the indices of the models with varying noise, if they have most of the weight.

    Noise on the log scale cannot be averaged with noise in the target's units.
    """
    for log_target in (False, True):
        indices = [
            index
            for index, fit in enumerate(fits)
            if has_varying_noise(fit) and parse_spec(fit.spec).log_target == log_target
        ]
        if sum(weights[index] for index in indices) > MIN_TOTAL_WEIGHT * sum(weights):
            return indices
    return []


def predict_noise(
    design: Design, predictors: Sequence[Predictor], weights: Sequence[float], x: Floats
) -> Curve:
    """Predict the posterior median and interval of σ_y exp h(x), at rows `x` of `design`."""
    distributions = []
    for predictor, weight in zip(predictors, weights, strict=True):
        columns = design.get_column_indices(predictor.design.names)
        mixture = cast("LaplacePredictor", predictor).predict_latent(x[:, columns])
        distributions.append(
            Distribution(
                mixture.weights / mixture.weights.sum() * weight / sum(weights),
                mixture.values[:, :1] + mixture.means[:, 1] - np.log(predictor.model.unit),
                np.sqrt(mixture.covariances[:, 1, 1] + 1e-24),
                np.inf,
                log=False,
            )
        )
    tail = (1 - INTERVAL_LEVEL) / 2
    low, median, high = np.exp([find_quantiles(distributions, q) for q in (tail, 0.5, 1 - tail)])
    return Curve(median, (low, high))
