"""Newton's method over each component's log g, for a sum of fixed features."""

import math
from typing import override

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.objective import MAX_GRAM_LOG_SIGNAL, GaussianEvidenceObjective
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.protocols import ObjectiveFactory
from evidencelab.inference.search.multistart import MultistartSearch, merge_maxima

MAX_ITERATIONS = 80
MAX_STEP = 3.0
GAIN_TOLERANCE = 1e-8
INACTIVE_LOG_SIGNAL = -16.0
"""The lower bound on log(g·n) during the search; the gradient is rounding error far below it."""
RESTART_LOG_SIGNALS = (0.0, 5.0)
"""The values of log g from which the inactive components are restarted."""


class SignalSearch(MultistartSearch):
    """A `Search` of a `GaussianEvidenceObjective` that has a `gram_system`.

    The exact Hessian costs about one more evaluation, and BFGS needs several for each component.
    A nearly exact fit is beyond a Gram matrix's precision, and is left to the base class.
    """

    objective: GaussianEvidenceObjective

    @override
    def _find_maxima(self, create_objective: ObjectiveFactory) -> list[LocalMaximum]:
        log_row_count = math.log(self.objective.design.row_count)
        self._low = INACTIVE_LOG_SIGNAL - log_row_count
        self._high = MAX_GRAM_LOG_SIGNAL - log_row_count - 1
        centre = np.full(len(self.objective.low), -math.log(len(self.objective.low)))
        results = [self._maximise_by_newton(start) for start in self._perturb_signals(centre, 1)]
        results.append(self._maximise_by_newton(centre))
        for log_signal in RESTART_LOG_SIGNALS:
            if not all(results):
                break
            best = merge_maxima(self.objective, results)[0].position
            if (is_inactive := best < -log_row_count).any():
                results.append(self._maximise_by_newton(np.where(is_inactive, log_signal, best)))
        if not all(results):
            return super()._find_maxima(create_objective)
        return merge_maxima(self.objective, results)

    def _maximise_by_newton(self, start: Floats) -> LocalMaximum | None:
        """Return None if the search leaves the range in which the Gram matrix is accurate."""
        objective, system, noise = self.objective, self.objective.gram_system, self.objective.noise
        assert system is not None
        degrees_of_freedom = noise.degrees_of_freedom if noise.sigma_y is None else math.inf
        position = np.clip(start, self._low, self._high)
        if (current := objective.evaluate(position)) is None:
            return None
        for _ in range(MAX_ITERATIONS):
            gradient = system.compute_ratio_gradient(current.variance)
            maximum = LocalMaximum(position, current.value, gradient)
            hessian = system.compute_ratio_hessian(current.variance, degrees_of_freedom)
            is_free = (gradient > 0) | (position > self._low)
            step = np.zeros(len(position))
            step[is_free] = _compute_step(gradient[is_free], hessian[np.ix_(is_free, is_free)])
            # Far below 1/n the evidence is linear in g, so a Newton step in log g is only ±1.
            is_linear = np.abs(hessian.diagonal() - gradient) < 0.1 * np.abs(gradient)
            step[is_linear] = 2 * MAX_STEP * np.sign(gradient[is_linear])
            step[~is_free] = 0.0
            if gradient @ step < GAIN_TOLERANCE:
                return maximum
            for _ in range(8):
                position = np.maximum(maximum.position + step, self._low)
                if position.max() > self._high or not (current := objective.evaluate(position)):
                    return None
                if current.value > maximum.value:
                    break
                step /= 4
            else:
                return maximum
        return None


def _compute_step(gradient: Floats, hessian: Floats) -> Floats:
    """Compute an ascending Newton step, with the sign of any positive curvature reversed."""
    scales = np.sqrt(np.abs(hessian.diagonal()) + np.abs(gradient) + 1e-12)
    eigenvalues, vectors = np.linalg.eigh(hessian / scales / scales[:, None])
    step = vectors @ (gradient / scales @ vectors / np.maximum(np.abs(eigenvalues), 1e-3)) / scales
    return step / max(1.0, np.abs(step).max(initial=0) / MAX_STEP)
