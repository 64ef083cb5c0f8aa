"""The scale on which a hyperparameter is varied and drawn: logarithmic, or else linear."""

from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.results import Hyperparameter
from evidencelab.models.terms.curve import SHAPE_PREFIX

MIN_LOGARITHMIC_RATIO = 20.0


def is_curve_shape(parameter: Hyperparameter) -> bool:
    return parameter.name.startswith(SHAPE_PREFIX)


def count_significant_digits(parameter: Hyperparameter) -> int:
    """A period or a location needs more digits than a scale does."""
    is_period = parameter.name.removeprefix(SHAPE_PREFIX) == "period"
    return 6 if is_period or Scale.from_parameter(parameter).is_linear else 3


@dataclass(frozen=True)
class Scale:
    is_linear: bool = False

    @staticmethod
    def from_parameter(parameter: Hyperparameter) -> Scale:
        """A curve's shape parameter is linear unless its range is positive and wide."""
        low, high = parameter.searched or (0.0, 0.0)
        return Scale(is_curve_shape(parameter) and not 0 < MIN_LOGARITHMIC_RATIO * low < high)

    def to_coordinates(self, values: object) -> Floats:
        return np.asarray(values, float) if self.is_linear else np.log(np.asarray(values, float))

    def to_values(self, coordinates: object) -> Floats:
        coordinates = np.asarray(coordinates, float)
        return coordinates if self.is_linear else np.exp(coordinates)

    def create_grid(self, low: float, high: float, point_count: int) -> Floats:
        return (np.linspace if self.is_linear else np.geomspace)(low, high, point_count)

    def compute_fraction(self, value: float, low: float, high: float) -> float:
        """Compute the position of `value` along the scale, which is 0 at `low` and 1 at `high`."""
        coordinate, start, stop = self.to_coordinates([value, low, high])
        return float((coordinate - start) / (stop - start))
