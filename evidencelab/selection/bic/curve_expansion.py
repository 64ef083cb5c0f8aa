"""A and B for a model with a curve, from the curve's exact Jacobian and Hessian."""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.curves.estimates import FittedCurve
from evidencelab.inference.curves.identifiability import compute_row_norms, decompose_jacobian
from evidencelab.inference.laplace.likelihood_newton import LikelihoodMaximum
from evidencelab.inference.laplace.newton import LatentFeatures
from evidencelab.inference.results import LeastSquares
from evidencelab.models.model import Model
from evidencelab.selection.bic.information import MatrixPair, compute_transformed_eigenvalues
from evidencelab.selection.bic.latent_expansion import is_parameter_at_boundary
from evidencelab.selection.bic.latent_misspecification import run_bootstrap_test
from evidencelab.selection.bic.linearisation import MIN_INFORMATION
from evidencelab.selection.bic.misspecification import EqualityTest


class CurveExpansion:
    """A `LikelihoodExpansion` in coordinates that make the curve's weighted Jacobian orthonormal.

    Directions in which the Jacobian is singular are left out of A and B, and have eigenvalue 0.
    """

    def __init__(self, model: Model, fit: LeastSquares) -> None:
        self.model, self.fit = model, fit

    @cached_property
    def is_at_boundary(self) -> bool:
        return is_parameter_at_boundary(self._fitted.likelihood, self._maximum)

    @cached_property
    def min_information(self) -> float:
        """The smallest eigenvalue of n·A in the curve's coordinates; 1 if it is linear."""
        count = self._whitener.shape[1]
        smallest = float(np.linalg.eigvalsh(self._totals[0][:count, :count]).min(initial=math.inf))
        is_singular = count < len(self._whitener) or self._fitted.curve.unidentified
        return 0.0 if is_singular else smallest

    @cached_property
    def matrices(self) -> MatrixPair:
        a, b = self._totals
        smallest = min(self.min_information, np.linalg.eigvalsh(a).min(initial=math.inf))
        leverages = np.square(self._features.matrices[0]).sum(axis=0) * self._information
        return MatrixPair(a, b, min(float(leverages.max()), 1.0), bool(smallest > MIN_INFORMATION))

    def compute_eigenvalues(self) -> Floats:
        return self._standardise_eigenvalues(self._totals, self.model.design.row_count)

    def compute_subsample_eigenvalues(self, rows: Integers) -> Floats:
        """The fit to all rows is kept, as in `LatentExpansion`."""
        return self._standardise_eigenvalues(self._sum_rows(rows), len(rows))

    def compute_laplace_penalty(self) -> float | str:
        return "it is not defined for curves and formulas, whose evidence is integrated directly"

    def test_equality(self) -> EqualityTest | None:
        features = LatentFeatures(self._features.matrices[: self._fitted.likelihood.latent_count])
        if not features.weight_count:
            return None
        return run_bootstrap_test(self.model, features, self._maximum)

    @cached_property
    def _fitted(self) -> FittedCurve:
        return FittedCurve(self.model, self.fit)

    @cached_property
    def _maximum(self) -> LikelihoodMaximum:
        """The maximum of the linearised model, whose weights are displacements from the fit."""
        maximum, count = self._fitted.maximum, self._fitted.objective.weight_count
        weights = np.zeros(count - len(self._whitener) + self._whitener.shape[1])
        return LikelihoodMaximum(
            weights, maximum.likelihood_values, maximum.latent, -maximum.deviance / 2
        )

    @cached_property
    def _information(self) -> Floats:
        maximum = self._fitted.maximum
        return self._fitted.likelihood.compute_information(
            maximum.latent, maximum.likelihood_values
        )[0, 0]

    @cached_property
    def _derivatives(self) -> tuple[LatentFeatures, Floats, Floats]:
        return self._fitted.objective.differentiate_rows(self._fitted.maximum)

    @cached_property
    def _whitener(self) -> Floats:
        return decompose_jacobian(self._derivatives[0].matrices[0] * np.sqrt(self._information))[0]

    @cached_property
    def _features(self) -> LatentFeatures:
        jacobian, *others = self._derivatives[0].matrices
        return LatentFeatures(
            [self._whitener.T @ jacobian, *(others[:-1] if self.is_at_boundary else others)]
        )

    @cached_property
    def _second_order_term(self) -> Floats:
        term = self._fitted.objective.compute_second_order_term(
            self._fitted.maximum, self._derivatives[1]
        )
        curve = slice(len(self._whitener))
        whitened = self._whitener.T @ term[curve, curve] @ self._whitener
        return np.pad(whitened, (0, self._features.weight_count - len(whitened)))

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        return self._sum_rows(np.arange(self.model.design.row_count))

    def _sum_rows(self, rows: Integers) -> tuple[Floats, Floats]:
        """Sum the negative Hessians, and the outer products of the gradients, over `rows`."""
        features = LatentFeatures([matrix[:, rows] for matrix in self._features.matrices])
        gradient, curvature = (values[..., rows] for values in self._derivatives[1:])
        # The second-order term has mean 0 in each row, so a subsample takes its share.
        share = len(rows) / self.model.design.row_count
        a = features.compute_gram(curvature) - share * self._second_order_term
        return a, features.compute_gram(gradient[:, None] * gradient)

    @cached_property
    def _transform(self) -> Floats:
        """The map to these coordinates from parameters that each have a mean information of 1."""
        jacobian, whitened = self._derivatives[0].matrices[0], self._features.matrices[0]
        overlaps = (whitened * self._information) @ jacobian.T
        norms = np.maximum(compute_row_norms(overlaps.T), 1e-300)
        curve = overlaps / norms * math.sqrt(len(self._information))
        return block_diag(curve, np.eye(self._features.weight_count - len(curve)))

    def _standardise_eigenvalues(self, totals: tuple[Floats, Floats], row_count: int) -> Floats:
        eigenvalues = [compute_transformed_eigenvalues(total, self._transform) for total in totals]
        missing_count = len(self._whitener) - self._whitener.shape[1]
        return np.sort(np.pad(eigenvalues, ((0, 0), (missing_count, 0)))) / row_count
