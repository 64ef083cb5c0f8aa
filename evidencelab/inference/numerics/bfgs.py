"""Bound-constrained BFGS maximisation, and the Hessian at a maximum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.errors import InputError

INITIAL_TRUST_RADIUS = 1.5
MAX_TRUST_RADIUS = 4.0

type Objective = Callable[[Floats], tuple[float, Floats] | None]
"""Returns the value and gradient at a position, or None where they are undefined."""


@dataclass(frozen=True, eq=False)
class LocalMaximum:
    position: Floats
    value: float
    gradient: Floats


@dataclass(frozen=True, eq=False)
class SearchBounds:
    """Bounds and a characteristic step size for each variable."""

    low: Floats
    high: Floats
    steps: Floats


def maximise_bfgs(
    objective: Objective,
    start: Floats,
    bounds: SearchBounds,
    tolerance: float,
    max_iterations: int = 200,
    negative_hessian: Floats | None = None,
    min_gain: float = 0.0,
) -> LocalMaximum | None:
    """Maximise `objective` by projected BFGS until the predicted gain is below `tolerance`.

    Returns None if `objective` is undefined at `start`. Unlike SciPy's L-BFGS-B, it accepts an
    initial `negative_hessian` (in units of `bounds.steps`), which halves the number of evaluations,
    and it backtracks from undefined positions. A predicted gain below `min_gain` ends it at once.
    """
    if (evaluation := objective(start)) is None:
        return None
    current, trust_radius, stall_count = LocalMaximum(start, *evaluation), INITIAL_TRUST_RADIUS, 0
    gradient = current.gradient * bounds.steps
    needs_scaling = negative_hessian is None
    negative_hessian = (
        np.eye(len(start)) * max(1.0, float(np.linalg.norm(gradient)))
        if negative_hessian is None
        else negative_hessian
    )
    for _ in range(max_iterations):
        is_free = np.where(
            gradient > 0, current.position < bounds.high, current.position > bounds.low
        )
        step = np.zeros(len(start))
        step[is_free] = np.linalg.solve(
            negative_hessian[np.ix_(is_free, is_free)], gradient[is_free]
        )
        if gradient @ step < max(tolerance if stall_count >= 2 else 1e-3 * tolerance, 2 * min_gain):
            break
        step *= min(1.0, trust_radius / np.abs(step).max())
        if (candidate := _search_line(objective, current, step, bounds)) is None:
            break
        displacement = (candidate.position - current.position) / bounds.steps
        gradient_change = gradient - candidate.gradient * bounds.steps
        if needs_scaling and displacement @ gradient_change > 0:
            negative_hessian, needs_scaling = (
                np.eye(len(start))
                * (displacement @ gradient_change)
                / (displacement @ displacement),
                False,
            )
        negative_hessian = _update_hessian(negative_hessian, displacement, gradient_change)
        stall_count = stall_count + 1 if candidate.value - current.value < tolerance else 0
        trust_radius = max(
            INITIAL_TRUST_RADIUS, min(2 * float(np.abs(displacement).max()), MAX_TRUST_RADIUS)
        )
        current, gradient = candidate, candidate.gradient * bounds.steps
        if stall_count > 5:
            break
    return current


def _search_line(
    objective: Objective, current: LocalMaximum, step: Floats, bounds: SearchBounds
) -> LocalMaximum | None:
    """Backtrack along `step` until the value increases; None if it never does."""
    for _ in range(8):
        position = np.clip(current.position + step * bounds.steps, bounds.low, bounds.high)
        try:
            evaluation = objective(position)
        except InputError:
            evaluation = None  # the bandwidth needs more memory than is available
        step_factor = 0.25
        if (
            evaluation is not None
            and np.isfinite(evaluation[0])
            and np.isfinite(evaluation[1]).all()
        ):
            if evaluation[0] > current.value:
                return LocalMaximum(position, *evaluation)
            predicted_gain = max(float(current.gradient @ (position - current.position)), 1e-300)
            step_factor = max(
                0.1, predicted_gain / (2 * (predicted_gain + (current.value - evaluation[0])))
            )
        step = step * step_factor
    return None


def _update_hessian(
    negative_hessian: Floats, displacement: Floats, gradient_change: Floats
) -> Floats:
    """Apply the BFGS update, with Powell's damping to preserve positive definiteness."""
    predicted_change = negative_hessian @ displacement
    predicted_curvature, observed_curvature = (
        displacement @ predicted_change,
        displacement @ gradient_change,
    )
    if observed_curvature < 0.2 * predicted_curvature:
        damping = 0.8 * predicted_curvature / (predicted_curvature - observed_curvature)
        gradient_change, observed_curvature = (
            damping * gradient_change + (1 - damping) * predicted_change,
            0.2 * predicted_curvature,
        )
    updated = (
        negative_hessian
        - np.outer(predicted_change, predicted_change) / predicted_curvature
        + np.outer(gradient_change, gradient_change) / observed_curvature
    )
    return updated + 1e-12 * updated.trace() * np.eye(len(displacement))


def clip_eigenvalues(negative_hessian: Floats, min_eigenvalue: float) -> Floats:
    """Raise each eigenvalue of a symmetric matrix to at least `min_eigenvalue`."""
    eigenvalues, eigenvectors = np.linalg.eigh(negative_hessian)
    return (eigenvectors * np.maximum(eigenvalues, min_eigenvalue)) @ eigenvectors.T


def estimate_negative_hessian(
    objective: Objective, maximum: LocalMaximum, bounds: SearchBounds, indices: list[int]
) -> Floats:
    """Estimate −Hessian over `indices` by finite differences, in units of `bounds.steps`."""
    columns = np.zeros((len(indices), len(indices)))
    for column, index in enumerate(indices):
        step = 2e-3 * bounds.steps[index]
        step = step if maximum.position[index] + step <= bounds.high[index] else -step
        position = maximum.position.copy()
        position[index] += step
        if evaluation := objective(position):
            change = (maximum.gradient - evaluation[1]) * bounds.steps
            columns[:, column] = change[indices] * bounds.steps[index] / step
    return (columns + columns.T) / 2


def deduplicate_maxima(
    maxima: list[LocalMaximum], steps: Floats, value_tolerance: float = 0.02
) -> list[LocalMaximum]:
    """Sort `maxima` by decreasing value, dropping those that repeat a position or a value."""
    distinct_maxima: list[LocalMaximum] = []
    for maximum in sorted(maxima, key=lambda maximum: -maximum.value):
        if not any(
            abs(maximum.value - other.value) < value_tolerance
            or (np.abs(maximum.position - other.position) / steps).max(initial=0) < 0.3
            for other in distinct_maxima
        ):
            distinct_maxima.append(maximum)
    return distinct_maxima
