"""A component's features or kernel at every pair of a grid point and a background row.

A grid point sets the `varied` columns of z and a background row sets the others, so each has
zeros in the other's columns. Most components factorise, which avoids the array of
grid points × background rows × columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from evidencelab.arrays import Flags, Floats, split_rows
from evidencelab.models.terms.additive_basis import AdditiveBasis
from evidencelab.models.terms.base import Component, ShapeValues
from evidencelab.models.terms.inducing import InducingProcess
from evidencelab.models.terms.linear import Linear
from evidencelab.models.terms.polynomial import Polynomial
from evidencelab.models.terms.rbf import RadialBases
from evidencelab.models.terms.stationary import SquaredExponential


@dataclass(frozen=True, eq=False)
class SeparablePairs:
    """value[g, j, c] = `offset`[g, c] + `factor`[g, c] · `background`[j, c]."""

    offset: Floats
    factor: Floats
    background: Floats

    def combine_columns(self, coefficients: Floats) -> Floats:
        """Σ_c value · `coefficients`, as grid points × background rows (× draws, if it is 2-D)."""
        if coefficients.ndim == 1:
            interaction = (self.factor * coefficients) @ self.background.T
        else:
            interaction = self.background @ (self.factor[..., None] * coefficients)
        return (self.offset @ coefficients)[:, None] + interaction

    def average_rows(self, weights: Floats) -> Floats:
        """Σ_j value · `weights`, which has one row, or one for each grid point, summing to 1."""
        return self.offset + self.factor * (weights @ self.background)


@dataclass(frozen=True, eq=False)
class DensePairs:
    """The same operations by evaluating every pair, in blocks of grid points."""

    evaluate: Callable[[Floats], Floats]
    grid: Floats
    background: Floats

    def combine_columns(self, coefficients: Floats) -> Floats:
        return np.vstack([values @ coefficients for _, values in self._evaluate_blocks()])

    def average_rows(self, weights: Floats) -> Floats:
        weights = np.broadcast_to(weights, (len(self.grid), len(self.background)))
        block_averages = [
            weights[points, None] @ values for points, values in self._evaluate_blocks()
        ]
        return np.concatenate(block_averages)[:, 0]

    def _evaluate_blocks(self) -> Iterator[tuple[slice, Floats]]:
        column_count = max(self.evaluate(self.grid[:1]).shape[1], self.grid.shape[1])
        for points in split_rows(len(self.grid), len(self.background) * column_count):
            z = self.grid[points, None] + self.background
            yield points, self.evaluate(z.reshape(-1, z.shape[2])).reshape(*z.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class InducingPairs:
    """The features of `component`, as an affine map of its `kernels` with the inducing rows."""

    kernels: Pairs
    component: InducingProcess
    values: ShapeValues

    def combine_columns(self, coefficients: Floats) -> Floats:
        component, values = self.component, self.values
        offset = component.whiten_kernel(np.zeros((1, len(component.points))), values)[0]
        kernel_weights = component.to_kernel_weights(coefficients, values)
        return self.kernels.combine_columns(kernel_weights) + offset @ coefficients

    def average_rows(self, weights: Floats) -> Floats:
        return self.component.whiten_kernel(self.kernels.average_rows(weights), self.values)


type Pairs = SeparablePairs | DensePairs | InducingPairs


def is_separable(component: Component) -> bool:
    """Whether `evaluate_pairs` avoids `DensePairs`, whichever inputs are varied."""
    if isinstance(component, InducingProcess):
        return is_separable(component.process)
    factorised = AdditiveBasis | Linear | Polynomial | RadialBases | SquaredExponential
    return len(component.design.inputs) < 2 or isinstance(component, factorised)


def evaluate_pairs(
    component: Component,
    values: ShapeValues,
    grid: Floats,
    background: Floats,
    varied: Flags,
    kernel_rows: Floats | None = None,
) -> Pairs:
    """Evaluate the features of `component`, or its kernel with `kernel_rows`, at every pair.

    `grid`, `background` and `kernel_rows` have the component's columns, and `varied` has one flag
    per column.
    """
    if isinstance(component, InducingProcess) and kernel_rows is None:
        process, points = component.process, component.points
        kernels = evaluate_pairs(process, values, grid, background, varied, points)
        return InducingPairs(kernels, component, values)
    evaluate = partial(component.compute_features, values=values)
    if kernel_rows is not None:
        evaluate = partial(component.compute_kernel, b=kernel_rows, values=values)
    if varied.all():
        grid_values = evaluate(grid)
        zeros = np.zeros((len(background), grid_values.shape[1]))
        return SeparablePairs(grid_values, np.zeros_like(grid_values), zeros)
    if isinstance(component, Linear) or not varied.any():
        offset = evaluate(grid) - evaluate(np.zeros_like(grid[:1]))
        return SeparablePairs(offset, np.ones_like(offset), evaluate(background))
    if isinstance(component, AdditiveBasis) and kernel_rows is None:
        factor = component.multiply_factors(grid, values, varied)
        others = component.multiply_factors(background, values, ~varied, is_scaled=False)
        return SeparablePairs(np.zeros_like(factor), factor, others)
    if isinstance(component, Polynomial) and kernel_rows is None:
        factor = component.multiply_factors(grid, varied) / component.sd
        offset = np.broadcast_to(-component.mean / component.sd, factor.shape)
        return SeparablePairs(offset, factor, component.multiply_factors(background, ~varied))
    centres = component.centres if isinstance(component, RadialBases) else kernel_rows
    if isinstance(component, RadialBases | SquaredExponential) and centres is not None:
        grid_values = component.compute_gaussian(grid, centres * varied, values)
        background_values = component.compute_gaussian(background, centres * ~varied, values)
        if component.is_broad(values):
            # Each factor is a Gaussian minus 1, and (1 + a)(1 + b) − 1 = a + (1 + a) b.
            return SeparablePairs(grid_values, 1 + grid_values, background_values)
        return SeparablePairs(np.zeros_like(grid_values), grid_values, background_values)
    return DensePairs(evaluate, grid, background)
