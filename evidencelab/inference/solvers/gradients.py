"""The evidence and its analytic gradient at one value of every hyperparameter."""

from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.gram_factor import GramFactor, split_gram_rows
from evidencelab.inference.solvers.kernel_posterior import compute_ridge_cholesky
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.inference.solvers.spectrum import apply_weights_in_place, centre_kernel
from evidencelab.models.model import Covariance


class GradientSystem(Protocol):
    """Call the methods in the order declared: each reuses the previous one's factorisation."""

    traces: Floats
    """The trace of each component's centred, weighted kernel."""

    def compute_terms(self, ratios: Floats) -> tuple[float, float] | None:
        """Compute Q and D given each component's ρ; None if the factorisation fails."""

    def compute_ratio_gradient(self, variance: float) -> Floats:
        """Compute ∂ log p/∂ log ρ for each component, at noise `variance`."""

    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        """Compute ∂(log p − Σ `trace_costs` · `traces`)/∂ shape, at fixed ρ."""


class FeatureSystem(GradientSystem):
    """The weight-space system."""

    def __init__(self, rows: Rows, covariance: Covariance, factor: GramFactor) -> None:
        self.rows, self.covariance, self.factor = rows, covariance, factor
        self.feature_counts = np.array(covariance.feature_counts, dtype=int)
        self.component_indices = np.repeat(np.arange(len(self.feature_counts)), self.feature_counts)
        self.traces = np.bincount(
            self.component_indices, np.square(self.factor.features).sum(axis=0)
        )

    def compute_terms(self, ratios: Floats) -> tuple[float, float] | None:
        """Compute Q and D from a QR factorisation of [Φ√ρ y] stacked under [I 0]."""
        self.sqrt_ratios = np.sqrt(ratios)[self.component_indices]
        size = len(self.sqrt_ratios) + 1
        identity_block = np.eye(size, order="F")
        identity_block[-1, -1] = 0.0
        feature_block = np.asfortranarray(self.factor.root * np.append(self.sqrt_ratios, 1.0))
        panel_size = min(16, size)
        self.triangle = lapack.dtpqrt(0, panel_size, identity_block, feature_block, True, True)[0]
        diagonal = self.triangle.diagonal() ** 2
        return self.factor.residual_offset + diagonal[-1], float(np.log(diagonal[:-1]).sum())

    def compute_ratio_gradient(self, variance: float) -> Floats:
        self.inverse = lapack.dtrtri(self.triangle[:-1, :-1])[0]
        self.scaled_weights = self.inverse @ self.triangle[:-1, -1]
        weight_gradients = (
            self.scaled_weights**2 / variance - 1 + np.square(self.inverse).sum(axis=1)
        )
        return 0.5 * np.bincount(self.component_indices, weight_gradients)

    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        if not self.covariance.point.shapes:
            return np.empty(0)
        root = self.inverse * self.sqrt_ratios[:, None]
        penalty = root @ root.T + np.diag(2 * trace_costs[self.component_indices])
        weights = self.sqrt_ratios * self.scaled_weights
        return compute_feature_gradient(
            self.covariance, self.rows, self.factor, weights, variance, penalty
        )


def compute_feature_gradient(
    covariance: Covariance,
    rows: Rows,
    factor: GramFactor,
    weights: Floats,
    variance: float,
    penalty: Floats | None = None,
) -> Floats:
    """Backpropagate ∂/∂Φ = W (e wᵀ/σ² − Φ · `penalty`) to the shape parameters."""
    gradient = np.zeros(len(covariance.point.shapes))
    for row_slice in split_gram_rows(len(rows), len(weights)):
        z = rows.z[row_slice]
        features = covariance.compute_features(z)
        centred = features - factor.means
        feature_gradient = np.outer(weights, (rows.y[row_slice] - centred @ weights) / variance).T
        if penalty is not None:
            feature_gradient -= (penalty @ centred.T).T
        if rows.weights is not None:
            feature_gradient *= rows.weights[row_slice, None]
        for (member, values, _), feature_slice in zip(
            covariance, covariance.feature_slices, strict=True
        ):
            gradient[member.shapes] += member.component.compute_feature_gradient(
                z[:, member.columns],
                values,
                features[:, feature_slice],
                feature_gradient[:, feature_slice],
            )
    return gradient


class KernelSystem(GradientSystem):
    """The dense system: one Cholesky factorisation, and one inverse for the gradient."""

    def __init__(self, rows: Rows, covariance: Covariance) -> None:
        self.rows, self.covariance = rows, covariance
        self.kernels = list(covariance.compute_component_kernels(rows.z, rows.z))
        weights = rows.precisions
        self.centring_factor = rows.centred / rows.total_weight
        self.traces = np.array(
            [weights @ (k.diagonal() - self.centring_factor * (k @ weights)) for k in self.kernels]
        )

    def compute_terms(self, ratios: Floats) -> tuple[float, float] | None:
        self.ratios = ratios
        kernel_sum = ratios[0] * self.kernels[0]
        for ratio, kernel in zip(ratios[1:], self.kernels[1:], strict=True):
            kernel_sum += ratio * kernel
        cholesky = compute_ridge_cholesky(centre_kernel(kernel_sum, self.rows)[0])
        if cholesky is None:
            return None
        self.cholesky = cholesky
        self.whitened = blas.dtrsv(cholesky, self.rows.sqrt_weights * self.rows.y, lower=True)
        quadratic_form = self.rows.residual_offset + float(self.whitened @ self.whitened)
        return quadratic_form, 2 * float(np.log(cholesky.diagonal()).sum())

    def compute_ratio_gradient(self, variance: float) -> Floats:
        """Also store S with d log p = Σ S · d(ρK). Only S + Sᵀ matters, so C⁻¹ is triangular."""
        rows = self.rows
        # The intercept is projected out with the same factor, although centring makes that
        # algebraically redundant: a large ρ amplifies the rounding error along the intercept.
        ones = blas.dtrsv(self.cholesky, rows.sqrt_weights, lower=True)
        intercept_variance = rows.centred / (ones @ ones)
        dual, intercept_dual = (
            rows.sqrt_weights * blas.dtrsv(self.cholesky, right_hand_side, lower=True, trans=1)
            for right_hand_side in (
                self.whitened - intercept_variance * (ones @ self.whitened) * ones,
                ones,
            )
        )
        inverse = lapack.dpotri(self.cholesky, lower=True, overwrite_c=True)[0]
        inverse.flat[:: len(rows) + 1] *= 0.5
        if rows.weights is not None:
            apply_weights_in_place(inverse.T, rows)
        left = np.column_stack((dual / variance, intercept_variance * intercept_dual))
        right = np.column_stack((dual, intercept_dual))
        self.kernel_gradient = blas.dgemm(
            0.5, left, right, -1.0, inverse, trans_b=True, overwrite_c=True
        ).T
        return self.ratios * np.array(
            [np.vdot(self.kernel_gradient, kernel) for kernel in self.kernels]
        )

    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        gradient, weights = np.zeros(len(self.covariance.point.shapes)), self.rows.precisions
        applied_cost = 0.0
        for index, (bound_component, values, _) in enumerate(self.covariance):
            if not len(values):
                continue
            # The trace is Σ K · (diag w − w wᵀ/Σw), so its cost is a change to S, made in place.
            cost_change = trace_costs[index] / self.ratios[index] - applied_cost
            applied_cost += cost_change
            self.kernel_gradient.flat[:: len(weights) + 1] -= cost_change * weights
            blas.dger(
                cost_change * self.centring_factor,
                weights,
                weights,
                a=self.kernel_gradient.T,
                overwrite_a=True,
            )
            gradient[bound_component.shapes] = self.ratios[
                index
            ] * bound_component.component.compute_kernel_gradient(
                self.rows.z[:, bound_component.columns],
                values,
                self.kernels[index],
                self.kernel_gradient,
            )
        return gradient
