"""The hyperparameters of a Gaussian fit, with σ_y."""

import math

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.hyperparameters import HyperparameterSummary
from evidencelab.inference.results import (
    ZERO,
    Hyperparameter,
    Optimum,
    PosteriorSamples,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model


class GaussianSummary(HyperparameterSummary):
    def __init__(self, solver: Solver, optimum: Optimum) -> None:
        super().__init__(solver.model, optimum)
        self.solver = solver
        design = solver.design
        self.is_noiseless = (
            optimum.at_cap
            and self.model.sigma_y is None
            and (optimum.variance < 1e-8 * float(np.mean((design.y - design.offset) ** 2)))
        )
        self.sigma_y = Hyperparameter(
            "sigma_y",
            "σ_y",
            math.sqrt(optimum.variance) / self.model.unit,
            self._sigma_unit,
            pinned=self.model.sigma_y is not None,
            limit=ZERO if self.is_noiseless else None,
        )
        self.likelihood_parameters = [self.sigma_y]

    def _compute_log_draws(self, samples: PosteriorSamples) -> Floats:
        """Compute draws × log hyperparameters, in the order of `list_hyperparameters`."""
        model: Model = self.model
        if model.sigma_y is None:
            degrees_of_freedom = GaussianNoise.from_solver(self.solver).degrees_of_freedom
            variance = samples.quadratic_form / create_rng().chisquare(
                degrees_of_freedom, len(samples.quadratic_form)
            )
        else:
            variance = np.full(len(samples.quadratic_form), model.sigma_y**2)
        sigma_y = 0.5 * np.log(variance)[:, None] - math.log(model.unit)
        factors = np.log([shape.factor for shape in model.shapes])
        return np.hstack((sigma_y + samples.log_ratios / 2, sigma_y, samples.shapes + factors))
