"""The dense system for rows on a grid, where stationary kernels have few distinct values."""

from functools import cached_property
from typing import override

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.solvers.gradients import KernelSystem
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.models.composition import ComponentProduct
from evidencelab.models.model import BoundComponent, Covariance, Model
from evidencelab.models.terms.base import Component, ShapeValues

MAX_ROWS = 1_000
MAX_LAGS_PER_ROW = 8
"""Calendar months give about four distinct lags per row."""
LAG_TOLERANCE = 1e-12
DIFFERENCE_STEP = 1e-4
_ORIGIN = np.zeros((1, 1))


class LagTable:
    """The distinct distances between `rows` along `column`, and the index of each pair's."""

    def __init__(self, model: Model, rows: Rows, column: int) -> None:
        distances = np.abs(np.subtract.outer(rows.z[:, column], rows.z[:, column]))
        ordered = np.sort(distances, axis=None)
        self.lags = ordered[np.append(True, np.diff(ordered) > LAG_TOLERANCE)]
        self.model, self.rows, self._distances = model, rows, distances

    @staticmethod
    def from_model(model: Model, rows: Rows) -> LagTable | None:
        """Return None unless the components with shapes are stationary on one gridded input."""
        components = [bound.component for bound in model.components if bound.component.shapes]
        names = {component.design.names for component in components}
        if len(names) != 1 or len(rows) > MAX_ROWS or not all(map(_is_stationary, components)):
            return None
        table = LagTable(model, rows, int(model.design.get_column_indices(names.pop())[0]))
        return table if len(table.lags) <= MAX_LAGS_PER_ROW * len(rows) else None

    @cached_property
    def indices(self) -> Integers:
        return np.searchsorted(self.lags, self._distances, side="right") - 1

    @cached_property
    def trace_matrix(self) -> Floats:
        """The weight of each cell of a kernel in the trace of the centred, weighted kernel."""
        weights, rows = self.rows.precisions, self.rows
        return np.diag(weights) - np.outer(weights, weights * (rows.centred / rows.total_weight))

    @cached_property
    def trace_weights(self) -> Floats:
        return self.sum_by_lag(self.trace_matrix)

    @cached_property
    def fixed_kernels(self) -> dict[int, tuple[Floats, float]]:
        """The kernel and trace of each component without shapes, by its index."""
        z = self.rows.z
        kernels = {
            index: bound.component.compute_kernel(z[:, bound.columns], z[:, bound.columns], ())
            for index, bound in enumerate(self.model.components)
            if not bound.component.shapes
        }
        return {i: (k, float(np.vdot(self.trace_matrix, k))) for i, k in kernels.items()}

    def sum_by_lag(self, matrix: Floats) -> Floats:
        return np.bincount(self.indices.ravel(), matrix.ravel())

    def compute_kernel(self, bound: BoundComponent, values: ShapeValues) -> Floats:
        return bound.component.compute_kernel(self.lags[:, None], _ORIGIN, values)[:, 0]


class LagSystem(KernelSystem):
    """The base class sees a single kernel, the sum. Its adjoint is then summed by lag."""

    def __init__(self, table: LagTable, covariance: Covariance) -> None:
        self.table, self.rows, self.covariance = table, table.rows, covariance
        self.lag_kernels = np.zeros((len(covariance.feature_counts), len(table.lags)))
        for index, (bound, values, _) in enumerate(covariance):
            if len(values):
                self.lag_kernels[index] = table.compute_kernel(bound, values)
        self.traces = self.lag_kernels @ table.trace_weights
        for index, (_, trace) in table.fixed_kernels.items():
            self.traces[index] = trace

    @override
    def compute_terms(self, ratios: Floats) -> tuple[float, float] | None:
        self.component_ratios = ratios
        kernel = (ratios @ self.lag_kernels).take(self.table.indices)
        for index, (fixed_kernel, _) in self.table.fixed_kernels.items():
            kernel += ratios[index] * fixed_kernel
        self.kernels = [kernel]
        return super().compute_terms(np.ones(1))

    @override
    def compute_ratio_gradient(self, variance: float) -> Floats:
        super().compute_ratio_gradient(variance)
        self.lag_gradient = self.table.sum_by_lag(self.kernel_gradient)
        gradient = self.lag_kernels @ self.lag_gradient
        for index, (fixed_kernel, _) in self.table.fixed_kernels.items():
            gradient[index] = np.vdot(self.kernel_gradient, fixed_kernel)
        return np.asarray(gradient * self.component_ratios)

    @override
    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        """The kernels are short vectors, so central differences are cheap and serve any product."""
        table, gradient = self.table, np.zeros(len(self.covariance.point.shapes))
        for index, (bound, values, _) in enumerate(self.covariance):
            if not len(values):
                continue
            adjoint = self.component_ratios[index] * self.lag_gradient
            adjoint -= trace_costs[index] * table.trace_weights
            steps = np.diag(DIFFERENCE_STEP * bound.component.get_step_sizes(values))
            for offset, (shape, step) in enumerate(zip(bound.component.shapes, steps, strict=True)):
                if shape.fixed_value is None:
                    change = table.compute_kernel(bound, (values + step).tolist())
                    change -= table.compute_kernel(bound, (values - step).tolist())
                    change -= change[0]  # a kernel omits its constant above some bandwidth
                    gradient[bound.shapes.start + offset] = adjoint @ change / (2 * step[offset])
        return gradient


def _is_stationary(component: Component) -> bool:
    factors = component.factors if isinstance(component, ComponentProduct) else (component,)
    return component.design.is_curve and all(factor.is_stationary for factor in factors)
