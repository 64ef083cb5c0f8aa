"""The posterior of linear functionals of some components of a sum, under either engine."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.solvers.banded import BandedPosterior
from evidencelab.inference.solvers.kernel_posterior import KernelPosterior
from evidencelab.inference.solvers.markov.posterior import MarkovPosterior
from evidencelab.models.model import BoundComponent, Covariance
from evidencelab.models.terms.base import ShapeValues

if TYPE_CHECKING:
    from evidencelab.inference.laplace.basis import FeatureMap
    from evidencelab.inference.laplace.predictor import LaplacePredictor

MAX_CELLS, MAX_CONTRAST_ROWS = 8_000_000, 500


@dataclass(frozen=True, eq=False)
class WeightFunctionals:
    """The `value_count` values of Σ `matrices`[component index] @ that component's weights."""

    matrices: Mapping[int, Floats]
    value_count: int

    @property
    def indices(self) -> Sequence[int]:
        return list(self.matrices)

    def select_values(self, values: slice) -> WeightFunctionals:
        matrices = {index: matrix[values] for index, matrix in self.matrices.items()}
        return WeightFunctionals(matrices, len(range(self.value_count)[values]))

    def apply_to_features(self, index: int, bound: BoundComponent, values: ShapeValues) -> Floats:
        return self.matrices[index]

    def apply_to_kernel(
        self, index: int, bound: BoundComponent, values: ShapeValues, rows: Floats
    ) -> tuple[Floats, Floats]:
        """Return the prior covariances with the component at `rows`, and the prior variances."""
        matrix, features = self.matrices[index], bound.component.compute_features(rows, values)
        return matrix @ features.T, np.square(matrix).sum(axis=1)

    def apply_to_map(
        self, index: int, bound: BoundComponent, feature_map: FeatureMap
    ) -> tuple[Floats, Floats | float]:
        """Return the matrix for the map's weights, and the prior variance that they leave out."""
        return self.matrices[index], 0.0


@dataclass(frozen=True, eq=False)
class PartContrasts:
    """The sum of the components in `indices` at each row of `z`, less its mean over `reference`."""

    indices: Sequence[int]
    z: Floats
    reference: Floats

    @property
    def value_count(self) -> int:
        return len(self.z)

    def select_values(self, values: slice) -> PartContrasts:
        return PartContrasts(self.indices, self.z[values], self.reference)

    def apply_to_features(self, index: int, bound: BoundComponent, values: ShapeValues) -> Floats:
        z, reference = self._select_columns(bound)
        means = bound.component.compute_features(reference, values).mean(axis=0)
        return bound.component.compute_features(z, values) - means

    def apply_to_kernel(
        self, index: int, bound: BoundComponent, values: ShapeValues, rows: Floats
    ) -> tuple[Floats, Floats]:
        (z, reference), kernel = self._select_columns(bound), bound.component.compute_kernel
        covariances = kernel(z, rows, values) - kernel(reference, rows, values).mean(axis=0)
        variances = bound.component.compute_variance(z, values)
        variances -= 2 * kernel(z, reference, values).mean(axis=1)
        return covariances, variances + kernel(reference, reference, values).mean()

    def apply_to_map(
        self, index: int, bound: BoundComponent, feature_map: FeatureMap
    ) -> tuple[Floats, Floats | float]:
        z, reference = self._select_columns(bound)
        features, remainder = feature_map.compute_features(z)
        return features.T - feature_map.compute_features(reference)[0].mean(axis=1), remainder

    def _select_columns(self, bound: BoundComponent) -> tuple[Floats, Floats]:
        return self.z[:, bound.columns], self.reference[:, bound.columns]


@dataclass(frozen=True, eq=False)
class RowContrasts:
    """`matrix` @ the sum of the components in `indices` at `z`. Each row of `matrix` sums to 0."""

    indices: Sequence[int]
    z: Floats
    matrix: Floats

    @property
    def value_count(self) -> int:
        return len(self.matrix)

    def select_values(self, values: slice) -> RowContrasts:
        return RowContrasts(self.indices, self.z, self.matrix[values])

    def apply_to_features(self, index: int, bound: BoundComponent, values: ShapeValues) -> Floats:
        return self.matrix @ bound.component.compute_features(self.z[:, bound.columns], values)

    def apply_to_kernel(
        self, index: int, bound: BoundComponent, values: ShapeValues, rows: Floats
    ) -> tuple[Floats, Floats]:
        z, kernel = self.z[:, bound.columns], bound.component.compute_kernel
        variances = np.vecdot(self.matrix @ kernel(z, z, values), self.matrix)
        return self.matrix @ kernel(z, rows, values), variances

    def apply_to_map(
        self, index: int, bound: BoundComponent, feature_map: FeatureMap
    ) -> tuple[Floats, Floats | float]:
        features, remainder = feature_map.compute_features(self.z[:, bound.columns])
        return self.matrix @ features.T, np.abs(self.matrix) @ remainder


type Functionals = WeightFunctionals | PartContrasts | RowContrasts


def predict_functionals(
    predictor: Mixture | LaplacePredictor,
    functionals: Sequence[Functionals],
    contrast: Floats | None = None,
) -> list[Prediction]:
    """Return each of `functionals` on the latent scale, mixed over the hyperparameter nodes.

    For a category target, `contrast` combines the latent means; by default it is the first mean.
    """
    degrees_of_freedom, unit = math.inf, predictor.model.unit
    if isinstance(predictor, Mixture):
        moments = _iterate_gaussian_moments(predictor, functionals)
        weights = np.concatenate([node.weights for node in predictor.nodes])
        if predictor.variance is None:
            degrees_of_freedom = predictor.noise.degrees_of_freedom
    else:
        contrast = np.ones(1) if contrast is None else contrast
        moments = _iterate_latent_moments(predictor, functionals, contrast)
        weights = predictor.weights
    with limit_blas_threads():
        stacked = [np.concatenate(nodes, axis=1) for nodes in zip(*moments, strict=True)]
    weights, no_noise = weights / weights.sum(), np.zeros(len(weights))
    return [
        Prediction(
            [
                MixtureComponents(
                    weights, means / unit, variances / unit**2, no_noise, degrees_of_freedom
                )
            ]
        )
        for means, variances in stacked
    ]


def _iterate_gaussian_moments(
    mixture: Mixture, functionals: Sequence[Functionals]
) -> Iterator[list[Floats]]:
    """Yield, for each node, every functional's means and variances as 2 × ratios × values."""
    for node in mixture.nodes:
        posterior: Any = mixture.solver.build_posterior(node.point, np.array(node.log_ratios))
        noise = mixture.variance or (
            posterior.quadratic_form[:, None] / mixture.noise.degrees_of_freedom
        )
        moments = (_compute_moments(posterior, item) for item in functionals)
        yield [np.array([means, variances * noise]) for means, variances in moments]


def _compute_moments(posterior: Any, functionals: Functionals) -> tuple[Floats, Floats]:
    match posterior, functionals:
        case KernelPosterior(), _:
            return _compute_kernel_moments(posterior, functionals)
        case MarkovPosterior(), _:
            chunks = split_rows(functionals.value_count, len(posterior.layout.rows), MAX_CELLS)
            moments = (
                _compute_markov_moments(posterior, functionals.select_values(c)) for c in chunks
            )
            means, variances = np.concatenate(list(moments), axis=2)
            return means, variances
        case BandedPosterior(), RowContrasts(z=z, matrix=matrix):  # its model has one component
            means = posterior.predict_moments(z, return_variance=False)[0]
            return means @ matrix.T, posterior.compute_sum_variances(z, matrix)
    features = _assemble_features(posterior.covariance, functionals)
    means, variances = posterior.compute_linear_moments(features, np.zeros(len(features)))
    return means, variances


def _compute_markov_moments(posterior: MarkovPosterior, functionals: Functionals) -> Floats:
    """Return 2 × ratios × values. The processes enter by their kernels, the rest by features."""
    problem, layout = posterior.problem, posterior.layout
    columns = np.zeros((len(problem.columns), functionals.value_count))
    kernel = np.zeros((functionals.value_count, len(layout.rows)))
    prior = np.zeros(functionals.value_count)
    for index in functionals.indices:
        bound, values = problem.members[index]
        if index in layout.finite_indices:
            features = functionals.apply_to_features(index, bound, values)
            columns[np.flatnonzero(problem.feature_components == index)] = features.T
            continue
        ratio = posterior.covariance.variance_ratios[index]
        for rows in split_rows(len(layout.rows), MAX_CONTRAST_ROWS, MAX_CELLS):
            z = layout.rows.z[rows][:, bound.columns]
            covariances, variances = functionals.apply_to_kernel(index, bound, values, z)
            kernel[:, rows] += ratio * covariances
        prior += ratio * variances
    moments = []
    for ratio, solution in zip(posterior.ratios, posterior.solutions, strict=True):
        kalman = solution.kalman
        duals = kalman.compute_duals(*solution.smooth_columns(solution.transform)[1:])
        errors = ratio * duals @ kernel.T - solution.transform @ columns
        explained = np.square(kalman.predict_states(ratio * kernel)[1]) @ kalman.precisions
        variances = np.maximum(ratio * prior - explained, 0) + np.square(errors[:-1]).sum(axis=0)
        moments.append((errors[-1], variances))
    return np.array(moments).swapaxes(0, 1)


def _assemble_features(covariance: Covariance, functionals: Functionals) -> Floats:
    features = np.zeros((functionals.value_count, int(covariance.feature_count)))
    bound_components, feature_slices = list(covariance), covariance.feature_slices
    for index in functionals.indices:
        bound, values, _ = bound_components[index]
        features[:, feature_slices[index]] = functionals.apply_to_features(index, bound, values)
    return features


def _compute_kernel_moments(
    posterior: KernelPosterior, functionals: Functionals
) -> tuple[Floats, Floats]:
    bound_components, rows = list(posterior.covariance), posterior.rows.z
    kernel = np.zeros((functionals.value_count, len(rows)))
    prior = np.zeros(len(kernel))
    for index in functionals.indices:
        bound, values, ratio = bound_components[index]
        covariances, variances = functionals.apply_to_kernel(
            index, bound, values, rows[:, bound.columns]
        )
        kernel += ratio * covariances
        prior += ratio * variances
    return posterior.compute_moments(kernel, prior, intercept_factor=0.0)


def _iterate_latent_moments(
    predictor: LaplacePredictor, functionals: Sequence[Functionals], contrast: Floats
) -> Iterator[list[Floats]]:
    for posterior in predictor.posteriors:
        node_moments = []
        for item in functionals:
            matrix = np.zeros((item.value_count, posterior.latent_slices[0].stop))
            remainder = np.zeros(len(matrix))
            for index in item.indices:
                bound, feature_map = (
                    predictor.model.components[index],
                    posterior.feature_maps[index],
                )
                block, omitted = item.apply_to_map(index, bound, feature_map)
                matrix[:, posterior.component_slices[index]] += block
                remainder += posterior.prior_variances[index] * omitted * (contrast @ contrast)
            matrix = np.kron(contrast, matrix)
            columns = slice(matrix.shape[1])
            variances = np.square(posterior.inverse_factor[:, columns] @ matrix.T).sum(axis=0)
            node_moments.append(
                np.array([[matrix @ posterior.mean[columns]], [variances + remainder]])
            )
        yield node_moments
