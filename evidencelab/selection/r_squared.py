"""R²: one minus a fit's squared error over that of the target's mean, at fixed hyperparameters.

For classes and counts the errors are those of the probabilities or the expected counts (Efron's
R²). For target=log they are those of the logarithm.
"""

from typing import TYPE_CHECKING

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.target_type import TargetType
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.selection.leave_one_out import compute_held_out_rows, linearise_model

if TYPE_CHECKING:
    from evidencelab.inference.laplace.predictor import LaplacePredictor

type RSquared = tuple[float | None, float | None]
"""In sample, and leave-one-out. None if the target's mean has no error."""


def compute_gaussian_r_squared(solver: Solver, optimum: Optimum) -> RSquared:
    rows = compute_held_out_rows(*linearise_model(solver, optimum))
    return _compare_with_mean(solver.design, np.square([rows.residuals, rows.errors]))


def compute_latent_r_squared(plug_in: LaplacePredictor) -> RSquared:
    from evidencelab.selection.latent_leave_one_out import compute_squared_errors  # loads slowly

    mixtures = plug_in.predict_latent(plug_in.design.x), plug_in.leave_one_out
    squares = [compute_squared_errors(plug_in, item, on_model_scale=True) for item in mixtures]
    return _compare_with_mean(plug_in.design, np.array(squares))


def _compare_with_mean(design: Design, squared_errors: Floats) -> RSquared:
    if design.target_type is TargetType.CATEGORY:
        shares = np.bincount(design.y.astype(int)) / design.row_count
        baseline = (1 - shares @ shares) / 2
    else:
        sizes = np.ones(design.row_count) if design.sizes is None else design.sizes
        rate = np.average(design.y, weights=design.weights) / sizes.mean()
        baseline = np.average(np.square(design.y - rate * sizes), weights=design.weights)
    with np.errstate(all="ignore"):
        values = 1 - np.average(squared_errors, axis=1, weights=design.weights) / baseline
    in_sample, held_out = (float(value) if np.isfinite(value) else None for value in values)
    return in_sample, held_out
