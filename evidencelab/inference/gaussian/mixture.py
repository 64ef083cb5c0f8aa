"""The predictive distribution of a Gaussian model, as a mixture over hyperparameter values."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.results import Node, Optimum
from evidencelab.inference.solvers.backends.base import SolverPlan
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.partial_dependence import Averaging, compute_average_moments
from evidencelab.inference.solvers.posterior import FeaturePosterior, Posterior, sample_gaussian
from evidencelab.models.model import Covariance

POSTERIOR_CACHE_BYTES = 200e6


class Mixture:
    """The `Predictor` of the Gaussian engine.

    Its components are Student-t with σ_y integrated out, or Gaussian if `variance` fixes σ_y².
    """

    def __init__(self, solver: Solver, nodes: Sequence[Node], variance: float | None) -> None:
        self.solver, self.nodes, self.variance = solver, tuple(nodes), variance
        self.model, self.design, self.noise = (
            solver.model,
            solver.design,
            GaussianNoise.from_solver(solver),
        )
        self._posterior_cache: dict[int, Posterior] = {}

    @staticmethod
    def from_optimum(solver: Solver, optimum: Optimum) -> Mixture:
        """Create the plug-in predictor, which treats all hyperparameters as known."""
        return Mixture(
            solver, [Node(optimum.point, (optimum.log_ratio,), (1.0,))], optimum.variance
        )

    @staticmethod
    def from_nodes(solver: Solver, nodes: Sequence[Node]) -> Mixture:
        """Create the mixture over the hyperparameter posterior."""
        sigma_y = solver.model.sigma_y
        return Mixture(solver, nodes, None if sigma_y is None else sigma_y**2)

    def predict(self, x: Floats, return_variance: bool = True) -> Prediction:
        z = self.design.standardise_inputs(x)
        return self._build_prediction(
            lambda posterior: posterior.predict_moments(z, return_variance)
        )

    def predict_averages(
        self, list_averagings: Callable[[], Iterable[Averaging]], return_variance: bool = True
    ) -> Prediction:
        log_unit = self.model.unit if self.model.spec.log_target else None

        def compute_moments(posterior: Posterior) -> tuple[Floats, Floats]:
            moments = [
                compute_average_moments(posterior, averaging, log_unit, return_variance)
                for averaging in list_averagings()
            ]
            means, variances = np.concatenate(moments, axis=2)
            return means, variances

        return self._build_prediction(compute_moments)

    def _build_prediction(
        self, compute_moments: Callable[[Posterior], tuple[Floats, Floats]]
    ) -> Prediction:
        unit = self.model.unit
        centres, scales, noise_scales = [], [], []
        with limit_blas_threads():
            for posterior in self._iterate_posteriors():
                means, variances = compute_moments(posterior)
                noise_scales.append(self._compute_noise_scales(posterior) / unit**2)
                centres.append((means + self.design.offset) / unit)
                scales.append(variances * noise_scales[-1][:, None])
        components = MixtureComponents(
            weights=np.concatenate([node.weights for node in self.nodes]),
            centres=np.vstack(centres),
            function_scales=np.vstack(scales),
            noise_scales=np.concatenate(noise_scales),
            degrees_of_freedom=self.noise.degrees_of_freedom if self.variance is None else math.inf,
            log=self.model.spec.log_target,
        )
        return Prediction([components])

    def sample_functions(
        self, x: Floats, draw_count: int, prior: bool = False, seed: int = 0
    ) -> Floats:
        z, rng = self.design.standardise_inputs(x), np.random.default_rng(seed)
        choices = [(node, index) for node in self.nodes for index in range(len(node.weights))]
        cumulative_weights = np.cumsum([node.weights[index] for node, index in choices])
        choice_indices = np.searchsorted(
            cumulative_weights, (np.arange(draw_count) + 0.5) / draw_count * cumulative_weights[-1]
        )
        samples = []
        with limit_blas_threads():
            for choice_index, repeat_count in zip(
                *np.unique(choice_indices, return_counts=True), strict=True
            ):
                node, index = choices[choice_index]
                posterior = self.solver.build_posterior(
                    node.point, np.array([node.log_ratios[index]])
                )
                if prior:
                    mean, deviations = (
                        np.zeros(len(z)),
                        self._sample_prior(node, index, z, rng, int(repeat_count)),
                    )
                else:
                    mean = posterior.predict_moments(z, return_variance=False)[0][0]
                    deviations = np.array(
                        [posterior.sample_deviation(z, rng) for _ in range(repeat_count)]
                    )
                variance = np.full(repeat_count, self._compute_noise_scales(posterior)[0])
                if self.variance is None:
                    variance *= self.noise.degrees_of_freedom / rng.chisquare(
                        self.noise.degrees_of_freedom, repeat_count
                    )
                samples.append(mean + np.sqrt(variance)[:, None] * deviations)
        values = (np.vstack(samples) + self.design.offset) / self.model.unit
        return np.exp(np.minimum(values, 700)) if self.model.spec.log_target else values

    def create_plan(self, node: Node) -> SolverPlan:
        return self.solver.create_plan(node.point)

    def build_weight_posterior(self, node: Node) -> FeaturePosterior:
        return self.solver.build_weight_posterior(node.point, np.array(node.log_ratios))

    def _sample_prior(
        self, node: Node, index: int, z: Floats, rng: np.random.Generator, draw_count: int
    ) -> Floats:
        kernel = Covariance(self.model, node.point).compute_kernel(z, z)
        if not self.design.raw:
            kernel -= kernel.mean(axis=0)
            kernel -= kernel.mean(axis=1, keepdims=True)
        return math.exp(node.log_ratios[index] / 2) * sample_gaussian(kernel, rng, draw_count)

    def _compute_noise_scales(self, posterior: Posterior) -> Floats:
        if self.variance is None:
            return posterior.quadratic_form / self.noise.degrees_of_freedom
        return np.full(len(posterior.quadratic_form), self.variance)

    def _iterate_posteriors(self) -> Iterator[Posterior]:
        for index, node in enumerate(self.nodes):
            posterior = self._posterior_cache.get(index)
            if posterior is None:
                posterior = self.solver.build_posterior(node.point, np.array(node.log_ratios))
                if self.create_plan(node).memory * len(self.nodes) < POSTERIOR_CACHE_BYTES * 4:
                    self._posterior_cache[index] = posterior
            yield posterior
