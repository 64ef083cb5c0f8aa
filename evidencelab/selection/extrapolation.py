"""Detection of new rows that lie outside the training data."""

import numpy as np

from evidencelab.arrays import Flags, Floats, split_rows
from evidencelab.data.design import Design
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.models.terms.radial import compute_exponents

SAMPLED_CELLS = 200_000
MIN_SAMPLED_ROWS = 2_000
LANDMARK_COUNT = 200
MAX_WHITENED_COLUMNS = 300
GAP_MARGIN = 1.5
MAHALANOBIS_MARGIN = 1.15
MINOR_AXIS_VARIANCE = 0.1
ROUNDING_TOLERANCE = 1e-9


class TrainingDomain:
    """The region of a design's rows. Each `x` is rows × design columns, in original units."""

    def __init__(self, design: Design) -> None:
        self.design, column_count = design, design.x.shape[1]
        z = design.take_rows(
            design.sample_rows(max(MIN_SAMPLED_ROWS, SAMPLED_CELLS // column_count))
        ).z
        z = design.clear_group_codes(z)
        self.landmarks = z[np.sort(group_equal_rows(z)[0])[:LANDMARK_COUNT]]
        self.whitener = np.empty((column_count, 0))
        if len(design.inputs) > 1 and column_count <= MAX_WHITENED_COLUMNS:
            variances, eigenvectors = np.linalg.eigh(z.T @ z / len(z))
            self.whitener = eigenvectors / np.sqrt(np.maximum(variances, 0) + 1e-6)
        # Extreme rows on a major axis inflate the Mahalanobis limit, so minor axes have their own.
        self.minor_axes = self.whitener[
            :, np.square(self.whitener).sum(axis=0) > 1 / MINOR_AXIS_VARIANCE
        ]
        self.minor_axis_limits = np.abs(z @ self.minor_axes).max(axis=0) + 1
        self.max_gap = self._compute_gaps(z, exclude_self=True).max()
        self.max_mahalanobis = self._compute_mahalanobis(z).max()

    def flag_out_of_range(self, x: Floats) -> Flags:
        """Flag the values (rows × inputs) outside the range of the training data."""
        z, (low, high) = self.design.standardise_inputs(x), self.design.extent
        is_out_of_range = (z < low - ROUNDING_TOLERANCE) | (z > high + ROUNDING_TOLERANCE)
        return is_out_of_range[:, [columns.start for columns in self.design.slices]]

    def flag_distant_rows(self, x: Floats) -> Flags:
        """Flag the rows that lie in a gap, or that violate the correlation between inputs."""
        z = np.clip(self.design.clear_group_codes(self.design.standardise_inputs(x)), -1e100, 1e100)
        in_gap = self._compute_gaps(z) > GAP_MARGIN * self.max_gap
        off_minor_axes = (np.abs(z @ self.minor_axes) > self.minor_axis_limits).any(axis=1)
        return (
            in_gap
            | off_minor_axes
            | (self._compute_mahalanobis(z) > MAHALANOBIS_MARGIN * self.max_mahalanobis)
        )

    def _compute_gaps(self, z: Floats, exclude_self: bool = False) -> Floats:
        """Compute each row's distance to the nearest landmark, optionally excluding itself."""
        gaps = np.empty(len(z))
        for row_slice in split_rows(len(z), len(self.landmarks), 60_000):
            log_kernel = compute_exponents(z[row_slice], self.landmarks)
            if exclude_self:
                log_kernel[log_kernel > -ROUNDING_TOLERANCE] = -np.inf
            gaps[row_slice] = log_kernel.max(axis=1)
        return np.sqrt(np.maximum(-2 * gaps, 0))

    def _compute_mahalanobis(self, z: Floats) -> Floats:
        """Compute the Mahalanobis distances from the mean."""
        return np.linalg.norm(z @ self.whitener, axis=1)
