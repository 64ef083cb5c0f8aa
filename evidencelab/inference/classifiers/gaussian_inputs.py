"""The normal-inverse-Wishart density of p numeric inputs given the class.

For standardised inputs and a within-class share s, the prior is Σ ~ IW(p + 2, sI) and
μ_k ~ N(0, Σ/κ) with κ = s/(1 − s), so each input has prior predictive variance 1.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.inference.classifiers.input_density import (
    PRIOR_ROW_COUNTS,
    WITHIN_CLASS_SHARES,
    InputDensity,
)

EXTRA_PRIOR_DF = 2
"""The fewest whole degrees of freedom above p for which Σ has a prior mean."""


class GaussianDensity(InputDensity):
    """Each class has its own mean, and its own covariance unless `is_shared`.

    `standardise` maps design rows to the (rows, p) inputs. The arrays' axes are (components,
    classes, ...); those of a shared covariance have one entry on the class axis.
    """

    def __init__(
        self,
        x: Floats,
        labels: Integers,
        class_count: int,
        standardise: Callable[[Floats], Floats],
        is_shared: bool,
    ) -> None:
        self._standardise, self._is_shared = standardise, is_shared
        self._dimension = dimension = standardise(x[:0]).shape[1]
        sums = np.zeros((class_count, dimension))
        products = np.zeros((class_count, dimension, dimension))
        for rows in split_rows(len(x), dimension):
            z = standardise(x[rows])
            for label in range(class_count):
                class_rows = z[labels[rows] == label]
                sums[label] += class_rows.sum(axis=0)
                products[label] += class_rows.T @ class_rows
        row_counts = np.bincount(labels, minlength=class_count)
        self._kappas = (PRIOR_ROW_COUNTS[:, None] + row_counts)[..., None]
        self._means = (sums / self._kappas)[..., None]
        scatter = products - self._means * sums[:, None]
        if is_shared:
            scatter, row_counts = scatter.sum(axis=1, keepdims=True), row_counts.sum(keepdims=True)
        scatter += np.multiply.outer(WITHIN_CLASS_SHARES, np.eye(dimension))[:, None]
        factors = np.linalg.cholesky(scatter)
        self._inverse_factors = np.linalg.inv(factors)
        diagonals = np.diagonal(factors, axis1=2, axis2=3)
        self._log_determinants = 2 * np.log(diagonals).sum(axis=2, keepdims=True)
        prior_df = dimension + EXTRA_PRIOR_DF
        self._dfs = prior_df + row_counts[:, None]

        offsets = np.arange(dimension)
        gamma_terms = gammaln((self._dfs - offsets) / 2) - gammaln((prior_df - offsets) / 2)
        covariance_terms = prior_df * dimension * np.log(WITHIN_CLASS_SHARES)[:, None, None]
        covariance_terms = covariance_terms - self._dfs * self._log_determinants
        mean_terms = dimension * np.log(PRIOR_ROW_COUNTS[:, None, None] / self._kappas)
        self.component_log_evidences = gamma_terms.sum() + 0.5 * (
            covariance_terms.sum(axis=(1, 2))
            + mean_terms.sum(axis=(1, 2))
            - len(x) * dimension * math.log(math.pi)
        )

    def _compute_component_log_densities(self, x: Floats, held_out: Integers | None) -> Floats:
        z = np.ascontiguousarray(self._standardise(x).T)
        residuals = self._inverse_factors @ z - self._inverse_factors @ self._means
        distances = np.einsum("gkpn,gkpn->gkn", residuals, residuals)
        if held_out is None:
            return self._compute_student_log_density(distances, 0, 0, 0.0)
        # Removing a row is a rank-one downdate of the scatter by its residual in its own class.
        rows, is_own = np.arange(len(x)), np.arange(distances.shape[1])[:, None] == held_out
        kappas = self._kappas[:, None, held_out, 0]
        inflation = kappas / (kappas - 1)
        own_distances = distances[:, None, held_out, rows]
        determinant_ratios = 1 - inflation * own_distances
        if self._is_shared:
            products = np.einsum("gkpn,ngp->gkn", residuals, residuals[:, held_out, :, rows])
            distances += inflation * products**2 / determinant_ratios
        distances = np.where(is_own, inflation**2 * own_distances / determinant_ratios, distances)
        is_downdated = is_own | self._is_shared
        return self._compute_student_log_density(
            distances, is_own, is_downdated, is_downdated * np.log(determinant_ratios)
        )

    def _compute_student_log_density(
        self,
        distances: Floats,
        mean_removals: Floats | int,
        covariance_removals: Floats | int,
        log_determinant_ratios: Floats | float,
    ) -> Floats:
        """`distances` are rᵀΨ⁻¹r. The removals are 1 where a row was taken out of that estimate."""
        shrinkage = 1 - 1 / (self._kappas + 1 - mean_removals)
        halves, half_dimension = (self._dfs + 1) / 2, self._dimension / 2
        gamma_terms = [gammaln(h) - gammaln(h - half_dimension) for h in (halves - 0.5, halves)]
        return (
            np.where(covariance_removals, *gamma_terms)
            + half_dimension * np.log(shrinkage / math.pi)
            - (self._log_determinants + log_determinant_ratios) / 2
            - (halves - covariance_removals / 2) * np.log1p(shrinkage * distances)
        )
