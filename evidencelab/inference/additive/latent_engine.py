"""The engine of `additive` for every likelihood whose evidence has no closed form."""

import math
from collections.abc import Sequence
from copy import replace
from functools import cached_property
from typing import override

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.additive.fit import (
    AdditiveFit,
    estimate_sampling_seconds,
    validate_model,
)
from evidencelab.inference.additive.latent import DRAW_SECONDS, LatentSampler
from evidencelab.inference.additive.posterior import StructurePosterior
from evidencelab.inference.additive.prior import StructurePrior, create_point
from evidencelab.inference.laplace.engine import LaplaceEngine
from evidencelab.inference.laplace.maximum_likelihood import maximise_latent_likelihood
from evidencelab.inference.laplace.newton import PosteriorMode
from evidencelab.inference.protocols import Progress
from evidencelab.inference.results import (
    POSTERIOR_SAMPLE_COUNT,
    Hyperparameter,
    LeastSquares,
    Optimum,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.terms.additive_basis import get_basis


class LatentAdditiveEngine(LaplaceEngine):
    def __init__(self, model: Model) -> None:
        validate_model(model)
        super().__init__(model)

    @override
    def fit_model(self, progress: Progress | None = None) -> LatentAdditiveFit:  # type: ignore[override]
        return LatentAdditiveFit(self, progress)

    @override
    def estimate_seconds(self) -> float:
        """Assumes that the data support many terms, so it errs on the high side."""
        likelihood, row_count = self.objective.likelihood, self.model.design.row_count
        feature_count = get_basis(self.model.components[0].component).feature_count
        size = likelihood.mean_count * min(0.7 * feature_count, 4 * math.sqrt(row_count))
        mode_seconds = row_count * size * (2e-8 + 1e-10 * size)
        mode_count = 50 + 25 * len(likelihood.parameters)
        seconds = estimate_sampling_seconds(self.model, likelihood.mean_count)
        return seconds + DRAW_SECONDS / 3 + mode_count * mode_seconds


class LatentAdditiveFit(AdditiveFit):
    node_count = 24
    expected_extra_steps = 250

    def __init__(self, engine: LatentAdditiveEngine, progress: Progress | None = None) -> None:
        self.objective = engine.create_objective(engine.model.design)
        self.likelihood = self.objective.likelihood
        super().__init__(engine, progress)

    @override
    def sample_posterior(self, prior: StructurePrior) -> StructurePosterior:
        self._sampler = LatentSampler(self.objective, self.basis, prior, self.on_step)
        return self._sampler.sample_posterior()

    @cached_property
    def best_mode(self) -> PosteriorMode:
        posterior = self.posterior
        return self._sampler.require_mode(posterior.best_state, np.array(posterior.best_values))

    @override
    def build_optimum(self) -> Optimum:
        values = self.posterior.best_values
        point = create_point(self.posterior.best_state, values)
        variance = self.likelihood.get_reference_variance(values)
        return Optimum(self.best_mode.log_evidence, point, 0.0, variance)

    @override
    def compute_term_variances(
        self, state: Integers, values: Sequence[float] | Floats
    ) -> tuple[Floats, Floats, float]:
        mode, basis = self._sampler.require_mode(state, np.array(values)), self.basis
        mean_count, variances = self.likelihood.mean_count, np.zeros((2, len(state)))
        features = mode.problem.features
        # The mode's own features may be a low-rank factor, so the weights come from the gradient.
        gradient = self.likelihood.compute_gradient(mode.latent, mode.problem.values)[:mean_count]
        variance = self.likelihood.get_reference_variance(mode.problem.values)
        shapes, z = create_point(state).shapes, basis.design.z
        unit_features = basis.compute_unit_features(z, state > 0)
        ends = basis.sizes[state > 0].cumsum()
        for index, end in zip(np.flatnonzero(state), ends, strict=True):
            block_features = unit_features[end - basis.sizes[index] : end]
            block_features = block_features - block_features.mean(axis=1, keepdims=True)
            weights = variance * math.exp(shapes[index]) * gradient @ block_features.T
            parts = np.array([weights, weights * basis.is_straight[basis.slices[index]]])
            variances[:, index] = np.square(parts @ block_features).sum(axis=(1, 2))
        totals, straight = variances / (mean_count * features.row_count)
        return totals, straight, variance

    @override
    def maximise_likelihood(self, solver: Solver) -> LeastSquares:
        values = self.posterior.best_values or UNSET
        point = replace(solver.model.get_prior_centre(), likelihood_values=values)
        return maximise_latent_likelihood(solver, point)

    @override
    def list_likelihood_parameters(self) -> tuple[list[Hyperparameter], Floats]:
        pairs = list(zip(self.likelihood.parameters, self.posterior.best_values, strict=True))
        parameters = [
            self.build_parameter(p.name, p.symbol, value, p.is_scale, p.pinned is not None)
            for p, value in pairs
        ]
        return parameters, np.log([self.model.unit if p.is_scale else 1.0 for p, _ in pairs])

    @override
    def sample_likelihood_values(self, posterior: StructurePosterior) -> Floats:
        return posterior.likelihood_values[posterior.resample_draws(POSTERIOR_SAMPLE_COUNT)]

    @cached_property
    def effective_weights(self) -> float:
        mode = self.best_mode
        mean_count = mode.problem.features.slices[self.likelihood.mean_count - 1].stop
        shares = mode.effective_shares[:mean_count]
        return float(shares.sum()) - self.likelihood.mean_count

    @override
    def describe_method(self) -> str:
        return f"{super().describe_method()}, reweighted by Laplace's method"
