"""The base class of a conjugate density of some inputs given the class."""

from abc import ABC, abstractmethod

import numpy as np

from evidencelab.arrays import Floats, Integers

WITHIN_CLASS_SHARES = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
"""The equally probable prior values of the share of an input's variance that is within classes."""
PRIOR_ROW_COUNTS = WITHIN_CLASS_SHARES / (1 - WITHIN_CLASS_SHARES)
"""The weight κ of the prior, in rows, that leaves the remaining share between the classes."""


class InputDensity(ABC):
    """A mixture with one conjugate component per value of `WITHIN_CLASS_SHARES`.

    The mixture is finite, so its evidence, predictions and leave-one-out predictions are exact.
    """

    component_log_evidences: Floats

    @property
    def log_evidence(self) -> float:
        """The log density of the fitted inputs given their classes."""
        log_sum = np.logaddexp.reduce(self.component_log_evidences)
        return float(log_sum - np.log(len(WITHIN_CLASS_SHARES)))

    def compute_log_densities(self, x: Floats, held_out: Integers | None = None) -> Floats:
        """Compute the predictive log density (classes, rows) at `x` (rows, design columns).

        If `held_out` is given, `x` holds fitted rows and `held_out` their class indices. Each row
        is then predicted from the other fitted rows.
        """
        log_densities = self._compute_component_log_densities(x, held_out)
        log_weights = self.component_log_evidences[:, None]
        if held_out is not None:
            # By the chain rule, this is each component's evidence without the row.
            log_weights = log_weights - log_densities[:, held_out, np.arange(len(x))]
        log_weights = log_weights - compute_log_sum(log_weights)
        return compute_log_sum(log_densities + log_weights[:, None])

    @abstractmethod
    def _compute_component_log_densities(self, x: Floats, held_out: Integers | None) -> Floats:
        """As `compute_log_densities`, for each component: (components, classes, rows)."""


def compute_log_sum(log_values: Floats) -> Floats:
    """Compute log Σ exp over the first axis of finite values, several times faster than SciPy."""
    maximum = log_values.max(axis=0)
    return maximum + np.log(np.exp(log_values - maximum).sum(axis=0))
