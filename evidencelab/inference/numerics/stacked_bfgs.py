"""Unconstrained BFGS from many starts in lockstep, so that they share each array operation."""

from collections.abc import Callable

import numpy as np

from evidencelab.arrays import Floats

MIN_TRUST_RADIUS, INITIAL_TRUST_RADIUS, MAX_TRUST_RADIUS = 1e-5, 0.75, 2.0
GAP_TOLERANCE = 1e-3
"""A run also ends when its predicted gain is this fraction of its gap to the best value."""

type StackedFunction = Callable[[Floats], tuple[Floats, Floats]]
"""Maps positions (runs × variables) to values, −∞ where undefined, and finite gradients."""


def maximise_stacked(
    objective: StackedFunction,
    starts: Floats,
    tolerance: float,
    max_iterations: int,
    best_value: float = -np.inf,
) -> tuple[Floats, Floats]:
    """Return the final position and value of the run from each row of `starts`.

    An iteration makes one trial step per run. A rejected step shrinks that run's trust radius and
    still updates its inverse Hessian. `best_value` is the highest maximum known beforehand.
    """
    positions, (values, gradients) = starts, objective(starts)
    final_positions, final_values = starts.copy(), values.copy()
    run_indices, radii = np.arange(len(starts)), np.full(len(starts), INITIAL_TRUST_RADIUS)
    scales = 1 / np.maximum(np.abs(gradients).max(axis=1), 1.0)
    inverses = np.eye(starts.shape[1]) * scales[:, None, None]
    for _ in range(max_iterations):
        steps = np.matvec(inverses, gradients)
        best_value = max(best_value, values.max(), -1e300)
        thresholds = np.maximum(GAP_TOLERANCE * (best_value - values), tolerance)
        is_running = (np.vecdot(steps, gradients) > thresholds) & (radii > MIN_TRUST_RADIUS)
        if not is_running.all():
            final_positions[run_indices], final_values[run_indices] = positions, values
            state = run_indices, positions, values, gradients, inverses, radii, steps
            run_indices, positions, values, gradients, inverses, radii, steps = (
                array[is_running] for array in state
            )
            if not len(run_indices):
                break
        lengths = np.abs(steps).max(axis=1)
        steps *= np.minimum(radii / lengths, 1.0)[:, None]
        trial_values, trial_gradients = objective(positions + steps)
        _update_inverses(inverses, steps, gradients - trial_gradients, trial_values > -np.inf)
        is_accepted = trial_values > values
        radii = np.where(
            is_accepted, np.minimum(2 * radii, MAX_TRUST_RADIUS), np.minimum(radii, lengths) / 3
        )
        positions = positions + steps * is_accepted[:, None]
        gradients = np.where(is_accepted[:, None], trial_gradients, gradients)
        values = np.maximum(values, trial_values)
    final_positions[run_indices], final_values[run_indices] = positions, values
    return final_positions, final_values


def _update_inverses(inverses: Floats, steps: Floats, changes: Floats, is_defined: Floats) -> None:
    """Apply the inverse BFGS update in place; without positive curvature, lengthen the steps."""
    curvatures = np.vecdot(steps, changes)
    is_concave = (curvatures > 1e-14) & is_defined
    reciprocals = is_concave / np.maximum(curvatures, 1e-14)
    mapped = np.matvec(inverses, changes)
    ratios = np.vecdot(changes, mapped) * reciprocals
    # Growing a matrix that is too small, as in self-scaling BFGS, halves the iteration count.
    growth = np.where(is_concave, np.clip(1 / np.maximum(ratios, 0.1), 1.0, 2.0), 1.0 + is_defined)
    half = (0.5 + 0.5 * growth * ratios)[:, None] * steps - growth[:, None] * mapped
    update = (half * reciprocals[:, None])[:, :, None] * steps[:, None]
    inverses *= growth[:, None, None]
    inverses += update
    inverses += update.mT
