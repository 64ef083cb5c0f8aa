"""Evaluation of smooth functions of the inputs, at every row or on an interpolation grid."""

from collections.abc import Callable

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design

MIN_CELLS = 2**12
ROWS_PER_CELL = 16


class EvaluationPoints:
    """One evaluation point per row."""

    def __init__(self, z: Floats) -> None:
        self.z = z

    def interpolate_to_rows(self, values: Floats) -> Floats:
        """Map one value per point to one value per row."""
        return values

    def accumulate_to_points(self, row_values: Floats) -> Floats:
        """Apply the transpose of `interpolate_to_rows` to `row_values`."""
        return row_values


class InterpolationGrid(EvaluationPoints):
    """A uniform grid on a single input, with linear interpolation."""

    def __init__(self, design: Design, z: Floats) -> None:
        super().__init__(z)
        cell_count = len(z) - 1
        position = (design.z[:, 0] - z[0, 0]) * (cell_count / (z[-1, 0] - z[0, 0]))
        self.cell_indices = position.astype(np.intp)
        np.minimum(self.cell_indices, cell_count - 1, out=self.cell_indices)
        position -= self.cell_indices
        self.fraction = position

    def interpolate_to_rows(self, values: Floats) -> Floats:
        interpolated = np.diff(values).take(self.cell_indices)
        interpolated *= self.fraction
        interpolated += values.take(self.cell_indices)
        return interpolated

    def accumulate_to_points(self, row_values: Floats) -> Floats:
        next_point_totals = np.bincount(self.cell_indices, row_values * self.fraction, len(self.z))
        return (
            np.bincount(self.cell_indices, row_values, len(self.z))
            - next_point_totals
            + np.roll(next_point_totals, 1)
        )


def tabulate_functions(
    design: Design, evaluate_functions: Callable[[Floats], Floats], tolerances: Floats
) -> tuple[EvaluationPoints, Floats]:
    """Return few points that interpolate each function to its tolerance, and the values there.

    `evaluate_functions` maps z (points × columns) to an array (functions × points).
    """
    cell_count = MIN_CELLS
    while design.is_curve and cell_count * ROWS_PER_CELL <= design.row_count:
        low, high = design.extent
        if low[0] == high[0]:
            break
        z = np.linspace(low, high, cell_count + 1)
        values = evaluate_functions(z)
        # The interpolation error at a cell's midpoint is 1/8 of the second difference.
        error_ratio = (np.abs(np.diff(values, 2)).max(axis=1) / 8 / tolerances).max()
        if error_ratio <= 1:
            return InterpolationGrid(design, z), values
        cell_count = int(cell_count * 1.3 * min(error_ratio, 1e6) ** 0.5)
    return EvaluationPoints(design.z), evaluate_functions(design.z)
