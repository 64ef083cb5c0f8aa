"""Predictions as mixtures of Student-t or Gaussian components."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.errors import InputError
from evidencelab.inference.quantiles import Distribution, exponentiate_logs, find_quantiles

type Band = Literal["observation", "function"]
TAIL = 0.025
"""A point prediction leaves at least this probability on each side."""
MIN_CENTRAL_WEIGHT = 0.16
"""Components of this total weight within one scale of a value put over `TAIL` on each side."""


def validate_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.")


@dataclass(frozen=True, eq=False)
class MixtureComponents:
    """One model's components of a predictive mixture.

    `centres` and `function_scales` are components × rows; `weights` and `noise_scales` have one
    value per component. Scales are squared. With `log`, they describe the logarithm of the target.
    `degrees_of_freedom` is infinite for Gaussians.
    """

    weights: Floats
    centres: Floats
    function_scales: Floats
    noise_scales: Floats
    """One for each component, or components × rows if the noise varies."""
    degrees_of_freedom: float
    log: bool = False

    def compute_scales(self, band: Band, rows: slice = slice(None)) -> Floats:
        noise = self.noise_scales if band == "observation" else np.zeros(1)
        noise = noise[:, None] if noise.ndim == 1 else noise[:, rows]
        return np.sqrt(np.maximum(self.function_scales[:, rows] + noise, 1e-300))

    def to_target(self, values: Floats) -> Floats:
        return exponentiate_logs(values) if self.log else values


class Prediction:
    """The predictive distribution at each row, from one model or a weighted set of models."""

    def __init__(self, members: Sequence[MixtureComponents]) -> None:
        self.members = tuple(members)

    @staticmethod
    def average_predictions(
        predictions: Sequence[Prediction], weights: Sequence[float]
    ) -> Prediction:
        total = sum(weights)
        return predictions[0]._combine(predictions, [weight / total for weight in weights])

    def _combine(self, predictions: Sequence[Prediction], weights: Sequence[float]) -> Prediction:
        return Prediction(
            [
                replace(mixture, weights=mixture.weights * weight)
                for prediction, weight in zip(predictions, weights, strict=True)
                for mixture in prediction.members
            ]
        )

    @cached_property
    def mean(self) -> Floats:
        """The point prediction: the mixture's mean, or else its median.

        The median is used if a model of the log target contributes, since that has no mean, and
        in rows where improbable components pull the mean outside the 95% interval.
        """
        if any(mixture.log for mixture in self.members):
            return self.compute_quantile(0.5)
        point = self.expectation.copy()
        for rows in split_rows(len(point), self._component_count):
            distributions, values = self._get_distributions("observation", rows), point[rows]
            central_weight = sum(
                mixture.weights @ (np.abs(mixture.centres - values) <= mixture.scales)
                for mixture in distributions
            )
            if len(suspect_rows := np.flatnonzero(central_weight < MIN_CENTRAL_WEIGHT)):
                distributions = [mixture.select_rows(suspect_rows) for mixture in distributions]
                low, median, high = (
                    find_quantiles(distributions, level) for level in (TAIL, 0.5, 1 - TAIL)
                )
                is_inside = (low < values[suspect_rows]) & (values[suspect_rows] < high)
                values[suspect_rows] = np.where(is_inside, values[suspect_rows], median)
        return point

    @cached_property
    def expectation(self) -> Floats:
        """The mixture's mean. It is meaningful only if no member has `log`."""
        return np.sum([mixture.weights @ mixture.centres for mixture in self.members], axis=0)

    @cached_property
    def function_sd(self) -> Floats:
        return self._compute_sd("function")

    @cached_property
    def observation_sd(self) -> Floats:
        return self._compute_sd("observation")

    def interval(self, level: float = 0.95, band: Band = "observation") -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of the central interval at each row.

        `band` is "observation" (noise included) or "function". Raises InputError for any other
        `band`, or for a `level` outside (0, 1).
        """
        validate_level(level)
        if band not in ("observation", "function"):
            raise InputError(f"band must be “observation” or “function”, not “{band}”.")
        return self.compute_quantile((1 - level) / 2, band), self.compute_quantile(
            (1 + level) / 2, band
        )

    def compute_quantile(self, level: float, band: Band = "observation") -> Floats:
        row_count = self.members[0].centres.shape[1]
        block_quantiles = [
            find_quantiles(self._get_distributions(band, rows), level)
            for rows in split_rows(row_count, self._component_count)
        ]
        return np.concatenate([np.empty(0), *block_quantiles])

    def _compute_sd(self, band: Band) -> Floats:
        """Compute the SD; for a log target, which has no moments, half the central 68% interval."""
        if any(mixture.log for mixture in self.members):
            low, high = self.interval(math.erf(0.5**0.5), band)
            return (high - low) / 2
        mean = self.expectation
        total = np.zeros(len(mean))
        for mixture in self.members:
            inflation = (
                1 / (1 - 2 / mixture.degrees_of_freedom)
                if mixture.degrees_of_freedom > 2
                else math.inf
            )
            second_moment = (
                inflation * mixture.compute_scales(band) ** 2 + (mixture.centres - mean) ** 2
            )
            total += mixture.weights @ second_moment
        return np.sqrt(total)

    @property
    def _component_count(self) -> int:
        return sum(len(mixture.weights) for mixture in self.members)

    def _get_distributions(self, band: Band, rows: slice) -> list[Distribution]:
        total = sum(mixture.weights.sum() for mixture in self.members)
        return [
            Distribution(
                mixture.weights / total,
                mixture.centres[:, rows],
                mixture.compute_scales(band, rows),
                mixture.degrees_of_freedom,
                mixture.log,
            )
            for mixture in self.members
        ]
