"""The spectra of one small Gaussian process at many bandwidths, from one stacked decomposition."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.stacked.kernels import PairIndex, PairKernel
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.spectrum import Spectrum, truncate_eigenvalues
from evidencelab.models.terms.stationary import SquaredExponential

MAX_ROWS, MAX_DISTINCT_ROWS = 400, 40
MAX_STACKED_LOG_SIGNAL = math.log(1e6)
"""Above this log g, rounding in the eigenvalues matters, and the solver's features are needed."""


class StackedSpectra:
    """For a model whose only hyperparameters are one σ_w, one bandwidth and σ_y."""

    def __init__(self, solver: Solver) -> None:
        self.solver, self.rows = solver, solver.source.distinct
        self._pairs, roots = PairIndex(len(self.rows)), self.rows.sqrt_weights
        bound = solver.model.components[0]
        self._kernel = PairKernel.from_component(bound, self.rows.z, self._pairs)
        shares = self.rows.precisions / self.rows.total_weight
        self._centring = roots[:, None] * (np.eye(len(roots)) - shares)

    @staticmethod
    def is_applicable(solver: Solver) -> bool:
        model, design = solver.model, solver.design
        if design.revision < 2 or design.raw or design.row_count > MAX_ROWS:
            return False
        return (
            bool(model.free_indices)
            and not model.has_fixed_sigma
            and isinstance(model.components[0].component, SquaredExponential)
            and len(solver.source.distinct) <= MAX_DISTINCT_ROWS
        )

    def compute_spectra(self, log_bandwidths: Floats) -> list[Spectrum]:
        self.solver.on_step()
        packed = self._kernel.compute_values(np.exp(-2 * log_bandwidths)[:, None])
        kernels = self._centring @ packed.take(self._pairs.by_cell, axis=1) @ self._centring.T
        eigenvalues, eigenvectors = np.linalg.eigh(kernels)
        squares = np.square((self.rows.sqrt_weights * self.rows.y) @ eigenvectors)
        return [
            Spectrum(truncate_eigenvalues(values), projections, self.rows.residual_offset)
            for values, projections in zip(eigenvalues, squares, strict=True)
        ]
