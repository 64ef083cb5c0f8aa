"""Merging and compression of rows into fewer weighted rows with the same evidence."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.data.design import Design
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.inference.numerics.gauss_rules import compute_gauss_rules

NODES_PER_BIN = 6
BINS_PER_RESOLUTION = 3
MIN_BINS = 16
MIN_ROWS_PER_BIN = 25
MIN_ROWS_TO_COMPRESS = 1_000


@dataclass(frozen=True, eq=False)
class Rows:
    """`y` excludes the design's offset. `residual_offset` is the sum of squares no f can fit."""

    z: Floats
    y: Floats
    weights: Floats | None
    centred: bool
    residual_offset: float = 0.0
    compressed: bool = False

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def precisions(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def sqrt_weights(self) -> Floats:
        return np.sqrt(self.precisions)

    @cached_property
    def total_weight(self) -> float:
        return float(self.precisions.sum())

    @cached_property
    def sum_of_squares(self) -> float:
        return float(self.precisions @ self.y**2)


class RowSource:
    """The rows of a design: all, merged by distinct input, or compressed. Each is cached."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._levels: dict[int, Rows] = {}
        self._rejected_bin_counts: set[int] = set()

    @cached_property
    def all(self) -> Rows:
        design = self.design
        y = design.y - design.offset
        return Rows(design.z, y, design.weights, not design.raw, design.noise_floor_squares)

    @cached_property
    def distinct(self) -> Rows:
        """One row for each distinct input; in increasing order if there is one column."""
        rows = self.all
        if not rows.z.shape[1]:
            return rows
        first_indices, groups = group_equal_rows(rows.z)
        if len(first_indices) == len(rows) and rows.weights is None:
            return Rows(
                rows.z[first_indices],
                rows.y[first_indices],
                None,
                rows.centred,
                rows.residual_offset,
            )
        weights = np.bincount(groups, rows.precisions)
        means = np.bincount(groups, rows.precisions * rows.y) / weights
        residual_offset = float(rows.precisions @ (rows.y - means[groups]) ** 2)
        return Rows(
            rows.z[first_indices],
            means,
            weights,
            rows.centred,
            rows.residual_offset + residual_offset,
        )

    def get_rows(self, resolution: float) -> Rows:
        """Return rows that suffice for functions that are smooth on the scale `resolution`."""
        row_count = self.design.row_count
        if not (self.design.is_curve and resolution > 0 and row_count >= MIN_ROWS_TO_COMPRESS):
            return self.distinct
        low, high = self._range
        required_bins = max(MIN_BINS, BINS_PER_RESOLUTION * (high - low) / resolution)
        bin_count = 2 ** math.ceil(math.log2(required_bins))
        if bin_count not in self._levels and not self._is_compression_efficient(bin_count):
            self._rejected_bin_counts.add(bin_count)
            return self.distinct
        if bin_count not in self._levels:
            finer_bin_count = min(
                (level for level in self._levels if level > bin_count), default=None
            )
            if finer_bin_count is None:
                finer_bin_count = max(bin_count, 2 ** int(math.log2(row_count / 300)))
                self._levels[finer_bin_count] = compress_rows(self.all, low, high, finer_bin_count)
            if finer_bin_count > bin_count:
                self._levels[bin_count] = compress_rows(
                    self._levels[finer_bin_count], low, high, bin_count
                )
        return self._levels[bin_count]

    def _is_compression_efficient(self, bin_count: int) -> bool:
        """Return whether the occupied bins hold enough rows; a long tail leaves most bins empty."""
        max_bins = self.design.row_count / MIN_ROWS_PER_BIN
        if bin_count <= max_bins or bin_count in self._rejected_bin_counts or bin_count > 2**40:
            return bin_count <= max_bins
        low, high = self._range
        index = ((self.distinct.z[:, 0] - low) * (bin_count / (high - low))).astype(int)
        return bool(np.count_nonzero(np.diff(index)) < min(max_bins, len(index) / NODES_PER_BIN))

    @cached_property
    def _range(self) -> tuple[float, float]:
        low, high = (float(end[0]) for end in self.design.extent)
        return low, high if high > low else low + 1.0


def match_rows(merged: Rows, rows: Rows) -> tuple[Integers, Floats]:
    """Return the index in `merged` of each of `rows`, and its fraction of that row's weight."""
    groups = group_equal_rows(rows.z)[1]
    return groups, rows.precisions / merged.precisions[groups]


def expand_residuals(
    merged: Rows, rows: Rows, residuals: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """Convert the `residuals` and `variances` (1 − leverage) of `merged` to those of `rows`."""
    groups, weight_fractions = match_rows(merged, rows)
    return (
        rows.y - merged.y[groups] + residuals[groups],
        1 - weight_fractions + weight_fractions * variances[groups],
    )


def compress_rows(rows: Rows, low: float, high: float, bin_count: int) -> Rows:
    """Replace the rows in each of `bin_count` bins on [`low`, `high`] by their Gauss rule.

    The result is exact for functions that are polynomials of degree 5 within each bin. With three
    bins per bandwidth, radial functions differ from those by less than 1e-7 of their maximum.
    """
    position = (rows.z[:, 0] - low) * (bin_count / (high - low))
    index = np.clip(position.astype(int), 0, bin_count - 1)
    bin_coordinate = 2 * (position - index) - 1
    step, bin_ids = (high - low) / bin_count, np.arange(min(bin_count, len(rows)))
    if bin_count > len(rows) / MIN_ROWS_PER_BIN:  # number only the bins that hold rows
        bin_ids, index = np.unique(index, return_inverse=True)
        bin_count = len(bin_ids)
    moments, target_moments = (
        np.zeros((2 * NODES_PER_BIN, bin_count)),
        np.zeros((NODES_PER_BIN, bin_count)),
    )
    for row_slice in split_rows(len(rows), 1, max(32_768, 8 * bin_count)):
        power = rows.precisions[row_slice].copy()
        for degree in range(2 * NODES_PER_BIN):
            moments[degree] += np.bincount(index[row_slice], power, bin_count)
            if degree < NODES_PER_BIN:
                target_moments[degree] += np.bincount(
                    index[row_slice], power * rows.y[row_slice], bin_count
                )
            power *= bin_coordinate[row_slice]
    occupied_bins = np.flatnonzero(moments[0])
    nodes, weights, polynomials = compute_gauss_rules(moments.T[occupied_bins])
    projections = (target_moments.T[occupied_bins, None, :] @ polynomials)[:, 0]
    residual_offset = rows.sum_of_squares - float(np.square(projections).sum())
    if residual_offset < 1e-6 * rows.sum_of_squares:  # catastrophic cancellation
        coefficients = np.zeros((NODES_PER_BIN, bin_count))
        coefficients[:, occupied_bins] = (polynomials @ projections[:, :, None])[:, :, 0].T
        fitted_values = np.polynomial.polynomial.polyval(
            bin_coordinate, coefficients[:, index], tensor=False
        )
        residual_offset = float(rows.precisions @ (rows.y - fitted_values) ** 2)
    mask = weights > 0
    z = (low + (bin_ids[occupied_bins, None] + (nodes + 1) / 2) * step)[mask]
    y = projections[mask] / np.sqrt(weights[mask])
    return Rows(
        z[:, None], y, weights[mask], rows.centred, rows.residual_offset + residual_offset, True
    )
