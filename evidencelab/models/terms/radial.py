"""Bandwidths and scaled distances, shared by radial bases and stationary kernels."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.terms.base import (
    LOG_BANDWIDTH_RADIUS,
    Component,
    ShapeParameter,
    ShapeValues,
)
from evidencelab.models.terms.family import Term, broadcast_fixed_values

# The product of two such exponentials is above the subnormal range, where arithmetic is slow.
MIN_EXPONENT = -300.0
MIN_FIXED_BANDWIDTH = 1e-12


class Radial(Component):
    """A component with one bandwidth, or one per input if `term.ard`."""

    def __init__(self, design: Design, term: Term) -> None:
        super().__init__(design)
        per_input = term.ard and len(design.inputs) > 1
        names: tuple[str | None, ...] = design.names if per_input else (None,)
        midpoint = 0.5 * math.log(len(design.inputs))
        # One input's bandwidth is in its own units; several inputs' are in standard deviations.
        factor = float(design.scale[0]) if len(design.inputs) == 1 else 1.0
        unit = design.inputs[0].distance_unit if len(design.inputs) == 1 else "sd"
        self.shapes = tuple(
            ShapeParameter(
                "bandwidth",
                midpoint - LOG_BANDWIDTH_RADIUS,
                midpoint + LOG_BANDWIDTH_RADIUS,
                fixed_value=None if fixed_value is None else to_log_bandwidth(fixed_value / factor),
                factor=factor,
                unit=unit,
                input=name,
            )
            for name, fixed_value in zip(
                names, broadcast_fixed_values(term.bandwidth, len(names), "bandwidth"), strict=True
            )
        )
        column_counts = [encoded_input.column_count for encoded_input in design.inputs]
        self.shape_index_by_column = np.repeat(
            np.arange(len(column_counts)) * per_input, column_counts
        )

    def compute_bandwidths(self, values: ShapeValues) -> dict[str, tuple[int, float]]:
        bandwidths = {}
        for name, columns in zip(self.design.names, self.design.slices, strict=True):
            index = int(self.shape_index_by_column[columns.start])
            bandwidths[name] = (
                index,
                math.exp(values[index]) * float(self.design.scale[columns.start]),
            )
        return bandwidths

    def scale_inputs(self, z: Floats, values: ShapeValues) -> Floats:
        """Divide each column of `z` by its bandwidth."""
        return z * np.exp(np.negative(values))[self.shape_index_by_column]

    def is_broad(self, values: ShapeValues) -> bool:
        """Whether the functions are so close to 1 that it is subtracted to preserve precision."""
        mean_precision = np.exp(-2 * np.asarray(values))[self.shape_index_by_column].mean()
        return not self.design.raw and mean_precision * len(self.design.inputs) < 0.2

    def compute_gaussian(
        self, a: Floats, b: Floats, values: ShapeValues, min_exponent: float = MIN_EXPONENT
    ) -> Floats:
        """Return exp(−‖a − b‖²/2ℓ²) as len(a) × len(b), minus 1 if `is_broad`."""
        exponent = compute_exponents(self.scale_inputs(a, values), self.scale_inputs(b, values))
        np.maximum(exponent, min_exponent, out=exponent)
        return (np.expm1 if self.is_broad(values) else np.exp)(exponent, out=exponent)

    def compute_bandwidth_gradient(
        self, a: Floats, b: Floats, values: ShapeValues, adjoint: Floats
    ) -> Floats:
        """Return Σ `adjoint` · ∂(−‖a − b‖²/2ℓ²)/∂log ℓ for every bandwidth."""
        a, b = self.scale_inputs(a, values), self.scale_inputs(b, values)
        column_gradients = (
            adjoint.sum(axis=1) @ (a * a)
            + adjoint.sum(axis=0) @ (b * b)
            - 2 * np.einsum("ij,ij->j", a, adjoint @ b)
        )
        return np.bincount(self.shape_index_by_column, column_gradients, len(self.shapes))


def to_log_bandwidth(bandwidth_in_sd: float) -> float:
    if bandwidth_in_sd < MIN_FIXED_BANDWIDTH:
        raise InputError(
            f"A bandwidth cannot be below {MIN_FIXED_BANDWIDTH:g} standard deviations of its "
            f"input, but it is {bandwidth_in_sd:.3g}; use a larger one."
        )
    return math.log(bandwidth_in_sd)


def compute_exponents(a: Floats, b: Floats) -> Floats:
    """Return −‖a − b‖²/2 for every pair of rows, as len(a) × len(b)."""
    if a.shape[1] > 1:
        half_a, half_b = (-0.5 * np.einsum("ij,ij->i", points, points) for points in (a, b))
        # One matrix product suffices, unless large squared norms would cause cancellation.
        if half_a.min(initial=0) > -1e4 and half_b.min(initial=0) > -1e4:
            left = np.column_stack((a, half_a, np.ones(len(a))))
            return left @ np.column_stack((b, np.ones(len(b)), half_b)).T
        from scipy.spatial.distance import cdist

        squared_distances = cdist(a, b, "sqeuclidean")
    else:
        squared_distances = a - b.T
        squared_distances *= squared_distances
    squared_distances *= -0.5
    return squared_distances


def compute_neighbour_distance(points: Floats, candidates: Floats) -> float:
    """Return the median distance from `points` to their nearest distinct `candidates`."""
    squared_distances = -2 * compute_exponents(points, candidates)
    squared_distances[squared_distances < 1e-10] = np.inf
    return float(np.sqrt(np.median(squared_distances.min(axis=1))))
