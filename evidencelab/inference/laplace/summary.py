"""The hyperparameters of a Laplace fit, with those of its likelihood."""

import math
from typing import override

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.hyperparameters import HyperparameterSummary
from evidencelab.inference.results import INFINITY, ZERO, Hyperparameter, Optimum, PosteriorSamples
from evidencelab.models.likelihoods.base import Likelihood
from evidencelab.models.model import Model

SEPARATION_NOTE = (
    "The model separates the classes, so σ_w goes to its cap and is no estimate. "
    "The size of its Bayes factors depends on that cap."
)


class LaplaceSummary(HyperparameterSummary):
    def __init__(self, model: Model, likelihood: Likelihood, optimum: Optimum) -> None:
        super().__init__(model, optimum)
        self.likelihood = likelihood
        self._units = np.array([model.unit if p.is_scale else 1.0 for p in likelihood.parameters])
        self.likelihood_parameters = []
        for index, parameter in enumerate(likelihood.parameters):
            side = optimum.limits.get(len(model.shapes) + index, "")
            self.likelihood_parameters.append(
                Hyperparameter(
                    name=parameter.name,
                    label=parameter.symbol,
                    setting=math.exp((optimum.point.likelihood_values or ())[index])
                    / float(self._units[index]),
                    unit=self._sigma_unit if parameter.is_scale else "",
                    pinned=parameter.pinned is not None,
                    limit={"low": ZERO, "high": INFINITY}.get(side),
                )
            )

    @override
    def build_notes(self, samples: PosteriorSamples | None = None) -> list[str]:
        pairs = zip(self.likelihood.parameters, self.likelihood_parameters, strict=True)
        limit_notes = [parameter.limit_note for parameter, reported in pairs if reported.limit]
        notes = super().build_notes(samples)
        if self.optimum.is_cap_binding and self.likelihood.max_signal < math.inf:
            notes = [SEPARATION_NOTE, *self._build_shape_notes()]
        return [*notes, *limit_notes]

    @override
    def _compute_log_draws(self, samples: PosteriorSamples) -> Floats:
        values = samples.likelihood_values
        log_variances = np.log([self.likelihood.get_reference_variance(row) for row in values])
        log_sigma_w = (samples.log_ratios + log_variances[:, None]) / 2 - math.log(self.model.unit)
        log_factors = np.log([shape.factor for shape in self.model.shapes])
        return np.hstack((log_sigma_w, values - np.log(self._units), samples.shapes + log_factors))
