"""A and B under any likelihood, from each row's gradient and Hessian by its latent values."""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.inference.laplace.likelihood_newton import (
    LikelihoodMaximum,
    append_constant,
    compute_latent_scales,
    differentiate_rows,
    get_fitted_parameter,
)
from evidencelab.inference.laplace.maximum_likelihood import LatentFit, fit_at_point
from evidencelab.inference.laplace.newton import (
    LatentFeatures,
    factorise_precision,
    invert_factor,
)
from evidencelab.inference.results import LeastSquares
from evidencelab.inference.search.base_objective import compute_signal_log_prior
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.likelihoods.base import Likelihood
from evidencelab.selection.bic.information import MatrixPair, compute_transformed_eigenvalues
from evidencelab.selection.bic.laplace_penalty import compute_log_prior, compute_weight_penalty
from evidencelab.selection.bic.latent_misspecification import run_bootstrap_test
from evidencelab.selection.bic.linearisation import (
    MIN_INFORMATION,
    iterate_radial_components,
    require_shape_derivatives,
)
from evidencelab.selection.bic.misspecification import EqualityTest

BLOCK_CELLS = 1_000_000
LEVERAGE_CANDIDATE_COUNT = 200
BOUNDARY_GAIN = 1e-3
"""A θ that gains less log likelihood than this over its upper bound is taken to be at it."""


def is_parameter_at_boundary(likelihood: Likelihood, maximum: LikelihoodMaximum) -> bool:
    parameter = get_fitted_parameter(likelihood)
    if parameter is None or parameter.is_scale:
        return False
    at_bound = likelihood.compute_log_density(maximum.latent, [parameter.high]).sum()
    return bool(maximum.log_likelihood - at_bound < BOUNDARY_GAIN)


class LatentExpansion:
    """A `LikelihoodExpansion` whose coordinates are the weights of `LatentFit.features`, log σ_y
    or log θ, and each free log ℓ with the change of weights that best compensates for it."""

    def __init__(self, solver: Solver, fit: LeastSquares) -> None:
        self.solver, self.model, self.design, self.fit = solver, solver.model, solver.design, fit
        require_shape_derivatives(self.model)

    @cached_property
    def latent_fit(self) -> LatentFit:
        return fit_at_point(self.solver, self.fit.point)

    @cached_property
    def is_at_boundary(self) -> bool:
        return is_parameter_at_boundary(self.latent_fit.likelihood, self.latent_fit.maximum)

    @cached_property
    def min_information(self) -> float:
        if not (free_count := len(self.model.free_indices)):
            return math.inf
        a, linear, shapes = self._totals[0], slice(-free_count), slice(-free_count, None)
        explained = a[shapes, linear] @ np.linalg.solve(a[linear, linear], a[linear, shapes])
        return float(np.linalg.eigvalsh(a[shapes, shapes] - explained)[0])

    @cached_property
    def matrices(self) -> MatrixPair:
        a, b = self._totals
        has_factor = factorise_precision(a, np.zeros(len(a))) is not None
        is_definite = has_factor and self.min_information > MIN_INFORMATION
        return MatrixPair(a, b, self._compute_max_leverage(), is_definite)

    def compute_eigenvalues(self) -> Floats:
        return self._standardise_eigenvalues(self._totals, self.design.row_count)

    def compute_subsample_eigenvalues(self, rows: Integers) -> Floats:
        """The fit to all rows is kept, because a small sample of classes is often separated."""
        return self._standardise_eigenvalues(self._sum_rows(rows), len(rows))

    def compute_laplace_penalty(self) -> float | str:
        fit, likelihood = self.latent_fit, self.latent_fit.likelihood
        variance = likelihood.get_reference_variance(fit.maximum.values)
        squares = fit.covariance.compute_features(self.design.z).var(axis=0) * len(likelihood.y)
        weights = fit.feature_weights / math.sqrt(variance)
        penalty = compute_weight_penalty(fit.covariance, fit.solution, weights, squares)
        if isinstance(penalty, str):
            return penalty
        if self.is_at_boundary:
            return "θ is at its limit, where the likelihood has no peak"
        penalty += self.fit.rank * math.log(variance / self.design.total_weight)
        # The powers of 2π cancel for the weights that have Gaussian priors.
        penalty -= likelihood.mean_count * math.log(math.tau) + 2 * likelihood.log_intercept_density
        if parameter := get_fitted_parameter(likelihood):
            penalty -= math.log(math.tau)
            if not parameter.is_scale:
                penalty -= 2 * compute_signal_log_prior(np.array(fit.maximum.values[:1]))[0]
        if fit.auxiliary_whitener.size:
            weights = fit.auxiliary_whitener @ fit.maximum.weights[fit.features.slices[-1]]
            scales = np.linalg.norm(fit.auxiliary_whitener, axis=0)
            identified = weights @ fit.auxiliary_whitener / scales
            penalty -= 2 * np.log(scales).sum()
            if (pinned := likelihood.parameters[-1].pinned) is None:
                penalty -= 2 * compute_log_prior(identified, 1.0, 1)
            else:
                penalty += len(identified) * pinned + identified @ identified / math.exp(pinned)
        return float(penalty + np.linalg.slogdet(self._totals[0])[1])

    def test_equality(self) -> EqualityTest | None:
        return run_bootstrap_test(self.model, self.latent_fit.features, self.latent_fit.maximum)

    @cached_property
    def _row_derivatives(self) -> tuple[Floats, Floats]:
        likelihood, maximum = self.latent_fit.likelihood, self.latent_fit.maximum
        has_parameter = get_fitted_parameter(likelihood) is not None
        return differentiate_rows(likelihood, maximum.latent, maximum.values, has_parameter)

    @cached_property
    def _features(self) -> LatentFeatures:
        features = self.latent_fit.features
        has_parameter = len(self._row_derivatives[0]) > len(features.matrices)
        return append_constant(features) if has_parameter and not self.is_at_boundary else features

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        return self._sum_rows(np.arange(self.design.row_count))

    def _sum_rows(self, rows: Integers) -> tuple[Floats, Floats]:
        """Sum the negative Hessians, and the outer products of the gradients, over `rows`."""
        weight_count, free_count = self._features.weight_count, len(self.model.free_indices)
        totals = np.zeros((2, weight_count + free_count, weight_count + free_count))
        used, means = slice(len(self._features.matrices)), slice(len(self._shape_terms[0]))
        linear, shapes = slice(weight_count), slice(weight_count, None)
        for block in split_rows(len(rows), weight_count * (1 + free_count), BLOCK_CELLS):
            indices = rows[block]
            features = LatentFeatures([matrix[:, indices] for matrix in self._features.matrices])
            gradient = self._row_derivatives[0][used][..., indices]
            curvature = self._row_derivatives[1][used, used][..., indices]
            jacobian = self._shape_terms[0][..., indices]
            for total, weights in zip(
                totals, (curvature, gradient[:, None] * gradient), strict=True
            ):
                total[linear, linear] += features.compute_gram(weights)
                weighted = np.einsum("jkn,ksn->jsn", weights[:, means], jacobian)
                total[shapes, linear] += features.to_weights(weighted)
                total[shapes, shapes] += np.einsum("ksn,ktn->st", weighted[means], jacobian)
        # This sum over all rows has mean 0 in each, so a subsample takes its share.
        totals[0, shapes] -= self._shape_terms[1] * len(rows) / self.design.row_count
        totals[:, linear, shapes] = totals[:, shapes, linear].swapaxes(1, 2)
        return totals[0], totals[1]

    @cached_property
    def _shape_terms(self) -> tuple[Floats, Floats, Floats]:
        """By the free log ℓ: ∂η (means × shapes × rows), Σ gradient · ∂²η (shapes × coordinates),
        and the compensating change of weights (shapes × weights)."""
        fit, free, row_count = self.latent_fit, self.model.free_indices, self.design.row_count
        weights, shape_count = fit.feature_weights, len(self.model.shapes)
        matrix, gradient = fit.features.matrices[0], self._row_derivatives[0][: len(weights)]
        jacobian = np.zeros((len(weights), shape_count, row_count))
        mixed = np.zeros((shape_count, *weights.shape))
        second = np.zeros((shape_count, shape_count))
        blocks = split_rows(row_count, weights.size * shape_count, BLOCK_CELLS) if free else []
        if free:  # huge weights amplify the part of the gradient that Newton's method has left
            gradient = gradient - gradient @ matrix.T @ matrix / row_count
        for rows in blocks:
            z = self.design.z[rows]
            for columns, shapes, basis_values, distances in iterate_radial_components(
                fit.covariance, z, fit.covariance.compute_features(z)
            ):
                # ∂φ = φd and ∂d = −2d, where d is the squared distance in bandwidths.
                derivatives = distances * basis_values
                jacobian[:, shapes, rows] = np.moveaxis(derivatives @ weights[:, columns].T, 2, 0)
                mixed[shapes, :, columns] += gradient[:, rows] @ derivatives
                derivatives *= gradient[:, rows].T @ weights[:, columns]
                second[shapes, shapes] += np.tensordot(derivatives, distances, ((1, 2), (1, 2)))
                second[shapes, shapes] -= 2 * np.diag(derivatives.sum(axis=(1, 2)))
        jacobian, gram = jacobian[:, free], matrix @ matrix.T if free else np.eye(len(matrix))
        overlap = np.linalg.solve(gram, matrix @ jacobian.swapaxes(1, 2)).swapaxes(1, 2)
        compensation, by_weight = np.zeros((2, len(free), self._features.weight_count))
        for index, columns in enumerate(fit.features.slices[: len(weights)]):
            compensation[:, columns] = overlap[index]
            by_weight[:, columns.start + 1 : columns.stop] = mixed[free, index] @ fit.whitener
        cross = compensation @ by_weight.T
        by_shape = second[np.ix_(free, free)] - cross - cross.T
        return jacobian - overlap @ matrix, np.hstack((by_weight, by_shape)), compensation

    def _standardise_eigenvalues(self, totals: tuple[Floats, Floats], row_count: int) -> Floats:
        eigenvalues = [compute_transformed_eigenvalues(total, self._transform) for total in totals]
        return np.sort(eigenvalues) / row_count

    @cached_property
    def _transform(self) -> Floats:
        """The map to these coordinates from the weights of unit-variance features over √v."""
        fit, free_count = self.latent_fit, len(self.model.free_indices)
        features, mean_count = fit.solution.factor.features, fit.likelihood.mean_count
        norms = np.linalg.norm(features, axis=0)
        slopes = (
            (features @ fit.solution.whitener).T @ features / np.where(norms > 0, norms, np.inf)
        )
        mean = block_diag(1, slopes) * compute_latent_scales(fit.likelihood, fit.maximum.values)[0]
        other_count = self._features.weight_count - mean_count * len(mean) + free_count
        transform = block_diag(*[mean] * mean_count, np.eye(other_count))
        if free_count:
            transform[:-free_count, -free_count:] = self._shape_terms[2].T
        return transform

    def _compute_max_leverage(self) -> float:
        """A row's leverage is the largest eigenvalue of its information times its covariance."""
        fit, maximum = self.latent_fit, self.latent_fit.maximum
        information = fit.likelihood.compute_information(maximum.latent, maximum.values)
        gram = fit.features.compute_gram(information)
        if (factor := factorise_precision(gram, np.zeros(len(gram)))) is None:
            return 1.0
        inverse, leverage = invert_factor(factor), 0.0
        for rows in split_rows(fit.features.row_count, len(gram) * len(information), BLOCK_CELLS):
            block = LatentFeatures([matrix[:, rows] for matrix in fit.features.matrices])
            covariances = block.compute_covariances(inverse)
            traces = np.einsum("jkn,jkn->n", information[..., rows], covariances)
            largest = np.argsort(traces)[-LEVERAGE_CANDIDATE_COUNT:]
            products = information[..., rows].T[largest] @ covariances.T[largest]
            leverage = max(leverage, float(np.abs(np.linalg.eigvals(products)).max()))
        return min(leverage, 1.0)
