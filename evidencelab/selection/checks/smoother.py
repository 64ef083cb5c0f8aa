"""The matrix that maps targets to residuals, and residuals simulated from the model."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.posterior import SpectralPosterior
from evidencelab.inference.solvers.row_compression import Rows

MIN_FITTED_SIGNAL = 1e-6
"""An eigenvector whose ρλ is below this is treated as unfitted."""
MAX_DETERMINED_SHRINKAGE = 0.1


@dataclass(frozen=True, eq=False)
class Smoother:
    """P = I − U diag(1 − `shrinkage`) Uᵀ, with U the orthonormal `axes`, for targets × √w.

    The residuals are P y, and are N(0, σ_y² P) if the model is correctly specified.
    """

    axes: Floats
    shrinkage: Floats

    @staticmethod
    def from_posterior(posterior: SpectralPosterior, rows: Rows) -> Smoother:
        """Build P from the eigendecomposition in `posterior`, which was fitted to `rows`."""
        signals, axes = posterior.compute_row_spectrum(rows, MIN_FITTED_SIGNAL)
        shrinkage = 1 / (1 + signals)
        if not rows.centred:
            return Smoother(axes, shrinkage)
        intercept = rows.sqrt_weights / math.sqrt(rows.total_weight)
        # Rounding mixes the intercept into the weakest directions.
        axes -= np.outer(intercept, intercept @ axes)
        return Smoother(np.column_stack((intercept, axes)), np.append(0.0, shrinkage))

    @cached_property
    def residual_variances(self) -> Floats:
        """P's diagonal: 1 − leverage."""
        squares = np.square(self.axes)
        return np.maximum(np.maximum(1 - squares.sum(axis=1), 0) + squares @ self.shrinkage, 1e-14)

    @property
    def determined_axes(self) -> Floats:
        """The directions that the data determine, rather than the prior."""
        return self.axes[:, self.shrinkage < MAX_DETERMINED_SHRINKAGE]

    def compute_residuals(self, targets: Floats) -> Floats:
        return targets - (targets @ self.axes * (1 - self.shrinkage)) @ self.axes.T

    def compute_column(self, row: int) -> Floats:
        return self.compute_residuals(np.eye(1, len(self.axes), row)[0])

    def simulate_residuals(self, draw_count: int, rng: np.random.Generator) -> Floats:
        """Simulate residuals (`draw_count` × rows) from the prior predictive, with σ_y = 1."""
        noise = rng.standard_normal((draw_count, len(self.axes)))
        return noise - (noise @ self.axes * (1 - np.sqrt(self.shrinkage))) @ self.axes.T
