"""The engine for Gaussian noise and one process of several inputs, on many rows."""

import math
from copy import replace
from functools import cached_property
from typing import override

import numpy as np

from evidencelab.formatting import format_number
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.gaussian.fit import GaussianFit, uses_univariate_search
from evidencelab.inference.inducing.effort import MAX_REFINEMENT, Effort
from evidencelab.inference.inducing.search import StagedSearch
from evidencelab.inference.inducing.stage import StageBuilder, find_process_index
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.progress import create_step_callback
from evidencelab.inference.protocols import Progress
from evidencelab.inference.results import Approximation, Integral
from evidencelab.models.model import Model

MIN_ROWS, MIN_UNIVARIATE_ROWS = 450, 1_200
"""Below these numbers of distinct rows, the exhaustive searches are fast enough."""
NEGLIGIBLE_ERROR = 0.5
"""Refining a smaller error could only reorder models that are tied in any case."""


def uses_inducing_engine(model: Model) -> bool:
    design = model.design
    min_rows = MIN_UNIVARIATE_ROWS if uses_univariate_search(model) else MIN_ROWS
    if design.row_count < min_rows or design.raw or design.revision < 2:
        return False
    if find_process_index(model) is None:
        return False
    # Repeated inputs are merged exactly, so a table of few distinct rows is small.
    projections = design.z @ np.sqrt(np.arange(2.0, 2 + design.z.shape[1]) + math.pi)
    return len(np.unique(projections.round(10))) >= min_rows


class InducingEngine(GaussianEngine):
    """A fit has its own `model`, whose inducing rows are stored as the result's centres."""

    @override
    def fit_model(self, progress: Progress | None = None) -> InducingFit:
        return InducingFit(self.model, progress)

    @override
    def estimate_seconds(self) -> float:
        effort, row_count = Effort.from_model(self.model), self.model.design.row_count
        seconds = 1.0 + 1e-10 * row_count * effort.get_max_rank(row_count) ** 2
        return seconds * (3 if effort.is_per_input else 1)


class InducingFit(GaussianFit):
    search: StagedSearch

    def __init__(self, model: Model, progress: Progress | None = None) -> None:
        step_count = 200 + 15 * len(model.free_indices)
        on_step = create_step_callback(progress, step_count) if progress else lambda: None
        self.effort = Effort.from_model(model)
        with limit_blas_threads():
            self.search = StagedSearch(StageBuilder(model, on_step), self.effort)
            self.optimum = self.search.optimum
        self.solver = self.search.objective.solver
        self.model = self.solver.model

    @cached_property
    def integral(self) -> Integral | None:
        """Its standard error includes the error of truncation."""
        if (integral := self._truncated_integral) is None:
            return None
        error = math.hypot(integral.standard_error, self.approximation.truncation_error)
        return replace(integral, standard_error=error)

    @cached_property
    def approximation(self) -> Approximation:
        integral, stage, level = self._truncated_integral, self.search.stage, self.effort.level
        with limit_blas_threads():
            truncation_error = self.search.truncation_error
        integration_error = integral.standard_error if integral else 0.0
        is_accurate = math.hypot(truncation_error, integration_error) < NEGLIGIBLE_ERROR
        # Selection ends below the maximum rank with a large error only at the limit of precision.
        is_accurate |= stage.expected_error > 1 and stage.rank < self.effort.get_max_rank(
            stage.row_count
        )
        is_accurate |= self.search.has_no_signal
        return Approximation(
            solver="inducing" if stage.selection else "kernel",
            inducing_count=len(stage.selection.rows) if stage.selection else 0,
            truncation_error=truncation_error,
            integration_error=integration_error,
            refinement=level,
            is_refinable=level < MAX_REFINEMENT and not is_accurate,
        )

    @override
    def describe_method(self) -> str:
        approximation, search = self.approximation, self.search
        if not approximation.inducing_count:
            return super().describe_method()
        error = format_number(approximation.truncation_error, 2)
        text = f"{approximation.inducing_count:,} inducing rows, which give the log evidence to "
        text += f"about {error}"
        if search.mode.stage.row_count < search.stage.row_count:
            text += f", at bandwidths from a sample of {search.mode.stage.row_count:,} rows"
        return text

    @cached_property
    def _truncated_integral(self) -> Integral | None:
        if self.model.has_fixed_sigma:
            return None
        with limit_blas_threads():
            return self.search.integrate_evidence()
