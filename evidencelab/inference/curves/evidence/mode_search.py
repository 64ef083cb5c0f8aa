"""Local maximisation from several starts at once, by Newton's method on finite differences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.models.terms.curve_component import COORDINATE_RADIUS

type BatchFunction = Callable[[Floats], Floats]
"""Maps positions (draws × coordinates) to log values, which may be −inf."""

MAX_ITERATIONS = 30
TOLERANCE = 1e-7
TIE_TOLERANCE = 1e-5
STENCIL_STEP = 0.02
"""In standard deviations of the local Gaussian approximation."""
TRIAL_DAMPINGS = np.array([1e-3, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3, 1.0, 30.0, 1e3])
TRIAL_LENGTHS = np.array([1.0, 3.0, 0.5, 0.2, 0.05, 0.01, 1.0, 1.0, 1.0])
NEGLIGIBLE_GAP = 25.0


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum. `frame` · `frame`ᵀ is the posterior covariance under a N(0, I) prior."""

    position: Floats
    value: float
    frame: Floats

    def compute_distance(self, position: Floats) -> float:
        """Compute the distance to `position` in posterior standard deviations."""
        return float(np.linalg.norm(np.linalg.solve(self.frame, position - self.position)))


def find_modes(function: BatchFunction, starts: Floats) -> list[Mode]:
    """Maximise `function` from each row of `starts`; return the distinct maxima, highest first.

    The differences are taken in a frame that follows the curvature, so a peak may have any width.
    """
    values = function(starts)
    positions, values = starts[np.isfinite(values)], values[np.isfinite(values)]
    frames = np.tile(0.02 * np.eye(starts.shape[1]), (len(positions), 1, 1))
    active, was_stalled = np.arange(len(positions)), np.zeros(len(positions), bool)
    for iteration in range(MAX_ITERATIONS):
        if not len(active):
            break
        steps, frames[active] = _propose_steps(
            function, positions[active], values[active], frames[active]
        )
        trials = np.clip(positions[active, None] + steps, -COORDINATE_RADIUS, COORDINATE_RADIUS)
        trial_values = _evaluate_stack(function, trials)
        gains = np.maximum(trial_values.max(axis=1) - values[active], 0)
        is_better = gains > 1e-3 * TOLERANCE
        best_trials = trials[np.arange(len(active)), trial_values.argmax(axis=1)]
        positions[active[is_better]] = best_trials[is_better]
        values[active[is_better]] += gains[is_better]
        gaps = values.max() - values[active]
        is_stalled = gains < TOLERANCE + 1e-3 * gaps
        is_done = is_stalled & was_stalled[active]
        is_done |= (iteration > 3) & (gaps > NEGLIGIBLE_GAP + 10 * gains)
        was_stalled[active], active = is_stalled, active[~is_done]
    return merge_modes(list(map(Mode, positions, values.tolist(), frames, strict=True)))


def merge_modes(modes: list[Mode]) -> list[Mode]:
    """Sort `modes` by value, keeping the order of ties, and drop those near a higher one."""
    distinct: list[Mode] = []
    best = max((mode.value for mode in modes), default=0.0)
    for mode in sorted(modes, key=lambda mode: -round((mode.value - best) / TIE_TOLERANCE)):
        if all(other.compute_distance(mode.position) > 1 for other in distinct):
            distinct.append(mode)
    return distinct


def _evaluate_stack(function: BatchFunction, points: Floats) -> Floats:
    return function(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])


def _propose_steps(
    function: BatchFunction, positions: Floats, values: Floats, frames: Floats
) -> tuple[Floats, Floats]:
    """Return trial steps (starts × trials × coordinates) and the updated frames."""
    size = positions.shape[1]
    identity, (rows, columns) = np.eye(size), np.triu_indices(size, 1)
    directions = STENCIL_STEP * np.vstack((identity, identity[rows] + identity[columns]))
    points = positions[:, None] + np.vstack((directions, -directions)) @ frames.mT
    changes = np.maximum(_evaluate_stack(function, points) - values[:, None], -100)
    forward, backward = np.split(changes, 2, axis=1)
    gradients = (forward - backward)[:, :size] / (2 * STENCIL_STEP)
    curvatures = -(forward + backward) / STENCIL_STEP**2
    hessians = identity * curvatures[:, :size, None]
    mixed = (curvatures[:, size:] - curvatures[:, rows] - curvatures[:, columns]) / 2
    hessians[:, rows, columns] = hessians[:, columns, rows] = mixed
    eigenvalues, axes = np.linalg.eigh(hessians)
    hessians = (axes * (np.abs(eigenvalues) + 1e-6)[:, None]) @ axes.mT
    priors = frames.mT @ frames
    damped = hessians[:, None] + TRIAL_DAMPINGS[:, None, None] * priors[:, None]
    steps = np.linalg.solve(damped, gradients[:, None, :, None])[..., 0] @ frames.mT
    # The symmetric root does not depend on the eigenvectors' signs.
    eigenvalues, axes = np.linalg.eigh(hessians + priors)
    roots = (axes * np.clip(eigenvalues, 1e-3, 1e6)[:, None] ** -0.5) @ axes.mT
    left, lengths, right = np.linalg.svd(frames @ roots)
    frames = (left * np.clip(lengths, 1e-10, 1.0)[:, None]) @ right
    return steps * TRIAL_LENGTHS[:, None], frames
