"""The Gaussian posterior of the latent values at one set of hyperparameters."""

from collections.abc import Callable
from copy import replace

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.data.target_type import TargetType
from evidencelab.inference.laplace.posterior import DIFFERENCE_STEP, GaussianPosterior
from evidencelab.inference.laplace.system import LatentSystem
from evidencelab.inference.numerics.cubature import get_cubature, spread_points
from evidencelab.inference.results import compute_midpoints, resample_indices
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.inference.solvers.posterior import sample_gaussian
from evidencelab.models.model import Model
from evidencelab.models.separation import Pairs, evaluate_pairs

VARIANCE_ROW_COUNT = 8
DRAW_BLOCK_CELLS = 500_000

type LatentMoments = tuple[Floats, Floats]
"""Means (latent values × rows) and covariances (latent values × latent values × rows)."""


class NodePosterior:
    """It keeps the weights and the feature maps, and none of the fitted rows' features.

    `means` are what each component's features are centred by, and `weights` (1 × features) the
    posterior mean of the first latent value's weights, without its intercept.
    """

    def __init__(self, model: Model, system: LatentSystem, posterior: GaussianPosterior) -> None:
        problem = system.problem
        self.model, self.likelihood, self.values = model, problem.likelihood, problem.values
        self.mean, self.inverse_factor = posterior.mean, posterior.inverse_factor
        self.latent_slices, self.component_slices = problem.features.slices, system.component_slices
        self.feature_maps = system.create_feature_maps()
        self.prior_variances = [
            1 / problem.precisions[rows.start] for rows in system.component_slices
        ]
        self.precisions = problem.precisions
        self.weights = self.mean[None, 1 : self.latent_slices[0].stop]
        self.means = np.concatenate([np.empty(0), *(m.offset[:, 0] for m in self.feature_maps)])

    def compute_weight_covariance(self) -> Floats:
        """Compute the covariance of `weights`."""
        root = self.inverse_factor[:, 1 : self.latent_slices[0].stop]
        return root.T @ root

    def compute_features(self, z: Floats) -> tuple[list[Floats], Floats]:
        """Compute each latent value's features, and the variance of f that they leave out."""
        matrices, residual = [np.ones((1, len(z)))], np.zeros(len(z))
        for bound, feature_map, variance in zip(
            self.model.components, self.feature_maps, self.prior_variances, strict=True
        ):
            features, remainder = feature_map.compute_features(z[:, bound.columns])
            matrices.append(features)
            residual += variance * remainder
        return self._append_auxiliary(
            [np.vstack(matrices)] * self.likelihood.mean_count, z
        ), residual

    def predict_moments(self, z: Floats) -> LatentMoments:
        latent_count = self.likelihood.latent_count
        means, covariances = (
            np.empty((latent_count, len(z))),
            np.empty((latent_count, latent_count, len(z))),
        )
        for rows in split_rows(len(z), len(self.mean) * latent_count, 2_000_000):
            matrices, residual = self.compute_features(z[rows])
            pairs = list(zip(self.latent_slices, matrices, strict=True))
            means[:, rows] = [self.mean[columns] @ matrix for columns, matrix in pairs]
            whitened = np.array(
                [self.inverse_factor[:, columns] @ matrix for columns, matrix in pairs]
            )
            covariances[..., rows] = np.einsum("jpn,kpn->jkn", whitened, whitened)
            for index in range(self.likelihood.mean_count):
                covariances[index, index, rows] += residual
        return means, covariances

    def predict_average_moments(self, averaging: Averaging) -> LatentMoments:
        """Average the response over the background rows, linearised about the posterior mean."""
        if averaging.varied.all():
            return self.predict_moments(averaging.grid)
        likelihood, weights, point_count = self.likelihood, averaging.weights, len(averaging.grid)
        mean_slices = self.latent_slices[: likelihood.mean_count]
        pairs = self._evaluate_pairs(averaging)
        latent = np.zeros((len(mean_slices), point_count, len(weights)))
        for index, columns in enumerate(mean_slices):
            latent[index] += self.mean[columns][0]
            for pair, feature_map, rows in zip(
                pairs, self.feature_maps, self.component_slices, strict=True
            ):
                column_weights, constant = feature_map.to_column_weights(self.mean[columns][rows])
                latent[index] += pair.combine_columns(column_weights) + constant

        def sum_features(coefficients: Floats) -> Floats:
            """Sum the features with `coefficients`, through averages whose weights sum to 1."""
            totals = coefficients.sum(axis=1)
            shifted = coefficients + (1 - totals)[:, None] * weights
            matrices = [totals[None]]
            for pair, feature_map in zip(pairs, self.feature_maps, strict=True):
                plain = feature_map.transform_columns(pair.average_rows(weights[None]))
                matrices.append(
                    feature_map.transform_columns(pair.average_rows(shifted)) - (1 - totals) * plain
                )
            return np.vstack(matrices)

        centres, jacobian = self._linearise_average(latent, weights)
        whitened = np.array(
            [
                sum(
                    self.inverse_factor[:, columns] @ sum_features(jacobian[j, k])
                    for k, columns in enumerate(mean_slices)
                )
                for j in range(len(mean_slices))
            ]
        )
        means, covariances = (
            np.zeros((likelihood.latent_count, point_count)),
            np.zeros((likelihood.latent_count,) * 2 + (point_count,)),
        )
        covariances[: len(centres), : len(centres)] = np.einsum("jpn,kpn->jkn", whitened, whitened)
        means[: len(centres)] = centres
        shared, independent = self._estimate_residual_variances(averaging)
        residual = shared + independent * (weights @ weights)
        covariances[range(len(centres)), range(len(centres))] += residual
        if self.model.design.target_type is not TargetType.CONTINUOUS:
            means = self._correct_for_link(latent, jacobian, covariances, averaging)
        return means, covariances

    def estimate_row_variance(self, averaging: Averaging) -> float:
        """Estimate the mean latent variance of single rows, at the grid point where it peaks."""
        grid, background = (
            z[(compute_midpoints(VARIANCE_ROW_COUNT) * len(z)).astype(int)]
            for z in (averaging.grid, averaging.background)
        )
        z = (grid[:, None] + background).reshape(-1, grid.shape[1])
        variances = np.einsum("jjn->n", self.predict_moments(z)[1])
        return float(variances.reshape(len(grid), -1).mean(axis=1).max())

    def sample_averages(self, averaging: Averaging, draw_count: int, seed: int) -> Floats:
        """Draw the link of the average response, as draws × latent values × grid points.

        `draw_count` must be even, because the draws are antithetic. Every grid point has the same
        random numbers, so that each draw is a smooth curve.
        """
        likelihood, rng = self.likelihood, np.random.default_rng(seed)
        latent_count, row_count = likelihood.latent_count, len(averaging.weights)

        def sample_noise(*shape: int) -> Floats:
            half = rng.standard_normal((*shape, draw_count // 2))
            return np.concatenate((half, -half), axis=-1)

        draws = self.mean[:, None] + self.inverse_factor.T @ sample_noise(len(self.mean))
        # Features × (latent values · draws)
        draws = np.hstack([draws[columns] for columns in self.latent_slices])
        constants, column_weights = draws[0].copy(), []
        for feature_map, rows in zip(self.feature_maps, self.component_slices, strict=True):
            weights, offsets = zip(*map(feature_map.to_column_weights, draws[rows].T), strict=True)
            column_weights.append(np.transpose(weights))
            constants += offsets
        shared_sd, independent_sd = np.sqrt(self._estimate_residual_variances(averaging))
        shared_noise = sample_noise(latent_count).ravel()
        row_noise = sample_noise(row_count, latent_count).reshape(row_count, -1)
        averages = []
        point_cells = max(row_count, len(self.mean)) * len(constants)
        for points in split_rows(len(averaging.grid), point_cells, DRAW_BLOCK_CELLS):
            latent = independent_sd[points, None, None] * row_noise
            latent += constants + shared_sd[points, None, None] * shared_noise
            pairs = self._evaluate_pairs(replace(averaging, grid=averaging.grid[points]))
            for pair, weights in zip(pairs, column_weights, strict=True):
                latent += pair.combine_columns(weights)
            latent = np.moveaxis(latent.reshape(-1, row_count, latent_count, draw_count), 2, 0)
            averages.append(averaging.weights @ likelihood.to_response(latent))
        return np.moveaxis(likelihood.from_response(np.concatenate(averages, axis=1)), 2, 0)

    def _evaluate_pairs(self, averaging: Averaging) -> list[Pairs]:
        return [
            evaluate_pairs(
                bound.component,
                feature_map.values,
                averaging.grid[:, bound.columns],
                averaging.background[:, bound.columns],
                averaging.varied[bound.columns],
                feature_map.kernel_rows,
            )
            for bound, feature_map in zip(self.model.components, self.feature_maps, strict=True)
        ]

    def _correct_for_link(
        self, latent: Floats, jacobian: Floats, covariances: Floats, averaging: Averaging
    ) -> Floats:
        """Average the expected response, since single rows are less certain than their average.

        The rows' variance is estimated from a few of them, weighted by their share of `jacobian`.
        """
        slopes = np.abs(np.einsum("jjgb->gb", jacobian)) + 1e-300
        shares = (slopes / slopes.sum(axis=1, keepdims=True)).mean(axis=0)
        # The same rows serve every grid point, or the curve would be jagged.
        rows = resample_indices(shares, VARIANCE_ROW_COUNT)
        z = averaging.grid[:, None] + averaging.background[rows]
        row_covariances = self.predict_moments(z.reshape(-1, z.shape[-1]))[1]
        row_covariances = row_covariances.reshape(*covariances.shape, -1)
        importance = slopes[:, rows] / shares[rows]
        row_covariances = np.vecdot(row_covariances, importance) / importance.sum(axis=1)
        points, weights = get_cubature(len(latent), 3)
        shifts = spread_points(np.zeros(latent.shape[:2]), row_covariances - covariances, points)
        responses = [
            self.likelihood.to_response(latent + shift[..., None]) @ averaging.weights
            for shift in shifts.swapaxes(0, 1)
        ]
        return self.likelihood.from_response(np.tensordot(weights, responses, 1))

    def sample_latent(
        self, z: Floats, rng: np.random.Generator, draw_count: int, prior: bool
    ) -> Floats:
        """Draw latent functions (latent values × draws × rows); the prior's keep the intercept."""
        noise = rng.standard_normal((draw_count, len(self.mean)))
        weights = self.mean + noise @ self.inverse_factor
        if prior:
            is_flat = self.precisions == 0
            weights = np.where(
                is_flat, self.mean, noise / np.sqrt(np.where(is_flat, 1, self.precisions))
            )
        pairs = zip(self.latent_slices, self.compute_features(z)[0], strict=True)
        latent = np.array([weights[:, columns] @ matrix for columns, matrix in pairs])
        if (residual := self._compute_residual_kernel(z)).diagonal().max(initial=0) > 0:
            for index in range(self.likelihood.mean_count):
                latent[index] += sample_gaussian(residual, rng, draw_count)
        return latent

    def _compute_residual_kernel(self, z: Floats) -> Floats:
        triples = zip(self.model.components, self.feature_maps, self.prior_variances, strict=True)
        kernels = (
            variance * feature_map.compute_residual_kernel(z[:, bound.columns])
            for bound, feature_map, variance in triples
        )
        return sum(kernels, np.zeros((len(z), len(z))))

    def _estimate_residual_variances(self, averaging: Averaging) -> Floats:
        """Estimate the variance that the features leave out, as 2 × grid points, from a few rows.

        The first part is shared by the background rows, and the second is independent.
        """
        if self.model.has_weights:
            return np.zeros((2, len(averaging.grid)))
        weights, sample_row_count = averaging.weights, VARIANCE_ROW_COUNT
        rows = resample_indices(weights, sample_row_count)
        variances = []
        for points in split_rows(len(averaging.grid), sample_row_count, 128):
            z = averaging.grid[points, None] + averaging.background[rows]
            kernel = self._compute_residual_kernel(z.reshape(-1, z.shape[-1]))
            blocks = np.einsum(
                "gigj->gij", kernel.reshape(len(z), sample_row_count, len(z), sample_row_count)
            )
            diagonal = np.einsum("gii->g", blocks) / sample_row_count
            off_diagonal = (blocks.sum(axis=(1, 2)) / sample_row_count - diagonal) / (
                sample_row_count - 1
            )
            variances.append([off_diagonal, diagonal - off_diagonal])
        return np.maximum(np.concatenate(variances, axis=1), 0)

    def predict_component_means(self, z: Floats) -> Floats:
        """Predict each component's part of the first latent value (components × rows)."""
        weighted = self.mean[self.latent_slices[0], None] * self.compute_features(z)[0][0]
        return np.array([weighted[rows].sum(axis=0) for rows in self.component_slices])

    def _append_auxiliary(self, matrices: list[Floats], z: Floats) -> list[Floats]:
        extra_count = self.likelihood.latent_count - self.likelihood.mean_count
        return matrices + [
            self.likelihood.compute_auxiliary_features(z) for _ in range(extra_count)
        ]

    def _linearise_average(self, latent: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Compute the link of the mean response, and its derivatives by each latent value."""
        to_response: Callable[[Floats], Floats] = self.likelihood.to_response
        from_response: Callable[[Floats], Floats] = self.likelihood.from_response
        step = 100 * DIFFERENCE_STEP * self.likelihood.get_reference_variance(self.values) ** 0.5
        if self.model.spec.log_target:
            unit = self.model.unit
            to_response, from_response = lambda x: np.exp(x / unit), lambda x: unit * np.log(x)
        response = to_response(latent)
        average = response @ weights
        centres = from_response(average)
        jacobian = np.empty((len(latent), *latent.shape))
        for index, direction in enumerate(np.eye(len(latent))):
            change = to_response(latent + step * direction[:, None, None]) - response
            moved = from_response(average[..., None] + change * weights)
            jacobian[:, index] = (moved - centres[..., None]) / step
        return centres, jacobian
