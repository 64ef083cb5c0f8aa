"""The `InferenceEngine` for every likelihood whose evidence has no closed form."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import override

from evidencelab.data.design import Design
from evidencelab.formatting import format_fixed, format_number
from evidencelab.inference.laplace.maximum_likelihood import maximise_latent_likelihood
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.laplace.predictor import LaplacePredictor
from evidencelab.inference.laplace.search import (
    LaplaceSearch,
    supports_lattice_quadrature,
    uses_bandwidth_scan,
)
from evidencelab.inference.laplace.summary import LaplaceSummary
from evidencelab.inference.laplace.system import LatentSystem
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.progress import create_step_callback
from evidencelab.inference.protocols import Progress
from evidencelab.inference.results import LeastSquares, Node, Optimum
from evidencelab.inference.search.base_fit import BaseFit
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model


class LaplaceEngine:
    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def objective(self) -> LaplaceObjective:
        """Shared by restored predictors and analyses. Each fit has a separate objective."""
        return self.create_objective(self.model.design)

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.model)

    def fit_model(self, progress: Progress | None = None) -> LaplaceFit:
        return LaplaceFit(self, progress)

    def estimate_step_count(self) -> int:
        if not uses_bandwidth_scan(self.model):
            return 600
        return 20 + 15 * len(self.objective.low) + 40 * len(self.model.free_indices)

    def estimate_seconds(self) -> float:
        builder = self.objective.builder
        builder.check_size()
        seconds = builder.estimate_seconds(self.model.get_prior_centre())
        size = max(len(self.objective.low), 0.2)
        # A slow model is searched on a subsample, with truncated kernels and fewer evaluations.
        if uses_bandwidth_scan(self.model) or supports_lattice_quadrature(self.objective):
            return min(150 * size * seconds, 0.7 + 4 * math.sqrt(seconds) + 3 * seconds)
        return min(250 * size * seconds, 2.5 + 25 * math.sqrt(seconds) + 20 * seconds)

    def restore_predictor(
        self, optimum: Optimum, nodes: Sequence[Node] | None = None
    ) -> LaplacePredictor:
        return LaplacePredictor(
            self.objective, nodes or [Node(optimum.point, (optimum.log_ratio,), (1.0,))]
        )

    def create_objective(self, design: Design) -> LaplaceObjective:
        return LaplaceObjective(self.model, design)


class LaplaceFit(BaseFit):
    """A `ModelFit` by Laplace's method over the weights, corrected by sampling."""

    def __init__(self, engine: LaplaceEngine, progress: Progress | None = None) -> None:
        self.engine, self.model, self.solver = engine, engine.model, Solver(engine.model)
        self.objective = engine.create_objective(self.model.design)
        self.objective.builder.check_size()
        if progress:
            self.objective.on_step = create_step_callback(progress, engine.estimate_step_count())
        with limit_blas_threads():
            self._search = LaplaceSearch(self.objective, engine.create_objective)
            self.search = self._search
            self.optimum = self.search.optimum

    @override
    def _maximise_likelihood(self) -> LeastSquares:
        return maximise_latent_likelihood(self.solver, self.optimum.point)

    @cached_property
    def effective_weights(self) -> float:
        system = self._build_system()
        with limit_blas_threads():
            if (mode := self.objective.find_mode(system)) is None:
                return 0.0
            shares = mode.effective_shares
        return sum(
            float(shares[system.get_weight_indices(index)].sum())
            for index in range(len(system.bases))
        )

    @cached_property
    def predictor(self) -> LaplacePredictor:
        nodes = self.integral.nodes if self.integral else None
        return self.engine.restore_predictor(self.optimum, nodes)

    def create_plug_in(self) -> LaplacePredictor:
        return self.engine.restore_predictor(self.optimum)

    def summarise_optimum(self, optimum: Optimum) -> LaplaceSummary:
        return LaplaceSummary(self.model, self.objective.likelihood, optimum)

    def describe_method(self) -> str:
        correction, error = self._search.get_correction(self.optimum)
        amount = f"{format_fixed(correction, 2)} ± {format_fixed(error, 2)}"
        text = f"Laplace's method, corrected by {amount} at the maximum"
        system = self._build_system()
        if system.truncation_error:
            rank = system.component_slices[-1].stop - 1
            bound = format_number(system.truncation_error, 1)
            text += f", on {rank:,} features that give the log evidence to about {bound}"
        return text

    def _build_system(self) -> LatentSystem:
        return self.objective.builder.build_at_point(self.optimum.point, self.optimum.log_ratio)
