"""The Gaussian log evidence and its gradient, as a function of all free hyperparameters."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.gaussian.ratio_profile import RatioProfile
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.results import Evaluation, Optimum, PosteriorSamples
from evidencelab.inference.search.base_objective import BaseObjective, find_active_bounds
from evidencelab.inference.solvers.backends.base import SolverPlan
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.gradients import GradientSystem
from evidencelab.inference.solvers.gram_system import GramSystem
from evidencelab.inference.solvers.reduced_system import SystemReducer
from evidencelab.models.model import HyperparameterPoint
from evidencelab.models.terms.base import ShapeParameter

MAX_GRAM_LOG_SIGNAL = math.log(1e10)
"""Up to this log(g·n), rounding in a Gram matrix changes the log evidence by less than 1e-5."""
PLATEAU_TOLERANCE = 1e-3
PROCESS_SUM_BUDGET_FRACTION = 0.5
"""The share of the sampling budget for a sum of many processes, whose search takes the rest."""


@dataclass(frozen=True, eq=False)
class GaussianEvaluation(Evaluation):
    quadratic_form: float


class GaussianEvidenceObjective(BaseObjective[GaussianEvaluation]):
    """An `EvidenceObjective` with σ_y maximised analytically.

    If a σ_w is pinned and σ_y is not, σ_y sets that component's ρ, so log σ_y is instead a trailing
    coordinate.
    """

    def __init__(self, solver: Solver) -> None:
        model = solver.model
        self.solver, self.noise = solver, GaussianNoise.from_solver(solver)
        self.integration_gain = self.noise.integration_gain
        self.fixed_sigma_w = np.array([bound.sigma_w or np.nan for bound in model.components])
        self.has_noise_coordinate = model.has_fixed_sigma and model.sigma_y is None
        noise_parameters = []
        if self.has_noise_coordinate:
            variance = solver.source.all.sum_of_squares / self.noise.degrees_of_freedom
            high = 0.5 * math.log(variance) + 1
            noise_parameters.append(ShapeParameter("sigma_y", high - 15, high, prior_sd=None))
        super().__init__(model, solver.design, noise_parameters)
        is_reducible = SystemReducer.is_applicable(model)
        self._reducer = SystemReducer(model, solver.source.distinct) if is_reducible else None

    @cached_property
    def gram_system(self) -> GramSystem | None:
        """The system that serves every position, if the features are fixed and every g is free."""
        if self.model.shapes or not self.free_components.all() or self.has_noise_coordinate:
            return None
        plan = self.solver.create_plan(HyperparameterPoint(), needs_gradient=True)
        if plan.backend is not self.solver.features:
            return None
        self.solver.start_step(plan)
        factor, counts = self.solver.get_factor(plan.covariance), plan.covariance.feature_counts
        return GramSystem(factor.root.T @ factor.root, [*map(int, counts)], factor.residual_offset)

    @override
    def evaluate_unrestricted(
        self, position: Floats, with_gradient: bool = False
    ) -> GaussianEvaluation | None:
        plan = self.solver.create_plan(self.to_point(position), needs_gradient=True)
        self.solver.start_step(plan)
        noise, is_free, log_g = self.noise, self.free_components, position[self.signal_slice]
        use_gram = is_free.all() and log_g.max() + math.log(noise.row_count) < MAX_GRAM_LOG_SIGNAL
        system = self._build_system(plan, bool(use_gram))
        traces = np.maximum(system.traces, 1e-100)
        sigma_y = math.exp(position[-1]) if self.has_noise_coordinate else noise.sigma_y
        ratios = (self.fixed_sigma_w / (sigma_y or 1.0)) ** 2
        ratios[is_free] = np.exp(log_g) * noise.row_count / traces[is_free]
        if (terms := system.compute_terms(ratios)) is None:
            return None
        quadratic_form, log_determinant = terms
        variance = quadratic_form / noise.degrees_of_freedom if sigma_y is None else sigma_y**2
        value = noise.compute_log_evidence(*np.array([quadratic_form, log_determinant, variance]))
        gradient = np.zeros(len(position))
        if with_gradient:
            ratio_gradient = system.compute_ratio_gradient(variance)
            gradient[self.signal_slice] = ratio_gradient[is_free]
            if self.model.free_indices:
                trace_gradient = ratio_gradient * is_free / traces
                shape_gradient = system.compute_shape_gradient(variance, trace_gradient)
                gradient[self.shape_slice] = shape_gradient[self.model.free_indices]
            if self.has_noise_coordinate:
                noise_gradient = quadratic_form / variance - noise.degrees_of_freedom
                gradient[-1] = noise_gradient - 2 * ratio_gradient[~is_free].sum()
        log_ratios = np.log(ratios)
        offsets = tuple((log_ratios - log_ratios.max()).tolist()) if len(ratios) > 1 else ()
        return GaussianEvaluation(
            value=float(value),
            gradient=gradient,
            point=HyperparameterPoint(plan.covariance.point.shapes, offsets),
            log_ratio=float(log_ratios.max()),
            variance=float(variance),
            quadratic_form=float(quadratic_form),
        )

    def estimate_seconds(self, point: HyperparameterPoint) -> float:
        if not self.model.shapes:
            return 0.0  # the rows are factorised once, and evaluations reuse the small factor
        return self.solver.create_plan(point, needs_gradient=True).seconds

    def estimate_draw_seconds(self, point: HyperparameterPoint) -> float:
        if not self.model.shapes:
            return 1e-3
        seconds = self.solver.create_plan(point, needs_gradient=True).evaluation_seconds
        return seconds / PROCESS_SUM_BUDGET_FRACTION if self._reducer else seconds

    @override
    def compute_log_prior(self, positions: Floats, prior_scale: float = 1.0) -> Floats:
        log_priors = super().compute_log_prior(positions, prior_scale)
        log_priors[:, self.likelihood_slice] = 0.0  # the improper prior dσ_y/σ_y
        return log_priors

    def predict_component_means(
        self, evaluation: GaussianEvaluation, z: Floats, component_index: int
    ) -> Floats:
        posterior = self.solver.build_posterior(evaluation.point, np.array([evaluation.log_ratio]))
        blocks = split_rows(len(z), min(self.design.row_count, 20_000) + len(z))
        return np.concatenate(
            [posterior.predict_component_means(z[rows])[component_index] for rows in blocks]
        )

    def get_residual_variance(self, evaluation: GaussianEvaluation) -> float:
        return evaluation.variance

    @override
    def build_optimum(self, maximum: LocalMaximum) -> Optimum:
        optimum = super().build_optimum(maximum)
        return replace(optimum, at_cap=optimum.at_cap or self._is_noise_vanishing(maximum))

    @override
    def build_samples(
        self, positions: Floats, evaluations: Sequence[GaussianEvaluation]
    ) -> PosteriorSamples:
        quadratic_form = np.array([evaluation.quadratic_form for evaluation in evaluations])
        return replace(super().build_samples(positions, evaluations), quadratic_form=quadratic_form)

    @override
    def _refine_start(self, position: Floats) -> Floats:
        """Divide the optimal total g equally between the components."""
        if self.has_noise_coordinate:
            position[-1] = self.high[-1] - 2
        elif self.signal_slice.stop and (evaluation := self.evaluate_unrestricted(position)):
            profile = RatioProfile(self.solver.decompose_covariance(evaluation.point), self.noise)
            log_g = profile.log_g - math.log(len(self.model.components))
            position[self.signal_slice] = np.clip(log_g, -3, 12)
        return position

    def _build_system(self, plan: SolverPlan, use_gram: bool) -> GradientSystem:
        system = None
        if use_gram:
            system = (
                self._reducer.build_system(plan.covariance) if self._reducer else self.gram_system
            )
        return system or plan.backend.build_gradient_system(plan.covariance, approximate=use_gram)

    def _is_noise_vanishing(self, maximum: LocalMaximum) -> bool:
        """Return whether σ_y is at its lower bound, or on a plateau that extends to σ_y = 0."""
        position, signals = maximum.position.copy(), self.signal_slice
        if find_active_bounds(position, self.low, self.high)[0][self.likelihood_slice].any():
            return True
        if not signals.stop or position[signals].max() < 9 or self.model.sigma_y is not None:
            return False
        position[signals] += 5
        evaluation = self.evaluate(position)
        return evaluation is not None and evaluation.value > maximum.value - PLATEAU_TOLERANCE
