"""A Laplace fit as a mixture over hyperparameters, and what it predicts."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from evidencelab.arrays import Floats
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.inference.discrete_prediction import (
    ClassPrediction,
    CountPrediction,
    LatentMixture,
)
from evidencelab.inference.laplace.approximation import approximate_posterior
from evidencelab.inference.laplace.node_posterior import LatentMoments, NodePosterior
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.laplace.posterior import GaussianPosterior
from evidencelab.inference.laplace.system import LatentSystem
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.numerics.cubature import get_cubature
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.results import Node, resample_indices
from evidencelab.inference.solvers.backends.base import SolverPlan
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.models.likelihoods.gaussian import MAX_LOG_NOISE_FACTOR, Gaussian

NOISE_CUBATURE_ORDER = 5
LEAVE_ONE_OUT_CUBATURE_ORDER = 30
MAX_LINEARISED_VARIANCE = 2.0
"""Above this latent variance of a row, an average of class probabilities is sampled."""
MIN_AVERAGE_DRAWS, MAX_AVERAGE_DRAWS = 48, 400
MAX_DRAW_CELLS = 6e7
"""For draws × grid points × background rows × classes."""


class LaplacePredictor:
    """A `Predictor` with a Gaussian posterior of the weights at each of `nodes`."""

    def __init__(self, objective: LaplaceObjective, nodes: Sequence[Node]) -> None:
        self.objective, self.nodes = objective, tuple(nodes)
        self.model, self.design = objective.model, objective.design
        self.likelihood = objective.likelihood
        self.weights = np.array([node.weights[0] for node in self.nodes])

    @cached_property
    def posteriors(self) -> list[NodePosterior]:
        return [self.build_weight_posterior(node) for node in self.nodes]

    def build_weight_posterior(self, node: Node) -> NodePosterior:
        with limit_blas_threads():
            return NodePosterior(self.model, *self._approximate_node(node))

    def create_plan(self, node: Node) -> SolverPlan:
        """Each Newton step is a weighted Gaussian solve, so that plan estimates the cost."""
        return Solver(self.model).create_plan(node.point)

    def predict_latent(self, x: Floats) -> LatentMixture:
        z = self.design.standardise_inputs(x)
        return self._mix_nodes(lambda posterior: posterior.predict_moments(z))

    def predict(self, x: Floats, return_variance: bool = True) -> Prediction:
        return self.to_prediction(self.predict_latent(x))

    def predict_averages(
        self, list_averagings: Callable[[], Iterable[Averaging]], return_variance: bool = True
    ) -> Prediction:
        if draw_count := self._choose_draw_count(list_averagings(), return_variance):
            return ClassPrediction([self._sample_averages(list_averagings, draw_count)])

        def compute_moments(posterior: NodePosterior) -> LatentMoments:
            means, covariances = zip(
                *map(posterior.predict_average_moments, list_averagings()), strict=True
            )
            return np.concatenate(means, axis=-1), np.concatenate(covariances, axis=-1)

        return self.to_prediction(self._mix_nodes(compute_moments))

    def _choose_draw_count(self, averagings: Iterable[Averaging], return_variance: bool) -> int:
        """Return 0 if the first-order average is accurate: it fails where classes saturate."""
        if self.design.target_type not in (TargetType.BINARY, TargetType.CATEGORY):
            return 0
        posterior, cell_count, variance = self.posteriors[int(self.weights.argmax())], 0, 0.0
        for averaging in averagings:
            cell_count += len(averaging.grid) * len(averaging.weights)
            if not averaging.varied.all():
                variance = max(variance, posterior.estimate_row_variance(averaging))
        if variance <= MAX_LINEARISED_VARIANCE:
            return 0
        affordable = return_variance * MAX_DRAW_CELLS / (self.likelihood.latent_count + 1)
        return int(np.clip(affordable / cell_count, MIN_AVERAGE_DRAWS, MAX_AVERAGE_DRAWS))

    def _sample_averages(
        self, list_averagings: Callable[[], Iterable[Averaging]], draw_count: int
    ) -> LatentMixture:
        indices, pair_counts = self._allocate_draws(draw_count // 2)
        with limit_blas_threads():
            draws = np.concatenate(
                [
                    np.concatenate(
                        [
                            self.posteriors[index].sample_averages(averaging, 2 * count, index)
                            for averaging in list_averagings()
                        ],
                        axis=-1,
                    )
                    for index, count in zip(indices, pair_counts, strict=True)
                ]
            )
        return LatentMixture.from_draws(self.likelihood, draws, self.weights.sum())

    def _allocate_draws(self, draw_count: int) -> tuple[list[int], list[int]]:
        """Return node indices and their draw counts, in proportion to the nodes' weights."""
        indices, counts = np.unique(
            resample_indices(self.weights, draw_count, self.weights.sum()), return_counts=True
        )
        return indices.tolist(), counts.tolist()

    @cached_property
    def leave_one_out(self) -> LatentMixture:
        """Each fitted row's latent values given the others, with the hyperparameters held."""
        with limit_blas_threads():
            return self._build_mixture(
                [self._approximate_node(node)[1].compute_cavities() for node in self.nodes]
            )

    def compute_log_densities(self, mixture: LatentMixture) -> Floats:
        """Compute the log predictive probability of each fitted row's target under `mixture`."""
        terms = [
            logsumexp(
                self.likelihood.compute_log_density(latent, values), axis=0, b=weights[:, None]
            )
            for weights, latent, values in mixture.iterate_points(LEAVE_ONE_OUT_CUBATURE_ORDER)
        ]
        return logsumexp(terms, axis=0)

    def sample_latent(
        self, x: Floats, draw_count: int, prior: bool = False, seed: int = 0
    ) -> Floats:
        """Draw latent functions, with shape (latent values, `draw_count`, rows)."""
        z, rng = self.design.standardise_inputs(x), np.random.default_rng(seed)
        draws = [
            self.posteriors[index].sample_latent(z, rng, count, prior)
            for index, count in zip(*self._allocate_draws(draw_count), strict=True)
        ]
        return np.concatenate(draws, axis=1)

    def sample_functions(
        self, x: Floats, draw_count: int, prior: bool = False, seed: int = 0
    ) -> Floats:
        """For classes, the functions are the probability of the last level."""
        latent = self.sample_latent(x, draw_count, prior, seed)[: self.likelihood.mean_count]
        values = self.likelihood.to_response(latent)[-1] / self.model.unit
        return np.exp(np.minimum(values, 700)) if self.model.spec.log_target else values

    def to_prediction(self, mixture: LatentMixture) -> Prediction:
        if isinstance(self.likelihood, Gaussian):
            return Prediction([self._to_components(self.likelihood, mixture)])
        is_count = self.design.target_type is TargetType.COUNT
        return (CountPrediction if is_count else ClassPrediction)([mixture])

    def _to_components(self, likelihood: Gaussian, mixture: LatentMixture) -> MixtureComponents:
        """Write the noise as a mixture of Gaussians, so that it averages with Gaussian models."""
        weights, variances = likelihood.get_variance_mixture()
        noise = np.exp(2 * mixture.values[:, :1, None]) * variances[:, None]
        if likelihood.latent_count > 1:
            points, weights = get_cubature(1, NOISE_CUBATURE_ORDER)
            log_factors = mixture.means[:, 1:] + np.sqrt(mixture.covariances[:, 1:, 1]) * points.T
            noise = noise * np.exp(2 * np.minimum(log_factors, MAX_LOG_NOISE_FACTOR))
        unit, row_count = self.model.unit, mixture.means.shape[-1]
        noise = np.broadcast_to(noise, (*noise.shape[:2], row_count))
        return MixtureComponents(
            weights=np.outer(mixture.weights, weights).ravel(),
            centres=mixture.means[:, 0].repeat(len(weights), axis=0) / unit,
            function_scales=mixture.covariances[:, 0, 0].repeat(len(weights), axis=0) / unit**2,
            noise_scales=noise.reshape(len(self.nodes) * len(weights), row_count) / unit**2,
            degrees_of_freedom=np.inf,
            log=self.model.spec.log_target,
        )

    def _mix_nodes(
        self, compute_moments: Callable[[NodePosterior], LatentMoments]
    ) -> LatentMixture:
        with limit_blas_threads():
            return self._build_mixture(
                [compute_moments(posterior) for posterior in self.posteriors]
            )

    def _build_mixture(self, moments: Sequence[LatentMoments]) -> LatentMixture:
        means, covariances = map(np.array, zip(*moments, strict=True))
        values = np.array([node.point.likelihood_values or () for node in self.nodes])
        return LatentMixture(self.likelihood, self.weights, values, means, covariances)

    def _approximate_node(self, node: Node) -> tuple[LatentSystem, GaussianPosterior]:
        system = self.objective.builder.build_at_point(node.point, node.log_ratios[0])
        if (mode := self.objective.find_mode(system)) is None:
            raise InputError(
                f"The posterior of {self.model.spec} cannot be computed at these hyperparameters; "
                "choose values nearer the maximum."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            return system, approximate_posterior(mode)
