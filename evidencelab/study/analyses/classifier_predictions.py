"""Predictions for new rows from a run's Bayes classifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.inference.classifiers.bayes_classifier import BayesClassifier
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.prediction import Band
from evidencelab.study.analyses.classifiers import (
    CLASSIFIER_PREFIX,
    compare_classifiers,
    get_widest_model,
    select_classifier_design,
)
from evidencelab.study.prediction.predictions import Predictions
from evidencelab.study.run import Run


@dataclass(frozen=True, eq=False)
class _PointPrediction:
    """Class probabilities (classes, rows). Their spread has no closed form, and is NaN."""

    level_probabilities: Floats

    @property
    def mean(self) -> Floats:
        probabilities = self.level_probabilities
        return probabilities[1] if len(probabilities) == 2 else probabilities.max(axis=0)

    @property
    def function_sd(self) -> Floats:
        return np.full_like(self.mean, np.nan)

    @property
    def observation_sd(self) -> Floats:
        return np.sqrt(self.mean * (1 - self.mean))

    def interval(self, level: float, band: Band) -> tuple[Floats, Floats]:
        return self.function_sd, self.function_sd


class ClassifierPredictions(Predictions):
    """Predictions of the classifier `name`, such as "bayes:shared", without intervals.

    "bayes" is the one with the lowest leave-one-out log loss, since the evidence mostly measures
    the fit to the inputs. Raises InputError for an unknown `name`.
    """

    def __init__(
        self, run: Run, rows: pd.DataFrame, name: str, notes: tuple[str, ...] = ()
    ) -> None:
        analysis = compare_classifiers(run)
        choices = {CLASSIFIER_PREFIX: min(analysis.classifiers, key=lambda score: score.log_loss)}
        choices |= {score.name: score for score in analysis.classifiers}
        if name not in choices:
            message = f"This run has no classifier “{name}”; choose from {', '.join(choices)}."
            raise InputError(" ".join([message, *analysis.notes]))
        self.covariance = choices[name].covariance
        super().__init__(run, rows, get_input_model(run, name), notes=notes)

    @cached_property
    def _classifier(self) -> BayesClassifier:
        return BayesClassifier(select_classifier_design(self.run), self.covariance)

    def _collect_outputs(
        self, extract: Callable[[Any], tuple[Floats, ...]], output_count: int
    ) -> Floats:
        outputs = np.full((output_count, len(self)), np.nan)
        with limit_blas_threads():
            for rows, x, _ in self._encode_blocks(0):
                probabilities = self._classifier.predict_probabilities(x)
                outputs[:, rows] = extract(_PointPrediction(probabilities))
        return outputs


def is_classifier_name(model: str | None) -> bool:
    return (model or "").partition(":")[0] == CLASSIFIER_PREFIX


def get_input_model(run: Run, model: str | None) -> str | None:
    """Return `model`, or for a classifier's name the spec of a model with the same inputs."""
    return get_widest_model(run.result).spec if is_classifier_name(model) else model


def create_predictions(
    run: Run,
    rows: pd.DataFrame,
    model: str | None,
    at_optimum: bool = False,
    notes: tuple[str, ...] = (),
) -> Predictions:
    """Create the predictions of `model`: a spec, the average, or a classifier's name."""
    if model and is_classifier_name(model):
        return ClassifierPredictions(run, rows, model, notes)
    return Predictions(run, rows, model, at_optimum, notes)
