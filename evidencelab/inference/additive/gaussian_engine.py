"""The engine of `additive` for Gaussian noise, in which every step reads one Gram matrix."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, override

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers, create_rng
from evidencelab.inference.additive.fit import (
    AdditiveFit,
    estimate_sampling_seconds,
    validate_model,
)
from evidencelab.inference.additive.posterior import StructurePosterior, sample_structures
from evidencelab.inference.additive.prior import StructurePrior, create_point
from evidencelab.inference.additive.problem import (
    MIN_RESIDUAL_FRACTION,
    STATE_PRECISIONS,
    BlockProblem,
    Solution,
    build_gaussian_problem,
    compute_centred_gram,
)
from evidencelab.inference.additive.schedule import build_schedule
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.gaussian.least_squares import maximise_likelihood
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.protocols import Progress
from evidencelab.inference.results import (
    POSTERIOR_SAMPLE_COUNT,
    Hyperparameter,
    LeastSquares,
    Node,
    Optimum,
)
from evidencelab.inference.solvers.backends.base import SolverBackend, SolverPlan
from evidencelab.inference.solvers.backends.features import FeatureBackend
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.gram_factor import GramFactor, compute_gram_root
from evidencelab.inference.solvers.row_compression import Rows, RowSource
from evidencelab.models.model import Covariance, HyperparameterPoint, Model
from evidencelab.models.terms.additive_basis import find_present_blocks, get_basis


class SharedGramBackend(FeatureBackend):
    """The weight-space backend, with each structure's factor cut from one Gram matrix."""

    def __init__(self, model: Model, source: RowSource) -> None:
        super().__init__(model, source)
        self.basis = get_basis(model.components[0].component)
        self.required = np.zeros(len(self.basis.blocks), dtype=bool)
        """The blocks that the next Gram matrix covers, besides those that it is computed for."""
        self._covered = self.required.copy()
        self._moments: tuple[Floats, Floats] | None = None

    def get_gram(self, present: Flags) -> tuple[Floats, Floats]:
        """Return `compute_centred_gram` of the `present` blocks, from the cache if possible."""
        if self._moments is None or (present & ~self._covered).any():
            self._covered |= present | self.required
            self._moments = compute_centred_gram(self.basis, self.design, self._covered)
        gram, means = self._moments
        is_kept = present[self._covered].repeat(self.basis.sizes[self._covered])
        indices = np.flatnonzero(np.append(is_kept, True))
        return gram[indices].take(indices, axis=1), means[is_kept]

    @override
    def select_plan(self, covariance: Covariance, fallback: SolverBackend[Any]) -> SolverPlan:
        return SolverPlan(covariance, self, self.design.row_count)

    @override
    def estimate_seconds(self, covariance: Covariance, row_count: int) -> float:
        return super().estimate_seconds(covariance, 0)

    @override
    def get_rows(self, covariance: Covariance) -> Rows:
        return self.source.all

    @override
    def get_factor(self, covariance: Covariance, approximate: bool = False) -> GramFactor:
        present = find_present_blocks(covariance.point.shapes)
        gram, means = self.get_gram(present)
        if not present.any():  # the empty structure has one feature, which is 0
            gram, means = np.pad(gram, (1, 0)), np.zeros(1)
        root = compute_gram_root(gram, gram.diagonal(), approximate=True)
        assert root is not None
        amplitudes = self.basis.compute_amplitudes(covariance.point.shapes)
        root[:, :-1] *= amplitudes
        return GramFactor(root, means * amplitudes, self.design.noise_floor_squares)


class SharedGramSolver(Solver):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.features = self.backend = SharedGramBackend(model, self.source)

    @override
    def create_plan(self, point: HyperparameterPoint, needs_gradient: bool = False) -> SolverPlan:
        return self.backend.select_plan(Covariance(self.model, point), self.backend)


class GaussianAdditiveEngine(GaussianEngine):
    def __init__(self, model: Model) -> None:
        validate_model(model)
        super().__init__(model)

    @cached_property
    def solver(self) -> SharedGramSolver:
        return SharedGramSolver(self.model)

    @override
    def fit_model(self, progress: Progress | None = None) -> GaussianAdditiveFit:  # type: ignore[override]
        return GaussianAdditiveFit(self, progress)

    @override
    def estimate_seconds(self) -> float:
        return estimate_sampling_seconds(self.model)

    @override
    def restore_predictor(self, optimum: Optimum, nodes: Sequence[Node] | None = None) -> Mixture:
        for point in (optimum.point, *(node.point for node in nodes or ())):
            self.solver.backend.required |= find_present_blocks(point.shapes)
        return super().restore_predictor(optimum, nodes)


class GaussianAdditiveFit(AdditiveFit):
    node_count = 48

    def __init__(self, engine: GaussianAdditiveEngine, progress: Progress | None = None) -> None:
        self.backend, self.noise = engine.solver.backend, GaussianNoise.from_solver(engine.solver)
        self._solutions: dict[bytes, tuple[Floats, Floats, float]] = {}
        super().__init__(engine, progress)

    @cached_property
    def problem(self) -> BlockProblem:
        gram = self.backend.get_gram(np.ones(len(self.basis.blocks), dtype=bool))[0]
        floor_squares = self.model.design.noise_floor_squares
        return build_gaussian_problem(self.basis, gram, self.noise, floor_squares)

    @override
    def sample_posterior(self, prior: StructurePrior) -> StructurePosterior:
        return sample_structures(self.problem, prior, build_schedule(self.model), self.on_step)

    @override
    def build_optimum(self) -> Optimum:
        solution = self.problem.solve_state(self.posterior.best_state)
        value = solution.log_evidence - self.noise.integration_gain
        point = create_point(self.posterior.best_state)
        return Optimum(value, point, 0.0, self._estimate_variance(solution))

    @override
    def compute_term_variances(
        self, state: Integers, values: Sequence[float] | Floats
    ) -> tuple[Floats, Floats, float]:
        if (key := state.tobytes()) not in self._solutions:
            solution, basis = self.problem.solve_state(state), self.basis
            weights = np.zeros(basis.feature_count)
            weights[solution.columns] = solution.mean * (self.noise.sigma_y or 1.0)
            variances = np.zeros((2, len(state)))
            for index in np.flatnonzero(state):
                block_slice = basis.slices[index]
                parts = np.array(
                    [weights[block_slice], weights[block_slice] * basis.is_straight[block_slice]]
                )
                variances[:, index] = np.vecdot(
                    parts @ self.problem.gram[block_slice, block_slice], parts
                )
            totals, straight = variances.clip(0) / self.model.design.total_weight
            self._solutions[key] = totals, straight, self._estimate_variance(solution)
        return self._solutions[key]

    @override
    def maximise_likelihood(self, solver: Solver) -> LeastSquares:
        return maximise_likelihood(solver, solver.model.get_prior_centre())

    @override
    def list_likelihood_parameters(self) -> tuple[list[Hyperparameter], Floats]:
        log_sd, is_known = 0.5 * math.log(self.optimum.variance), self.noise.sigma_y is not None
        parameter = self.build_parameter("sigma_y", "σ_y", log_sd, True, is_known)
        return [parameter], np.log([self.model.unit])

    @override
    def sample_likelihood_values(self, posterior: StructurePosterior) -> Floats:
        states = posterior.states[posterior.resample_draws(self.node_count)]
        variances = [self.compute_term_variances(state, ())[2] for state in states]
        dof = self.noise.degrees_of_freedom
        ratios = dof / create_rng().chisquare(dof, POSTERIOR_SAMPLE_COUNT)
        return 0.5 * np.log(np.resize(variances, len(ratios)) * ratios)[:, None]

    @cached_property
    def effective_weights(self) -> float:
        state = self.posterior.best_state
        solution = self.problem.solve_state(state)
        precisions = STATE_PRECISIONS[state].repeat(self.problem.sizes)[solution.columns]
        return float((1 - solution.compute_covariance().diagonal() * precisions).sum())

    def _estimate_variance(self, solution: Solution) -> float:
        squares = max(solution.quadratic_form, MIN_RESIDUAL_FRACTION * self.problem.squares)
        return float(self.noise.estimate_variance(np.array(squares)))
