"""Leave-one-out prediction at fixed hyperparameters, without refitting.

Under Gaussian noise, for a row with leverage h, weight w and residual e, the held-out error is
e/(1 − h), with variance σ_y²/(w(1 − h)). Other likelihoods remove the row's Gaussian site from the
posterior.
"""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.posterior import Posterior
from evidencelab.models.terms.curve import CURVE_ENGINE

MIN_RESIDUAL_VARIANCE = 1e-15


@dataclass(frozen=True)
class LeaveOneOut:
    """`log_density` is summed over the rows. Both are of the target itself, never of its log."""

    log_density: float
    rmse: float


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """One value for each row of the solver's design, in the units of its `y`.

    `residuals` are from the fit to all rows, `residual_variances` is 1 − leverage, and `precisions`
    is 1/σ².
    """

    residuals: Floats
    residual_variances: Floats
    precisions: Floats | float

    @property
    def leverages(self) -> Floats:
        return 1 - self.residual_variances

    @property
    def errors(self) -> Floats:
        """Each target minus its prediction from the other rows."""
        return self.residuals / self.residual_variances

    @property
    def standardised(self) -> Floats:
        """The errors over their predictive standard deviations: N(0, 1) under the model."""
        return self.residuals * np.sqrt(self.precisions / self.residual_variances)


_held_out_rows: WeakKeyDictionary[Solver, tuple[Optimum, HeldOutRows]] = WeakKeyDictionary()
"""The criteria, R² and the checks of a model all need the same rows."""


def compute_leave_one_out(solver: Solver, optimum: Optimum) -> LeaveOneOut:
    """Compute the leave-one-out log density and RMSE at `optimum`."""
    design, model = solver.design, solver.model
    if not model.has_closed_form:
        from evidencelab.selection.latent_leave_one_out import score_held_out_rows  # loads slowly

        return LeaveOneOut(*score_held_out_rows(model, optimum))
    rows = compute_held_out_rows(*linearise_model(solver, optimum))
    errors, precisions = rows.errors, rows.precisions * rows.residual_variances
    # A log target is scaled so that the logarithms of its Jacobian sum to zero.
    squares = (errors * precisions) @ errors
    log_density = 0.5 * (np.log(precisions).sum() - squares - design.row_count * math.log(math.tau))
    if model.spec.log_target:
        errors = np.exp(design.y / model.unit) * np.expm1(np.minimum(-errors / model.unit, 100))
    weighted = errors if design.weights is None else errors * design.weights
    return LeaveOneOut(float(log_density), math.sqrt(weighted @ errors / design.total_weight))


def linearise_model(solver: Solver, optimum: Optimum) -> tuple[Solver, Optimum]:
    """Return the arguments, or for a curve those of its linear approximation at `optimum`."""
    if solver.model.spec.engine != CURVE_ENGINE:
        return solver, optimum
    from evidencelab.inference.curves.evidence.tangent import linearise_curves  # loads slowly

    return linearise_curves(solver, optimum)


def compute_held_out_rows(
    solver: Solver, optimum: Optimum, posterior: Posterior | None = None
) -> HeldOutRows:
    """Compute the leave-one-out terms of each row, reusing `solver`'s `posterior` at `optimum`."""
    if (cached := _held_out_rows.get(solver)) and cached[0] is optimum:
        return cached[1]
    backend = solver.create_plan(optimum.point).backend
    with limit_blas_threads():
        if posterior is None:
            posterior = solver.build_posterior(optimum.point, np.array([optimum.log_ratio]))
        residuals, variances = backend.compute_residuals(posterior, optimum)
    weights = 1.0 if solver.design.weights is None else solver.design.weights
    variances = np.clip(variances, MIN_RESIDUAL_VARIANCE, 1)
    rows = HeldOutRows(residuals, variances, weights / optimum.variance)
    _held_out_rows[solver] = optimum, rows
    return rows
