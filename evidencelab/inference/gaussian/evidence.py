"""The log evidence from the quadratic form Q and the log determinant D."""

import math
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.inference.solvers.dispatch import Solver


@dataclass(frozen=True)
class GaussianNoise:
    """The terms of the log evidence that involve σ_y; `sigma_y` is None if it is free.

    `intercept_term` is the intercept's part of D: log n, log Σw with weights, or 0 in raw mode.
    """

    row_count: int
    degrees_of_freedom: int
    intercept_term: float
    sigma_y: float | None

    @staticmethod
    def from_solver(solver: Solver) -> GaussianNoise:
        return GaussianNoise.from_design(solver.design, solver.model.sigma_y)

    @staticmethod
    def from_design(design: Design, sigma_y: float | None) -> GaussianNoise:
        intercept_term = 0.0 if design.raw else math.log(design.total_weight)
        return GaussianNoise(
            design.row_count,
            design.row_count - (not design.raw),
            intercept_term,
            sigma_y,
        )

    def estimate_variance(self, quadratic_form: Floats) -> Floats:
        """Return σ_y²: the pinned value, or else the maximiser for each `quadratic_form`."""
        return (
            quadratic_form / self.degrees_of_freedom
            if self.sigma_y is None
            else quadratic_form * 0 + self.sigma_y**2
        )

    def compute_log_evidence(
        self, quadratic_form: Floats, log_determinant: Floats, variance: Floats
    ) -> Floats:
        data_term = (
            self.degrees_of_freedom * np.log(math.tau * variance) + quadratic_form / variance
        )
        return -0.5 * (data_term + log_determinant + self.intercept_term)

    def compute_max_log_evidence(self, quadratic_form: Floats, log_determinant: Floats) -> Floats:
        """Compute the log evidence at `estimate_variance`, in closed form if σ_y is free."""
        if self.sigma_y is not None:
            return self.compute_log_evidence(
                quadratic_form, log_determinant, self.estimate_variance(quadratic_form)
            )
        constant = (
            self.degrees_of_freedom * (math.log(math.tau / self.degrees_of_freedom) + 1)
            + self.intercept_term
        )
        return -0.5 * (
            self.degrees_of_freedom * np.log(quadratic_form) + log_determinant + constant
        )

    @property
    def integration_gain(self) -> float:
        """log ∫ p dσ_y/σ_y minus the maximum of log p over σ_y, which does not depend on Q."""
        if self.sigma_y is not None:
            return 0.0
        half_dof = self.degrees_of_freedom / 2
        return math.lgamma(half_dof) - math.log(2) + half_dof - half_dof * math.log(half_dof)
