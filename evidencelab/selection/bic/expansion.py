"""The log likelihood to second order about its maximum, which BIC's relatives are built on."""

import math
from functools import cached_property
from typing import Protocol

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.results import LeastSquares
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.selection.bic.information import (
    InformationMatrices,
    MatrixPair,
    compute_information,
)
from evidencelab.selection.bic.laplace_penalty import compute_laplace_penalty
from evidencelab.selection.bic.linearisation import Linearisation
from evidencelab.selection.bic.misspecification import EqualityTest, run_information_matrix_test


class LikelihoodExpansion(Protocol):
    """Everything is computed on first access."""

    model: Model
    fit: LeastSquares

    @property
    def min_information(self) -> float:
        """The smallest eigenvalue of the profile information of the free log ℓ; inf if none."""

    @property
    def is_at_boundary(self) -> bool:
        """Whether the likelihood's parameter is at a bound, and so is left out of A and B."""

    @property
    def matrices(self) -> MatrixPair: ...

    def compute_eigenvalues(self) -> Floats:
        """Compute the ascending eigenvalues of A and B (2 × K), in standardised coordinates."""

    def compute_subsample_eigenvalues(self, rows: Integers) -> Floats | None:
        """Compute them on `rows` in the same coordinates; None if they are undefined there."""

    def compute_laplace_penalty(self) -> float | str:
        """Compute −2 log prior + K log(n/2π) + log det A, or return why it is undefined."""

    def test_equality(self) -> EqualityTest | None:
        """Test A = B by simulation; None if there are too few rows."""


class LeastSquaresExpansion:
    """The expansion under Gaussian noise, in closed form."""

    is_at_boundary = False

    def __init__(self, solver: Solver, fit: LeastSquares) -> None:
        self.solver, self.model, self.fit = solver, solver.model, fit

    @cached_property
    def linearisation(self) -> Linearisation:
        return Linearisation(self.solver, self.fit.point)

    @property
    def min_information(self) -> float:
        return self.linearisation.min_information if self.model.free_indices else math.inf

    @cached_property
    def matrices(self) -> InformationMatrices:
        return compute_information(self.linearisation)

    def compute_eigenvalues(self) -> Floats:
        return np.array(self.matrices.compute_eigenvalues(self.linearisation))

    def compute_subsample_eigenvalues(self, rows: Integers) -> Floats | None:
        """The weights and σ are refitted to `rows`."""
        solver = Solver(self.model, self.solver.design.take_rows(rows))
        subsample = Linearisation(solver, self.fit.point)
        if subsample.variance <= 1e-20 * self.linearisation.variance:
            return None
        return np.array(compute_information(subsample).compute_eigenvalues(self.linearisation))

    def compute_laplace_penalty(self) -> float | str:
        return compute_laplace_penalty(self.linearisation)

    def test_equality(self) -> EqualityTest | None:
        return run_information_matrix_test(self.linearisation)


def expand_likelihood(solver: Solver, fit: LeastSquares | str | None) -> LikelihoodExpansion | None:
    """Create the expansion for the model's likelihood; None unless `fit` has a deviance."""
    if not isinstance(fit, LeastSquares) or fit.deviance is None:
        return None
    if fit.curve:
        from evidencelab.selection.bic.curve_expansion import CurveExpansion  # loads slowly

        return CurveExpansion(solver.model, fit)
    if solver.model.has_closed_form:
        return LeastSquaresExpansion(solver, fit)
    from evidencelab.selection.bic.latent_expansion import LatentExpansion  # loads slowly

    return LatentExpansion(solver, fit)
