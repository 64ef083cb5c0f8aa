"""A squared-exponential process whose bandwidth spans few rows, so that its kernel is banded.

Lattice features then outnumber the rows, and their null space adds rounding noise to the evidence
at a large ρ, which a search mistakes for peaks.
"""

import math

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.models.terms.stationary import MIN_EXPONENT

SUPPORT_RADIUS = 8.6
"""In bandwidths; the kernel is below 1e-16 beyond it."""
MAX_BAND_WIDTH = 48


class KernelBand:
    """A `Decomposition` of sorted `rows`, each correlated with at most `width` later rows."""

    scan_step = 3.0

    def __init__(self, rows: Rows, bandwidth: float, width: int) -> None:
        self.rows, scales = rows, rows.sqrt_weights

        def get_windows(values: Floats) -> Floats:
            return np.lib.stride_tricks.sliding_window_view(np.pad(values, (0, width)), width + 1)

        z = rows.z[:, 0] / bandwidth
        exponents = np.maximum(-0.5 * np.square(get_windows(z) - z[:, None]), MIN_EXPONENT)
        self.band = (np.exp(exponents) * get_windows(scales) * scales[:, None]).T
        self.targets = np.array([scales, scales * rows.y]).T
        weighted_sum = 2 * np.einsum("ji,ij,i->", self.band, get_windows(scales), scales)
        weighted_sum -= rows.precisions @ rows.precisions
        self.trace = rows.total_weight - rows.centred * float(weighted_sum) / rows.total_weight

    @staticmethod
    def from_rows(rows: Rows, bandwidth: float) -> KernelBand | None:
        """Return None if some row has more than `MAX_BAND_WIDTH` correlated successors."""
        z = rows.z[:, 0]
        ends = np.searchsorted(z, z + SUPPORT_RADIUS * bandwidth, side="right")
        width = int((ends - np.arange(len(z))).max()) - 1
        return KernelBand(rows, bandwidth, width) if width <= MAX_BAND_WIDTH else None

    def compute_terms(self, log_ratios: Floats) -> tuple[Floats, Floats]:
        terms = np.reshape(list(map(self._compute_terms_at, log_ratios.tolist())), (-1, 2))
        return terms[:, 0], terms[:, 1]

    def _compute_terms_at(self, log_ratio: float) -> tuple[float, float]:
        band, rows = math.exp(log_ratio) * self.band, self.rows
        band[0] += 1
        cholesky, info = lapack.dpbtrf(band, lower=True, overwrite_ab=True)
        if info:
            return 1.0, math.inf
        ones, y = lapack.dtbtrs(cholesky, self.targets, uplo="L")[0].T
        log_determinant = 2 * float(np.log(cholesky[0]).sum())
        if rows.centred:
            y = y - ones * (ones @ y / (ones @ ones))
            log_determinant += math.log(ones @ ones / rows.total_weight)
        return rows.residual_offset + float(y @ y), log_determinant
