"""Derivatives of Laplace's approximation, including the part due to the moving mode."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.laplace.newton import (
    PosteriorMode,
    multiply_rowwise,
    solve_precision,
)
from evidencelab.inference.laplace.posterior import DIFFERENCE_STEP, compute_skew


class EvidenceGradient:
    """With H the Hessian and s the derivative of −½ log det by the latent values, a change dg in
    the gradient of the log joint moves the evidence by dg · H⁻¹Fᵀs, where H⁻¹Fᵀs is `adjoint`.
    """

    def __init__(self, mode: PosteriorMode) -> None:
        self.mode, self.problem = mode, mode.problem
        features = self.problem.features
        self.inverse_factor = mode.inverse_factor
        self.covariances = features.compute_covariances(self.inverse_factor)
        self.skew = compute_skew(mode, self.covariances)
        self.adjoint = solve_precision(mode.hessian_factor, features.to_weights(self.skew))

    def compute_variance_derivative(self, indices: Integers | slice) -> float:
        """Differentiate by the log of the prior variance of the weights at `indices`."""
        weights, precisions = self.mode.weights[indices], self.problem.precisions[indices]
        variances = np.square(self.inverse_factor[:, indices]).sum(axis=0)
        explicit = 0.5 * (precisions * (weights**2 + variances) - 1).sum()
        return float(explicit + self.adjoint[indices] @ (precisions * weights))

    def compute_feature_derivatives(self, feature_slice: slice) -> Floats:
        """Differentiate by each entry of some rows of the feature matrix that the means share."""
        mode, features, likelihood = self.mode, self.problem.features, self.problem.likelihood
        hessian = likelihood.compute_negative_hessian(mode.latent, self.problem.values)
        total_skew = self.skew - multiply_rowwise(hessian, self._adjoint_latent)
        covariance = self._weight_covariance
        total = 0.0
        for j, columns in enumerate(features.slices[: likelihood.mean_count]):
            left = np.column_stack((mode.weights[columns], self.adjoint[columns]))[feature_slice]
            total += left @ np.array([self._gradient[j] + total_skew[j], self._gradient[j]])
            for k, others in enumerate(features.slices):
                if self._information[j, k].any():
                    product = features.multiply_matrix(
                        covariance[columns, others][feature_slice], k
                    )
                    product *= self._information[j, k]
                    total -= product
        return total

    def compute_parameter_derivative(self, index: int) -> float:
        """Differentiate by one log parameter of the likelihood, with the prior held."""
        likelihood, latent = self.problem.likelihood, self.mode.latent
        totals = []
        for sign in (-1, 1):
            values = list(self.problem.values)
            values[index] += 10 * sign * DIFFERENCE_STEP
            totals.append(
                likelihood.compute_log_density(latent, values).sum()
                - 0.5 * np.vdot(self.covariances, likelihood.compute_information(latent, values))
                + np.vdot(self._adjoint_latent, likelihood.compute_gradient(latent, values))
            )
        return float(totals[1] - totals[0]) / (20 * DIFFERENCE_STEP)

    @cached_property
    def _weight_covariance(self) -> Floats:
        lower = lapack.dlauum(self.inverse_factor, lower=True)[0]
        covariance = lower + lower.T
        covariance.flat[:: len(lower) + 1] /= 2
        return covariance

    @cached_property
    def _adjoint_latent(self) -> Floats:
        return self.problem.features.to_latent(self.adjoint)

    @cached_property
    def _gradient(self) -> Floats:
        return self.problem.likelihood.compute_gradient(self.mode.latent, self.problem.values)

    @cached_property
    def _information(self) -> Floats:
        return self.problem.likelihood.compute_information(self.mode.latent, self.problem.values)
