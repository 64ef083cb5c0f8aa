"""The scale on which a target is plotted: its own units, a rate, or a probability."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.input_encoding import convert_to_levels
from evidencelab.data.target_type import TargetType
from evidencelab.inference.discrete_prediction import ClassPrediction, CountPrediction
from evidencelab.inference.prediction import Prediction

if TYPE_CHECKING:
    import pandas as pd

INTERVAL_LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Curve:
    """The point prediction, and the 95% intervals for the function and for a new observation.

    For a category target each array is levels × points. Classes have no `observation`.
    """

    mean: Floats
    function: tuple[Floats, Floats]
    observation: tuple[Floats, Floats] | None = None

    @staticmethod
    def from_prediction(prediction: Prediction) -> Curve:
        function = prediction.interval(INTERVAL_LEVEL, "function")
        return Curve(prediction.mean, function, prediction.interval(INTERVAL_LEVEL, "observation"))

    def select_points(self, points: slice) -> Curve:
        def select_bounds(bounds: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
            return bounds[0][..., points], bounds[1][..., points]

        observation = self.observation and select_bounds(self.observation)
        return Curve(self.mean[..., points], select_bounds(self.function), observation)


@dataclass(frozen=True)
class PlotTarget:
    """A target with a `size_column` (trials or exposure) is plotted per unit of that column."""

    target_type: TargetType = TargetType.CONTINUOUS
    levels: tuple[str, ...] = ()
    size_column: str | None = None
    median_size: float = 1.0

    @staticmethod
    def from_design(design: Design, size_column: str | None) -> PlotTarget:
        median_size = 1.0 if design.sizes is None else float(np.median(design.sizes))
        return PlotTarget(design.target_type, design.target_levels, size_column, median_size)

    @property
    def has_level_curves(self) -> bool:
        return self.target_type is TargetType.CATEGORY

    def get_means(self, prediction: Prediction) -> Floats:
        """Return the point predictions; for a category target, levels × rows of probabilities."""
        if isinstance(prediction, ClassPrediction) and self.has_level_curves:
            return prediction.level_probabilities
        return prediction.mean

    def build_curve(self, prediction: Prediction) -> Curve:
        """The interval for an observed rate is that of a row with `median_size`."""
        match prediction:
            case ClassPrediction() if self.has_level_curves:
                levels = map(prediction.select_level, range(len(self.levels)))
                low, high = np.stack([level.interval(INTERVAL_LEVEL) for level in levels], axis=1)
                return Curve(prediction.level_probabilities, (low, high))
            case ClassPrediction():
                return Curve(prediction.mean, prediction.interval(INTERVAL_LEVEL))
            case CountPrediction() if self.size_column:
                exposed = prediction.with_exposure(np.array(self.median_size))
                low, high = np.divide(exposed.interval(INTERVAL_LEVEL), self.median_size)
                function = prediction.interval(INTERVAL_LEVEL, "function")
                return Curve(prediction.mean, function, (low, high))
        return Curve.from_prediction(prediction)

    def encode_rows(self, frame: pd.DataFrame, target: str) -> tuple[Floats, Floats]:
        """Return the y and the size of rows outside the design; y is NaN if it is not valid."""
        if self.size_column:
            sizes = frame[self.size_column].to_numpy(float)
            return np.where(sizes > 0, frame[target].to_numpy(float), np.nan), sizes
        if not self.levels:
            return frame[target].to_numpy(float), np.ones(len(frame))
        codes = convert_to_levels(frame[target]).set_categories(list(self.levels)).codes
        return np.where(codes < 0, np.nan, codes), np.ones(len(frame))
