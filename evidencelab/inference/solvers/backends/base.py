"""The interface of a solver backend, and the plan that binds one to a hyperparameter point."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.evaluation_points import tabulate_functions
from evidencelab.inference.solvers.gradients import GradientSystem
from evidencelab.inference.solvers.posterior import Posterior, SpectralPosterior
from evidencelab.inference.solvers.row_compression import Rows, RowSource
from evidencelab.inference.solvers.spectrum import Decomposition
from evidencelab.models.model import Covariance, Model


@dataclass(frozen=True, eq=False)
class SolverPlan:
    """A backend for one covariance. Costs are estimated from sizes, so they are deterministic."""

    covariance: Covariance
    backend: SolverBackend[Any]
    row_count: int

    @property
    def seconds(self) -> float:
        """Time for one decomposition."""
        return self.backend.estimate_seconds(self.covariance, self.row_count)

    @property
    def evaluation_seconds(self) -> float:
        """Time to evaluate the evidence at a single ρ."""
        return self.seconds * self.backend.evaluation_cost_ratio

    @property
    def memory(self) -> float:
        """Peak memory in bytes."""
        return self.backend.estimate_memory(self.covariance, self.row_count)

    @property
    def prediction_width(self) -> float:
        """Matrix cells computed per predicted row."""
        return self.backend.estimate_prediction_width(self.covariance, self.row_count)


class SolverBackend[PosteriorT: Posterior](ABC):
    """One algorithm for the weighted Gaussian linear algebra of `model` on the rows of `source`.

    Callers read the capability attributes below, and never test a backend's type or name.
    """

    name: ClassVar[str]
    supports_gradient: ClassVar[bool] = False
    is_dense: ClassVar[bool] = False
    """Whether it forms covariance matrices between rows, so that sampling is cubic in rows."""
    is_state_space: ClassVar[bool] = False
    """Whether its cost is linear in the rows at every bandwidth, so no subsample is needed."""
    factorises_per_ratio: ClassVar[bool] = True
    """Whether each further ρ adds a factorisation to the posterior."""
    max_batch_size: ClassVar[int | None] = None
    """The maximum number of ratios per posterior that memory allows; None for no limit."""
    evaluation_cost_ratio: ClassVar[float] = 1.0
    """The time to evaluate the evidence at one ρ, relative to a decomposition."""

    def __init__(self, model: Model, source: RowSource) -> None:
        self.model, self.source, self.design = model, source, source.design

    @abstractmethod
    def select_plan(
        self, covariance: Covariance, fallback: SolverBackend[Any]
    ) -> SolverPlan | None:
        """Return a plan for `covariance`, or None to defer to the next backend.

        `fallback` accepts every covariance; its plan may be returned if that is cheaper.
        """

    @abstractmethod
    def estimate_seconds(self, covariance: Covariance, row_count: int) -> float:
        """Estimate the time for one decomposition."""

    @abstractmethod
    def estimate_memory(self, covariance: Covariance, row_count: int) -> float:
        """Estimate the peak memory in bytes."""

    @abstractmethod
    def estimate_prediction_width(self, covariance: Covariance, row_count: int) -> float:
        """Estimate the number of matrix cells computed per predicted row."""

    @abstractmethod
    def describe_method(self, covariance: Covariance) -> str:
        """Describe the method to the user, with its error bound if it is approximate."""

    @abstractmethod
    def decompose_covariance(self, covariance: Covariance) -> Decomposition:
        """Build the decomposition that gives the evidence at every ρ."""

    @abstractmethod
    def build_posterior(self, covariance: Covariance, log_ratios: Floats) -> PosteriorT:
        """Build the posterior of f at each of `log_ratios`."""

    def build_spectral_posterior(
        self, covariance: Covariance, log_ratios: Floats
    ) -> SpectralPosterior | None:
        """Build a posterior that holds the exact eigendecomposition; None if there is none."""
        return None

    def build_gradient_system(self, covariance: Covariance, approximate: bool) -> GradientSystem:
        """Build the system for the evidence gradient; `approximate` permits a Gram matrix.

        Raises NotImplementedError unless `supports_gradient` is set.
        """
        raise NotImplementedError(f"Solver backend {self.name!r} has no gradient.")

    def compute_residuals(self, posterior: PosteriorT, optimum: Optimum) -> tuple[Floats, Floats]:
        """Compute the residual and 1 − leverage of each design row.

        `posterior` is this backend's at `optimum`. A leverage is a weight times a posterior
        variance.
        """
        weights = self.design.weights
        max_weight = 1.0 if weights is None else weights.max()
        tolerances = np.array([1e-4 * math.sqrt(optimum.variance / max_weight), 1e-6 / max_weight])
        covariance, ratio = Covariance(self.model, optimum.point), math.exp(optimum.log_ratio)

        def compute_moments(z: Floats) -> Floats:
            moments = np.vstack(posterior.predict_moments(z))
            if not self.model.has_weights:  # what the features omit is no part of a leverage
                moments[1] -= ratio * covariance.compute_truncated_variance(z)
            return moments

        points, values = tabulate_functions(self.design, compute_moments, tolerances)
        means, variances = map(points.interpolate_to_rows, values)
        leverages = variances if weights is None else variances * weights
        return self.source.all.y - means, 1 - leverages

    def get_memory_remedy(self) -> str:
        """Return the advice for a model that exceeds the available memory."""
        return "use fewer bases, a lower degree or fewer inputs"

    def get_rows(self, covariance: Covariance) -> Rows:
        """Return the rows on which to evaluate features, compressed if the resolution allows."""
        return self.source.get_rows(covariance.resolution) if self.model.shapes else self.source.all

    def _describe_compression(self, covariance: Covariance) -> str:
        if self.get_rows(covariance).compressed:
            return ", on compressed rows that keep each basis to 1e-7"
        return ""
