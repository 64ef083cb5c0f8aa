"""A weighted least-squares problem for a curve, with any fixed features of other terms."""

import math
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.models.curves.mean_function import MeanFunction


@dataclass(frozen=True, eq=False)
class CurveProblem:
    """Minimise Σ (`sqrt_weights` · (`y` − mean))² over the rows `x`.

    Every `values` is (..., parameters): the weights of `fixed_features` (features × rows), then the
    values of `mean`. `variance` is that of a weighted residual if it is known.
    """

    mean: MeanFunction
    x: Floats
    y: Floats
    sqrt_weights: Floats
    fixed_features: Floats
    variance: float | None = None

    @property
    def fixed_count(self) -> int:
        return len(self.fixed_features)

    @property
    def linear_count(self) -> int:
        return self.fixed_count + self.mean.amplitude_count

    @property
    def parameter_count(self) -> int:
        return self.linear_count + self.mean.shape_count

    @property
    def rounding_squares(self) -> float:
        """The residual sum of squares below which a fit is exact to rounding."""
        return 1e-28 * float(np.square(self.y * self.sqrt_weights).sum())

    def take_rows(self, rows: Integers) -> CurveProblem:
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            sqrt_weights=self.sqrt_weights[rows],
            fixed_features=self.fixed_features[:, rows],
        )

    def compute_deviance(self, squares: Floats | float) -> Floats:
        """Compute −2 log likelihood from residual sums of squares."""
        row_count = len(self.y)
        if self.variance is not None:
            return np.asarray(squares) / self.variance + row_count * math.log(
                math.tau * self.variance
            )
        squares = np.maximum(squares, max(self.rounding_squares, 1e-300))
        return row_count * (np.log(math.tau * squares / row_count) + 1)

    def compute_basis(self, shapes: Floats) -> tuple[Floats, Floats]:
        offset, features = self.mean.compute_basis(self.x, shapes)
        return offset, self._prepend_fixed_features(features)

    def compute_mean(self, values: Floats) -> Floats:
        fixed_values, curve_values = np.split(values, [self.fixed_count], axis=-1)
        return self.mean.compute_mean(self.x, curve_values) + fixed_values @ self.fixed_features

    def compute_jacobian(self, values: Floats) -> Floats:
        jacobian = self.mean.compute_jacobian(self.x, values[..., self.fixed_count :])
        return self._prepend_fixed_features(jacobian)

    def compute_hessian(self, values: Floats, row_weights: Floats) -> Floats:
        hessian = self.mean.compute_hessian(self.x, values[self.fixed_count :], row_weights)
        return np.pad(hessian, (self.fixed_count, 0))

    def _prepend_fixed_features(self, features: Floats) -> Floats:
        if not self.fixed_count:
            return features
        shape = (*features.shape[:-2], *self.fixed_features.shape)
        return np.concatenate((np.broadcast_to(self.fixed_features, shape), features), axis=-2)


def create_problem(
    mean: MeanFunction, design: Design, fixed_features: Floats | None = None
) -> CurveProblem:
    """Create the problem for the target, weights and known noise of `design`."""
    return CurveProblem(
        mean,
        design.x,
        design.y,
        np.ones(design.row_count) if design.weights is None else np.sqrt(design.weights),
        np.empty((0, design.row_count)) if fixed_features is None else fixed_features,
        None if design.noise is None else design.noise**2,
    )
